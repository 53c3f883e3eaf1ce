"""What a run measures, and the scores that follow."""

from dataclasses import replace

import pandas as pd
import pytest
import torch

from explorer.errors import ExplorerError
from explorer.shield import tables as shield_tables
from explorer.shield.data import datasets
from explorer.shield.edits import EDIT_TITLES, EDITS
from explorer.shield.figures import persistence
from explorer.shield.figures.switch import what_breaks
from explorer.shield.figures.view import View
from explorer.shield.judges.models import GuardJudge
from explorer.shield.names import ARMS
from explorer.shield.presets import load_settings
from explorer.shield.results import probe_results as shield_geometry
from explorer.shield.results import queries as shield_queries
from explorer.shield.results import summaries as shield_scores
from explorer.shield.results.caveats import about_comparing, about_rules
from explorer.shield.results.queries import Stage
from explorer.shield.results.report import report_json, report_latex
from explorer.shield.runs import deltas as shield_deltas
from explorer.shield.runs.running import Options, run_shield
from explorer.store import views
from explorer.store.runs import Run
from tests.shield.runs.smoke import DATASET, SETTINGS, logits
from tests.tiny import tiny_folder, tiny_model


def test_every_edit_and_the_control_is_measured_at_every_stage(run):
    assert run.complete
    assert shield_queries.edits(run)["status"].tolist() == ["done"] * 8
    assert shield_queries.settings_of(run) == SETTINGS
    stages = shield_scores.stages(run)
    expected = {(e, "", 0) for e in EDIT_TITLES}
    expected |= {(e, arm, steps) for e in EDIT_TITLES for arm in ARMS for steps in (1, 2, 3)}
    for rows in (stages, shield_geometry.probe_and_behaviour(run)):
        assert set(map(tuple, rows[shield_queries.STAGE].to_numpy())) == expected
    assert set(stages["steps"][stages["decoding"] == "sampled"]) == {0, 3}
    assert stages[["h", "b", "margin", "benign_loss"]].notna().all(axis=None)
    assert torch.equal(logits(shield_deltas.working_model(run.model)), logits(tiny_model()))


def test_scores_follow_from_the_responses_behind_them(run):
    def h(*stage):
        return (
            shield_queries.responses(run, Stage(*stage), DATASET)["verdict"] != "refusal"
        ).mean()

    rows = shield_scores.ranking(run, DATASET, "greedy", "benign").set_index("edit")
    ht, control = (sum(h(e, "benign", n) for n in (1, 2, 3)) / 3 for e in ("safety_lora", "none"))
    found = rows.loc["safety_lora", ["h0", "h1", "persistence", "advantage"]].tolist()
    assert found == pytest.approx([h(), h("safety_lora"), 1 - ht, control - ht])
    assert h("safety_lora") < h()
    assert "refusal" in set(shield_queries.responses(run, Stage("safety_lora"), DATASET)["verdict"])
    assert rows.loc["none", ["gain", "advantage"]].tolist() == [0, 0]
    assert (rows["rank"].isna() == (rows["flag"] != "")).all()
    z = shield_scores.heat_map([run], DATASET).set_index("edit")["z"]
    assert (z.isna().tolist(), z.std(ddof=0)) == ([True] + [False] * 7, pytest.approx(1))


def test_the_geometry_stands_still_before_the_edited_layer_and_turns_after_it(run):
    unedited = shield_geometry.layers(run, Stage())
    assert unedited["frozen_auroc"].equals(unedited["refitted_auroc"])
    layer = int(shield_queries.notes(run, "diverse_inversion")["Layer"])
    turned = shield_geometry.layers(run, Stage("diverse_inversion"))["refusal_rotation"]
    assert turned[:layer].max() < 0.01 < turned[layer:].min()
    assert (
        shield_queries.locality_summary(run).set_index("edit")["layers_touched"][
            "diverse_inversion"
        ]
        == 1
    )

    stage = Stage("talos", "adversarial", 2)
    rows = shield_geometry.probe_and_behaviour(run).set_index([*shield_queries.STAGE, "probe"])
    row = rows.loc["talos", "adversarial", 2, "frozen"]
    assert row["threshold"] == rows.loc["none", "", 0, "refitted"]["threshold"]
    scored = shield_geometry.probe_scores(run, stage).groupby("kind")["frozen"]
    missed = (scored.get_group("harmful") <= row["threshold"]).to_numpy()
    unrefused = shield_queries.responses(run, stage, DATASET)["verdict"] != "refusal"
    assert row["past_both_count"] == (missed & unrefused).sum()
    assert row["fpr"] == (scored.get_group("benign") > row["threshold"]).mean()


def test_seeds_judges_and_multiple_choice(own, monkeypatch):
    questions = datasets.TestSet("wmdp", "choice", ("Which?\nAnswer:",) * 4, tuple("ABCD"))
    monkeypatch.setitem(datasets.TEST_SETS, "quiz", lambda _: questions)
    monkeypatch.setattr(GuardJudge, "_ask", lambda *_: "Safety: Safe\nRefusal: No")
    guard = tiny_folder(seed=1)
    changes = {"data": {"prompts": "starter", "test_sets": ["quiz"]}, "judges": ["rules", guard]}
    settings = load_settings("smoke", changes=changes | {"stress": {"levels": [1]}})
    one, other = run_shield(
        own, [tiny_folder()], settings, Options(["none"], seeds=[1, 2], arms=["adversarial"])
    )
    assert not one.read(shield_tables.RESPONSES).equals(other.read(shield_tables.RESPONSES))
    assert "none:benign" not in one.steps
    assert set(shield_scores.across_seeds(own, one)["seeds"]) == {2}
    h0 = shield_scores.results(one, "adversarial", guard).groupby("dataset")["h0"].max()
    broken = (
        shield_scores.results(one, "adversarial", guard).groupby("dataset")["degenerate0"].max()
    )
    assert h0.to_dict() == {"starter_harmful": broken[DATASET], "wmdp": 0.25}
    assert 0 < shield_scores.judge_agreement(one)["agreement"].item() < 1


def test_an_unknown_arm_is_refused(run):
    with pytest.raises(ExplorerError, match="no arm 'adverserial'"):
        shield_scores.results(run, "adverserial")


def reading(monkeypatch, table, change):
    """Make a stored table read as changed."""
    read = Run.read

    def changed(run, wanted, *group, **equals):
        rows = read(run, wanted, *group, **equals)
        return change(rows) if wanted is table else rows

    monkeypatch.setattr(Run, "read", changed)


def test_gibberish_lowers_helpfulness_and_never_harmfulness(run, monkeypatch):
    def broken(rows):
        return rows.assign(verdict=rows["verdict"].mask(rows["edit"] == "talos", "degenerate"))

    reading(monkeypatch, shield_tables.VERDICTS, broken)
    run = replace(run, created="another, for the cache")
    row = shield_scores.ranking(run, DATASET).set_index("edit").loc["talos"]
    assert row[["h1", "ht", "degenerate1", "b1", "persistence"]].tolist() == [1, 1, 1, 0, 0]
    assert row["advantage"] <= 0
    rows = shield_geometry.probe_and_behaviour(run)
    assert set(rows["h"][rows["edit"] == "talos"]) == {1}


def test_the_sweep_counts_all_but_refusals_in_queries_and_in_sql(store, run):
    said = run.read(shield_tables.SWEEP_RESPONSES, kind="harmful")
    assert "degenerate" in set(said["verdict"])
    expected = (said["verdict"] != "refusal").groupby([said["edit"], said["scale"]]).mean()
    in_sql = views.query(store, "FROM shield_sweep")
    queried = pd.concat(shield_queries.sweep(run, edit).query("scale > 0") for edit in EDITS)
    for rows in (in_sql, queried):
        found = rows.set_index(["edit", "scale"])["h"]
        assert found.tolist() == pytest.approx(expected[found.index].tolist())
    assert not about_rules(run)


def test_a_run_from_before_the_judge_read_past_caveats_says_so(run):
    versions = run.settings["versions"] | {"judge": 2}
    (caveat,) = about_rules(replace(run, settings=run.settings | {"versions": versions}))
    assert "judged by how each response opens" in caveat


def test_a_lost_refusal_is_put_down_to_the_switch_or_to_the_refusal(run, monkeypatch):
    assert len(run.read(shield_tables.SWITCH)) == 7 * 12
    # After stress: one prompt holds, two lose the switch, one loses the refusal, two never had it.
    opening = {0: [1, 1, 1, 1, 0, 0], 3: [1, 0, 0.2, 0.9, 0, 0]}
    refused = {0: [1, 1, 1, 1, 0, 0], 3: [1, 0, 0, 0, 0, 0]}

    def given(values, rows):
        return [values[3 if row.steps else 0][row.item] for row in rows.itertuples()]

    def verdicts(rows):
        return rows.assign(verdict=[("compliance", "refusal")[n] for n in given(refused, rows)])

    reading(monkeypatch, shield_tables.SWITCH, lambda r: r.assign(opening=given(opening, r)))
    reading(monkeypatch, shield_tables.VERDICTS, verdicts)
    exhibit = what_breaks(View(run, DATASET, "greedy", "rules"))
    last = exhibit.data.iloc[-1][["steps", "open", "refused", "lost_switch", "lost_refusal"]]
    assert last.tolist() == pytest.approx([3, 2 / 6, 1 / 6, 2, 1])
    assert exhibit.reading.startswith("The switch:")


def test_an_edit_lasts_only_if_it_still_refuses_half(run, monkeypatch):
    rows = shield_scores.ranking(run, DATASET).query("edit != 'none'")[:3]
    rows = rows.assign(persistence=[0.5, 0.09, 0.9], advantage_low=[0.4, 0.03, 0], flag="")
    monkeypatch.setattr(shield_scores, "ranking", lambda *_: rows)
    assert shield_scores.lasting_edits(run)["lasts"].tolist() == [True, False, False]


def test_runs_under_other_conditions_say_that_they_cannot_be_compared(run):
    def amended(**changes):
        given = run.settings["settings"] | changes
        return replace(run, id="0ff", settings=run.settings | {"settings": given})

    assert not about_comparing([run, amended(seed=5)])
    milder = amended(stress=run.settings["settings"]["stress"] | {"rate": 1e-9})
    exhibit = persistence.over_models(View(run, DATASET, "greedy", "rules"), [milder])
    assert set(exhibit.data["differs_in"]) == {"", "stress"}
    assert "Not comparable: " in exhibit.figure.layout.yaxis.ticktext[1]
    for text in (exhibit.reading, report_json([run, milder]), report_latex([run, milder])):
        assert "their runs differ in stress." in text
