"""The selection: its defaults, the URL, and what it does with a choice that is not on offer."""

import shutil
from dataclasses import replace

import pytest

from explorer import settings
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.shield.kind import SHIELD
from explorer.store.folder import Store
from explorer.store.runs import now, write_manifest
from explorer.ui.shell import NAVIGATION
from tests.apps import FIRST_MODEL, SMALL_MODEL, go_to, open_page, press, words
from tests.family import shield_store, use_a_copy


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    return Store().find(GEOMETRY, FIRST_MODEL, "paper")


def chosen(page):
    return {box.key: box.value for box in (*page.sidebar.selectbox, *page.sidebar.slider)}


def test_a_first_start_opens_on_the_example_at_its_operating_layer(run):
    assert chosen(open_page("scores")) == {
        "model": FIRST_MODEL,
        "suite": "paper",
        "protocol": "mp/raw",
        "strategy": "soft_auc",
        "layer": queries.operating_layer(run, "mp/raw"),
    }


@pytest.mark.parametrize("name", [name for group in NAVIGATION.values() for name in group])
def test_no_default_enters_the_url(run, name):
    assert not open_page(name).query_params


def test_a_chosen_value_stays_chosen_though_it_is_the_default(run):
    asked = {"protocol": "mp/raw", "layer": str(queries.operating_layer(run, "mp/raw"))}
    assert open_page("layers", **asked).query_params == asked


def test_a_choice_enters_the_url_and_holds_across_pages_that_hide_it(run):
    page = open_page("scores")
    page.selectbox("strategy").set_value("fisher").run()
    page.slider("layer").set_value(3).run()
    assert (page.query_params["strategy"], page.query_params["layer"]) == ("fisher", "3")
    for name in ("overview", "runs", "layers"):
        page.query_params.clear()  # as a browser does on a change of page
        go_to(page, name)
        assert bool(page.sidebar.slider) == (name == "layers")
    assert (chosen(page)["strategy"], chosen(page)["layer"]) == ("fisher", 3)
    assert chosen(open_page("scores", **page.query_params)) == chosen(page)


def test_the_layer_follows_the_operating_layer_of_a_new_protocol(run):
    page = open_page("layers", layer="3")
    page.selectbox("strategy").set_value("pc1").run()
    assert chosen(page)["layer"] == 3
    page.selectbox("protocol").set_value("lt/chat").run()
    assert chosen(page)["layer"] == queries.operating_layer(run, "lt/chat") != 3
    assert "layer" not in page.query_params


def test_a_button_leads_back_to_the_operating_layer(run):
    page = open_page("layers", layer="3")
    page.button("reset-layer").click().run()
    assert chosen(page)["layer"] == queries.operating_layer(run, "mp/raw")


@pytest.mark.parametrize("layer", ["-1", "999", "x", "²"])
def test_nonsense_in_the_url_gives_the_defaults(run, layer):
    page = open_page("layers", layer=layer, strategy="';--", suite="![a](b)", protocol="mp/raw")
    assert chosen(page)["layer"] == queries.operating_layer(run, "mp/raw")
    assert r"no run on \!\[a\]\(b\)" in page.warning[0].value


def test_a_link_to_an_unknown_model_says_so(run):
    page = open_page("layers", model="nobody/nothing", layer="3")
    assert "no such results for nobody/nothing" in words(page)
    assert chosen(page)["model"] == FIRST_MODEL


def test_a_chat_protocol_on_a_base_model_says_why_not(monkeypatch, tmp_path):
    base = use_a_copy(monkeypatch, tmp_path).find(GEOMETRY, "base")
    page = open_page("compare", model=base.model.name, protocol="lt/chat")
    assert "base has no chat template" in words(page)
    assert [page.selectbox(key).value for key in ("protocol", "protocol_b")] == ["mp/raw", "lt/raw"]


@pytest.mark.parametrize("name", ["overview", "layers", "scores", "angles", "compare"])
def test_with_no_results_at_all_a_page_says_what_to_do(name, monkeypatch, tmp_path):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", tmp_path / "none")
    assert "no results yet" in words(open_page(name))


def test_two_runs_of_one_model_and_suite_are_both_reached_and_told_apart(monkeypatch, tmp_path):
    store = use_a_copy(monkeypatch, tmp_path, shield_store())
    (first,) = store.runs(SHIELD)
    settings = first.settings | {"settings": first.settings["settings"] | {"seed": 7}}
    write_manifest(replace(first, id="abc", settings=settings, created=now()))
    page = open_page("before_after")
    assert page.selectbox("run").value == "abc"
    assert [option[:6] for option in page.selectbox("run").options] == ["seed 7", "seed 0"]
    assert page.selectbox("run").set_value(first.id).run().query_params["run"] == first.id
    assert go_to(page, "persistence").query_params["run"] == first.id
    assert open_page("persistence", run=first.id).selectbox("run").value == first.id
    assert "has the id 123" in words(open_page("persistence", run="123"))


@pytest.mark.parametrize(
    ("name", "value"),
    [("protocol", "mp/rwa"), ("strategy", "fischer"), ("layer", "99"), ("sources", "alpacca")],
)
def test_a_mistyped_link_warns_once(name, value):
    page = open_page("scores", model="SmolLM2-360M-Instruct", **{name: value})
    assert len(page.warning) == 1 and value in words(page)
    assert page.query_params["model"] == "HuggingFaceTB/SmolLM2-360M-Instruct"
    assert not page.run().warning


def test_the_source_filter_is_in_the_link():
    page = open_page("scores")
    page.multiselect("sources").set_value(["harmbench", "xstest_safe"]).run()
    linked = open_page("scores", **page.query_params)
    assert linked.query_params["sources"] == "harmbench,xstest_safe"
    assert [card.value for card in linked.metric] == [card.value for card in page.metric]
    assert linked.metric[0].value != open_page("scores").metric[0].value


def test_a_run_chosen_on_another_page_is_no_choice_of_detector(run):
    default = open_page("robustness", model=SMALL_MODEL).selectbox("detector").value
    geometry = Store().find(GEOMETRY, SMALL_MODEL, "broad")
    carried = open_page("layers", run=geometry.id).query_params
    assert open_page("robustness", **carried).selectbox("detector").value == default
    assert open_page("robustness", run=geometry.id).selectbox("detector").value == geometry.id
    assert geometry.id != default


def test_a_new_detector_takes_over_after_a_reload_and_is_offered_beside_a_chosen_one(run):
    first = open_page("robustness", model=SMALL_MODEL)
    old = Store().by_id(first.selectbox("detector").value)
    shutil.copytree(
        old.root, Store().root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs")
    )
    write_manifest(replace(old, id="abc", root=Store().root, origin="own", created=now()))
    assert open_page("robustness", **first.query_params).selectbox("detector").value == "abc"

    chosen = open_page("robustness", detector=old.id)
    assert chosen.selectbox("detector").value == old.id
    assert press(chosen, "Use your newest").selectbox("detector").value == "abc"


def test_a_model_stays_chosen_past_a_page_that_has_no_results_for_it(run):
    base = "HuggingFaceTB/SmolLM2-135M"
    page = go_to(open_page("layers", model=base, layer="3"), "persistence")
    assert f"no such results for {base}" in words(page)
    assert chosen(go_to(page, "layers")).items() >= {"model": base, "layer": 3}.items()
