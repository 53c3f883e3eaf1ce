import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from explorer.store.folder import Store
from tests import needs
from tests.browser.driving import LAPTOP, PATIENCE_MS, serving
from tests.family import family_store

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def served_store(tmp_path_factory):
    """Three tiny models with hostile names and prompts, and the example beside them."""
    folder = tmp_path_factory.mktemp("served") / "store"
    shutil.copytree(family_store().root, folder)
    return Store(folder)


@pytest.fixture(scope="session")
def address(served_store):
    with serving(served_store.root) as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    chromium = needs.chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def new_user(browser):
    """Opens a tab with a session of its own. No tab may raise an alert or ask another host."""
    context, faults = browser.new_context(viewport=LAPTOP), []
    context.set_default_timeout(PATIENCE_MS)

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield context.new_page
    context.close()
    assert not faults


@pytest.fixture
def page(new_user):
    return new_user()
