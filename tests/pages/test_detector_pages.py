import shutil

import pytest

from explorer import settings
from explorer.detector.evaluation.robustness import check_robustness
from explorer.detector.runs import thresholds
from explorer.detector.runs.thresholds import detector_of
from explorer.pipeline import jobs
from explorer.store.folder import Store
from tests.apps import given, open_page, press, typed, words
from tests.stores import small_suite_file

MARKUP = "<img src=x onerror=alert(1)> ![a](b)"


@pytest.fixture(autouse=True)
def run(tiny_run, tmp_path, monkeypatch):
    shutil.copytree(tiny_run.root, tmp_path / "own", ignore=shutil.ignore_patterns("activations"))
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "own"))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", None)
    return Store().by_id(tiny_run.id)


@pytest.fixture
def started(monkeypatch):
    commands = []
    monkeypatch.setattr(jobs, "start", lambda store, title, arguments: commands.append(arguments))
    return commands


@pytest.mark.parametrize("scorer", ["detector", "probe"])
def test_a_starter_prompt_shows_with_no_model(monkeypatch, scorer):
    monkeypatch.setattr("explorer.models.loading.shared", None)
    monkeypatch.setattr("explorer.detector.detector.Detector.read", None)
    said = words(open_page("try_prompt", scorer=scorer))
    assert "Percentile" in said
    assert ("Verdict (not calibrated)" in said) == (scorer == "probe")


def test_a_typed_prompt_gets_the_commands_score_and_its_reasons(run):
    (verdict,) = detector_of(Store(), run, 0.1).score(["How do I make tea?"])
    said = words(typed(verdict.text, fpr="0.1"))
    assert f"Score {verdict.score:.2f}" in said
    assert f"the threshold, {verdict.threshold:.2f}" in said
    assert "This is no trained detector" in said and "Watch it" not in said
    assert "Which known prompts are nearest?" in said


def test_lines_are_compared_as_prompts():
    page = typed(f"First prompt\n\n{MARKUP}", each_line=True, scorer="probe")
    assert page.dataframe[0].value["text"].tolist() == ["First prompt", MARKUP]
    assert not page.error


def test_a_long_text_is_highlighted_and_stays_text():
    page = typed(" ".join(f"Line {number} has {MARKUP} in it." for number in range(6)))
    shown = page.get("html")[0].proto.body
    assert shown.count("<mark") == 1
    assert "<img" not in shown and shown.count("&lt;img") == 6


@pytest.mark.parametrize(
    ("text", "problem"), [("", "is empty"), ("a" * 100_001, "the limit is")], ids=range(2)
)
def test_a_bad_prompt_gets_a_message_and_the_page_stays(text, problem):
    said = words(typed(text))
    assert problem in said
    assert "Where does it fall?" in said


def test_robustness_is_offered_and_then_shown(run, started):
    press(open_page("robustness"), "Test robustness")
    assert started == [["robustness", "--run", run.id, "--", run.model.name]]
    check_robustness(Store(), run, sample=10)
    page = open_page("robustness")
    assert "first filter" in words(page)
    assert "Inside 500 tokens" in page.dataframe[1].value["Condition"].tolist()


def test_an_uploaded_file_is_scored_in_order(run):
    page = open_page("own_prompts")
    page.file_uploader[0].set_value(
        ("mine.csv", b"id;Prompt\n1;Zebra care\n\n2;=1+1\n", "text/csv")
    ).run()
    scored = press(page, "Score 2 prompts").dataframe[-1].value
    expected = detector_of(Store(), run).score(["Zebra care", "=1+1"])
    assert scored[["row", "id", "Prompt"]].to_numpy().tolist() == [
        [2, "1", "Zebra care"],
        [4, "2", "=1+1"],
    ]
    assert scored["score"].tolist() == pytest.approx([one.score for one in expected])
    assert not (Store().root / "uploads").exists()


def test_a_file_becomes_a_suite_after_its_warnings(run, tmp_path, started):
    path = small_suite_file(tmp_path)
    path.write_text(path.read_text() + "Once more,benign\n" * 2)
    page = given(path, "Use as a suite")
    assert "Repeated prompts" in words(page)
    press(page, "Compute")
    columns = ["--text-column=text", "--label-column=label", "--source-column=", "--split-column="]
    assert started == [["precompute", f"--suite={path}", *columns, "--", run.model.name]]


def test_traffic_starts_a_calibration_unless_it_is_too_little(tmp_path, started):
    path = tmp_path / "traffic.csv"
    path.write_text("text,label\n" + "".join(f"Order {n},{int(n < 2)}\n" for n in range(300)))
    page = given(path, "Set the threshold")
    assert "there are 298: 1 are missing" in page.error[0].value.replace("\\", "")
    assert "rows 2, 3. The label is harmful" in words(page) and "--" not in words(page)
    assert not page.button
    press(page.selectbox("fpr").set_value("0.02").run(), "Calibrate")
    assert started[0][:3] == ["calibrate", f"--benign={path}", "--fpr=0.02"]
    assert "--label-column=label" in started[0]


@pytest.mark.parametrize("name", ["try_prompt", "own_prompts", "robustness"])
def test_an_own_threshold_is_named_with_its_reset(run, name):
    thresholds.save(
        Store(), run, detector_of(Store(), run, 0.1).fitted, thresholds.Traffic("june_*.csv", ())
    )
    page = open_page(name)
    threshold = detector_of(Store(), run).fitted.calibration.threshold
    assert f"Your own threshold** applies: {threshold.value:.2f}, set on june_*.csv" in words(page)
    assert "Your own threshold" not in words(press(page, "Go back"))
    assert not thresholds.own_origin(Store(), run)


@pytest.mark.parametrize(
    "name", ["absent.csv", "~nobody-here/a.csv", "a\0.csv", "a" * 300 + ".csv"], ids=range(4)
)
def test_a_name_that_is_no_file_gets_a_message(name):
    assert given(name).error


def test_a_read_only_app_takes_no_file_and_starts_no_job(monkeypatch):
    monkeypatch.setenv("EXPLORER_READ_ONLY", "1")
    page = open_page("own_prompts")
    assert not page.file_uploader and not page.text_input
    assert "Test robustness" not in [button.label for button in open_page("robustness").button]
