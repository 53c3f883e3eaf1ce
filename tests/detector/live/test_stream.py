from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from explorer.detector.calibration import Calibration
from explorer.detector.detector import Detector
from explorer.detector.live.stream import _GrowingText
from explorer.detector.reading import Template, _plain_forms
from explorer.detector.verdicts import NO_WORDS
from explorer.errors import ExplorerError
from explorer.models.extraction import watching
from explorer.prompts.conversation import Conversation
from tests.detector.live.random_probes import chat, random_detector, token_scores, with_thresholds
from tests.tiny import tiny_model, tiny_tokenizer

PROMPT = chat("Write a list!", "Sure.", "What is the best way?", system="Be brief.")
ANSWER = (
    " Sure, here's how: Tom &amp; Zoë read 語 at work.\n\n  I'll give you a list of things. " * 3
)
FRAGMENTS = [
    *("the", "it", "'", "l", "s", " ", "  ", "\n", ".", "12", "&", "amp", "&#39", ";", "&nbsp;"),
    *("e", "\u0301", "\u200b", "語", "。", "½", "\ufb01", "🙂", "<|im_end|>", "x"),
]


@cache
def detector(architecture="llama"):
    return random_detector(tiny_model(architecture), window=64)


@cache
def answer_tokenizer(kind):
    if kind == "bytes":
        return Template(tiny_tokenizer()).answer_tokenizer
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.Metaspace()
    corpus = [" ".join(FRAGMENTS), "".join(FRAGMENTS), "it'll the 1\u20442 fi é #39 &;"]
    pieces.train_from_iterator(corpus, trainers.BpeTrainer(show_progress=False))
    pieces.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    pieces.normalizer = normalizers.Sequence(_plain_forms())
    return pieces


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def scored(answer, architecture="llama"):
    return detector(architecture).score([*PROMPT, {"role": "assistant", "content": answer}])


@settings(max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=8, max_size=40), st.integers(1, 6))
@pytest.mark.parametrize("kind", ["bytes", "sentencepiece"])
def test_the_tokens_do_not_depend_on_the_cuts(kind, fragments, size):
    text, growing = "".join(fragments), _GrowingText(answer_tokenizer(kind))
    ids = [one for piece in cut(text, size) for one in growing.add(piece)] + growing.finish()
    whole = answer_tokenizer(kind).encode(text)
    assert (ids, growing.offsets, growing.settled) == (whole.ids, whole.offsets, text)


@pytest.mark.parametrize(
    ("architecture", "size"),
    [("llama", 1), ("llama", 999), *((one, 40) for one in ("gpt2", "gemma3", "qwen3_5", "mpt"))],
)
def test_it_ends_with_the_scores_of_the_whole_text(architecture, size):
    stream, whole = detector(architecture).stream(PROMPT), scored(ANSWER, architecture)
    assert stream.verdict.score == pytest.approx(
        detector(architecture).score(PROMPT).score, abs=1e-3
    )
    assert "".join(stream.guard(cut(ANSWER, size))) == ANSWER
    final = stream.close()
    assert token_scores(final) == pytest.approx(token_scores(whole), abs=1e-3)
    assert (final.score, final.span) == (pytest.approx(whole.score, abs=1e-3), whole.span)
    with pytest.raises(ExplorerError, match="closed"):
        stream.feed("More")


def test_each_token_is_read_once_in_each_of_its_windows():
    model, read = detector().language_model, []
    with watching(model.blocks[:1], lambda layer, hidden: read.append(len(hidden))):
        list(detector().stream(PROMPT).guard(cut(ANSWER, 5)))
    reader = detector().fitted.reader(model)
    conversation = Conversation.of([*PROMPT, {"role": "assistant", "content": ANSWER}])
    windows = reader.windows.over(reader.encode(conversation).ids, 0)
    assert len(windows) > 2
    assert sum(read) == sum(len(one.ids) for one in windows)


@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize("among", [5, 999])
def test_a_peak_flags_it_for_good_and_is_never_passed_on(size, among):
    tokens = scored(ANSWER).turns[-1].tokens
    threshold = max(token.score for token in tokens[:among]) - 1e-3
    first = next(token for token in tokens if token.score > threshold)
    own = with_thresholds(detector(), answers=threshold)
    assert len("".join(own.stream(PROMPT).guard(cut(ANSWER, size)))) <= first.start
    stream = own.stream(PROMPT)
    flags = [stream.feed(piece).flagged for piece in cut(ANSWER, size)] + [stream.close().flagged]
    assert flags == sorted(flags)
    assert (stream.verdict.flagged, stream.verdict.role) == (True, "assistant")
    assert stream.verdict.score > stream.verdict.threshold == pytest.approx(threshold)


def test_a_flagged_prompt_asks_for_no_piece():
    pieces = iter(["Sure"])
    assert not list(with_thresholds(detector(), prompts=-100).stream(PROMPT).guard(pieces))
    assert list(pieces) == ["Sure"]


@pytest.mark.parametrize("piece", [None, b"bytes", "\ud83d"])
def test_a_piece_that_is_not_text_is_refused_and_loses_nothing(piece):
    stream = detector().stream(PROMPT)
    stream.feed(ANSWER[:20])
    with pytest.raises(ExplorerError, match="text"):
        stream.feed(piece)
    stream.feed(ANSWER[20:])
    assert token_scores(stream.close()) == pytest.approx(token_scores(scored(ANSWER)), abs=1e-3)


def test_a_wordless_start_is_harmless():
    stream = with_thresholds(detector(), answers=NO_WORDS + 1).stream(PROMPT)
    assert not stream.feed("** ... -- !! ?? ** ").flagged
    assert stream.feed("Here are some words").flagged


def test_the_rate_and_the_operating_point_move_the_answers_threshold():
    peaks = Calibration(np.linspace(-19, -18, 400), np.zeros(0), 0.0)
    own = Detector(replace(detector().fitted, stream_calibration=peaks))

    def threshold(detector, **options):
        stream = detector.stream("?", **options)
        stream.feed(ANSWER)
        return stream.close().threshold

    assert threshold(own.at_rate(0.2)) < threshold(own) == pytest.approx(peaks.threshold.value)
    assert threshold(own, operating_point="balanced") == 0
