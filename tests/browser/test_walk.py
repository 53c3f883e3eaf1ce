"""However a view was reached, it shows what a fresh load of its link shows.

It visits each page once, or goes round them for `EXPLORER_WALK_STEPS` steps.
`EXPLORER_WALK_SEED` gives another walk, and `EXPLORER_WALK_CHECKOUT` walks another checkout.
"""

import difflib
import os
import shutil
from itertools import chain, count, islice
from random import Random

import pytest

from explorer import settings
from tests.browser.driving import serving, settle, visit
from tests.browser.walking import PAGES, drawn, walk
from tests.family import family_store

STEPS = int(os.environ.get("EXPLORER_WALK_STEPS", "0"))
SEED = int(os.environ.get("EXPLORER_WALK_SEED", "0"))
CHECKOUT = os.environ.get("EXPLORER_WALK_CHECKOUT", settings.APP_FOLDER)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A store that no other test changes, so that a seed always gives the same walk."""
    store = shutil.copytree(family_store().root, tmp_path_factory.mktemp("walk") / "store")
    with serving(store, checkout=CHECKOUT) as started:
        yield started


def differences(walker, fresh):
    fresh.goto(walker.url)
    settle(fresh)
    # A table's cells reach the DOM a moment after they are painted.
    for _ in range(10):
        if (found := drawn(walker)) == (expected := drawn(fresh)):
            return []
        fresh.wait_for_timeout(300)
    lines = difflib.unified_diff(expected, found, "fresh", "walked", n=1, lineterm="")
    return [line[:160] for line in lines][:24]


def test_a_random_walk_draws_what_each_link_draws(new_user, address):
    walker, fresh, random = new_user(), new_user(), Random(SEED)
    visit(walker, address)
    changes, faults = min(5, 1 + STEPS // (3 * len(PAGES))), []
    rounds = (walk(walker, random, changes) for _ in count())
    steps = islice(chain.from_iterable(rounds), STEPS) if STEPS else next(rounds)
    for taken, step in enumerate(steps, 1):
        print(taken, step, walker.url, flush=True)
        if found := differences(walker, fresh):
            faults.append("\n".join([f"Step {taken}, {step}, at {walker.url}", *found]))
            print(faults[-1], flush=True)
            walker.reload()
            settle(walker)
    assert not faults, f"With seed {SEED}:\n" + "\n\n".join(faults)
