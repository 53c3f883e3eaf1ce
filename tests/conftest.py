import gc
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

import explorer.features  # noqa: F401
from explorer.probes.precompute import Options, precompute
from explorer.prompts.suites.builtin import load_suite
from explorer.start_up import collect_less_often
from explorer.store.folder import Store
from tests.scratch import filled_once

collect_less_often()
settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest file goes first, then the fullest, so that parallel workers end together."""
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name != "test_reference.py", -sizes[item.path]))


def pytest_collection_finish():
    """Loading a model collects garbage, which need not look through every library again."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _never_the_users_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXPLORER_CACHE", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture(scope="session")
def tiny_store():
    """It holds `tiny_run`, with no example beside it. Copy it before changing it."""
    return Store(filled_once("tiny-store", _compute_tiny_run), example=None)


@pytest.fixture(scope="session")
def tiny_run(tiny_store):
    """A tiny chat model on `starter`, with activations and no maps."""
    (run,) = tiny_store.runs()
    return run


def _compute_tiny_run(folder):
    from tests.tiny import tiny_folder

    store = Store(folder, example=None)
    precompute(store, [tiny_folder()], load_suite("starter"), Options(maps=False))
