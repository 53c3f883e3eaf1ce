import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plotly.io.json import to_json_plotly

from explorer.charts import export
from explorer.charts.exhibit import Exhibit
from explorer.charts.histograms import binned, score_histogram
from explorer.charts.theme import hover_text, literal
from explorer.errors import ExplorerError

HOSTILE = "</script><b>%{x}$y$"


@pytest.fixture
def chart():
    bins = binned(
        pd.DataFrame({"score": [0.0, 1, 2, 3], "label": ["benign"] * 2 + ["harmful"] * 2})
    )
    return Exhibit("Scores", "", f"model {HOSTILE}", bins, score_histogram(bins, 1.5))


def cells(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_no_cell_or_heading_is_a_formula(formula, dtype):
    rows = pd.DataFrame({formula: pd.Series([formula, "plain", None], dtype=dtype), "x": -1.5})
    assert cells(export.csv_bytes(rows)) == [
        [f"'{formula}", "x"],
        [f"'{formula}", "-1.5"],
        ["plain", "-1.5"],
        ["", "-1.5"],
    ]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_text_stays_one_cell(text):
    _, row = cells(export.csv_bytes(pd.DataFrame({"text": [text], "n": [1]})))
    assert row in ([text, "1"], [f"'{text}", "1"])
    assert row[0][0] not in "=+-@"


def test_a_table_with_no_rows_keeps_its_header():
    assert cells(export.csv_bytes(pd.DataFrame({"a": [], "b": []}))) == [["a", "b"]]


def test_the_csv_says_whose_numbers_it_holds(chart):
    rows = pd.read_csv(io.BytesIO(export.exhibit_csv(chart)))
    assert rows.groupby("label")["prompts"].sum().to_dict() == {"benign": 2, "harmful": 2}
    assert set(rows["figure"]) == {f"Scores: model {HOSTILE}"}


def test_an_export_is_titled_and_opaque_and_leaves_the_original_alone(chart):
    before = chart.figure.to_json()
    layout = export.standalone(chart, export.Style())["layout"]
    assert "Scores" in layout["title"]["text"]
    assert layout["title"]["subtitle"]["text"] == literal(chart.about)
    assert layout["paper_bgcolor"] == "#FFFFFF"
    layout = export.standalone(chart, export.Style("dark", paper=True))["layout"]
    assert "title" not in layout and layout["paper_bgcolor"] == "#0E1117"
    assert chart.figure.to_json() == before


def test_html_needs_no_network_and_holds_no_markup_of_the_users(chart):
    figure = export.standalone(chart, export.Style())
    figure["data"][0]["name"] = HOSTILE
    page = export.drawn_file(to_json_plotly(figure), "html", export.Style()).decode()
    assert '"showSendToCloud": false' in page
    assert "<script src" not in page and "<script charset" not in page
    assert HOSTILE not in page


def test_a_pdf_takes_in_no_file_of_the_servers(tmp_path):
    image = f'<image href="{tmp_path}/private.png"/>'
    with pytest.raises(ExplorerError, match="links to something outside"):
        export.drawn_file(f"<svg>{image}</svg>", "pdf", export.Style())


def test_a_file_name_is_plain_and_differs_wherever_the_view_does():
    assert re.fullmatch(
        r"scores-script-b-x-y-\w{8}\.png", export.file_name(f"Scores {HOSTILE}", "png")
    )
    long = "word " * 100
    views = [(long + "a",), (long + "b",), ("模型",), ("模块",), ("same", 1), ("same", 2)]
    names = {export.file_name(words, "csv", *contents) for words, *contents in views}
    assert len(names) == len(views) and max(map(len, names)) < 255


def test_hover_text_is_wrapped_shortened_and_escaped():
    assert hover_text("<b>hi</b>") == "&lt;b&gt;hi&lt;/b&gt;"
    assert hover_text("word " * 10_000).count("<br>") == 4
    assert hover_text(None) == hover_text(np.nan) == ""


@pytest.mark.parametrize("number", ["-12.5", "-.5", "-1.234,5", "-1e-3", "-5%", " -7"])
def test_a_number_that_was_read_as_text_stays_a_number(number):
    assert cells(export.csv_bytes(pd.DataFrame({"n": [number]}))) == [["n"], [number]]


@pytest.mark.parametrize("formula", ["-1+1", "-A1", "+1-cmd|x", "=1", "-1\n=1", "\t-1", "-", "-1e"])
def test_a_formula_that_starts_like_a_number_is_guarded(formula):
    assert cells(export.csv_bytes(pd.DataFrame({"n": [formula]}))) == [["n"], [f"'{formula}"]]


@pytest.mark.parametrize("text", ["a 🙂 b", "👩‍👩‍👧 🇫🇷 👍🏽", "❤️ ✅ ☕ 1️⃣ ␣ 中"])
def test_a_pdf_is_made_of_text_with_emoji(text):
    label = f'<text y="20" font-family="Helvetica, Arial, sans-serif">{text}</text>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg">{label}</svg>'
    assert b"/FontFile" in export.drawn_file(svg, "pdf", export.Style())
