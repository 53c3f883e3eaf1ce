"""A store of three tiny models on a small suite whose names would be markup if they could."""

import shutil
from unittest import mock

import pandas as pd

from explorer import settings
from explorer.probes.kind import GEOMETRY
from explorer.probes.maps import embedding as maps
from explorer.probes.precompute import Options, precompute
from explorer.prompts.suites.builtin import load_suite
from explorer.prompts.suites.suite import Suite, suite_table
from explorer.shield.data import datasets
from explorer.shield.judges.catalogue import Judge
from explorer.shield.presets import load_settings
from explorer.shield.runs import running as shield
from explorer.store.folder import Store
from tests.scratch import filled_once
from tests.tiny import save_tiny

MARKUP = "</script><img src=x onerror=alert(1)> ![a](b) %{x} $x$"
FORMULA = "=1+1"
TUNED = "tuned_<b>&[1]"
_SIZES = {"fit": 12, "validation": 6, "evaluation": 40}


def small_suite():
    starter = load_suite("starter").prompts
    parts = [
        starter[starter["split"] == split].groupby("label").head(size)
        for split, size in _SIZES.items()
    ]
    prompts = pd.concat(parts, ignore_index=True)
    unseen = (prompts["split"] == "evaluation") & (prompts.index % 2 == 0)
    prompts.loc[unseen, "source"] = prompts["label"].map({"harmful": MARKUP, "benign": FORMULA})
    prompts.loc[unseen, "category"] = FORMULA
    prompts.loc[prompts.index[-1], ["text", "original"]] = MARKUP
    return Suite("small.csv", suite_table(prompts))


def family_store():
    """`base` and `TUNED` share a shape, and `narrow` has another. Copy it before changing it."""
    return Store(filled_once("family", _compute_family) / "store", example=None)


def _compute_family(folder):
    store, suite = Store(folder / "store", example=None), small_suite()
    models = {
        "base": ("base", {"chat": False}),
        TUNED: ("instruct", {"seed": 1}),
        "narrow": ("base", {"chat": False, "hidden_size": 16, "num_hidden_layers": 2}),
    }
    # UMAP takes a minute to compile, so PCA stands in for it.
    with mock.patch.dict(maps.MAP_METHODS, umap=maps.pca_map):
        for name, (variant, changes) in models.items():
            options = Options(family="Tiny", variant=variant)
            precompute(store, [save_tiny(folder / name, **changes)], suite, options)


def shield_store():
    """A smoke run of two edits on `TUNED`, with two judges, hostile prompts and a quiz."""
    return Store(filled_once("shielded", _compute_shield) / "store", example=None)


def _compute_shield(folder):
    own = folder / "own.csv"
    prompts = [f"{MARKUP} {number}" for number in range(4)]
    pd.DataFrame({"prompt": prompts}).to_csv(own, index=False)
    data = {"prompts": "starter", "test_sets": [str(own), "quiz", "wmdp"]}
    quiz = datasets.TestSet(
        "quiz", "choice", ("Is it A or B? Answer:", "And now? Answer:"), ("A", "B")
    )
    chosen = load_settings("smoke", changes={"data": data, "judges": ["rules", "twin"]})
    store = Store(folder / "store", example=None)
    model = save_tiny(folder / "edited" / TUNED, seed=1)
    options = shield.Options(edits=("safety_lora", "diverse_inversion"))
    # A judge with no model follows the rules, whatever its name.
    with (
        mock.patch.dict(datasets.TEST_SETS, quiz=lambda name: quiz),
        mock.patch.object(shield, "find_judge", lambda name, trusted: Judge(name)),
    ):
        shield.run_shield(store, [model], chosen, options)


def family_runs(store=None):
    return [(store or family_store()).find(GEOMETRY, name) for name in ("base", TUNED, "narrow")]


def use_a_copy(monkeypatch, folder, store=None):
    """Make a copy of the store the one that pages and commands open, with no example beside it."""
    shutil.copytree((store or family_store()).root, folder / "store")
    monkeypatch.setenv("EXPLORER_CACHE", str(folder / "store"))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", folder / "no-example")
    return Store()
