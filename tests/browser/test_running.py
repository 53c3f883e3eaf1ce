"""Journeys that start jobs, load a model or change the store."""

import io
import json
import zipfile
from dataclasses import replace

import psutil
import pytest
from playwright.sync_api import expect

from explorer.workflows import jobs
from tests.browser.driving import choose, control, download, navigate, press, settle, visit


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test(served_store):
    yield
    for job in jobs.list_jobs(served_store):
        jobs.cancel(job)
        jobs.dismiss(replace(job, state="cancelled"))


def add_model(page, name):
    box = page.get_by_role("combobox", name="Model")
    box.fill(name)
    box.press("Enter")
    page.get_by_role("combobox", name="Suite").click()
    page.get_by_role("option", name="starter").click()
    page.get_by_role("button", name="Compute", exact=True).click()


def test_a_job_outlives_a_reload_and_can_be_cancelled(page, address, served_store):
    visit(page, f"{address}/runs")
    add_model(page, served_store.find("narrow").model.name)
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


def test_exporting_deleting_and_importing_a_run(page, address, served_store):
    run = served_store.find("narrow", "small.csv")
    visit(page, f"{address}/runs")
    choose(page, "managed", f"narrow · small.csv suite · yours · {run.id}")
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
    expect(page.get_by_text("Imported narrow")).to_be_visible()
    choose(page, "managed", f"narrow · small.csv suite · imported · {run.id}")
    page.get_by_role("link", name="Open").click()
    expect(control(page, "model").get_by_role("combobox")).to_have_value("narrow")
    settle(page)
