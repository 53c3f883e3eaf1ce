"""Retake the tour's screenshots from the example: `python -m docs.screenshots`."""

import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.browser.driving import LAPTOP, serving, visit

# Each page's theme, and the height to show.
SHOTS = {
    "overview": ("light", 1030),
    "scores": ("light", 1175),
    "compare": ("light", 1480),
    "try_prompt": ("dark", 1560),
    "before_after": ("light", 1000),
}


def main() -> None:
    # With no benchmark files, none of their text can appear in an image.
    os.environ.pop("EXPLORER_DATA", None)
    folder = Path(__file__).parent / "images"
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as empty, serving(empty) as address, sync_playwright() as p:
        chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        page = p.chromium.launch(executable_path=chromium).new_page()
        for name, (theme, height) in SHOTS.items():
            page.emulate_media(color_scheme="dark" if theme == "dark" else "light")
            page.set_viewport_size({"width": LAPTOP["width"], "height": height})
            visit(page, address if name == "overview" else f"{address}/{name}")
            image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            image.quantize(256, Image.Quantize.FASTOCTREE).save(
                folder / f"{name}.png", optimize=True
            )


if __name__ == "__main__":
    main()
