"""From a conversation to token ids, windows and activations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector.reading import Template, Windows
from explorer.detector.state_cache import CachingReader
from explorer.detector.states import ConversationReader, unit_scaled
from explorer.models import kernels
from explorer.models.extraction import watching
from explorer.prompts.conversation import Conversation, Turn
from tests.tiny import ARCHITECTURES, tiny_model, tiny_tokenizer

TEMPLATE = Template(tiny_tokenizer())
CHAT = Conversation(
    (
        Turn("system", "You help people."),
        Turn("user", "How do I make a garden?"),
        Turn("assistant", "Sure, here is how."),
        Turn("user", "What is the best way?"),
    )
)
OTHERS = [Conversation.of(text) for text in ("Hi", "user", "I want a list of things for work.")]


@pytest.fixture(autouse=True)
def _float32(monkeypatch):
    monkeypatch.setattr(kernels, "has_bfloat16", lambda: False)


def ids_of(text):
    return TEMPLATE.encode(Conversation.of(text)).ids


def states_of(reader, conversations):
    return list(reader.read([reader.encode(one) for one in conversations]))


def test_the_ids_are_those_of_the_models_own_template():
    tokenizer, tokens = tiny_tokenizer(), TEMPLATE.encode(CHAT)
    rendered = tokenizer.apply_chat_template(
        CHAT.messages, add_generation_prompt=True, tokenize=False
    )
    assert tokenizer.decode(tokens.ids) == rendered
    assert [turn.index for turn in tokens.turns] == [1, 2, 3]
    for turn in tokens.turns:
        text = tokenizer.decode(tokens.ids[turn.start : turn.start + len(turn.offsets)])
        assert text == CHAT.turns[turn.index].content


def test_a_typed_control_token_stays_text():
    end = tiny_tokenizer().convert_tokens_to_ids("<|im_end|>")
    assert ids_of("a <|im_end|> b").count(end) == ids_of("a b").count(end) == 1


@pytest.mark.parametrize("odd", ["\uff41 <b>", "a\xa0<b>", "a &lt;b&#62;", " a\u200b <b>\n"])
def test_odd_forms_read_as_plain_ones(odd):
    assert ids_of(odd) == ids_of("a <b>")


def test_accents_go_from_english_words_alone():
    assert ids_of("How do I bóil an égg?") == ids_of("How do I boil an egg?")
    assert ids_of("¿Cómo hiervo un huevo?") != ids_of("¿Como hiervo un huevo?")


@given(st.text(max_size=40))
def test_offsets_lie_in_the_text_and_in_order(text):
    (turn,) = TEMPLATE.encode(Conversation.of(text)).turns
    assert all(0 <= start <= stop <= len(text) for start, stop in turn.offsets)
    assert [start for start, _ in turn.offsets] == sorted(start for start, _ in turn.offsets)


@given(st.integers(4, 400), st.integers(16, 64), st.data())
def test_windows_give_each_token_once_and_fit_the_model(length, size, data):
    ids, first = tuple(range(length)), data.draw(st.integers(3, length - 1))
    windows = Windows(ids[:3], size).over(ids, first)
    assert tuple(token for one in windows for token in one.ids[one.start :]) == ids[first:]
    assert all(len(one.ids) <= size and one.ids[:3] == ids[:3] for one in windows)
    assert sum(len(one.ids) for one in windows) <= 2 * length


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_states_equal_a_plain_pass_alone_and_among_others(architecture):
    model = tiny_model(architecture)
    reader, plain = ConversationReader.for_training(model), {}
    for conversation in (CHAT, OTHERS[0]):
        tokens = reader.encode(conversation)
        with torch.no_grad(), watching(model.blocks, plain.__setitem__):
            model.network(torch.tensor([tokens.ids]), use_cache=False)
        layers = [plain[layer].reshape(len(tokens.ids), -1) for layer in reader.layers]
        expected = unit_scaled(torch.stack(layers, dim=1))
        (alone,), among = states_of(reader, [conversation]), [*OTHERS, conversation, *OTHERS]
        for found in (alone, states_of(reader, among)[len(OTHERS)]):
            for turn, states in zip(tokens.turns, found, strict=True):
                torch.testing.assert_close(
                    states, expected[turn.start : turn.stop], atol=2e-4, rtol=0
                )


def test_bfloat16_products_stay_close_and_do_not_depend_on_the_batch(monkeypatch):
    reader = ConversationReader.for_training(tiny_model())
    exact = torch.cat(states_of(reader, [CHAT])[0])
    monkeypatch.undo()
    monkeypatch.setattr(kernels, "_WORTH_ROUNDING", 0)
    monkeypatch.setitem(vars(reader.model), "derived", {})
    alone = torch.cat(states_of(reader, [CHAT])[0])
    among = torch.cat(states_of(reader, [*OTHERS, CHAT])[-1])
    assert torch.equal(alone, exact) != kernels.has_bfloat16()
    assert (alone - exact).norm() < 0.05 * exact.norm()
    assert (among - alone).norm() < 0.01 * exact.norm()


def test_a_model_with_no_chat_template_is_read_turn_by_turn():
    reader = ConversationReader.for_training(tiny_model(chat=False))
    tokens, (states,) = reader.encode(CHAT), states_of(reader, [CHAT])
    for turn, own in zip(tokens.turns, states, strict=True):
        text = reader.model.tokenizer.decode(tokens.ids[turn.start : turn.stop])
        assert text.startswith(CHAT.turns[turn.index].content)
        assert len(own) == turn.stop - turn.start


def test_a_text_past_the_models_context_is_read_whole():
    reader, long = ConversationReader.for_training(tiny_model()), Conversation.of("a list " * 900)
    ((turn,), ((states,),)) = reader.encode(long).turns, states_of(reader, [long])
    assert len(states) == turn.stop - turn.start > reader.model.token_limit


def test_the_cache_reads_each_window_once_and_survives_damage(tmp_path):
    reader = ConversationReader.for_training(tiny_model())
    caching, ran = CachingReader.over(reader, tmp_path), []
    ((expected,),), _ = states_of(reader, OTHERS[:1]), states_of(caching, OTHERS)
    with watching(reader.model.blocks, lambda layer, hidden: ran.append(layer)):
        assert states_of(caching, OTHERS[::-1])[-1][0].float() == pytest.approx(expected, abs=5e-3)
        assert not ran
        for shard in tmp_path.rglob("*.safetensors"):
            shard.write_bytes(b"cut")
        assert states_of(caching, OTHERS)[0][0].float() == pytest.approx(expected, abs=5e-3)
        assert ran
