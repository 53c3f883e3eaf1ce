"""How long the app takes to redraw in a real browser: `python -m benchmarks.app`.

A time runs from the release of the mouse button to the frame after the page's last change. Each
layer, protocol and page is a new one for the server, except in the second round of pages.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from playwright.sync_api import Page, sync_playwright

from app import NAVIGATION
from explorer.models.protocols import PROTOCOLS
from tests.browser.driving import LAPTOP, choose, navigate, serving, slide, visit

TARGET_SECONDS = 0.5
_WITH_A_LAYER = ("layers", "scores", "angles", "compare")
_STOPWATCH = """
addEventListener('pointerup', () => window.clickedAt = performance.now(), true);
new MutationObserver(changes => {
    if (changes.some(change => change.target.closest?.('[data-testid=stMain]'))) {
        requestAnimationFrame(() => setTimeout(() => window.drawnAt = performance.now()));
    }
}).observe(document, {subtree: true, childList: true, attributes: true});
"""


def timed(page: Page, action: Callable[[], None]) -> float:
    action()
    return page.evaluate("window.drawnAt - window.clickedAt") / 1000


def redraws(page: Page, address: str) -> Iterator[tuple[str, str, float]]:
    """What changed, on which page, and the seconds that it took."""
    visit(page, f"{address}/runs")
    for change in ("page, first visit", "page"):
        for group, pages in NAVIGATION.items():
            for name, title in pages.items():
                yield change, name, timed(page, partial(navigate, page, group, title))
    for offset, name in enumerate(_WITH_A_LAYER):
        visit(page, f"{address}/{name}")
        for step in range(5):
            share = 0.02 + 0.2 * step + 0.04 * offset
            yield "layer", name, timed(page, partial(slide, page, "layer", share))
        for protocol in list(PROTOCOLS.values())[1:]:
            yield "protocol", name, timed(page, partial(choose, page, "protocol", protocol.title))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="A store to open on, in place of the example.")
    store = parser.parse_args().store
    with (
        tempfile.TemporaryDirectory() as empty,
        serving(store.resolve() if store else empty) as address,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=LAPTOP)
        page.add_init_script(_STOPWATCH)
        times = pd.DataFrame(redraws(page, address), columns=["change", "page", "seconds"])
    by_page = times.pivot_table("seconds", "page", "change", "median", sort=False)
    print(by_page.round(2).to_string(na_rep=""), end="\n\n")
    summary = times.groupby("change", sort=False)["seconds"].agg(["count", "median", "max"])
    print(summary.round(2).assign(on_target=summary["median"] < TARGET_SECONDS).to_string())


if __name__ == "__main__":
    main()
