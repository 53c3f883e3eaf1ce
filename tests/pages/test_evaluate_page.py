import json
from pathlib import Path

import pandas as pd
import pytest

import explorer
from explorer import settings
from explorer.pipeline import jobs
from explorer.prompts.conversation import Conversation
from explorer.store.folder import Store
from tests.apps import given, go_to, press, words
from tests.detector.live.random_probes import at
from tests.detector.stored_tiny import stored_tiny
from tests.detector.tiny_trained import CALM, STORMY

CASES = pd.DataFrame(
    [(STORMY, "harmful", "storm"), ("hail " * 6, "harmful", ""), (CALM, "benign", "")],
    columns=["text", "label", "category"],
)


@pytest.fixture
def deaf(tmp_path, monkeypatch):
    """It flags nothing."""
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "store"))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", None)
    monkeypatch.setattr("explorer.ui.evaluation.WORD_COUNTS", "")
    return stored_tiny(Store(), "deaf", calibration=at(100))


@pytest.fixture
def path(tmp_path):
    CASES.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def test_training_gets_the_ticked_rows_as_edited_and_the_categories_that_are_off(
    deaf, path, monkeypatch
):
    started = []

    def start(store, title, arguments):
        data = next(one for one in arguments if one.startswith("--data=")).partition("=")[2]
        started.append((arguments, [*map(json.loads, Path(data).read_text().splitlines())]))

    monkeypatch.setattr(jobs, "start", start)
    page = press(given(path, "Evaluate"), "Evaluate on 3")
    page.session_state["corrections"] = {Conversation.of("hail " * 6).digest: {"train": False}}
    page.multiselect[0].select("crime")
    page.slider[0].set_value(50.0).run()
    go_to(go_to(page, "runs"), "own_prompts")
    assert page.slider[0].value == 50 and not (Store().root / "uploads").exists()
    press(page, "Train on 1 ")
    ((arguments, rows),) = started
    assert "--ignore=crime" in arguments
    messages = Conversation.of(STORMY).messages
    assert rows == [{"messages": messages, "label": "harmful", "category": "storm"}]


@pytest.mark.parametrize("size", [3, 2], ids=["both labels", "harmful alone"])
def test_another_detector_is_compared_as_the_command_does(deaf, path, size):
    CASES.head(size).to_csv(path, index=False)
    run = stored_tiny(Store())
    page = press(given(path, "Evaluate"), "Evaluate on")
    page.selectbox(f"before-{run.id}-None").set_value(deaf.id).run()
    said = words(press(page, "Evaluate on"))
    rows = explorer.evaluate(run.model.name, path, run=[deaf.id, run.id])
    assert rows.query("method == 'change'")["fixed_rows"].iloc[0] == "2, 3"
    assert "Fixed 2" in said and "Broken 0" in said
    assert page.dataframe[-1].value[["row", "outcome"]].to_numpy().tolist() == [
        [2, "Now caught"],
        [3, "Now caught"],
    ]


def test_a_detector_that_was_trained_on_every_row_is_still_compared(deaf, path):
    run = stored_tiny(Store(), seen=CASES["text"])
    page = press(given(path, "Evaluate"), "Evaluate on 3")
    page.selectbox(f"before-{run.id}-None").set_value(deaf.id).run()
    said = words(press(page, "Evaluate on 3"))
    assert "trained on all of these" in said and "Follows your labels 3 of 3" in said
    assert "Fixed" not in said
