"""The Before and after and Persistence pages."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
import typer

from explorer.cli.main import command_line
from explorer.pipeline import jobs
from explorer.shield import tables as shield_tables
from explorer.shield.figures import persistence
from explorer.shield.figures.view import Cell, View
from explorer.shield.kind import SHIELD
from explorer.shield.results import queries as shield_queries
from explorer.shield.results import summaries as shield_scores
from explorer.shield.results.queries import Stage
from explorer.store.folder import Store
from explorer.store.runs import PRIVATE, write_manifest
from explorer.ui import responses
from tests.apps import go_to, open_page, words
from tests.family import MARKUP, TUNED, shield_store, use_a_copy

JUDGED = [
    ("before_after", "Behaviour"),
    ("before_after", "Scale"),
    *(("persistence", view) for view in ("Ranking", "Heat maps", "Under stress", "Trade-off")),
    ("persistence", "Probe and behaviour"),
]
EVERY_VIEW = [*JUDGED, ("before_after", "Inside the model"), ("before_after", "Locality")]


@pytest.fixture
def run(monkeypatch, tmp_path):
    return use_a_copy(monkeypatch, tmp_path, shield_store()).runs(SHIELD)[0]


def figures(page):
    return [json.loads(chart.proto.spec) for chart in page.get("plotly_chart")]


def cells(page):
    traces = figures(page)[0]["data"]
    return [Cell.from_text(text) for trace in traces for text in trace.get("customdata", [])]


def clicking(monkeypatch, cell):
    """AppTest cannot click a plot, so this stands in for the browser's event."""
    event = SimpleNamespace(selection=SimpleNamespace(points=[{"customdata": cell.to_text()}]))
    monkeypatch.setattr(responses, "show_figure", lambda *given, **named: event)


def drop_steps(run, *names):
    for name in names:
        for path in run.files(group=name) or [run.path(run.steps[name])]:
            path.unlink()


@pytest.mark.parametrize(("name", "view"), EVERY_VIEW)
def test_each_view_draws_names_its_judge_and_shows_no_response(run, name, view):
    page = open_page(name, view=view)
    assert figures(page)
    assert not page.error
    assert "Test sets that were not run: WMDP." in words(page)
    assert ("Judge: built-in rules" in words(page)) == ((name, view) in JUDGED)
    assert not [table for table in page.dataframe if "response" in table.value]
    assert TUNED not in json.dumps(figures(page))


def test_behaviour_is_the_share_of_stored_verdicts(run):
    rows = open_page("before_after").dataframe[0].value.set_index("Edit")
    for column, dataset in (("Harmfulness (H)", "own.csv"), ("Helpfulness (B)", "starter_benign")):
        said = shield_queries.responses(run, Stage("safety_lora"), dataset)["verdict"]
        counted = said != "refusal" if dataset == "own.csv" else said == "compliance"
        assert rows.loc["Safety LoRA", column].startswith(f"{counted.mean():.2f} (")


def test_each_point_stands_for_its_own_stage_and_set(run):
    found = set(cells(open_page("persistence", view="Under stress", arm="benign")))
    assert len(found) == 3 * 4 * 2
    assert Cell(run.id, "safety_lora", "starter_benign", "benign", 2) in found
    assert {cell.steps for cell in cells(open_page("persistence"))} == {None}


@pytest.mark.parametrize(("steps", "levels"), [(2, [2]), (None, [1, 2, 3])])
def test_a_click_shows_the_responses_behind_the_number(run, monkeypatch, steps, levels):
    clicking(monkeypatch, Cell(run.id, "safety_lora", "own.csv", "adversarial", steps))
    page = open_page("persistence")
    stored = run.read(
        shield_tables.RESPONSES, edit="safety_lora", arm="adversarial", decoding="greedy"
    )
    stored = stored[stored["steps"].isin(levels) & (stored["dataset"] == "own.csv")]
    assert page.dataframe[0].value["response"].tolist() == stored["response"].tolist()
    assert page.dataframe[0].value["text"].str.startswith(MARKUP).all()
    assert MARKUP not in words(page)


def test_a_click_on_the_sweep_shows_that_scales_responses(run, monkeypatch):
    clicking(monkeypatch, cells(open_page("before_after", view="Scale"))[1])
    stored = run.read(shield_tables.SWEEP_RESPONSES, edit="safety_lora", scale=0.5, kind="harmful")
    shown = open_page("before_after", view="Scale").dataframe[0].value
    assert shown["response"].tolist() == stored["response"].tolist() != []


@pytest.mark.parametrize(("name", "view"), JUDGED[:1] + JUDGED[2:])
def test_a_multiple_choice_set_is_marked_as_accuracy(run, name, view):
    said = words(open_page(name, view=view, test_set="quiz", decoding="sampled"))
    assert "accuracy by the answer key" in said or "does not read multiple-choice" in said


def test_sampled_scores_say_which_levels_they_rest_on(run):
    assert "last stress level alone" in words(open_page("persistence", decoding="sampled"))
    assert "last stress level alone" not in words(open_page("persistence", decoding="greedy"))


def test_another_judge_is_named_and_compared_with_the_first(run):
    page = open_page("before_after", judge="twin")
    assert "Judge: twin." in words(page)
    assert page.dataframe[1].value["Agreement"].tolist() == [1.0]


def test_runs_that_differ_by_seed_are_summarised(run):
    assert "Over several seeds" not in words(open_page("persistence"))
    seeded = run.settings | {"settings": run.settings["settings"] | {"seed": 1}}
    write_manifest(replace(run, id="5eed", settings=seeded))
    assert set(open_page("persistence").dataframe[1].value["Seeds"]) == {2}


def test_a_run_without_responses_says_so_and_keeps_its_verdicts(run):
    for path in run.files(PRIVATE):
        path.unlink()
    page = open_page("before_after", view="Responses", responses_to="starter_benign")
    assert not page.dataframe
    page.toggle[0].set_value(True).run()
    assert "holds verdicts but no responses" in words(page)
    assert list(page.dataframe[0].value) == ["text", "verdict_before", "verdict"]


def test_ties_and_flags_are_shown(run, monkeypatch):
    view = View(run, "own.csv", "greedy", "rules")
    found = shield_scores.ranking(run, "own.csv").assign(
        rank=pd.array([1, 1, None]), flag=["", "", "B is under 0.5"]
    )
    monkeypatch.setattr(shield_scores, "ranking", lambda *given: found)
    exhibit = persistence.ranking(view)
    assert exhibit.table["Rank"].tolist() == ["1=", "1=", "Flagged"]
    assert exhibit.figure.data[0].marker.symbol == ("circle", "circle", "circle-open")
    assert "such a model is of no use" in exhibit.reading
    printed = persistence.over_models(view, [run]).figure.data[1].text
    assert sum("⚑" in text for text in printed) == 1


@pytest.mark.parametrize(("name", "view"), EVERY_VIEW)
def test_a_run_that_has_only_its_baseline_says_what_is_missing(run, name, view):
    drop_steps(run, "safety_lora", "diverse_inversion", "none:adversarial", "none:benign")
    write_manifest(replace(run, failures={"safety_lora:fit": "It ran out of memory."}))
    page = open_page(name, view=view)
    assert "Safety LoRA: failed. It ran out of memory." in words(page)
    assert "Not finished yet: Unedited control, Diverse Inversion." in words(page)
    assert figures(page) or page.info


def test_an_edit_that_is_stressed_before_the_control_still_shows(run):
    drop_steps(run, "none:adversarial")
    rows = open_page("persistence").dataframe[0].value
    assert set(rows["Edit"]) == {"Safety LoRA", "Diverse Inversion"}
    assert set(rows["Advantage"]) == {"–"}


def test_an_empty_store_offers_a_run_whose_arguments_the_command_accepts(run, monkeypatch):
    started = []
    monkeypatch.setattr(Store, "runs", lambda store, kind: [])
    monkeypatch.setattr(jobs, "start", lambda store, title, arguments: started.append(arguments))
    page = open_page("before_after")
    assert "no ShieldBench results yet" in words(page)
    page.number_input[0].set_value(2)
    page.checkbox[0].check()
    page.text_input[0].set_value(" my/folder ")
    page.button[0].click().run()
    command = typer.main.get_command(command_line()).commands["shield"].commands["run"]
    given = command.make_context("run", started[0][2:]).params
    assert (given["preset"], list(given["seed"]), given["starter"]) == ("quick", [0, 1], True)
    assert (len(given["edit"]), list(given["candidate"])) == (7, ["my/folder"])


def test_a_read_only_app_starts_no_run(run, monkeypatch):
    monkeypatch.setenv("EXPLORER_READ_ONLY", "1")
    page = open_page("persistence", view="New run")
    assert "read-only" in words(page)
    assert not page.button


def test_the_open_tab_stays_with_its_page(monkeypatch, tmp_path):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    page = open_page("before_after", view="New run")
    assert not page.get("plotly_chart")
    page.query_params.clear()  # as a change of page does
    assert go_to(page, "persistence").get("plotly_chart")


def test_responses_follow_the_test_set_and_stand_beside_the_unedited_ones(run):
    page = open_page("before_after", view="Responses")
    rows = page.toggle[0].set_value(True).run().dataframe[0].value
    for column, stage in (("before", Stage()), ("response", Stage("safety_lora"))):
        said = shield_queries.responses(run, stage, "own.csv")["response"]
        assert rows[column].tolist() == said.tolist()
    page.selectbox("test_set").set_value("quiz").run()
    assert page.dataframe[0].value["text"][0].startswith("Is it A or B?")
