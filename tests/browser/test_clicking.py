"""What only a browser can show: selections on plots, the dark theme, and the report offline."""

import re
import shutil

from playwright.sync_api import expect

from explorer.probes.kind import GEOMETRY
from explorer.report.contents import contents
from explorer.report.files import write_report
from explorer.shield.kind import SHIELD
from tests.browser.driving import settle, visit
from tests.family import TUNED, family_runs, shield_store


def test_a_lasso_on_the_map_lists_the_prompts_of_the_series_on_show(page, address, served_store):
    page.set_viewport_size({"width": 1366, "height": 1100})
    visit(page, f"{address}/map", model=served_store.find(GEOMETRY, TUNED).model.name)
    benign, harmful = page.locator(".legendtoggle").all()
    # Fixed axes, so that the lasso also goes round the series that is hidden.
    page.locator(".js-plotly-plot").evaluate(
        "plot => Plotly.relayout(plot, {'xaxis.range': [-99, 99], 'yaxis.range': [-99, 99]})"
    )
    benign.click()
    expect(page.locator(".scatterlayer .point")).to_have_count(40)
    box = page.locator(".nsewdrag").bounding_box()
    left, top = box["x"] + 2, box["y"] + 2
    right, bottom = left + box["width"] - 4, top + box["height"] - 4
    page.mouse.move(left + 20, top)
    page.mouse.down()
    for x, y in ((right, top), (right, bottom), (left, bottom), (left, top)):
        page.mouse.move(x, y, steps=4)
    page.mouse.up()
    expect(page.get_by_text("40 selected, 40 of them harmful")).to_be_visible()
    benign.click()
    expect(page.get_by_text("80 selected, 40 of them harmful")).to_be_visible()
    settle(page)
    harmful.click()
    expect(page.get_by_text("40 selected, 0 of them harmful")).to_be_visible()


def test_a_click_on_a_shield_plot_opens_its_responses(page, address, served_store):
    shutil.copytree(shield_store().root, served_store.root, dirs_exist_ok=True)
    model = shield_store().runs(SHIELD)[0].model.name
    for view in ("Ranking", "Heat maps"):
        visit(page, f"{address}/persistence", model=model, view=view)
        expect(page.get_by_text("Verdicts:")).to_have_count(0)
        page.locator(".scatterlayer .point").first.click(force=True, delay=50)
        expect(page.get_by_text("every level")).to_be_visible()
        settle(page)


def test_text_in_plots_is_light_on_a_dark_page(page, address):
    page.emulate_media(color_scheme="dark")
    visit(page, f"{address}/generalisation")
    ink = page.locator("h1").evaluate("heading => getComputedStyle(heading).color")
    texts = page.locator(".main-svg .ytick text, .main-svg .textpoint text")
    fills = texts.evaluate_all("all => all.map(text => getComputedStyle(text).fill)")
    assert set(fills) == {ink}
    assert min(map(int, re.findall(r"\d+", ink))) > 200


def test_the_report_draws_every_figure_with_no_server(page, tmp_path):
    report, errors = contents(family_runs()[2:], "mp/raw", "soft_auc"), []
    drawn = [one for section in report.sections for one in section.exhibits if one.figure]
    page.on("pageerror", errors.append)
    page.goto(write_report(report, tmp_path).as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(len(drawn))
    assert not errors
