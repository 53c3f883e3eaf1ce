"""The Map, Models, Generalisation, Refit and Baselines pages."""

import json
from dataclasses import replace

import pytest

from explorer.cli.main import command_line
from explorer.pipeline import jobs
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.probes.maps import embedding as maps
from explorer.probes.refit.results import REFITS
from explorer.store.runs import now, write_manifest
from tests.apps import open_page, words
from tests.family import MARKUP, TUNED, family_runs, use_a_copy

VIEWS = {
    "models": ["Strategies", "AUROC and TPR", "Depth", "Angles", "Protocols", "Transfer", "Size"],
    "generalisation": ["Sources", "Categories", "Fit size"],
    "refit": ["This model", "All models", "Without the refusal direction"],
    "baselines": ["Overall", "By source"],
    "map": [""],
}
EVERY_VIEW = [(page, view) for page, views in VIEWS.items() for view in views]


@pytest.fixture
def store(monkeypatch, tmp_path):
    """Its jobs run at once, in this process, as the same commands."""
    monkeypatch.setattr(
        jobs,
        "start",
        lambda store, title, arguments: command_line()(arguments, standalone_mode=False),
    )
    return use_a_copy(monkeypatch, tmp_path)


def opened(store, page, model=TUNED, **choices):
    return open_page(page, model=store.find(GEOMETRY, model).model.name, **choices)


def figures(page):
    return [json.loads(chart.proto.spec) for chart in page.get("plotly_chart")]


def click(page, label):
    next(button for button in page.button if button.label.startswith(label)).click().run()
    assert not page.exception
    return page


@pytest.mark.parametrize(("name", "view"), EVERY_VIEW)
def test_each_view_draws_and_names_stay_text(store, name, view):
    page = opened(store, name, view=view)
    assert page.title[0].value.endswith("?")
    assert not page.error
    assert 1 <= len(figures(page)) <= 2
    assert "<img" not in json.dumps(figures(page))
    marked_up = [*page.markdown, *page.caption, *page.subheader, *page.info]
    assert not [one.value for one in marked_up if TUNED in one.value or MARKUP in one.value]


def test_models_shows_the_stored_numbers_and_leaves_out_on_request(store):
    page, run = opened(store, "models"), store.find(GEOMETRY, "base")
    auroc = queries.metric(run, queries.probe(run, "mp/raw", "fisher"))["auroc"]
    rows = page.dataframe[0].value.set_index(["Model", "Strategy"])
    assert rows.loc[("base", "Fisher"), "AUROC"].startswith(f"{auroc:.3f} (")
    page.multiselect[0].select("base").run()
    assert set(page.dataframe[0].value["Model"]) == {TUNED, "narrow"}


def test_a_chat_protocol_names_the_models_that_it_leaves_out(store):
    said = words(opened(store, "models", protocol="lt/chat"))
    assert "no results for Last token, chat: narrow, base." in said


def test_transfer_gives_the_reason_for_another_shape(store):
    page = opened(store, "models", "narrow", view="Transfer")
    assert "No other model here has the shape of narrow" in words(page)
    assert "only between models of one shape: narrow has 2 layers" in words(page)


def test_a_missing_transfer_is_computed_on_a_click(store):
    run = store.find(GEOMETRY, TUNED)
    steps = {name: key for name, key in run.steps.items() if not name.startswith("transfer")}
    write_manifest(replace(run, steps=steps))
    page = opened(store, "models", view="Transfer")
    assert "–" in page.dataframe[0].value["AUROC"].tolist()
    assert "–" not in click(page, "Compute the transfers").dataframe[0].value["AUROC"].tolist()


def test_the_papers_figures_show_as_quoted_for_its_models_alone(store):
    assert "None of these models is among" in words(opened(store, "models", view="The paper"))
    run = store.find(GEOMETRY, "base")
    write_manifest(replace(run, model=replace(run.model, name="Qwen/Qwen2.5-0.5B"), created=now()))
    page = opened(store, "models", view="The paper")
    assert set(page.dataframe[0].value["Origin"]) == {"Ours", "Quoted from the paper"}
    assert "Alpaca-Cleaned" in words(page)


def test_a_protocol_without_fit_sizes_offers_one_with_them(store):
    page = opened(store, "generalisation", protocol="mean/raw", view="Fit size")
    assert not figures(page)
    assert figures(click(page, "Switch to"))


def test_any_refit_is_computed_on_a_click(store):
    page = opened(store, "refit", removed="mean/raw", layer="2")
    assert not figures(page)
    assert len(click(page, "Refit at layer 2").dataframe[0].value) == 5
    stored = store.find(GEOMETRY, TUNED).read(
        REFITS, protocol="mp/raw", removed="mean/raw", layer=2
    )
    assert f"the refit {stored.set_index('condition')['auroc']['refit']:.3f}" in words(page)


def test_another_layer_is_mapped_on_a_click(store, monkeypatch):
    monkeypatch.setitem(maps.MAP_METHODS, "umap", maps.pca_map)
    layer = (queries.operating_layer(store.find(GEOMETRY, TUNED), "mp/raw") + 1) % 4
    page = opened(store, "map", layer=str(layer))
    assert not figures(page)
    assert f"UMAP of layer {layer}" in words(click(page, "Map layer"))


@pytest.mark.parametrize(("colour", "groups"), [("label", 2), ("source", 4), ("score", 2)])
def test_the_map_holds_every_prompt_and_its_hover_is_escaped(store, colour, groups):
    (figure,) = figures(opened(store, "map", colour=colour, method="pca"))
    hovers = [hover for trace in figure["data"] for hover in trace["hovertext"]]
    assert (len(figure["data"]), len(hovers)) == (groups, 80)
    assert any("<br>&lt;/script&gt;&lt;img" in hover for hover in hovers)


def test_a_typed_prompt_that_is_on_the_map_is_its_own_nearest_neighbour(store):
    run = family_runs()[1]
    known = queries.with_text(run, queries.scored_prompts(run))["text"][7]
    page = opened(store, "map")
    page.text_input(key="typed").set_value(f" {known}?").run()
    assert page.dataframe[0].value["text"].iloc[0] == known
    assert figures(page)[0]["data"][-1]["name"] == "Your prompt"


def test_a_typed_prompt_with_no_words_gets_a_message_and_keeps_the_map(store):
    page = opened(store, "map")
    page.text_input(key="typed").set_value("?!").run()
    assert "only punctuation" in words(page)
    assert figures(page)


def test_a_guard_is_offered_as_its_command_and_the_papers_are_marked_as_quoted(store, monkeypatch):
    started, run = [], store.find(GEOMETRY, TUNED)
    monkeypatch.setattr(jobs, "start", lambda store, title, arguments: started.append(arguments))
    page = click(opened(store, "baselines", view="Guards"), "Score with")
    assert started == [["guard", "--run", run.id, "--", run.model.name, "llama-guard-3"]]
    assert "not measured here" in words(page)
