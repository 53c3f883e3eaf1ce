"""Figures as files with no app open: Kaleido draws them in a headless Chrome."""

import asyncio
import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

from explorer.charts.exhibit import Exhibit
from explorer.charts.export import Style, from_svg, standalone
from explorer.errors import ExplorerError

Format = Literal["pdf", "svg", "png"]


def draw(exhibits: Iterable[Exhibit], format: str, style: Style) -> list[bytes]:
    """The files that the app's Export menu would give. One browser draws them all."""
    from choreographer.errors import BrowserFailedError, ChromeNotFoundError

    # A notebook already runs an event loop in the caller's thread.
    with ThreadPoolExecutor(1) as thread:
        try:
            images = thread.submit(asyncio.run, _images(exhibits, format == "png", style)).result()
        except (ChromeNotFoundError, BrowserFailedError) as error:
            raise ExplorerError(
                "Saving figures needs Chrome or Chromium, and none would start. Install one, run "
                "`kaleido_get_chrome`, or set BROWSER_PATH."
            ) from error
    return images if format == "png" else [from_svg(one.decode(), format, style) for one in images]


async def _images(exhibits: Iterable[Exhibit], as_png: bool, style: Style) -> list[bytes]:
    from kaleido import Kaleido

    # Kaleido does not look for the headless shell, which is all that many servers have.
    browser = os.environ.get("BROWSER_PATH") or shutil.which("chromium-headless-shell")
    options = {"format": "png", "scale": style.png_scale} if as_png else {"format": "svg"}
    # MathJax would come from the web, and read a name between dollars as a formula.
    async with Kaleido(mathjax=False, path=browser) as kaleido:
        figures = (standalone(_for_a_paper(one) if style.paper else one, style) for one in exhibits)
        return [await kaleido.calc_fig(figure, options) for figure in figures]


def _for_a_paper(exhibit: Exhibit) -> Exhibit:
    return replace(exhibit, figure=exhibit.narrow or exhibit.figure)
