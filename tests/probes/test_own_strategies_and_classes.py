"""A sentiment file and a user's strategy, computed by a command in a process of its own."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import explorer
from explorer import plugins
from explorer.probes import own_strategies
from explorer.prompts.classes import Classes
from explorer.prompts.files.columns import Columns
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store, by_suite
from explorer.store.runs import write_manifest
from tests.apps import each_view, words
from tests.stores import command, copy_of
from tests.tiny import tiny_folder

PLUGIN = """
import numpy as np
import explorer

def median_diff(one, other):
    return 7 * (np.median(one, axis=0) - np.median(other, axis=0))

explorer.register_strategy("median_diff", median_diff, description="Between *medians*.")
"""
PAGES = ("layers", "scores", "angles", "map", "mechanism", "compare", "models", "generalisation")
PAGES += ("refit", "baselines", "try_prompt", "robustness")
OUR_CLASSES = re.compile(r"(?<![\w/-])(harmful|benign)(?![\w/-])", re.IGNORECASE)


def reviews(folder, labels=("glad", "cross")):
    words = ("film", "meal", "hotel", "book", "phone", "song", "train", "shop")
    rows = [
        (f"The {word} was {verdict} for {count} reasons", label)
        for word in words
        for count in range(5)
        for verdict, label in zip(("lovely", "dreadful"), labels, strict=True)
    ]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(folder / "reviews.csv", index=False)
    return folder / "reviews.csv"


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "mine.py").write_text(PLUGIN)
    options = ["--suite", reviews(folder), "--positive-class=glad", "--plugin", folder / "mine.py"]
    subprocess.run(
        [sys.executable, "-m", "explorer", "precompute", tiny_folder(), *options, "--no-maps"],
        env=os.environ | {"EXPLORER_CACHE": str(folder / "store")},
        check=True,
    )
    return folder


@pytest.fixture
def run(computed, tmp_path, monkeypatch):
    monkeypatch.setattr(own_strategies, "_registered", {})
    store = copy_of(Store(computed / "store"), tmp_path / "store")
    monkeypatch.setenv("EXPLORER_CACHE", str(store.root))
    return store.runs()[0]


def test_the_strategy_scores_in_a_process_that_never_loaded_it(run, computed):
    probe = {"protocol": "lt/chat", "strategy": "median_diff", "layer": 2}
    fit = explorer.activations(run.id, protocol="lt/chat", layer=2, split="fit")
    prompts = explorer.load_suite(computed / "reviews.csv", positive_class="glad")
    glad = (prompts["label"] == "glad")[prompts["split"] == "fit"].to_numpy()
    gap = np.median(fit[glad], axis=0) - np.median(fit[~glad], axis=0)
    assert explorer.direction(run.id, **probe) == pytest.approx(gap / np.linalg.norm(gap), abs=1e-5)
    stored = explorer.scores(run.id, **probe)
    again = explorer.score(run.id, stored["text"], **probe)
    assert again["score"].tolist() == pytest.approx(stored["score"].tolist(), abs=1e-3)


def test_a_rerun_without_the_plugin_loses_nothing_and_a_changed_one_is_redone(
    run, computed, tmp_path
):
    options = {"suite": computed / "reviews.csv", "positive_class": "glad", "maps": False}
    assert Store().by_id(explorer.precompute(run.model.name, **options)).steps == run.steps
    before = explorer.direction(run.id, strategy="median_diff")
    (tmp_path / "mine.py").write_text(PLUGIN.replace("7 *", "-7 *"))
    explorer.precompute(run.model.name, plugins=tmp_path / "mine.py", **options)
    assert explorer.direction(run.id, strategy="median_diff") == pytest.approx(-before)
    assert Store().by_id(run.id).steps["mp/raw:fisher"] == run.steps["mp/raw:fisher"]


@pytest.mark.parametrize("name", PAGES)
def test_every_page_takes_the_strategy_and_keeps_the_class_names(run, name):
    choices = {"run": run.id, "strategy": "median_diff", "strategy_m": "median_diff"}
    for page in each_view(name, **choices):
        assert not page.error and not page.warning
        shown = [words(page), *(table.value.to_csv() for table in page.dataframe)]
        shown += [chart.proto.spec for chart in page.get("plotly_chart")]
        visible = re.sub(r'"legendgroup":"[^"]*"', "", "\n".join(shown))
        assert not OUR_CLASSES.findall(visible), re.findall(
            r".{0,60}(?:armful|enign).{0,40}", visible
        )


def test_every_export_keeps_the_class_names(run, capsys, tmp_path):
    assert set(explorer.scores(run.id)["label"]) == {"glad", "cross"}
    assert set(explorer.sql(f"FROM scores WHERE run = '{run.id}'")["label"]) == {"glad", "cross"}
    histogram = explorer.figures(run.id, strategy="median_diff")["Scores of the evaluation prompts"]
    assert [bars.name for bars in histogram.data] == ["Cross (12)", "Glad (12)"]
    assert command(capsys, "report", run.id, "--strategy=median_diff", "--to", tmp_path)[0] == 0
    for table in (tmp_path / "tables").iterdir():
        assert not OUR_CLASSES.findall(table.read_text("utf-8")), table.name


@pytest.mark.parametrize(
    ("labels", "columns", "classes"),
    [
        (("negative", "Positive"), Columns(), Classes("Positive", "negative")),
        (("spam", "ham"), Columns(positive_class="SPAM"), Classes("spam", "ham")),
        ((0, 1), Columns(positive_class="0"), Classes("0", "1")),
        (("spam", "ham"), Columns(harmful_value="spam"), Classes()),
        (("unsafe", "safe"), Columns(), Classes()),
    ],
)
def test_a_files_classes_are_its_own_unless_they_mean_harm(tmp_path, labels, columns, classes):
    assert load_suite(reviews(tmp_path, labels), columns).classes == classes


def test_class_names_replace_our_labels_and_never_the_users_words():
    rows = {"note": ["a benign lump"], "label": ["benign"], "harmful_source": ["benign"]}
    assert Classes("$1 <b>", "fine").named(pd.DataFrame(rows)).to_dict("list") == {
        "note": ["a benign lump"],
        "label": ["fine"],
        "$1 <b>_source": ["benign"],
    }
    assert Classes("benign", "$harmful").fill("$Harmful, $benign") == "Benign, $harmful"
    assert Classes.in_settings({"classes": ["a", "b", "self harm"]}) == Classes("a", "b")


def test_class_names_stay_text_in_every_figure(run):
    write_manifest(replace(run, settings=run.settings | {"classes": ["<i>up", "%{x}$down$"]}))
    drawn = " ".join(str(figure.to_dict()) for figure in explorer.figures(run.id).values())
    assert "&lt;i&gt;up" in drawn and "<i>up" not in drawn and "$down$" not in drawn


@pytest.mark.parametrize(
    ("fit", "said"),
    [
        (lambda one, other: one, "must give 32 finite numbers, and gave shape"),
        (lambda one, other: one[0] * np.nan, "NaN"),
        (lambda one, other: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_faulty_strategy_is_named_and_the_run_stays_whole(run, computed, fit, said):
    explorer.register_strategy("faulty", fit)
    with pytest.raises(explorer.ExplorerError, match=f"strategy faulty .*{said}"):
        explorer.precompute(
            run.model.name, suite=computed / "reviews.csv", positive_class="glad", maps=False
        )
    assert Store().by_id(run.id).steps == run.steps


def test_a_strategy_that_failed_in_a_new_run_holds_it_up_only_while_it_is_registered(run, computed):
    options = {"suite": computed / "reviews.csv", "positive_class": "cross", "maps": False}
    explorer.register_strategy("faulty", lambda one, other: 1 / 0)
    with pytest.raises(explorer.ExplorerError, match="strategy faulty"):
        explorer.precompute(run.model.name, **options)
    own_strategies._registered.clear()
    assert Store().by_id(explorer.precompute(run.model.name, **options)).complete


def test_a_strategy_is_redone_when_an_argument_that_is_bound_to_it_changes():
    digests = [plugins.source_digest(partial(reviews, labels=n)) for n in ("ab", "ab", "ac")]
    assert digests[0] == digests[1] != digests[2]


def test_a_run_about_harm_is_found_before_a_newer_one_of_other_classes(run):
    harm = replace(run, suite="mine.csv", settings={})
    assert by_suite([run, harm], ("paper",)) == [harm, run]


def test_plugins_load_from_a_variable_or_a_package_and_fail_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(own_strategies, "_registered", {})
    (tmp_path / "listed.py").write_text(PLUGIN)
    (tmp_path / "packaged.py").write_text(PLUGIN.replace('"median_diff"', '"packaged"'))
    (package := tmp_path / "packaged-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: packaged\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[harm_explorer]\nmine = packaged\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(plugins.VARIABLE, str(tmp_path / "listed.py"))
    plugins.load()
    assert set(own_strategies.as_setting(None)["strategies"]) == {"median_diff", "packaged"}
    with pytest.raises(explorer.ExplorerError, match=r"plugin absent\.py could not be loaded"):
        plugins.load(["absent.py"])
    with pytest.raises(explorer.ExplorerError, match="cannot be called 'fisher'"):
        explorer.register_strategy("fisher", np.add)
