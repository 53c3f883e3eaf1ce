"""One tiny geometry run serves these tests, as the user's own and as shared."""

import shutil

import pytest

from explorer import settings
from explorer.probes.kind import GEOMETRY
from explorer.store.folder import Store
from explorer.store.sharing import export_runs


@pytest.fixture(scope="module")
def example(tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    export_runs([tiny_run], folder, compact=True)
    return folder


@pytest.fixture
def shared_run(example, tmp_path, monkeypatch):
    """No activations and no text, beside an empty store."""
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "store"))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", example)
    return Store().runs(GEOMETRY)[0]


@pytest.fixture
def own_run(tiny_run, tmp_path, monkeypatch):
    shutil.copytree(tiny_run.root, tmp_path / "own", ignore=shutil.ignore_patterns("activations"))
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "own"))
    return Store().by_id(tiny_run.id)
