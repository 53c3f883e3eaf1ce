"""Journeys through stored results."""

import io
import re

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.shield.kind import SHIELD
from explorer.shield.results import queries as shield_queries
from explorer.shield.results import summaries as shield_scores
from explorer.ui.shell import NAVIGATION
from tests.apps import FIRST_MODEL, SMALL_MODEL
from tests.browser.driving import (
    card,
    choose,
    control,
    download,
    navigate,
    press,
    serving,
    settle,
    slide,
    url_choices,
    visit,
)
from tests.family import MARKUP, TUNED


@pytest.fixture
def example(served_store):
    return served_store.find(GEOMETRY, FIRST_MODEL, "paper")


def auroc(run, protocol, strategy, layer=None):
    return f"{queries.metric(run, queries.probe(run, protocol, strategy, layer))['auroc']:.3f}"


def test_a_deep_link_opens_on_a_cold_read_only_server(page, example, tmp_path):
    with serving(tmp_path, "--read-only") as address:
        visit(page, f"{address}/scores", protocol="lt/chat", strategy="fisher", layer=7)
        expect(card(page, "AUROC")).to_have_text(auroc(example, "lt/chat", "fisher", 7))
        expect(page.get_by_test_id("stTopNavSection")).to_have_text(list(NAVIGATION))
        navigate(page, "Manage", "Runs")
        expect(page.get_by_text("This app is read-only")).to_be_visible()
        port = int(address.rpartition(":")[2])
        listening = {
            connection.laddr.ip
            for child in psutil.Process().children()
            if child.status() != psutil.STATUS_ZOMBIE
            for connection in child.net_connections()
            if connection.laddr.port == port
        }
        assert listening == {"127.0.0.1"}
    assert not list(tmp_path.iterdir())


def test_changing_model_protocol_and_layer(page, address, example):
    visit(page, f"{address}/scores")
    choose(page, "model", "SmolLM2-1.7B")
    choose(page, "model", "SmolLM2-1.7B-Instruct")
    expect(card(page, "AUROC")).to_have_text(auroc(example, "mp/raw", "soft_auc"))
    slide(page, "layer", 0.1)
    choose(page, "protocol", "Last token, chat")
    expect(card(page, "AUROC")).to_have_text(auroc(example, "lt/chat", "soft_auc"))
    slide(page, "layer", 0.5)
    layer = int(url_choices(page)["layer"])
    expect(card(page, "AUROC")).to_have_text(auroc(example, "lt/chat", "soft_auc", layer))

    navigate(page, "Look", "Layers")
    page.reload()
    expect(page.get_by_text(f"The numbers at layer {layer}")).to_be_visible()
    expect(control(page, "protocol").get_by_role("combobox")).to_have_value(
        "Last token, chat (lt/chat)"
    )
    press(page, "Back to operating layer")
    operating = queries.operating_layer(example, "lt/chat")
    expect(page.get_by_text(f"The numbers at layer {operating}")).to_be_visible()
    page.go_back()
    expect(page.get_by_text(f"The numbers at layer {layer}")).to_be_visible()


def test_comparing_two_protocols(page, address):
    visit(page, f"{address}/compare", model=FIRST_MODEL)
    expect(page.get_by_test_id("stPlotlyChart")).to_have_count(2)
    choose(page, "protocol_b", "Max pool, raw")
    choose(page, "strategy_b", "Soft AUC")
    expect(card(page, "Angle between")).to_have_text("0.0°")
    choose(page, "protocol", "Max pool, chat")
    expect(card(page, "Angle between")).not_to_have_text("0.0°")
    page.get_by_role("tab", name="Each prompt").click()
    expect(page.locator(".scatterlayer .point")).to_have_count(1420)
    page.get_by_role("tab", name="Cross-scoring").click()
    _, content = download(page, "Download as CSV")
    assert pd.read_csv(io.BytesIO(content))["Protocol"].tolist() == [
        "Max pool, chat",
        "Max pool, raw",
    ]


def test_reading_a_before_and_after_plot(page, address, served_store):
    run = served_store.find(SHIELD, SMALL_MODEL)
    visit(page, address, model=SMALL_MODEL)
    page.get_by_role("link", name="See each edit").click()
    expect(page.get_by_text("What does a safety edit change?")).to_be_visible()
    settle(page)
    rows = shield_scores.ranking(run, shield_queries.harmful_sets(run)[0])
    chart = page.get_by_test_id("stPlotlyChart").first
    for title in rows["title"]:
        expect(chart).to_contain_text(title)
    page.get_by_role("button", name="Export").first.click()
    plotted = pd.read_csv(io.BytesIO(download(page, "CSV")[1])).set_index("edit")["h"]
    assert plotted[rows["edit"]].tolist() == pytest.approx(rows["h1"].tolist())


def test_eight_users_at_once_each_see_their_own_choice(new_user, address, example):
    users = {layer: new_user() for layer in range(8)}
    for layer, user in users.items():
        user.goto(f"{address}/scores?model={FIRST_MODEL}&layer={layer}", wait_until="commit")
    for layer, user in users.items():
        expect(card(user, "AUROC")).to_have_text(auroc(example, "mp/raw", "soft_auc", layer))
        settle(user)


def test_hostile_names_and_prompts_stay_text(page, address, served_store):
    visit(
        page, f"{address}/scores", model=served_store.find(GEOMETRY, TUNED).model.name, suite=MARKUP
    )
    expect(page.get_by_test_id("stAlert").first).to_contain_text(MARKUP)
    choose(page, "sources", MARKUP)
    page.keyboard.press("Escape")
    name, misses = download(page, "Download as CSV")
    assert re.fullmatch(r"misses-[a-z0-9-]+\.csv", name)
    assert set(pd.read_csv(io.BytesIO(misses))["source"]) == {MARKUP}
    for group, title in (("Look", "Overview"), ("Compare", "Generalisation"), ("Manage", "Runs")):
        navigate(page, group, title)
        expect(page.get_by_test_id("stMain").locator("img, b, .katex")).to_have_count(0)

    navigate(page, "Compare", "Compare protocols")
    page.get_by_role("tab", name="Each prompt").click()
    expect(page.get_by_text("Each prompt's two scores")).to_be_visible()
    settle(page)
    texts = page.locator(".js-plotly-plot").evaluate("chart => chart.data.flatMap(one => one.text)")
    place = ["onerror" in text for text in texts].index(True)
    page.locator(".scatterlayer .point").nth(place).hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(MARKUP)
