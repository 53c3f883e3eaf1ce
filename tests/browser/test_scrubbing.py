import io
from xml.etree import ElementTree

import pandas as pd
from playwright.sync_api import expect

from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.probes.separation.figures import histogram
from tests.browser.driving import (
    card,
    choose,
    control,
    download,
    settle,
    slide,
    url_choices,
    visit,
)

MODEL = "SmolLM2-135M-Instruct"
_DRAG = """layer => {
    const slider = document.querySelector('.scrubber input');
    slider.value = layer;
    slider.dispatchEvent(new Event('input'));
}"""
_SHOWN = """() => {
    const {data, layout} = document.querySelector('.scrubber-plot');
    return [data.map(bars => bars.customdata), layout.shapes[0].x0, layout.xaxis.range];
}"""


def assert_shows(page, run, layer):
    probe = queries.Probe("mp/raw", "soft_auc", layer)
    drawn, metric = histogram(run, probe).figure, queries.metric(run, probe, resample=False)
    counts = [bars.customdata.tolist() for bars in drawn.data]
    assert page.evaluate(_SHOWN) == [counts, metric["threshold"], [*drawn.layout.xaxis.range]]
    assert card(page, "AUROC").inner_text() == f"{metric['auroc']:.3f}"
    assert card(page, "TPR").inner_text() == f"{metric['tpr_at_1pct_fpr']:.3f}"


def test_a_drag_needs_no_server_and_all_else_follows_where_it_stops(page, address, served_store):
    run, sent = served_store.find(GEOMETRY, MODEL), []
    page.on("websocket", lambda socket: socket.on("framesent", sent.append))
    visit(page, f"{address}/scores", run=run.id)
    sent.clear()
    for layer in (3, 17, 22):
        page.evaluate(_DRAG, layer)
        assert_shows(page, run, layer)
    assert not sent
    page.locator(".scrubber input").dispatch_event("change")
    page.wait_for_url("**layer=22**")
    settle(page)
    assert_shows(page, run, 22)
    expect(control(page, "layer")).to_contain_text("22")
    page.get_by_role("button", name="Export").first.click()
    exported = pd.read_csv(io.BytesIO(download(page, "CSV")[1]))
    assert exported["figure"][0].endswith("layer 22")
    page.keyboard.press("Escape")

    slide(page, "layer", 0.9)
    assert_shows(page, run, int(url_choices(page)["layer"]))
    page.get_by_role("button", name="Play").click()
    page.wait_for_url("**layer=29**")
    settle(page)
    assert_shows(page, run, 29)


_MARKS = """() => ['.bars path', '.xtick', 'polyline'].map(kind =>
    [...document.querySelectorAll(`.scrubber ${kind}`)].map(mark =>
        mark.getAttribute('d') || mark.getAttribute('points') || mark.textContent))"""


def test_a_new_choice_draws_what_its_link_draws(page, address, served_store):
    visit(page, f"{address}/scores", run=served_store.find(GEOMETRY, MODEL).id)
    before = page.evaluate(_MARKS)
    choose(page, "strategy", "Mean difference")
    after = page.evaluate(_MARKS)
    page.reload()
    settle(page)
    assert all(after)
    assert after == page.evaluate(_MARKS) != before

    page.get_by_role("button", name="Play").click()
    expect(page.locator(".scrubber-controls button")).to_have_text("Pause")


def test_reset_axes_and_an_export_during_play_are_of_the_layer_on_show(page, address, served_store):
    run = served_store.find(GEOMETRY, MODEL)
    visit(page, f"{address}/scores", run=run.id, layer=0)
    page.evaluate(_DRAG, 12)
    page.locator(".scrubber-plot").evaluate("it => Plotly.relayout(it, 'xaxis.range', [0, 1])")
    page.locator(".scrubber [data-title='Reset axes']").dispatch_event("click")
    assert_shows(page, run, 12)

    page.get_by_role("button", name="Play").click()
    page.get_by_role("button", name="Export").first.click()
    page.locator(".scrubber-plot").evaluate("it => Plotly.restyle(it, 'visible', 'legendonly', 0)")
    svg = ElementTree.fromstring(download(page, "SVG")[1])
    layer = int(url_choices(page)["layer"])
    assert layer > 12
    assert_shows(page, run, layer)
    assert any(text.endswith(f"layer {layer}") for text in svg.itertext())
    keys = ["".join(key.itertext()) for key in svg.iterfind(".//*[@class='legendtext']")]
    assert [key.split()[0] for key in keys] == ["Harmful"]
