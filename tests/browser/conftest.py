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
def standing_tab(address):
    """Later tabs share its process, and so compile Streamlit's scripts only once."""
    chromium = needs.chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--process-per-site"])
        tab = browser.new_context(viewport=LAPTOP).new_page()
        tab.context.set_default_timeout(PATIENCE_MS)
        tab.goto(f"{address}/_stcore/health")
        yield tab


@pytest.fixture
def new_user(standing_tab):
    """Opens a tab with a session of its own. No tab may raise an alert or ask another host."""
    context, faults = standing_tab.context, []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    def new_tab():
        tab = context.new_page()
        tab.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        return tab

    yield new_tab
    for tab in set(context.pages) - {standing_tab}:
        tab.close()
    standing_tab.evaluate("localStorage.clear()")
    assert not faults


@pytest.fixture
def page(new_user):
    return new_user()
