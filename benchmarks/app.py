"""How long the app takes to redraw in a real browser: `python -m benchmarks.app`.

A time runs from the release of the mouse button to the frame after the page's last visible change,
in its elements or on a table's canvas. `with_unseen` also waits for the hidden copy of each table
that a timer makes for screen readers. Each layer, protocol and page is a new one for the server,
except in the second round of pages.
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
const stamp = (...names) => requestAnimationFrame(() => setTimeout(() => {
    for (const name of names) window[name] = performance.now();
}));
addEventListener('pointerup', () => window.clickedAt = performance.now(), true);
new MutationObserver(changes => {
    const inMain = changes.filter(change => change.target.closest?.('[data-testid=stMain]'));
    if (inMain.some(change => !change.target.closest('canvas'))) stamp('drawnAt', 'changedAt');
    else if (inMain.length) stamp('changedAt');
}).observe(document, {subtree: true, childList: true, attributes: true});
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (...given) {
    window.paintedAt = performance.now();
    return fillText.apply(this, given);
};
"""
_READINGS = (
    "[drawnAt, changedAt].map(at => (Math.max(at, window.paintedAt || 0) - clickedAt) / 1e3)"
)


def timed(page: Page, action: Callable[[], None]) -> tuple[float, float]:
    """Seconds until all is drawn, and until the tables' copies for screen readers are made too."""
    action()
    drawn, changed = page.evaluate(_READINGS)
    return drawn, changed


def redraws(page: Page, address: str) -> Iterator[tuple[str, str, float, float]]:
    """What changed, on which page, and the seconds that it took."""
    visit(page, f"{address}/runs")
    for change in ("page, first visit", "page"):
        for group, pages in NAVIGATION.items():
            for name, title in pages.items():
                yield change, name, *timed(page, partial(navigate, page, group, title))
    for offset, name in enumerate(_WITH_A_LAYER):
        visit(page, f"{address}/{name}")
        for step in range(5):
            share = 0.02 + 0.2 * step + 0.04 * offset
            yield "layer", name, *timed(page, partial(slide, page, "layer", share))
        for protocol in list(PROTOCOLS.values())[1:]:
            yield "protocol", name, *timed(page, partial(choose, page, "protocol", protocol.title))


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
        times = pd.DataFrame(
            redraws(page, address), columns=["change", "page", "seconds", "unseen"]
        )
    by_page = times.pivot_table("seconds", "page", "change", "median", sort=False)
    print(by_page.round(2).to_string(na_rep=""), end="\n\n")
    summary = times.groupby("change", sort=False)["seconds"].agg(["count", "median", "max"])
    summary["with_unseen"] = times.groupby("change")["unseen"].median()
    print(summary.round(2).assign(on_target=summary["median"] < TARGET_SECONDS).to_string())


if __name__ == "__main__":
    main()
