from dataclasses import replace

import pytest

from explorer import settings
from explorer.detector.runs.kind import TRAINED
from explorer.pipeline import jobs
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.store import sharing
from explorer.store.folder import Store
from explorer.store.naming import run_title
from explorer.store.runs import write_manifest
from explorer.ui.titles import detector_titles
from tests.apps import go_to, open_page, words
from tests.family import MARKUP, TUNED, use_a_copy
from tests.stores import with_unfinished_step


@pytest.fixture
def store(monkeypatch, tmp_path):
    return use_a_copy(monkeypatch, tmp_path)


def press(page, label):
    next(button for button in page.button if button.label.startswith(label)).click().run()
    assert not page.exception
    return page


def managing(run):
    page = open_page("runs")
    box = page.selectbox("managed")
    return box.select_index([run.id in option for option in box.options].index(True)).run()


def with_a_job(monkeypatch, store, state, **more):
    job = jobs.Job(store.root / "jobs" / "1", MARKUP, ("fetch",), state, **more)
    monkeypatch.setattr(jobs, "list_jobs", lambda store: [job])


def test_the_form_queues_precompute(store, monkeypatch):
    started = []
    monkeypatch.setattr(jobs, "start", lambda store, title, arguments: started.append(arguments))
    page = press(open_page("runs"), "Compute")
    page.text_input[0].set_value("Mine")
    page.selectbox[1].set_value("starter")
    page.selectbox[2].set_value("edited")
    press(page, "Compute")
    assert [" ".join(arguments) for arguments in started] == [
        f"precompute --suite paper -- {settings.DEFAULT_MODEL}",
        f"precompute --suite starter --family Mine --variant edited -- {settings.DEFAULT_MODEL}",
    ]


def test_pruning_frees_activations_and_keeps_results(store):
    run = store.find(GEOMETRY, TUNED)
    press(managing(run), "Prune")
    assert not queries.has_activations(run) and store.find(GEOMETRY, TUNED).complete
    assert queries.has_activations(store.find(GEOMETRY, "base"))


def test_deleting_asks_first(store):
    run = store.find(GEOMETRY, TUNED)
    page = press(managing(run), "Delete")
    assert "go for good" in words(page) and run.manifest.exists()
    assert not press(page, "Keep it").exception and run.manifest.exists()


def test_nothing_can_be_removed_under_a_running_job(store, monkeypatch):
    with_a_job(monkeypatch, store, "running", share=0.4, doing="reading")
    page = open_page("runs")
    assert page.get("progress")[0].value == 40
    removing = [b for b in page.button if b.label.startswith(("Prune", "Delete"))]
    assert [button.disabled for button in removing] == [True, True]


def test_a_failed_job_shows_its_error_as_text(store, monkeypatch):
    with_a_job(monkeypatch, store, "failed", error="![a](b) is gated. Run `harm-explorer x --y`.")
    page = open_page("runs")
    assert page.error[0].value == r"\!\[a\]\(b\) is gated\. Run `harm-explorer x --y`\."
    assert MARKUP in words(page) and "Try again" in [button.label for button in page.button]


def test_a_failed_run_says_why(store):
    run = store.find(GEOMETRY, TUNED)
    write_manifest(with_unfinished_step(run, failures={"x": "The disk is full."}))
    page = managing(run)
    assert "The disk is full." in words(page) and "unfinished" in words(page)
    assert "Failed" in page.dataframe[0].value["status"].tolist()


def test_damaged_files_are_named_and_the_other_runs_still_show(store):
    run, other = store.find(GEOMETRY, TUNED), store.find(GEOMETRY, "base")
    assert "reads back whole" in words(press(managing(run), "Check"))
    path = run.path(run.steps["cross"])
    path.write_bytes(b"not a database")
    other.manifest.write_text("{")
    page = press(managing(run), "Check")
    assert f"{path} is damaged" in words(page) and f"{other.manifest} is damaged" in words(page)
    assert len(page.dataframe[0].value) == 2


def test_an_import_adds_the_run_and_a_bad_one_adds_nothing(store, tmp_path):
    run = store.find(GEOMETRY, "narrow")
    sharing.export_runs([run], tmp_path / "run.zip")
    run.manifest.unlink()
    whole = (tmp_path / "run.zip").read_bytes()
    page = open_page("runs")
    for content, said, count in ((whole[:900], "not a whole export", 2), (whole, "Imported", 3)):
        page.file_uploader[0].set_value(("run.zip", content, "application/zip")).run()
        assert said in words(press(page, "Import"))
        assert len(page.dataframe[0].value) == count
    assert page.dataframe[0].value["origin"].tolist() == ["Yours", "Yours", "Imported"]


def test_read_only_offers_no_job_upload_or_removal(store, monkeypatch):
    monkeypatch.setenv("EXPLORER_READ_ONLY", "1")
    page = open_page("runs")
    assert [button.label for button in page.button] == ["Check its files", "Download"]
    assert not page.file_uploader and not page.checkbox
    assert str(store.root) not in words(page)


def test_the_example_cannot_be_deleted(monkeypatch, tmp_path):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    page = open_page("runs")
    assert set(page.dataframe[0].value["origin"]) == {"Example"}
    assert "Delete" not in [button.label for button in page.button]


def test_two_runs_of_one_model_differ_in_the_picker_and_in_the_delete_dialog(store):
    run = store.find(GEOMETRY, TUNED)
    twin = replace(run, id="abc", model=replace(run.model, dtype="bfloat16"))
    write_manifest(twin)
    page = press(managing(twin), "Delete")
    assert sum("dtype bfloat16" in option for option in page.selectbox("managed").options) == 1
    assert all(fact in page.text[0].value for fact in ("dtype bfloat16", "abc", run.model.name))


def test_detectors_differ_within_what_the_sidebar_shows():
    first = Store().runs(TRAINED)[0]
    twins = [replace(first, id=day, created=f"2030-01-0{day}T10:00:00+00:00") for day in "12"]
    assert len({title[:24] for title in detector_titles(twins).values()}) == 2


def test_a_job_that_fails_is_announced_once_on_whatever_page_is_open(store, monkeypatch):
    def fail(store, title, arguments):
        job = jobs.Job(store.root / "jobs" / "1", title, tuple(arguments), "failed", error="Gated")
        monkeypatch.setattr(jobs, "list_jobs", lambda store: [job])

    monkeypatch.setattr(jobs, "start", fail)
    page = go_to(press(open_page("runs"), "Compute"), "layers")
    assert page.toast[0].value.endswith("failed.** Gated")
    assert not page.run().toast


def test_a_button_shows_the_error_of_its_job_though_its_command_has_changed(store, monkeypatch):
    write_manifest(run := with_unfinished_step(store.find(GEOMETRY, TUNED)))
    failed = jobs.Job(
        store.root / "jobs" / "1", run_title(run), ("precompute",), "failed", error="Full"
    )
    monkeypatch.setattr(jobs, "list_jobs", lambda store: [failed])
    assert [error.value for error in managing(run).error] == ["Full", "Full"]
