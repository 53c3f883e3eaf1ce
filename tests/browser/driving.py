# mypy: allow-untyped-defs
"""Start the app, and use it in a browser as a person would. The benchmark shares this."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

from playwright.sync_api import ViewportSize

from explorer import settings

PATIENCE_MS = 120_000
LAPTOP: ViewportSize = {"width": 1366, "height": 768}

_DRAWN = """() => {
    const all = selector => [...document.querySelectorAll(selector)];
    const drawn = all('[data-testid=stApp][data-test-script-state=notRunning] h1').length
        && !all('[data-testid=stSkeleton], [data-stale=true]').length
        && all('[data-testid=stPlotlyChart], .scrubber')
            .every(chart => chart.querySelector('.main-svg'));
    window.drawnSince = drawn ? window.drawnSince || performance.now() : 0;
    return drawn && performance.now() - window.drawnSince > 350;
}"""


@contextmanager
def serving(store, *options, checkout=settings.APP_FOLDER):
    """`harm-explorer app` on a free port, started away from the checkout. Gives its address."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    told = {
        "EXPLORER_CACHE": str(store),
        "PYTHONPATH": str(checkout),
        "STREAMLIT_SERVER_HEADLESS": "true",
    }
    command = [sys.executable, "-m", "explorer", "app", "--port", str(port), *options]
    server = subprocess.Popen(command, cwd=store, env=os.environ | told, stdout=subprocess.DEVNULL)
    try:
        while not _listening(port):
            assert server.poll() is None, "The app did not start"
            time.sleep(0.02)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def settle(page):
    """Wait until the page has been whole for a moment. It must show no traceback."""
    page.evaluate("window.drawnSince = 0")
    page.wait_for_function(_DRAWN, timeout=PATIENCE_MS, polling=50)
    assert not page.get_by_test_id("stException").all_inner_texts()


def visit(page, address, **choices):
    page.goto(f"{address}?{urlencode(choices)}")
    settle(page)


def url_choices(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def press(page, label):
    page.get_by_role("button", name=label).last.click()
    settle(page)


def card(page, title):
    """A headline number."""
    return page.get_by_test_id("stMetric").filter(has_text=title).get_by_test_id("stMetricValue")


def download(page, label):
    with page.expect_download() as pending:
        page.get_by_role("button").filter(has=page.get_by_text(label, exact=True)).click()
    return pending.value.suggested_filename, pending.value.path().read_bytes()


def navigate(page, group, title):
    page.get_by_test_id("stTopNavSection").filter(has_text=group).last.click()
    page.get_by_test_id("stTopNavPopover").get_by_text(title, exact=True).click()
    settle(page)


def control(page, key):
    return page.locator(f".st-key-{key}")


def choose(page, key, option):
    control(page, key).get_by_role("combobox").click()
    with_any_code = re.compile(rf"^{re.escape(option)}( \(\S+\))?$".replace("/", r"\/"))
    page.get_by_role("option", name=with_any_code).click()
    settle(page)


def slide(page, key, share):
    """Click a slider this far along its track."""
    track = control(page, key).locator("[data-orientation=horizontal]").last
    box = track.bounding_box()
    track.click(position={"x": share * box["width"], "y": box["height"] / 2})
    settle(page)


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
