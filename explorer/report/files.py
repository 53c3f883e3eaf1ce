"""A report on disk: `index.html`, the numbers under `tables/`, and any plots under `figures/`."""

import re
from collections import Counter
from collections.abc import Iterator
from html import escape
from pathlib import Path
from string import Template

import pandas as pd
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from explorer.charts.drawing import Format, draw
from explorer.charts.exhibit import Exhibit, Section
from explorer.charts.export import PLOTLY_CONFIG, Style, csv_bytes, slug
from explorer.charts.latex import cell_text, latex_table
from explorer.pipeline.execution import Progress, silent
from explorer.report.contents import Report
from explorer.writing import write_errors, writing

_PAGE = Path(__file__).with_name("page.html")
_OPEN_ROWS = 8
_FILES = ("tables/{}.csv", "tables/{}.tex", "figures/{}.pdf", "figures/{}.svg", "figures/{}.png")

Names = dict[Exhibit, str]


def write_report(
    report: Report, folder: Path, figures: Format | None = None, progress: Progress = silent
) -> Path:
    """Write the report over any earlier one in `folder`, and give the page's path."""
    names = _file_names(report)
    written = {"index.html": _page(report, names).encode()}
    for exhibit, name in names.items():
        caption = f"{exhibit.title}. {exhibit.about}"
        written[f"tables/{name}.csv"] = csv_bytes(exhibit.data.assign(figure=caption))
        if exhibit.table is not None:
            tex = latex_table(exhibit.table, f"{caption}.")
            written[f"tables/{name}.tex"] = tex.encode()
    if figures:
        plotted = [exhibit for exhibit in names if exhibit.figure is not None]
        images = draw(_announced(plotted, progress), figures, Style(paper=True))
        for exhibit, image in zip(plotted, images, strict=True):
            written[f"figures/{names[exhibit]}.{figures}"] = image
    with write_errors(folder):
        for name in _earlier_files(folder) - written.keys():
            (folder / name).unlink(missing_ok=True)
        # The page lists the report's files, so it is replaced last.
        for name, content in reversed(written.items()):
            with writing(folder / name) as partial:
                partial.write_bytes(content)
    return folder / "index.html"


def _announced(exhibits: list[Exhibit], progress: Progress) -> Iterator[Exhibit]:
    for done, exhibit in enumerate(exhibits):
        progress(done / len(exhibits), f"Drawing {exhibit.title}")
        yield exhibit
    progress(1.0, "Done")


def _earlier_files(folder: Path) -> set[str]:
    """An earlier report's page names its exhibits. Any other file is the user's."""
    page = folder / "index.html"
    text = page.read_text("utf-8", errors="replace") if page.exists() else ""
    names = re.findall(r'<figure id="exhibit-([\w-]+)">', text)
    return {pattern.format(name) for name in names for pattern in _FILES}


def _file_names(report: Report) -> Names:
    names, uses = {}, Counter[str]()
    for section in report.sections:
        for exhibit in section.exhibits:
            name = slug(exhibit.title)
            uses[name] += 1
            names[exhibit] = name if uses[name] == 1 else f"{name}_{uses[name]}"
    return names


def _page(report: Report, names: Names) -> str:
    links = (f'<a href="#{slug(s.title)}">{escape(s.title)}</a>' for s in report.sections)
    return Template(_PAGE.read_text(encoding="utf-8")).substitute(
        about=escape(report.about),
        links="\n".join(links),
        sections="\n".join(_section(section, names) for section in report.sections),
        plotly=get_plotlyjs(),
        config=to_json_plotly(PLOTLY_CONFIG),
    )


def _section(section: Section, names: Names) -> str:
    return "\n".join(
        [
            f'<section id="{slug(section.title)}"><h2>{escape(section.title)}</h2>',
            *(f'<p class="aside">{escape(note)}</p>' for note in section.notes),
            *(_exhibit(exhibit, names[exhibit]) for exhibit in section.exhibits),
            "</section>",
        ]
    )


def _exhibit(exhibit: Exhibit, name: str) -> str:
    parts = [f"<h3>{escape(exhibit.title)}</h3>", f'<p class="aside">{escape(exhibit.about)}</p>']
    if exhibit.figure is not None:
        # Plotly's JSON escapes `<`, so no name in a figure can end this script.
        drawing = f'<script type="application/json">{exhibit.figure.to_json()}</script>'
        size = f'style="height: {exhibit.figure.layout.height}px"'
        parts.append(f'<div class="wide"><div class="plot" {size}>{drawing}</div></div>')
    parts.append(f"<figcaption>{escape(exhibit.reading)}</figcaption>")
    if exhibit.table is not None:
        is_open = exhibit.figure is None or len(exhibit.table) <= _OPEN_ROWS
        summary = f"<summary>The numbers ({len(exhibit.table):,} rows)</summary>"
        table = f'<div class="wide">{_table(exhibit.table)}</div>'
        parts.append(table if is_open else f"<details>{summary}{table}</details>")
    parts += [f'<p class="aside">{escape(note)}</p>' for note in exhibit.footnotes]
    return f'<figure id="exhibit-{name}">{"".join(parts)}</figure>'


def _table(table: pd.DataFrame) -> str:
    cells = table.astype(object).map(cell_text)
    return cells.to_html(index=False, border=0, justify="left", escape=True)
