"""Helpers for tests that make, change or compare stores."""

import json
import shutil
import sys
from dataclasses import replace

import pandas as pd
import pytest

from explorer.cli.main import main
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store
from explorer.store.tables import TABLES


def copy_of(store, folder):
    shutil.copytree(store.root, folder)
    return Store(folder, example=None)


def small_suite_file(folder, each=40):
    """Some starter prompts, as a user's own file."""
    prompts = load_suite("starter").prompts.groupby("label").head(each)
    path = folder / "mine.csv"
    prompts[["text", "label"]].to_csv(path, index=False)
    return path


def assert_same_results(one, other, *, exact=True):
    for table in (TABLES[name] for name in TABLES.keys() - {"latencies", "texts"}):
        pd.testing.assert_frame_equal(
            _ordered(one.read(table)), _ordered(other.read(table)), check_exact=exact, atol=1e-3
        )


def with_unfinished_step(run, **changes):
    return replace(run, steps=run.steps | {"x": "0"}, groups=run.groups | {"x": "x"}, **changes)


def command(capsys, *arguments):
    """Run the command line here: its status, its output (parsed, with --json) and its messages."""
    capsys.readouterr()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "argv", ["harm-explorer", *map(str, arguments)])
        main()
    out, err = capsys.readouterr()
    status = ended.value.code or 0
    return status, json.loads(out) if "--json" in arguments and not status else out, err


def _ordered(rows):
    names = [name for name in ("protocol", "strategy", "layer") if name in rows]
    return rows.sort_values(names, kind="stable", ignore_index=True)
