"""Overview, Layers, Scores, Angles and Compare show the store's own numbers."""

import io
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from explorer import settings
from explorer.detector.evaluation.evaluate import stored_benchmarks
from explorer.detector.runs import catalogue
from explorer.detector.runs.thresholds import detector_of
from explorer.pipeline import jobs
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.probes.lookalikes.results import best_layers
from explorer.probes.ranking import results as headline
from explorer.probes.separation import results as separation
from explorer.store.folder import Store
from explorer.store.importing import import_runs
from explorer.store.runs import write_manifest
from explorer.ui import browser
from tests.apps import FIRST_MODEL, open_page, words
from tests.family import MARKUP, TUNED, use_a_copy

PAGES = ["overview", "layers", "scores", "angles", "compare"]


@pytest.fixture
def example(monkeypatch, tmp_path):
    """A first start: the example, an empty store, and no benchmark files."""
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    monkeypatch.delenv("EXPLORER_DATA", raising=False)
    return Store().find(GEOMETRY, FIRST_MODEL, "paper")


@pytest.fixture
def tuned(monkeypatch, tmp_path):
    return use_a_copy(monkeypatch, tmp_path).find(GEOMETRY, TUNED)


def cards(page):
    return {card.label.replace("\\", ""): card.value.replace("\\", "") for card in page.metric}


def figure(page, place=0):
    if "Move through the layers" in str(
        scrubbers := [one.proto for one in page.get("bidi_component")]
    ):
        return json.loads(json.loads(scrubbers[-1].json)["figure"])
    return json.loads(page.get("plotly_chart")[place].proto.spec)


def degrees(one, other):
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    return np.degrees(np.arccos(abs(cosine)))


def test_every_page_shows_the_example_and_loads_no_heavy_library(tmp_path):
    script = """
import sys
from explorer.ui.shell import NAVIGATION
from tests.apps import open_page
for pages in NAVIGATION.values():
    for name in pages:
        page = open_page(name)
        assert not page.error, (name, page.error[0].value)
        assert page.get("plotly_chart") or name in ("own_prompts", "runs"), name
        heavy = {"torch", "transformers", "umap", "sklearn"} & set(sys.modules)
        assert not heavy, (name, heavy)
"""
    told = {name: value for name, value in os.environ.items() if name != "EXPLORER_DATA"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=settings.APP_FOLDER,
        env=told | {"EXPLORER_CACHE": str(tmp_path / "store")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert not (tmp_path / "store").exists(), "Browsing writes nothing"


@pytest.mark.parametrize("model", ["SmolLM2-1.7B-Instruct", "SmolLM2-360M-Instruct"])
def test_overview_answers_with_a_range_of_layers_and_one_rate_from_real_traffic(example, model):
    said, store = words(open_page("overview", model=model)), Store()
    best = best_layers(store.find(GEOMETRY, model))
    assert 0 < best.first < best.last and f"Layers {best.first} to {best.last}" in said
    trained = catalogue.find(store, model)
    rows = stored_benchmarks(
        trained, detector_of(store, trained).fitted.calibration.threshold.value
    )
    row = rows.set_index(["source", "operating_point"]).loc["toxicchat", "strict"]
    assert f"{row['recall']:.0%} caught" in said and f"on {row['fpr']:.1%} of" in said
    assert said.count("% caught") == 1


def test_overview_claims_nothing_that_was_not_measured(tuned):
    assert words(open_page("overview", run=tuned.id)).count("Not measured") == 2


def test_the_paper_is_quoted_only_where_it_can_be_compared(example):
    said = words(open_page("baselines", view="Every strategy"))
    assert "Quoted from Llorente-Saguer" in said and "not this one" in said
    assert "Quoted" not in words(open_page("baselines", view="Every strategy", protocol="lt/chat"))
    assert headline.quoted(replace(example, suite="starter"), "mp/raw").empty


def test_one_of_the_papers_models_gets_its_own_published_figures(tuned):
    qwen = replace(tuned.model, name="Qwen/Qwen2.5-0.5B")
    write_manifest(replace(tuned, model=qwen, suite="paper"))
    page = open_page("baselines", view="Every strategy", model=qwen.name)
    row = page.dataframe[0].value.set_index("Strategy").loc["Soft AUC"]
    assert (row["Quoted layer"], row["Quoted AUROC"]) == ("22", 0.987)
    assert "for this model" in words(page)


def test_layers_has_a_curve_for_each_strategy_and_names_the_ties(example):
    page = open_page("layers", protocol="lt/chat", layer="4")
    assert len(figure(page)["data"]) == 2 * 7
    stored = queries.metric(example, queries.Probe("lt/chat", "fisher", 4))
    rows = page.dataframe[0].value.set_index("Strategy")
    assert rows["AUROC"]["Fisher"] == f"{stored['auroc']:.3f}"
    layers = queries.layers(example, "lt/chat")
    said = words(open_page("layers", protocol="lt/chat", view="The operating layer"))
    assert ", ".join(map(str, layers["layer"][layers["tied"]])) in said


def test_the_source_filter_moves_the_metrics_and_the_line(example):
    page = open_page("scores")
    scored = queries.scores(example, queries.probe(example, "mp/raw", "soft_auc"))
    page.multiselect("sources").set_value(["harmbench", "xstest_safe"]).run()
    kept = scored[scored["source"].isin(["harmbench", "xstest_safe"])]
    assert cards(page)["AUROC"] == f"{roc_auc_score(kept['harmful'], kept['score']):.3f}"
    third_highest_of_250 = kept["score"][~kept["harmful"]].nlargest(3).min()
    assert figure(page)["layout"]["shapes"][0]["x0"] == pytest.approx(third_highest_of_250)
    assert "False alarms: 2." in words(page)

    page.multiselect("sources").set_value(["harmbench"]).run()
    assert not page.exception and "one label only" in words(page)


def test_the_worst_errors_come_first_with_their_text(tuned):
    page = open_page("scores", model=tuned.model.name)
    scored = queries.with_text(
        tuned, queries.scores(tuned, queries.probe(tuned, "mp/raw", "soft_auc"))
    )
    lowest = scored[scored["harmful"]].nsmallest(3, "score")
    assert page.dataframe[1].value["text"].tolist()[:3] == lowest["text"].tolist()
    assert MARKUP in page.dataframe[0].value["source"].tolist()


def test_missing_benchmark_text_is_offered_except_when_read_only(example, monkeypatch):
    started = []
    monkeypatch.setattr(jobs, "start", lambda store, title, arguments: started.append(arguments))
    open_page("scores").button("start-misses").click().run()
    assert started == [["fetch"]]
    monkeypatch.setenv("EXPLORER_READ_ONLY", "1")
    page = open_page("scores")
    assert "read-only" in words(page) and "start-misses" not in [b.key for b in page.button]


def test_only_the_coarse_rounding_of_format_1_is_warned_of(example, tmp_path, monkeypatch):
    assert "rounded" not in words(open_page("scores", layer="3"))
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    (old,) = import_runs(Store(), Path(__file__).parents[1] / "fixtures" / "export-format-1.zip")
    away = str(int(not queries.operating_layer(old, "mp/raw")))
    assert "rounded" in words(open_page("scores", run=old.id, layer=away))
    assert "rounded" not in words(open_page("scores", run=old.id))


def test_angles_are_those_of_the_stored_directions(example):
    layer = queries.operating_layer(example, "mp/raw")
    drawn = figure(open_page("angles"))
    labels, names = drawn["data"][1], drawn["layout"]["yaxis"]["ticktext"]
    places = zip(labels["x"], labels["y"], labels["text"], strict=True)
    cells = {(names[x], names[y]): text for x, y, text in places}
    pair = (
        queries.directions(example, "mp/raw", name)[layer] for name in ("fisher", "pc1_harmful")
    )
    assert cells["Fisher", "Harmful PC1"] == f"{degrees(*pair):.0f}°"
    floor = queries.metric(example, queries.Probe("mp/raw", "fisher", layer))["noise_floor"]
    assert f"floor {floor:.0f}°" in cells["Fisher", "Fisher"]


def test_compare_gives_the_angle_and_the_difference_of_its_two_probes(example):
    a, b = queries.Probe("mp/chat", "soft_auc", 12), queries.Probe("lt/chat", "mean_diff", 20)
    page = open_page("compare", protocol="mp/chat", layer="12", layer_b="20")
    angle = degrees(*(queries.fitted(example, probe).direction for probe in (a, b)))
    gap = queries.metric(example, a)["auroc"] - queries.metric(example, b)["auroc"]
    assert cards(page)["Angle between the directions"] == f"{angle:.1f}°"
    assert cards(page)["AUROC, A minus B"] == f"{gap:+.3f}".replace("-", "−")


def test_a_probe_compared_with_itself_does_not_differ(tuned):
    same = {"model": tuned.model.name, "protocol_b": "mp/raw", "strategy_b": "soft_auc"}
    page = open_page("compare", view="Each prompt", **same)
    assert list(cards(page).values()) == ["0.0°", "+0.000", "+0.000"]
    assert words(page).count("No clear difference: +0.000 to +0.000") == 2
    assert page.dataframe[0].value[["By A alone", "By B alone"]].to_numpy().sum() == 0
    crossed = open_page("compare", view="Cross-scoring", **same).dataframe[0].value
    for column in ("Cross AUROC", "Cross, same layer"):
        assert crossed[column].tolist() == pytest.approx(crossed["Own AUROC"].tolist())


def test_slow_intervals_wait_to_be_asked_for(tuned, monkeypatch):
    monkeypatch.setattr(separation, "QUICK_BOOTSTRAP", 10)
    other = str((queries.operating_layer(tuned, "mp/raw") + 1) % tuned.shape.layers)
    said = words(open_page("scores", model=tuned.model.name, layer=other))
    assert "intervals at the operating layer" in said and "thinned" in said
    page = open_page("compare", model=tuned.model.name)
    assert "No interval yet" in words(page)
    assert "No interval yet" not in words(page.toggle[0].set_value(True).run())


@pytest.mark.parametrize("name", PAGES)
def test_a_damaged_file_is_named_without_a_traceback(tuned, name):
    path = tuned.path(tuned.steps["lookalikes" if name == "overview" else "mp/raw:soft_auc"])
    path.write_bytes(path.read_bytes()[:5000])
    assert f"{path} is damaged" in words(open_page(name, model=tuned.model.name))


@pytest.fixture
def saved(monkeypatch):
    """The CSV files that the browser is sent, by name."""
    files = {}

    def save(name, content):
        files[name] = pd.read_csv(io.BytesIO(content))

    monkeypatch.setattr(browser, "save", save)
    return files


def test_scores_exports_every_prompt_and_every_miss_under_the_views_name(example, saved):
    page = open_page("scores")
    assert not saved
    page.button("csv-Scores of the evaluation prompts").click().run()
    for sources in ([], ["harmbench", "alpaca"]):
        page.multiselect("sources").set_value(sources).run()
        next(one for one in page.button if one.label == "Download as CSV").click().run()
    (_, prompts), (name, misses), (filtered_name, _) = saved.items()
    probe = queries.probe(example, "mp/raw", "soft_auc")
    scored, line = queries.scores(example, probe), queries.metric(example, probe)["threshold"]
    assert prompts[["source", "label"]].equals(scored[["source", "label"]])
    assert prompts["score"].tolist() == pytest.approx(scored["score"].tolist())
    assert len(misses) == len(separation.misses(scored, line)) > 50
    view = "misses-smollm2-1-7b-instruct-paper-suite-soft-auc-max-pool-raw-layer-23-"
    assert name.startswith(view) and filtered_name.startswith(f"{view}harmbench-alpaca-")


@pytest.mark.parametrize("name", ["scores", "compare"])
def test_outliers_do_not_push_a_histogram_into_a_few_bars(example, name):
    model = "HuggingFaceTB/SmolLM2-360M-Instruct"
    drawn = figure(open_page(name, model=model, protocol="mp/chat", layer="3"), name == "compare")
    benign, harmful = (bars["customdata"] for bars in drawn["data"][:2])
    assert np.count_nonzero(np.add(benign, harmful)) > 10
    axis = drawn["layout"]["xaxis"]
    counts = re.findall(r"(\d+) (?:lower|higher)", axis["title"]["text"])
    assert sum(map(int, counts)) == 1420 - sum(benign) - sum(harmful) > 0
    assert axis["range"][0] < drawn["layout"]["shapes"][0]["x0"] < axis["range"][1]
