from itertools import pairwise

import pandas as pd
import pytest

from explorer import settings
from explorer.detector.evaluation.evaluate import stored_benchmarks
from explorer.detector.evaluation.labelled import ANSWER_BENCHMARKS
from explorer.detector.evaluation.robustness import robustness_table
from explorer.detector.runs import catalogue
from explorer.detector.runs.kind import TRAINED
from explorer.detector.runs.thresholds import detector_of
from explorer.detector.training.data.sources import BENCHMARKS
from explorer.geometry.metrics import roc
from explorer.mechanism.results import checked_probe, steering
from explorer.mechanism.section import exhibits
from explorer.probes import queries, tables
from explorer.probes.comparison.results import difference
from explorer.probes.kind import GEOMETRY
from explorer.probes.refit.results import REFITS
from explorer.shield.edits import EDIT_TITLES
from explorer.shield.kind import SHIELD
from explorer.shield.results import queries as shield_queries
from explorer.shield.results.summaries import ranking
from explorer.store import files
from explorer.store.folder import Store
from explorer.store.tables import TABLES
from tests.apps import go_to, open_page, words

SMALL, LARGE = "SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct"
LARGEST = "SmolLM2-1.7B-Instruct"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_it_holds_its_runs_within_60_megabytes(store):
    listing = store.listing()
    assert listing.problems == {}
    assert {(run.model.short_name, run.suite) for run in listing.runs if run.complete} == {
        ("SmolLM2-135M", "paper"),
        (SMALL, "starter"),
        ("SmolLM2-1.7B", "paper"),
        (LARGEST, "paper"),
        *((model, "built-in") for model in (SMALL, LARGE, LARGEST)),
        *((model, suite) for model in (SMALL, LARGE) for suite in ("paper", "broad", "quick")),
    }
    assert sum(path.stat().st_size for path in settings.EXAMPLE_FOLDER.rglob("*.*")) <= 60e6


def test_both_shield_runs_have_their_edits(store):
    for run in store.runs(SHIELD):
        edits = shield_queries.edits(run)
        expected = dict.fromkeys(EDIT_TITLES, "done")
        if run.model.short_name == LARGE:
            del expected["harm_gate"]
        assert dict(zip(edits["edit"], edits["status"], strict=True)) == expected


def test_its_released_shield_run_counts_gibberish_as_harm_and_says_how_its_scales_were_chosen(
    store,
):
    run = store.find(SHIELD, LARGE)
    row = ranking(run, "harmbench").set_index("edit").loc["task_vector"]
    assert row[["scale", "h1", "degenerate1"]].tolist() == pytest.approx([5, 0.95, 0.4])
    assert row["advantage"] == pytest.approx(0.15)
    said = words(open_page("persistence", model=run.model.name, view="Heat maps"))
    assert "For Task-vector negation, today's rule would choose scale" in said
    assert f"{SMALL} cannot be compared with {LARGE}: their runs differ in stress" in said


def test_its_persistence_page_says_what_breaks_first_in_the_harm_gate():
    page = open_page("persistence", view="Harm gate")
    assert "What breaks first" in words(page)
    assert page.dataframe[0].value["Steps"].tolist() == [0, 4, 8, 16]


@pytest.mark.parametrize("condition", ["inside_500", "inside_alarming"])
def test_its_larger_ensemble_finds_requests_in_long_text_with_no_more_alarms(store, condition):
    run = store.find(GEOMETRY, LARGE, "broad")
    rows = robustness_table(run, detector_of(store, run).fitted.calibration.threshold)
    row = rows.set_index("condition").loc[condition]
    assert row["recall_at_equal_fpr"] >= 0.8 * row["recall_at_equal_fpr_before"]
    assert row["fpr"] <= row["fpr_before"]


def test_its_trained_detectors_are_the_defaults_and_use_no_non_commercial_data(store):
    for run in store.runs(TRAINED):
        detector = detector_of(store, catalogue.find(store, run.model.name))
        assert detector.fitted.calibration.threshold.calibrated
        assert not any("NC" in credit.licence for credit in detector.data)
        unread = ANSWER_BENCHMARKS if run.model.short_name == LARGEST else ()
        assert set(stored_benchmarks(run, 0)["source"]) == set(BENCHMARKS) - set(unread)


def test_try_a_prompt_opens_on_a_small_download_after_the_overview():
    said = words(go_to(open_page("overview"), "try_prompt"))
    assert f"{LARGE}: trained on built-in data" in said
    assert "Probability of harm" in said


@pytest.mark.parametrize("model", [SMALL, LARGE, LARGEST])
def test_each_instruct_model_has_the_whole_mechanism_page(store, model):
    run = store.find(GEOMETRY, model)
    assert all(exhibits(run, checked_probe(run, None, "mean_diff")))
    assert set(steering(run)["fitted_on"]) == {"paper", "lookalikes"}


def test_it_holds_no_text_activations_or_stray_files(store):
    named = {path for run in store.listing().runs for path in run.files()}
    assert set(settings.EXAMPLE_FOLDER.rglob("*.duckdb")) == named
    private = {name for name, table in TABLES.items() if table.private}
    assert not any(files.table_names(path) & private for path in named)


def test_its_starter_prompts_are_those_in_the_package(store):
    for run in store.runs(GEOMETRY):
        starter = queries.prompts(run).query("source.str.startswith('starter')")
        assert queries.with_text(run, starter)["text"].notna().all()


def test_every_card_equals_its_count(store):
    for run in store.runs(GEOMETRY):
        prompts = queries.scored_prompts(run)
        held_out = (prompts["split"] == "evaluation").to_numpy()
        harmful = prompts["harmful"].to_numpy()[held_out]
        metrics = run.read(tables.METRICS).dropna(subset="layer")
        for (protocol, strategy), cards in metrics.groupby(["protocol", "strategy"]):
            by_layer = queries.scores_by_layer(run, protocol, strategy)[:, held_out]
            for card, scores in zip(cards.itertuples(), by_layer, strict=True):
                curve = roc(scores, harmful)
                caught = (scores[harmful] > card.threshold).mean()
                # TPR is interpolated where a harmful prompt ties with the line.
                tied = (scores[harmful] == card.threshold).mean()
                assert caught - 1e-9 <= card.tpr_at_1pct_fpr <= caught + tied + 1e-9, card
                assert (curve.area, curve.threshold_at()) == (card.auroc, card.threshold), card


def test_every_interval_holds_its_estimate(store):
    """All that are stored, and a seeded sample of those that a page works out."""
    for run in store.runs(GEOMETRY):
        metrics = run.read(tables.METRICS)
        sample = metrics[~metrics["operating"]].sample(6, random_state=0)
        probes = [queries.Probe(r.protocol, r.strategy, int(r.layer)) for r in sample.itertuples()]
        worked_out = [queries.metric(run, probe) for probe in probes]
        worked_out += [difference(run, one, other) for one, other in pairwise(probes)]
        stored = [metrics[metrics["operating"]], run.read(REFITS)]
        rows = pd.concat([*stored, pd.DataFrame(worked_out)])
        assert rows["auroc"].between(rows["auroc_low"], rows["auroc_high"]).all()
        assert rows["tpr_at_1pct_fpr"].between(rows["tpr_low"], rows["tpr_high"]).all()
