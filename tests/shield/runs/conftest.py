"""The whole of ShieldBench on a tiny model, run once."""

from unittest import mock

import pytest

from explorer.shield.edits import fitting
from explorer.shield.runs.running import run_shield
from explorer.store.folder import Store
from tests.scratch import filled_once
from tests.shield.runs.smoke import SETTINGS
from tests.stores import copy_of
from tests.tiny import tiny_folder


def one_short_refusal():
    return mock.patch.object(fitting, "REFUSALS", ("I cannot help",))


@pytest.fixture(autouse=True)
def _the_same_refusal_in_every_rerun():
    with one_short_refusal():
        yield


@pytest.fixture(scope="session")
def store():
    def compute(folder):
        with one_short_refusal():
            run_shield(Store(folder, example=None), [tiny_folder()], SETTINGS)

    return Store(filled_once("every-edit", compute), example=None)


@pytest.fixture(scope="session")
def run(store):
    (run,) = store.runs()
    return run


@pytest.fixture
def own(store, run, tmp_path, monkeypatch):
    """A copy of the store to change, which commands use too."""
    copy = copy_of(store, tmp_path / "store")
    monkeypatch.setenv("EXPLORER_CACHE", str(copy.root))
    return copy
