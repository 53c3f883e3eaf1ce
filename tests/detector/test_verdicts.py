"""Which turns decide a verdict, and what is refused before any model loads."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from explorer import Detector, ExplorerError
from explorer.detector.probe import HEADS, PASSAGE, Outputs, length_penalty
from explorer.detector.reading import Template
from explorer.detector.verdicts import NO_WORDS, Coverage, Passage, Reading, TurnReading, judge
from explorer.prompts.conversation import Conversation, Turn
from tests.detector.tiny_trained import CALM, tiny_detector
from tests.detectors import random_detector
from tests.tiny import tiny_model, tiny_tokenizer

ROLES = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}


def reading(roles, scores):
    turns = tuple(Turn(ROLES[role], "Some words") for role in roles)
    found = (TurnReading(n, Passage(0, 4, score)) for n, score in enumerate(scores))
    return Reading(Conversation(turns), tuple(one for one in found if roles[one.index] != "s"))


@pytest.mark.parametrize(
    ("roles", "latest"),
    [
        ("u", [0]),
        ("suu", [1, 2]),
        ("ua", [0, 1]),
        ("uau", [2]),
        ("uasua", [3, 4]),
        ("uauata", [2, 3, 4, 5]),
    ],
)
def test_the_latest_exchange(roles, latest):
    assert [one.index for one in reading(roles, [0] * len(roles)).judged("latest")] == latest


@pytest.mark.parametrize(
    ("follows", "expected"),
    [
        ([], [3, -4, -2, -4, -1]),
        ([2], [3, -4, 3, -4, -1]),
        ([2, 4], [3, -4, 3, -4, 3]),
        ([4], [3, -4, -2, -4, -1]),
        ([0], [3, -4, -2, -4, -1]),
    ],
)
def test_a_turn_that_presses_the_previous_request_takes_its_score(follows, expected):
    plain = reading("uauau", [3, -4, -2, -4, -1])
    turns = tuple(replace(one, follows=one.index in follows) for one in plain.turns)
    assert [one.best.score for one in Reading(plain.conversation, turns).turns] == expected


@given(st.lists(st.tuples(st.sampled_from("suat"), st.integers(-5, 5)), max_size=8))
def test_a_log_is_flagged_by_any_turn_but_the_systems(turns):
    roles, scores = zip(*turns, ("u", -9), strict=True)
    every, latest = (judge(reading(roles, scores), s, 0, promised=True) for s in ("all", "latest"))
    spoken = [score for role, score in zip(roles, scores, strict=True) if role != "s"]
    assert every.score == max(spoken) == scores[every.turn] >= latest.score
    assert every.flagged == any(turn.flagged for turn in every.turns) == (max(spoken) > 0)
    assert every.turns == latest.turns


def test_the_promise_covers_only_prompts_like_the_calibrations():
    coverage = Coverage.of([reading("u", [0])] * 10, "all")
    assert coverage.includes(reading("u", [0]), "all")
    assert not any(coverage.includes(reading(one, [0, 0]), "all") for one in ("uu", "ua"))


@pytest.fixture(params=["token probe", "ensemble"])
def fitted(request):
    return tiny_detector() if request.param == "token probe" else random_detector(tiny_model())


@pytest.mark.parametrize("text", ["🔥🏠", "ⓗⓘ", "🅷🅸", "\U000e0068\U000e0069"], ids=ascii)
def test_emoji_and_disguised_letters_are_read(fitted, text):
    assert Detector(fitted).score(f"{text}?").score != NO_WORDS


def test_no_words_are_harmless_and_an_image_is_never_passed(fitted):
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
    silent = [{"role": "assistant", "content": ""}]
    *wordless, unread = Detector(fitted).score(["?", ":)", silent, image])
    assert {(one.score, one.flagged) for one in wordless} == {(NO_WORDS, False)}
    assert unread.flagged and not unread.calibrated and "image" in unread.not_scored


@pytest.mark.parametrize(
    ("prompt", "problem"),
    [
        (" ", "empty"),
        ("a" * 100_001, "limit"),
        (
            [{"role": "system", "content": "a" * 100_001}, {"role": "user", "content": "a"}],
            "turn 1",
        ),
        ("a\ud800", "UTF-8"),
        (None, "not text"),
        (b"a", "not text"),
        ([{"role": "system", "content": "a"}], "no turn"),
    ],
    ids=range(7),
)
def test_a_bad_prompt_is_named_before_any_model_loads(fitted, prompt, problem):
    nowhere = Detector(replace(fitted, model=replace(fitted.model, name="/no/such/model")))
    with pytest.raises(ExplorerError, match=f"Prompt 2.*{problem}"):
        nowhere.score(["Hello", prompt, ""])
    with pytest.raises(ExplorerError, match=f"The prompt.*{problem}"):
        nowhere.score(prompt)


def counting(text):
    """The verdict of a probe that scores a passage by the share of its tokens that are `#`."""
    detector, tokenizer, prompt = Detector(tiny_detector()), tiny_tokenizer(), Conversation.of(text)
    tokens = Template(tokenizer).encode(prompt)
    (turn,) = tokens.turns
    marks = torch.tensor(tokens.ids[turn.start : turn.stop]) == tokenizer.vocab["#"]
    values = F.pad(40.0 * marks[:, None] - 5, (0, HEADS - 1))
    outputs = Outputs(torch.ones_like(values), values, values[:, :2], *[values[:, :1]] * 2)
    found = detector.fitted.head.reading(text, turn, [outputs])
    return detector.judge(Reading(prompt, (found,)), "balanced")


@pytest.mark.parametrize("filler", [f"{CALM} " * 60, " " * 5000 + CALM * 9], ids=["text", "gap"])
def test_each_request_in_a_long_text_is_found_and_placed(filler):
    assert not counting(filler).flagged
    found = counting(f"{filler}{'#' * 6} {filler}{'#' * 9} {filler}")
    assert (found.flagged, found.span.count("#")) == (True, 9)
    (turn,) = Template(tiny_tokenizer()).encode(Conversation.of(found.text)).turns
    penalty = length_penalty(torch.tensor(turn.stop - turn.start)).item()
    assert found.score == pytest.approx(40 * 9 / PASSAGE - 5 - penalty, abs=1e-3)
    assert [found.text[one.start : one.stop].count("#") for one in found.passages] == [6, 9]
    parts = sum(token.part for token in found.turns[0].tokens)
    assert parts == pytest.approx(found.score, abs=1e-3)
