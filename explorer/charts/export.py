"""A figure as a file that stands alone, and its data as CSV.

The user's browser draws the figure, as only it knows what is hidden and zoomed, and so the server
needs no browser of its own.
"""

import base64
import json
import re
import textwrap
from dataclasses import dataclass
from functools import cache
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import plotly.graph_objects as go
import plotly.io as pio
import vl_convert

from explorer.charts.exhibit import Exhibit
from explorer.charts.narrow import NARROW_WIDTH
from explorer.charts.screen import OnScreen
from explorer.charts.theme import literal
from explorer.digests import key_of
from explorer.errors import ExplorerError

FORMATS = ("png", "svg", "pdf", "html", "csv")
PLOTLY_CONFIG = {"displaylogo": False, "showSendToCloud": False}
THEMES = {"light": ("#26282E", "#FFFFFF"), "dark": ("#E8E9EC", "#0E1117")}
COLUMN_INCHES = 3.3

_WIDTH, _TITLE_ROOM, _LINE_HEIGHT, _LINE_LENGTH = 1000, 76, 18, 135
_PAPER_DPI, _LONGEST_NAME = 600, 200
_FONTS = "Helvetica, Arial, sans-serif"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# A user's file is read as text, and its numbers may be written as -12.5, -1.234,5, -1e-3 or -5%.
_NUMBER = re.compile(r" *-[.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)? ?%? *")


@dataclass(frozen=True)
class Style:
    """For a `paper`, the figure is one column wide and has no title."""

    theme: str = "light"
    paper: bool = False

    @property
    def png_scale(self) -> float:
        return COLUMN_INCHES * _PAPER_DPI / NARROW_WIDTH if self.paper else 2


def standalone(exhibit: Exhibit, style: Style) -> dict[str, Any]:
    """The figure's `data` and `layout`, at a fixed size and on an opaque background."""
    figure = OnScreen(exhibit.figure, narrow=style.paper).to_dict()
    layout, (ink, background) = figure["layout"], THEMES[style.theme]
    layout["font"] |= {"color": ink, "family": _FONTS}
    layout |= {"width": NARROW_WIDTH, "paper_bgcolor": background, "plot_bgcolor": background}
    if not style.paper:
        lines = textwrap.wrap(exhibit.about, _LINE_LENGTH)
        room = _TITLE_ROOM + _LINE_HEIGHT * (len(lines) - 1)
        layout["margin"]["t"] += room
        layout |= {"width": _WIDTH, "height": layout["height"] + room}
        layout["title"] = {
            "text": f"<b>{literal(exhibit.title)}</b>",
            "subtitle": {"text": "<br>".join(map(literal, lines)), "font": {"size": 13}},
            "font": {"size": 18},
            "xref": "container",
            "x": 0.02,
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 24},
        }
    return figure


def captioned(exhibit: Exhibit) -> go.Figure:
    """For a notebook: as an export, with its title, but as wide as its cell."""
    figure = standalone(exhibit, Style())
    del figure["layout"]["width"]
    return go.Figure(figure | {"layout": figure["layout"] | {"template": {}}})


def drawn_file(drawn: str, format: str, style: Style) -> bytes:
    """From what the browser gave: base64 for a PNG, JSON for HTML, and else an SVG."""
    if format == "png":
        return base64.b64decode(drawn)
    if format == "html":
        return pio.to_html(json.loads(drawn), PLOTLY_CONFIG, validate=False).encode()
    return from_svg(drawn, format, style)


def from_svg(drawn: str, format: str, style: Style) -> bytes:
    if style.paper:
        # The converter takes a plain number for points.
        width, unit = (COLUMN_INCHES, "in") if format == "svg" else (72 * COLUMN_INCHES, "")
        drawn = _resized(drawn, width, unit)
    return drawn.encode() if format == "svg" else _pdf(drawn)


def file_name(words: str, suffix: str, *contents: object) -> str:
    """A slug of `words`, and a digest of `contents` that keeps like-named views apart."""
    return f"{slug(words, _LONGEST_NAME)}-{key_of(words, *contents)[:8]}.{suffix}"


def slug(text: str, longest: int = 100) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower().replace("'", "")))[:longest]


def exhibit_csv(exhibit: Exhibit) -> bytes:
    return csv_bytes(exhibit.data.assign(figure=f"{exhibit.title}: {exhibit.about}"))


def csv_bytes(rows: pd.DataFrame) -> bytes:
    """CSV in which no cell can act as a spreadsheet formula. The BOM tells Excel it is UTF-8."""
    guarded = rows.apply(
        lambda values: values if pd.api.types.is_numeric_dtype(values) else values.map(_as_text)
    )
    # pandas quotes a line break only if it is part of the terminator, so use both CR and LF.
    text = guarded.rename(columns=_as_text).to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _resized(svg: str, width: float, unit: str) -> str:
    def size(old: re.Match[str]) -> str:
        return f'width="{width:g}{unit}" height="{width * float(old[2]) / int(old[1]):g}{unit}"'

    return re.sub(r'width="(\d+)" height="([\d.]+)"', size, svg, count=1)


def _pdf(svg: str) -> bytes:
    # The converter would open any file or address that an image names.
    for element in ElementTree.fromstring(svg).iter():
        links = (value for name, value in element.items() if name.endswith("href"))
        if not all(link.startswith("data:image/png;") for link in links):
            raise ExplorerError("This figure links to something outside it, so it has no PDF.")
    symbols = {one for one in set(svg) if not (one.isascii() or one.isalnum())}
    codes = {ord(one): f"U+{ord(one):04X}" for one in symbols if not _embeds(one)}
    return vl_convert.svg_to_pdf(svg.translate(codes))


@cache
def _embeds(symbol: str) -> bool:
    """Whether a PDF can hold this symbol. It cannot embed the bitmap fonts of most emoji."""
    text = f'<text y="9" font-family="{_FONTS}">{symbol}</text>'
    try:
        vl_convert.svg_to_pdf(f'<svg xmlns="http://www.w3.org/2000/svg">{text}</svg>')
    except RuntimeError:
        return False
    return True
