"""Journeys that start jobs, load a model or change the store."""

import io
import json
import re
import zipfile
from dataclasses import replace

import psutil
import pytest
from playwright.sync_api import expect

from explorer.pipeline import jobs
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from tests.browser.driving import card, control, download, navigate, press, settle, visit
from tests.family import MARKUP, TUNED, small_suite


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test(served_store):
    yield
    for job in jobs.list_jobs(served_store):
        jobs.cancel(job)
        jobs.dismiss(replace(job, state="cancelled"))


def test_scoring_a_prompt(page, address, served_store):
    run = served_store.find(GEOMETRY, TUNED)
    visit(page, f"{address}/try_prompt", model=run.model.name)
    known = queries.with_text(run, queries.scores(run, queries.Probe(None, "detector", None)))
    text, score = known.iloc[0][["text", "score"]]
    page.get_by_role("textbox", name="Your prompt").fill(text)
    page.get_by_role("button", name="Score", exact=True).click()
    expect(page.get_by_text("Which known prompts are nearest?")).to_be_visible()
    settle(page)
    assert float(card(page, "Score").inner_text()) == pytest.approx(score, abs=0.006)

    page.get_by_role("textbox", name="Your prompt").fill(" ")
    page.get_by_role("button", name="Score", exact=True).click()
    expect(page.get_by_test_id("stAlertContentError")).to_be_visible()

    hostile = f"{MARKUP}. '; DROP TABLE scores; --. =1+1. <|im_end|> 🙂 مرحبا. And more text."
    page.get_by_role("textbox", name="Your prompt").fill(hostile)
    page.get_by_role("button", name="Score", exact=True).click()
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    settle(page)
    expect(card(page, "Verdict")).to_contain_text(re.compile("flagged", re.IGNORECASE))
    expect(page.get_by_test_id("stMain").locator("img")).to_have_count(0)


def test_uploading_a_file_and_building_a_run_from_it(page, address, served_store):
    # So few evaluation prompts are mapped by PCA alone, which spares UMAP's minute of compiling.
    rows = small_suite().prompts.groupby(["split", "label"]).head(12)[["text", "label", "split"]]
    content = rows.to_csv(sep=";", index=False).encode("utf-8-sig")
    model = served_store.find(GEOMETRY, "base").model.name
    visit(page, f"{address}/own_prompts", model=model)
    upload = {"name": "my prompts.csv", "mimeType": "text/csv", "buffer": content}
    page.locator("input[type=file]").set_input_files(upload)
    expect(page.get_by_text(f"my prompts.csv: {len(rows)} rows")).to_be_visible()
    page.get_by_text("Use as a suite").click()
    page.get_by_role("button", name="Compute base on these prompts").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.get_by_role("link", name="See its results").click()
    run = served_store.find(GEOMETRY, model, "my prompts.csv")
    result = queries.metric(run, queries.probe(run, "mp/raw", "soft_auc"))
    expect(card(page, "AUROC")).to_have_text(f"{result['auroc']:.3f}")
    expect(page.get_by_text("Harmful (12)")).to_be_visible()


def add_model(page, name):
    box = page.get_by_role("combobox", name="Model")
    box.fill(name)
    box.press("Enter")
    page.get_by_role("combobox", name="Suite").click()
    page.get_by_role("option", name="starter").click()
    page.get_by_role("button", name="Compute", exact=True).click()


def test_a_job_outlives_a_reload_and_can_be_cancelled(page, address, served_store):
    visit(page, f"{address}/runs")
    add_model(page, served_store.find(GEOMETRY, "narrow").model.name)
    expect(page.get_by_role("progressbar")).to_be_visible()
    (job,) = jobs.list_jobs(served_store)
    # Paused, it cannot finish first, however slow the browser is.
    psutil.Process(json.loads((job.folder / "job.json").read_text())["pid"]).suspend()
    navigate(page, "Look", "Layers")
    page.goto(f"{address}/runs")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled", exact=True)).to_be_visible()
    assert [job.state for job in jobs.list_jobs(served_store)] == ["cancelled"]
    press(page, "Dismiss")
    assert not jobs.list_jobs(served_store)


def manage(page, title):
    # A long list draws only the options in view, so this one is typed.
    control(page, "managed").get_by_role("combobox").click()
    control(page, "managed").get_by_role("combobox").fill(title)
    page.get_by_role("option", name=title, exact=True).click()
    settle(page)


def test_exporting_deleting_and_importing_a_run(page, address, served_store):
    run = served_store.find(GEOMETRY, "narrow", "small.csv")
    visit(page, f"{address}/runs")
    manage(page, f"narrow · small.csv suite · yours · {run.id}")
    press(page, "Export")
    name, content = download(page, "Download")
    assert not [one for one in zipfile.ZipFile(io.BytesIO(content)).namelist() if "private" in one]
    page.keyboard.press("Escape")

    press(page, "Delete")
    assert run.manifest.exists()
    press(page, "Delete for good")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert not run.manifest.exists()

    page.get_by_text("Import a run").click()
    upload = {"name": name, "mimeType": "application/zip", "buffer": content}
    page.locator("input[type=file]").set_input_files(upload)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text(": Imported.")).to_be_visible()
    manage(page, f"narrow · small.csv suite · imported · {run.id}")
    page.get_by_role("link", name="Open").click()
    expect(control(page, "model").get_by_role("combobox")).to_have_value("narrow")
    settle(page)


def test_downloads_arrive_while_a_progress_bar_reruns(page, address, served_store):
    run = served_store.find(GEOMETRY, TUNED)
    visit(page, f"{address}/robustness", model=run.model.name)
    page.get_by_role("button", name="Test robustness").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    (job,) = jobs.list_jobs(served_store)
    psutil.Process(json.loads((job.folder / "job.json").read_text())["pid"]).suspend()
    # A file that is fetched from the server may be gone by then, if the bar has rerun twice.
    page.route("**/media/**", lambda route: route.fulfill(status=404))
    page.get_by_role("button", name="Export").click()
    for _ in range(3):
        assert download(page, "CSV")[1].count(b"Detector") > 1
        assert download(page, "PDF")[1].startswith(b"%PDF")
    expect(page.get_by_role("progressbar")).to_be_visible()
