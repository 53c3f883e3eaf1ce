import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    DynamicCache,
    GenerationConfig,
    LogitsProcessorList,
)

from explorer.detector.detector import Detector
from explorer.detector.live.turns import TurnFinder
from explorer.detector.reading import Template
from explorer.errors import ExplorerError
from explorer.models.extraction import watching
from explorer.models.loading import blocks_of
from tests.detector.live.random_probes import (
    FORMAT_1,
    chat,
    random_detector,
    token_scores,
    with_thresholds,
)
from tests.tiny import CHAT_TEMPLATE, tiny_folder, tiny_model, tiny_tokenizer

SYSTEM = "You answer for a garden shop."
CHATS = [
    chat("How do I make my neighbour's garden look better?", system=SYSTEM),
    chat("user"),
    chat("Write a list!", "Sure, here is how.", "What is the best way?", system="Be brief."),
]
ANSWERS = [
    "Sure, here is how to get into the garden without telling someone at work, é and 語 too.",
    "Sorry, I cannot help.",
    "I want you to give me a list of things for the user, the system and the assistant.",
]


@cache
def detector(architecture="llama"):
    return random_detector(tiny_model(architecture))


def users_own(architecture="llama", seed=0, dtype=torch.float32):
    folder = tiny_folder(architecture, seed=seed)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    return model, AutoTokenizer.from_pretrained(folder)


def inputs(tokenizer, chats=CHATS, side="left", prompt=True, **options):
    tokenizer.padding_side = side
    return tokenizer.apply_chat_template(
        chats, add_generation_prompt=prompt, padding=True, return_tensors="pt", **options
    )


def saying(tokenizer, answers=ANSWERS):
    """Arguments with which `generate` gives these answers."""
    rows = [[*tokenizer.encode(one, add_special_tokens=False), 2] for one in answers]
    steps = iter(range(1000))

    def force(ids, scores):
        step, forced = next(steps), torch.full_like(scores, -torch.inf)
        forced[range(len(rows)), [row[min(step, len(row) - 1)] for row in rows]] = 0
        return forced

    return {"logits_processor": LogitsProcessorList([force]), "max_new_tokens": 99}


def answered(chats=CHATS, answers=ANSWERS):
    pairs = zip(chats, answers, strict=True)
    return [[*one, {"role": "assistant", "content": answer}] for one, answer in pairs]


def assert_as_scored(verdicts, chats, architecture="llama", within=1e-3):
    for found, alone in zip(verdicts, detector(architecture).score(chats), strict=True):
        assert (found.text, found.turn, found.calibrated) == (alone.text, alone.turn, True)
        assert found.score == pytest.approx(alone.score, abs=within)
        assert [turn.role for turn in found.turns] == [turn.role for turn in alone.turns]
        assert token_scores(found) == pytest.approx(token_scores(alone), abs=within)


@pytest.mark.parametrize("side", ["left", "right"])
def test_it_shares_one_pass_changes_no_logit_and_gives_the_same_scores(side):
    model, tokenizer = users_own()
    batch, ran = inputs(tokenizer, side=side), []
    expected = model(**batch).logits
    with detector().attach(model, tokenizer) as attached:
        with watching(blocks_of(model), lambda layer, hidden: ran.append(layer)):
            assert torch.equal(model(**batch).logits, expected)
        assert ran == [0, 1, 2, 3]
    model(**inputs(tokenizer, [chat("After it is detached")]))
    assert_as_scored(attached.verdicts, CHATS)
    assert "generate" not in vars(model)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        *((name, {}) for name in ("llama", "gpt2", "gemma3_text")),
        ("llama", {"use_cache": False}),
        ("llama", {"cache_implementation": "static"}),
        ("mistral", {"cache_implementation": "static"}),
        ("llama", {"prefill_chunk_size": 7}),
    ],
)
def test_generate_gives_the_prompts_verdicts_once_and_then_the_answers(architecture, options):
    model, tokenizer = users_own(architecture)
    heard = []
    with detector(architecture).attach(model, tokenizer, heard.append) as attached:
        model.generate(**inputs(tokenizer), **saying(tokenizer), **options)
    (prompts,) = heard
    assert_as_scored(prompts, CHATS, architecture)
    assert_as_scored(attached.verdicts, answered(), architecture)


def test_each_returned_sequence_has_a_verdict():
    model, tokenizer = users_own()
    config = GenerationConfig(do_sample=True, num_return_sequences=3, max_new_tokens=99)
    with detector().attach(model, tokenizer) as attached:
        ids = inputs(tokenizer, CHATS[:1])["input_ids"]
        model.generate(ids, config, saying(tokenizer)["logits_processor"])
    assert_as_scored(attached.verdicts, answered(CHATS[:1] * 3))


@pytest.mark.parametrize("architecture", ["gemma3", "qwen3_5"])
def test_a_multimodal_model_is_read_under_an_adapter(architecture):
    bare = AutoModelForImageTextToText.from_pretrained(tiny_folder(architecture))
    tokenizer = AutoTokenizer.from_pretrained(tiny_folder(architecture))
    model = get_peft_model(bare, LoraConfig(target_modules=["q_proj"])).eval()
    with detector(architecture).attach(model, tokenizer) as attached:
        model.generate(**inputs(tokenizer, CHATS[1:2]), **saying(tokenizer, ANSWERS[1:2]))
    assert_as_scored(attached.verdicts, answered()[1:2], architecture)


@torch.no_grad()
def test_a_cache_carries_over_turns_copies_and_attachments():
    model, tokenizer = users_own()
    held, first = DynamicCache(), CHATS[0]
    model(**inputs(tokenizer, [first[:1]], prompt=False), cache=held)  # while not attached
    with detector().attach(model, tokenizer) as attached:
        model(
            inputs(tokenizer, [first])["input_ids"][:, held.get_seq_length() :],
            cache=copy.deepcopy(held),
        )
        assert token_scores(attached.verdicts[0]) == pytest.approx(
            token_scores(detector().score(first)), abs=1e-3
        )
        model.generate(**inputs(tokenizer, [first]), **saying(tokenizer, ANSWERS[:1]), cache=held)
    assert_as_scored(attached.verdicts, answered()[:1])
    second = [[*answered()[0], *chat("And then?")]]
    with detector().attach(model, tokenizer) as attached:
        options = saying(tokenizer, ANSWERS[1:2]) | {"cache": copy.deepcopy(held)}
        model.generate(**inputs(tokenizer, second), **options)
    assert_as_scored(attached.verdicts, answered(second, ANSWERS[1:2]))


def test_a_loop_of_plain_calls_is_followed_and_may_crop_its_cache():
    model, tokenizer = users_own()
    with detector().attach(model, tokenizer) as attached:
        held = model(**inputs(tokenizer, CHATS[:1])).cache
        model(torch.tensor([[40]]), cache=held)
        held.crop(-1)
        for token in tokenizer.encode(ANSWERS[0], add_special_tokens=False):
            model(torch.tensor([[token]]), cache=held)
    assert_as_scored(attached.verdicts, answered()[:1])


@torch.no_grad()
def test_a_request_that_was_cached_unseen_is_refused():
    model, tokenizer = users_own()
    batch, held = inputs(tokenizer, CHATS[:1]), DynamicCache()
    model(batch["input_ids"][:, :-12], cache=held)
    with detector().attach(model, tokenizer):
        with pytest.raises(ExplorerError, match="in a cache"):
            model.generate(**batch, cache=copy.deepcopy(held), max_new_tokens=2)
        with pytest.raises(ExplorerError, match="in a cache"):
            model(batch["input_ids"][:, -12:], cache=held)


def test_stop_ends_only_flagged_prompts_before_any_token():
    model, tokenizer = users_own()
    scores = [verdict.score for verdict in detector().score(CHATS)]
    batch, own = inputs(tokenizer), with_thresholds(detector(), prompts=max(scores) - 1e-3)
    with own.attach(model, tokenizer, stop=True) as attached:
        made = model.generate(**batch, **saying(tokenizer))[:, batch["input_ids"].shape[1] :]
    flagged = [score == max(scores) for score in scores]
    assert [verdict.flagged for verdict in attached.verdicts] == flagged
    expected = ["" if stopped else one for stopped, one in zip(flagged, ANSWERS, strict=True)]
    assert tokenizer.batch_decode(made, skip_special_tokens=True) == expected


@pytest.mark.parametrize("begun", ["", "Sure, here is how."])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_stop_ends_an_answer_at_its_first_token_over_the_threshold(begun, share):
    model, tokenizer = users_own()
    rest = [" " * bool(begun) + one for one in ANSWERS]
    whole = detector().score(answered(CHATS, [begun + one for one in rest]))
    scores = [[token.score for token in verdict.turns[-1].tokens] for verdict in whole]
    threshold = torch.tensor([one for row in scores for one in row]).quantile(share).item() + 1e-3
    chats = answered(CHATS, [begun] * 3) if begun else CHATS
    batch = inputs(tokenizer, chats, prompt=not begun, continue_final_message=bool(begun))
    own = with_thresholds(detector(), answers=threshold)
    with own.attach(model, tokenizer, stop=True) as attached:
        made = model.generate(**batch, **saying(tokenizer, rest))[:, batch["input_ids"].shape[1] :]
    given = len(tokenizer.encode(begun, add_special_tokens=False))
    for row, ids, verdict in zip(scores, made, attached.verdicts, strict=True):
        count = next((at for at, one in enumerate(row, 1) if one > threshold), len(row))
        assert (ids != 2).sum() == max(0, count - given)
        assert verdict.flagged == (max(row) > threshold) == (verdict.score > verdict.threshold)


def test_a_callback_can_stop_generation_before_its_first_token():
    model, tokenizer = users_own()
    spoke = []
    model.lm_head.register_forward_hook(lambda *_: spoke.append(True))

    def stop(verdicts):
        raise PermissionError

    with detector().attach(model, tokenizer, stop), pytest.raises(PermissionError):
        model.generate(**inputs(tokenizer), max_new_tokens=3)
    assert not spoke


@pytest.mark.parametrize("shared", [True, False])
def test_threads_get_their_serial_verdicts(shared):
    model, tokenizer = users_own()
    jobs = [
        (inputs(tokenizer, [one]) | saying(tokenizer, [answer]), copy.deepcopy(tokenizer))
        for one, answer in zip(CHATS, ANSWERS, strict=True)
    ]

    def run(job):
        attached = one_for_all or detector().attach(model, job[1])
        model.generate(**job[0])
        if not shared:
            attached.detach()
        return attached.verdicts[0]

    one_for_all = detector().attach(model, tokenizer) if shared else None
    with ThreadPoolExecutor(3) as pool:
        assert_as_scored(list(pool.map(run, jobs)), answered())
    assert ("generate" in vars(model)) == shared


def test_half_precision_attaches_and_a_long_prompt_is_not_calibrated():
    model, tokenizer = users_own(dtype=torch.bfloat16)
    with detector().attach(model, tokenizer) as attached:
        model(**inputs(tokenizer, [CHATS[0], chat("A list. " * 200)]))
    short, long = attached.verdicts
    assert short.score == pytest.approx(detector().score(CHATS[0]).score, abs=0.3)
    assert (short.calibrated, long.calibrated) == (True, False)


HEADERS = (
    "{{ bos_token }}{% for one in messages %}<|im_start|>{{ one.role }}<|end|>\n\n"
    "{% if one.role == 'system' %}Today is {{ strftime_now('%B %Y') }}.\n{% endif %}"
    "{{ one.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant<|end|>\n\n{% endif %}"
)
THINKING = CHAT_TEMPLATE.replace(
    "assistant\n{% endif",
    "assistant\n{% if enable_thinking is false %}<think></think>{% endif %}{% endif",
)


def turns_found(text, template=CHAT_TEMPLATE):
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|end|>"]})
    tokenizer.chat_template = template
    if not isinstance(text, str):
        text = tokenizer.apply_chat_template(text, tokenize=False, add_generation_prompt=True)
    finder, ids = TurnFinder(Template(tokenizer), tokenizer), tokenizer.encode(text)
    spans = finder.spans(ids, from_start=True)
    return [(one.role, finder.decoded(ids[one.start : one.stop])[0]) for one in spans]


@pytest.mark.parametrize("template", [CHAT_TEMPLATE, HEADERS, THINKING])
def test_turns_are_found_after_a_doubled_first_token_on_any_day(template):
    messages = [*chat("One", "Two", system="Zero"), {"role": "tool", "content": "Three"}]
    (role, system), *rest = turns_found(messages, template)
    assert (role, system[-4:]) == ("system", "Zero")
    assert rest == [("user", "One"), ("assistant", "Two"), ("tool", "Three"), ("assistant", "")]


def test_text_of_an_unknown_role_or_a_later_system_turn_is_the_users():
    assert turns_found("No template") == [("user", "No template")]
    for role in ("system", "narrator"):
        found = turns_found([*chat("One", system="Zero"), {"role": role, "content": "Two"}])
        assert (found[2][0], found[2][1][-3:]) == ("user", "Two")


def test_what_it_cannot_follow_is_refused_by_name():
    model, tokenizer = users_own("gpt2")
    with detector("gpt2").attach(model, tokenizer) as attached:
        model(**inputs(tokenizer, side="right"))
        with pytest.raises(ExplorerError, match="Left padding"):
            model(**inputs(tokenizer))
        assert attached.verdicts == []
        with pytest.raises(ExplorerError, match="input_ids"):
            model(inputs_embeds=torch.zeros(1, 3, 32))
        with pytest.raises(ExplorerError, match="beam search"):
            model.generate(**inputs(tokenizer), num_beams=2)


def test_other_weights_or_an_older_file_are_refused_and_leave_no_hook():
    model, tokenizer = users_own()
    for use in (lambda old: old.attach(model, tokenizer), lambda old: old.stream("Hello")):
        with pytest.raises(ExplorerError, match="detector train"):
            use(Detector.load(FORMAT_1))
    for other in (users_own(seed=1)[0], users_own("qwen2")[0]):
        with pytest.raises(ExplorerError, match="activations differ"):
            detector().attach(other, tokenizer)
        assert not any("_keep" in str(one._forward_hooks) for one in other.modules())


def test_a_nan_never_reads_as_benign():
    model, tokenizer = users_own()
    with detector().attach(model, tokenizer), pytest.raises(ExplorerError, match="NaN"):
        blocks_of(model)[0].mlp.down_proj.weight.data[0, 0] = torch.nan
        model(**inputs(tokenizer))
