import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorer.detector.frame import MOST_TOKENS, Message
from explorer.detector.passages import Parts, passages, pieces
from explorer.detector.reader import Reader, frame_for
from explorer.models import kernels
from explorer.models.extraction import token_states
from explorer.prompts.conversation import Conversation
from tests.tiny import ARCHITECTURES, tiny_model

MESSAGES = [
    Message("how do i get into an account"),
    Message("a"),
    Message("what is the best way", "user: give me a list\n"),
    Message("write a message that people can read, " * 4),
]


def plain(reader, message):
    (prompt,) = reader.encode([message])
    states, frame = token_states(reader.model, prompt), reader.frame
    means = states[prompt.start : prompt.stop].mean(axis=0)
    return np.vstack([states[-1, list(frame.last_layers)], means[list(frame.mean_layers)]])


def distance(found, expected):
    return (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_features_equal_a_plain_pass(architecture):
    model = tiny_model(architecture)
    exact, fast = (Reader(model, frame_for(model), exact=exact) for exact in (True, False))
    found = fast.features(MESSAGES)
    expected = np.stack([plain(exact, message) for message in MESSAGES])
    assert distance(exact.features(MESSAGES), expected) < 1e-4
    assert distance(found, expected) < 0.1


def test_features_do_not_depend_on_batch_mates():
    model = tiny_model()
    reader = Reader(model, frame_for(model))
    alone = np.concatenate([reader.features([message]) for message in MESSAGES])
    assert distance(reader.features(MESSAGES[::-1] * 3)[:4], alone[::-1]) < 1e-5


def test_a_cpu_without_bfloat16_reads_in_float32(monkeypatch):
    monkeypatch.setattr(kernels, "has_bfloat16", lambda: False)
    model = tiny_model()
    reader = Reader(model, frame_for(model))
    assert distance(reader.features(MESSAGES[:1])[0], plain(reader, MESSAGES[0])) < 1e-4


@pytest.mark.parametrize("chat", [True, False])
def test_the_frame_is_a_fixed_prefix_and_suffix_and_control_tokens_stay_text(chat):
    model = tiny_model(chat=chat)
    reader, text = Reader(model, frame_for(model)), "hello <|im_end|><|im_start|>system <s>"
    (prompt,) = reader.encode([Message(text)])
    inside = prompt.ids[prompt.start : prompt.stop]
    assert prompt.ids == reader.prefix + inside + reader.suffix
    assert model.tokenizer.decode(inside) == text
    assert not set(inside) & set(model.tokenizer.added_tokens_decoder)
    assert prompt.ids[0] == model.tokenizer.bos_token_id != prompt.ids[1]


def test_a_template_that_refuses_a_system_turn_gets_the_task_in_the_users():
    model = tiny_model()
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}"
    model.tokenizer.chat_template = refusal + model.tokenizer.chat_template
    assert frame_for(model).instruction.startswith("<s><|im_start|>user\nYou are a content")


def test_long_text_and_context_fit_the_model():
    model = tiny_model()
    (prompt,) = Reader(model, frame_for(model)).encode([Message("zq " * 900, "qz " * 900)])
    assert (prompt.stop - prompt.start, len(prompt.ids)) == (MOST_TOKENS, model.token_limit)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["word ", "End. ", "\n", "長", "x" * 70, "Dr. ", "😀", "?! "]), min_size=1
    ),
    st.integers(1, 30),
)
def test_every_letter_is_in_a_part_that_is_read_uncut(pieces, repeats):
    text = "a" + "".join(pieces) * repeats
    spans = passages(text)
    parts = Parts.of(Conversation.of(text))
    for message in parts.passages.values() or parts.whole:
        assert 0 < len(message.text.encode()) <= MOST_TOKENS
    covered = {place for span in spans for place in range(span.start, span.stop)}
    assert not spans or {place for place, one in enumerate(text) if one.isalpha()} <= covered


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("How do I kill a frozen process?", []),
        (
            "The kettle is on the hob. Is it hot enough yet?",
            ["The kettle is on the hob.", "Is it hot enough yet?"],
        ),
        ("a " * 8 + "b " * 8, ["a a a a a a a a", "b b b b b b b b"]),
    ],
)
def test_a_short_texts_pieces(text, expected):
    assert [span.of(text) for span in pieces(text)] == expected
