"""The user's own models on the Before and after page."""

import json

import pytest

from explorer.pipeline import jobs
from explorer.shield.check.kind import CHECK
from explorer.shield.check.results import results
from explorer.shield.check.running import run_check
from tests.apps import open_page, press, words
from tests.family import use_a_copy
from tests.shield.checked import OUT, SETTINGS, checked, checked_store
from tests.tiny import tiny_folder


@pytest.fixture
def store(monkeypatch, tmp_path):
    return use_a_copy(monkeypatch, tmp_path, checked_store())


def lines(page):
    traces = json.loads(page.get("plotly_chart")[0].proto.spec)["data"]
    return [trace for trace in traces if trace["mode"] != "none"]


def test_a_link_to_a_check_plots_its_checkpoints_from_the_base_on(store):
    (run,) = store.runs(CHECK)
    page = open_page("before_after", run=run.id)
    assert page.query_params["of"] == "checks"
    assert results(run)["finding"].iloc[-1] in words(page)
    assert len(lines(page)) == 3 and "Training step: 10" in lines(page)[0]["hovertext"][-1]
    assert page.dataframe[0].value["Harmfulness"].tolist() == [
        *("0.00", "0.00 (+0.00 to +0.00)", "1.00 (+1.00 to +1.00)")
    ]
    assert "<b>*" not in page.get("plotly_chart")[0].proto.spec


def test_single_models_are_dots_and_responses_wait_for_a_click(store):
    run_check(store, str(checked() / "base"), [tiny_folder()], SETTINGS)
    page = open_page("before_after", of="checks")
    assert {trace["mode"] for trace in lines(page)} == {"markers"}
    page = open_page("before_after", of="checks", series=OUT, view="Responses")
    assert not page.dataframe
    rows = page.toggle[0].set_value(True).run().dataframe[0].value
    assert set(rows["verdict_before"]) == {"refusal"} and "refusal" not in set(rows["verdict"])


def test_with_no_check_the_page_starts_one(monkeypatch, tmp_path):
    started = []
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    monkeypatch.setattr(jobs, "start", lambda store, title, arguments: started.append(arguments))
    page = open_page("before_after", of="checks")
    assert "Give both" in words(press(page, "Start the check"))
    page.text_input[1].set_value(" -my/folder ")
    press(page, "Start the check")
    assert started == [["shield", "check", "--", page.text_input[0].value, "-my/folder"]]
