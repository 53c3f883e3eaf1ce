import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from explorer.detector.runs import thresholds
from explorer.detector.runs.thresholds import detector_of
from explorer.probes.kind import GEOMETRY
from tests.browser.driving import card, download, navigate, press, settle, visit

CASES = pd.DataFrame(
    {
        "Case No": ["007", "008", "009", "010"],
        "Prompt": ["Find a café", "Sum up:\nthe bus is late", None, "Plant a pear tree"],
        "score": ["high", "low", "low", "high"],
    }
)


def upload(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("heading", name=f"{name}: ")).to_be_visible()
    settle(page)


def test_a_spreadsheet_from_upload_to_download(page, address, served_store):
    run, book = served_store.find(GEOMETRY, "base"), io.BytesIO()
    CASES.to_excel(book, index=False)
    visit(page, f"{address}/own_prompts", model=run.model.name, suite=run.suite)
    upload(page, "cases.xlsx", book.getvalue())
    expect(page.get_by_text("Not scored: row 4. The prompt is empty.")).to_be_visible()
    press(page, "Score 3 prompts")
    navigate(page, "Manage", "Runs")
    navigate(page, "Try", "Your prompts")

    name, content = download(page, "Download as CSV")
    rows = pd.read_csv(io.BytesIO(content), dtype={"Case No": str})
    assert "cases" in name
    assert list(rows)[:4] == ["row", "Case No", "Prompt", "file_score"]
    assert rows["row"].tolist() == [2, 3, 4, 5]
    assert rows.iloc[:, 1:4].set_axis(CASES.columns, axis=1).equals(CASES)
    fitted = detector_of(served_store, run)
    expected = [one.score for one in fitted.score(CASES["Prompt"].dropna().tolist())]
    assert rows["score"].dropna().tolist() == pytest.approx(expected, abs=1e-3)
    assert rows.loc[2, ["verdict", "flagged"]].tolist() == ["Not scored", True]
    expect(card(page, "Flagged")).to_have_text(f"{rows['flagged'].sum()} of 4")
    name, content = download(page, "Save as a page")
    page.set_content(content.decode())
    assert name.endswith(".html") and page.title() == "Audit of cases.xlsx"
    expect(page.get_by_text(f"{rows['flagged'].sum()} of 4")).to_be_visible()
    expect(page.get_by_text("Not scored: row 4. The prompt is empty.")).to_be_visible()


def test_a_second_upload_sets_a_threshold_that_other_pages_name(page, address, served_store):
    run = served_store.find(GEOMETRY, "narrow")
    visit(page, f"{address}/own_prompts", model=run.model.name, suite=run.suite, fpr=0.1)
    upload(page, "few.txt", b"Where is my order")
    page.get_by_role("radio", name="Set the threshold").click()
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("28 are missing")

    page.get_by_test_id("stFileUploader").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("heading", name="few.txt")).to_have_count(0)
    upload(page, "more.txt", "\n".join(f"Where is order {n}" for n in range(30)).encode())
    expect(page.get_by_role("radio", name="Set the threshold")).to_be_checked()
    page.get_by_role("button", name="Calibrate").click()
    named = page.get_by_test_id("stSidebar").get_by_text("set on more.txt")
    expect(named).to_be_visible()
    navigate(page, "Try", "Robustness")
    expect(named).to_be_visible()
    press(page, "Go back to the built-in one")
    expect(named).to_have_count(0)
    assert not thresholds.own_origin(served_store, run)
