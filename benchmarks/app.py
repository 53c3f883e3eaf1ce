"""How long the app takes in a real browser: `python -m benchmarks.app [--against CHECKOUT]`.

A time runs from the release of the mouse button to the frame after the page's last visible change,
in its elements or on a table's canvas. Each layer, protocol and page is a new one for the server,
except in the second round of pages. Both checkouts show the same model on the same pages.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pandas as pd
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.timing import checkouts, medians
from explorer.models.protocols import PROTOCOLS
from explorer.ui.shell import NAVIGATION
from tests.browser.driving import LAPTOP, choose, navigate, serving, slide, visit

_WITH_A_PROBE = ("layers", "scores", "angles", "compare")
_STOPWATCH = """
const stamp = () => requestAnimationFrame(() => setTimeout(() => drawnAt = performance.now()));
window.drawnAt = window.paintedAt = 0;
addEventListener('pointerup', () => window.clickedAt = performance.now(), true);
new MutationObserver(changes => {
    const inMain = changes.filter(change => change.target.closest?.('[data-testid=stMain]'));
    if (inMain.some(change => !change.target.closest('canvas'))) stamp();
}).observe(document, {subtree: true, childList: true, attributes: true});
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (...given) {
    window.paintedAt = performance.now();
    return fillText.apply(this, given);
};
"""
_SCRUB = """layer => new Promise(done => {
    const slider = document.querySelector('.scrubber input'), started = performance.now();
    slider.value = layer;
    slider.dispatchEvent(new Event('input'));
    requestAnimationFrame(() => setTimeout(() => done((performance.now() - started) / 1e3)));
})"""
_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

# What changed, on which page, and the seconds that it took.
Timings = Iterator[tuple[str, str, float]]


def timed(page: Page, action: Callable[[], None]) -> float:
    action()
    return page.evaluate("(Math.max(drawnAt, paintedAt) - clickedAt) / 1e3")


def first_plot(browser: Browser, store: Path, checkout: Path) -> Timings:
    """From starting the server, in a browser that has nothing cached."""
    with browser.new_context(viewport=LAPTOP) as context:
        page, started = context.new_page(), time.perf_counter()
        with serving(store, checkout=checkout) as address:
            page.goto(address, wait_until="commit")
            page.wait_for_function("document.querySelector('.main-svg .trace')", polling=20)
            yield "start to first plot", "overview", time.perf_counter() - started


def redraws(page: Page, address: str, model: str) -> Timings:
    visit(page, f"{address}/runs", model=model)
    for change in ("page, first visit", "page"):
        for group, pages in NAVIGATION.items():
            # An older checkout has no Mechanism page.
            for name, title in (one for one in pages.items() if one[0] != "mechanism"):
                yield change, name, timed(page, partial(navigate, page, group, title))
    for name in _WITH_A_PROBE:
        visit(page, f"{address}/{name}", model=model)
        for protocol in [one for one in PROTOCOLS.values() if one.in_paper][1:]:
            yield "protocol", name, timed(page, partial(choose, page, "protocol", protocol.title))
    visit(page, f"{address}/scores", model=model)
    for step in range(9):
        if page.locator(".scrubber").count():
            yield "layer", "scores", page.evaluate(_SCRUB, step)
        else:
            yield "layer", "scores", timed(page, partial(slide, page, "layer", 0.08 + step / 10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="Another checkout, to time beside this one.")
    parser.add_argument("--store", type=Path, help="A store to open on, in place of the example.")
    parser.add_argument("--model", default=_MODEL)
    given, rows = parser.parse_args(), []
    sides = checkouts(given.against)
    with tempfile.TemporaryDirectory() as empty, sync_playwright() as playwright:
        store = (given.store or Path(empty)).resolve()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for side, checkout in [*sides.items()] * 3:
            rows += [(side, *row) for row in first_plot(browser, store, checkout)]
        with ExitStack() as held:
            journeys = []
            for checkout in sides.values():
                address = held.enter_context(serving(store, checkout=checkout))
                page = held.enter_context(browser.new_page(viewport=LAPTOP))
                page.add_init_script(_STOPWATCH)
                journeys.append(redraws(page, address, given.model))
            # The sides take turns, so that a change in the machine's speed meets both.
            for turn in zip(*journeys, strict=True):
                for side, (change, name, seconds) in zip(sides, turn, strict=True):
                    rows.append((side, change, name, seconds))
    times = pd.DataFrame(rows, columns=["side", "change", "page", "seconds"])
    by_page = times.pivot_table("seconds", "page", ["change", "side"], "median", sort=False)
    print(by_page.round(2).to_string(na_rep=""), end="\n\n")
    print(medians(times, "change"))


if __name__ == "__main__":
    main()
