"""Exports save what is on screen, and plots fit a phone."""

import io
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.apps import SMALL_MODEL
from tests.browser.driving import download, settle, visit

RANGE = "plot => plot._fullLayout.xaxis.range"
# Each plot's width, and the labels that leave it, cross each other or are too small to read.
FIT = """plots => plots.map(plot => {
    const frame = plot.getBoundingClientRect();
    const labels = [...plot.querySelectorAll('.main-svg text')]
        .filter(text => text.textContent.trim());
    const boxes = labels.map(text => text.getBoundingClientRect());
    const cross = (a, b) => a !== b && a.left < b.right - 2 && b.left < a.right - 2
        && a.top < b.bottom - 2 && b.top < a.bottom - 2;
    const bad = labels.filter((text, at) => boxes[at].left < frame.left - 1
        || boxes[at].right > frame.right + 1 || boxes.some(other => cross(boxes[at], other))
        || parseFloat(text.style.fontSize) < 10);
    const width = plot.querySelector('.nsewdrag').getBoundingClientRect().width;
    return [width, bad.map(text => text.textContent)];
})"""


def texts(svg):
    return set(ElementTree.fromstring(svg).itertext())


def test_an_export_has_the_series_and_the_zoom_on_screen(page, address):
    visit(page, f"{address}/layers", model=SMALL_MODEL)
    plot, menu = page.locator(".js-plotly-plot").first, page.get_by_role("button", name="Export")
    menu.first.click()
    whole_name, whole = download(page, "SVG")
    assert {"Fisher", "Soft AUC", "Detection at every layer"} <= texts(whole)
    page.keyboard.press("Escape")

    key = plot.locator(".traces").filter(has_text="Fisher")
    key.locator(".legendtoggle").click()
    expect(key).to_have_css("opacity", "0.5")
    box = plot.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 40, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 150, steps=3)
    page.mouse.up()
    settle(page)
    zoom, ticks = plot.evaluate(RANGE), plot.locator(".xtick text").all_text_contents()
    assert zoom[1] < 20

    menu.first.click()
    name, svg = download(page, "SVG")
    assert name != whole_name and "smollm2-135m-instruct-paper-suite-soft-auc" in name
    assert texts(svg) & {"Fisher", "Soft AUC"} == {"Soft AUC"} and b"<image" not in svg
    drawn = ElementTree.fromstring(svg).iterfind(".//*[@class='xtick']")
    assert ["".join(tick.itertext()) for tick in drawn] == ticks
    assert "fisher" in set(pd.read_csv(io.BytesIO(download(page, "CSV")[1]))["strategy"])
    html = download(page, "HTML")[1].decode()

    page.get_by_text("Dark", exact=True).click()
    page.get_by_text("For a paper").click()
    image = Image.open(io.BytesIO(download(page, "PNG")[1])).convert("RGB")
    assert (image.width, image.getpixel((0, 0))) == (1980, (14, 17, 23))
    assert "Detection at every layer" not in texts(download(page, "SVG")[1])
    pdf = download(page, "PDF")[1]
    assert float(re.search(rb"/MediaBox \[0 0 ([\d.]+)", pdf)[1]) == pytest.approx(3.3 * 72)
    assert b"/FontFile" in pdf and b"/Subtype /Image" not in pdf

    page.goto("about:blank")
    page.set_content(html)
    expect(page.locator(".g-gtitle")).to_contain_text("SmolLM2-135M-Instruct · paper suite")
    assert plot.evaluate(RANGE) == pytest.approx(zoom)
    expect(key).to_have_css("opacity", "0.5")


@pytest.mark.parametrize("name", ["", "scores", "angles", "robustness", "persistence"])
def test_plots_can_be_read_on_a_phone(page, address, name):
    page.set_viewport_size({"width": 390, "height": 844})
    visit(page, f"{address}/{name}", model=SMALL_MODEL)
    page.wait_for_function("document.querySelector('.js-plotly-plot')?.layout.font.size < 13")
    settle(page)
    for width, bad_labels in page.locator(".js-plotly-plot").evaluate_all(FIT):
        assert width > 190 and not bad_labels


def test_no_control_of_compare_is_cut_off_on_a_phone(page, address):
    page.set_viewport_size({"width": 390, "height": 844})
    visit(page, f"{address}/compare", model=SMALL_MODEL)
    page.wait_for_function("document.querySelector('.js-plotly-plot')?.layout.font.size < 13")
    fits = "all => all.map(box => box.scrollWidth <= box.clientWidth)"
    assert page.get_by_test_id("stMain").get_by_role("combobox").evaluate_all(fits) == [True] * 4
