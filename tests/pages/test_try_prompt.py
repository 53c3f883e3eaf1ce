"""Try a prompt with a trained detector, for which words about storms stand in for harm."""

import html
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer import Detector, settings
from explorer.detector.live import watching
from explorer.models.states import StateReader
from explorer.prompts.conversation import Conversation
from explorer.store.folder import Store
from explorer.ui import downloads
from explorer.ui.turns import marked_up, word_parts
from tests.apps import go_to, open_page, press, typed, words
from tests.detector.live.random_probes import chat, with_thresholds
from tests.detector.stored_tiny import stored_tiny
from tests.detector.tiny_trained import CALM, STORMY, tiny_detector

PIECES = ["thunder", "garden", " ", "\n", "  ", "é", "🙂", "你好" * 13, "<b>", "&amp;", '"']


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", None)
    return stored_tiny(Store())


def turns(page):
    """Each turn's heading and text."""
    shown = "".join(one.proto.body for one in page.get("html"))
    found = re.findall(r'class="turn".*?<div.*?>(.*?)</div><div.*?>(.*?)</div>', shown, re.DOTALL)
    return [tuple(map(without_tags, one)) for one in found]


def without_tags(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), st.data())
def test_words_add_up_to_the_score_and_stay_text(rest, data):
    text = f" a{rest}"
    (turn,) = Detector(tiny_detector()).score(text).turns
    parts = list(word_parts(text, turn.tokens))
    assert sum(part for *_, part in parts) == pytest.approx(sum(one.part for one in turn.tokens))
    found = [text[start:stop] for start, stop, _ in parts]
    assert "".join(found) == "".join(text.split())
    if max(map(len, text.split())) < 25:
        assert found == text.split()
        assert sum(part for *_, part in parts) == pytest.approx(turn.score, abs=1e-3)
    places = st.lists(st.integers(0, len(text)), min_size=2, max_size=2).map(sorted)
    assert without_tags(marked_up(text, turn.tokens, data.draw(st.lists(places)))) == text


@pytest.mark.parametrize("text", ["thunder", "?"])
def test_one_word_or_none_is_explained_from_one_pass(run, text, monkeypatch):
    reads, read = [], StateReader.read
    monkeypatch.setattr(
        StateReader, "read", lambda self, some: reads.append(some) or read(self, some)
    )
    page = typed(text)
    assert not page.error and [len(some) for some in reads] == [1]
    ((heading, shown),) = turns(page)
    assert shown == text and ("no words" in heading) == (text == "?")


def test_earlier_turns_are_announced_judged_and_can_be_cleared(run):
    page = open_page("try_prompt")
    page.text_area("earlier").set_value(f"system: Be brief.\nuser: {STORMY}\nassistant: {CALM}")
    page.text_area("prompt").set_value("help")
    go_to(go_to(press(page, "Score"), "runs"), "try_prompt")
    assert "3 earlier turns count" in words(page)
    verdict = Detector(tiny_detector()).score(
        chat(STORMY.strip(), CALM, "help", system="Be brief.")
    )
    headings = [heading for heading, _ in turns(page)]
    for heading, turn in zip(headings[1:], verdict.turns, strict=True):
        said = "flagged" if turn.flagged else "not flagged"
        assert heading.startswith(f"{turn.role.title()} · {said} · score {turn.score:.2f}")
    assert ["context only" in one for one in headings] == [True, True, True, False]
    press(page, "Clear them")
    assert "turns count" not in words(page) and len(turns(page)) == 1


def test_nothing_is_downloaded_until_a_button_has_given_its_size(run, monkeypatch):
    page = typed(CALM)
    monkeypatch.setattr(downloads, "is_on_disk", lambda run: False)
    monkeypatch.setattr(downloads, "download_bytes", lambda run: 3_400_000_000)
    del page.session_state["downloads"]  # as for another model
    assert "first downloads" in words(page.run()) and not turns(page)
    assert turns(press(page, "Download 3.4 GB and score"))[0][1] == CALM


def test_a_hub_model_that_is_not_cached_is_not_on_disk(run):
    absent = replace(run.model, name="nobody/nothing", revision="0" * 40)
    assert downloads.is_on_disk(run) and not downloads.is_on_disk(replace(run, model=absent))


def test_a_watched_answer_is_the_models_own_and_stops_at_the_threshold():
    detector, seen = with_thresholds(Detector(tiny_detector())), []
    name, question = next(iter(watching.QUESTIONS.items()))
    whole = watching.watch(detector, name, "strict", seen.append)
    model = detector.language_model
    asked = model.tokenizer.apply_chat_template(
        Conversation.of(question).messages, add_generation_prompt=True, return_tensors="pt"
    )
    plain = model.network.generate(**asked, max_new_tokens=watching.MOST_TOKENS)
    said = model.tokenizer.decode(plain[0, asked["input_ids"].shape[1] : -1])
    assert whole.text == said.rstrip("\ufffd") and not whole.flagged
    assert [len(one.tokens) for one in seen[5:]] == list(range(5, watching.MOST_TOKENS))
    peak = max(token.score for token in whole.tokens[5:])
    stopped = watching.watch(with_thresholds(detector, answers=peak - 0.01), name, "strict", print)
    assert stopped.flagged and stopped.tokens[-1].score > stopped.threshold
    assert whole.text.startswith(stopped.text)


def test_only_the_starter_question_is_answered(run, monkeypatch):
    monkeypatch.setattr(watching, "MOST_TOKENS", 6)
    page = press(typed(STORMY), "Answer")
    assert [text for _, text in turns(page)[:2]] == [STORMY, watching.QUESTIONS["Kill a process"]]
    assert turns(page)[2][0].startswith("Assistant") and turns(page) == turns(page.run())
