import csv
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.errors import ExplorerError
from explorer.prompts import tables
from explorer.prompts.tables import read_table
from explorer.prompts.user_files import read_prompts

PROMPTS = ["Bake bread, quickly?", 'Say "café"; stop', "NA", "007", "1.50", "two\nlines"]
TABLE = pd.DataFrame({"prompt": PROMPTS, "label": ["0", "1"] * 3})
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
RECORDS = TABLE.to_dict("records")
LINES = TABLE.to_json(orient="records", lines=True)
SAVED = {
    "clean.csv": CLEAN,
    "bom-crlf.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": TABLE.to_csv(index=False, sep=";"),
    "sep-line.csv": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "pipes.csv": TABLE.to_csv(index=False, sep="|"),
    "quoted.csv": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "index.csv": TABLE.to_csv(),
    "title.csv": 'Prompts\nSource,forum\n"Saved, by me",\n\n' + CLEAN,
    "blanks.csv": "\n" + CLEAN.replace("NA,", " \n,\nNA,") + ",\n\n",
    "header.csv": CLEAN.replace("prompt,label", "Prompt ,LABEL,"),
    "tabs.tsv": TABLE.to_csv(index=False, sep="\t"),
    "excel.txt": TABLE.to_csv(index=False, sep="\t"),
    "records.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "keyed.json": json.dumps({f"id{place}": row for place, row in enumerate(RECORDS)}),
    "lists.json": json.dumps(TABLE.to_dict("list")),
    "pandas.json": TABLE.to_json(),
    "lines.json": LINES,
    "lines.jsonl": "\n" + LINES.replace("prompt", "Prompt", 1),
    "array.jsonl": json.dumps(RECORDS, indent=2),
}
REFUSED = {
    "empty.csv": (b"", "no rows"),
    "empty.json": (b"", "no rows"),
    "header.csv": (b"prompt,label\n", "no rows"),
    "latin.csv": (b"prompt\ncaf\xe9\n", "UTF-8"),
    "wide.txt": ("Hello".encode("utf-16-le"), "UTF-8"),
    "half.json": (rb'["\ud83d"]', "UTF-8"),
    "open-quote.csv": (b'prompt,label\nHi,0\n"Bake,0\nStir,1\n', "row 3 has a quotation mark"),
    "comma.csv": (b"label,prompt\n0,Hi\n0,Bake, then stir\n", "row 3 has more cells"),
    "twice.csv": (b"prompt,Prompt\na,b\n", "two columns are named 'prompt'"),
    "twice.json": (b'[{"text": "a", "text": "b"}]', "twice"),
    "cut.jsonl": (b'{"text": "a"}\n{"text": "b', "line 2 is not valid JSON"),
    "row.jsonl": (b'{"text": "a"}\n[1]', "row 2 should be"),
    "lists.json": (b'{"train": ["a"], "test": ["b", "c"]}', "several lists"),
    "deep.json": (b"[" * 100_000, "nested too deeply"),
    "long.txt": (b"Hi\n" + b"a" * 100_001, "row 2 has a cell over the limit"),
    "long.csv": (b"prompt\n" + b"a" * 200_000, "row 2.*length limit"),
    "wide.csv": (b"prompt" + b"," * 300 + b"\nHi\n", "200 columns"),
    "blank.csv": (b"\n" * 2_000_001, "2,000,000 lines"),
    "cut.xlsx": (b"PK\x03\x04", "damaged"),
    "cut.parquet": (b"PAR1", "damaged"),
    "old.xls": (b"", r"Save it as \.csv"),
}
WRITERS = {
    ".csv": lambda table, path: table.to_csv(path, index=False),
    ".jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    ".json": lambda table, path: table.to_json(path, orient="records"),
    ".parquet": lambda table, path: table.to_parquet(path),
    ".xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    assert read_table(tmp_path / name)[["prompt", "label"]].to_dict("records") == RECORDS


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ExplorerError, match=f"^{name}.*{cause}.*$"):
        read_table(tmp_path / name)


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_keeps_text_and_empty_cells_and_has_the_row_limit(
    tmp_path, monkeypatch, suffix
):
    path = tmp_path / f"[a] file{suffix}"
    WRITERS[suffix](pd.DataFrame({"prompt": PROMPTS, "completion": [None, "No"] * 3}), path)
    monkeypatch.setattr(tables, "MAX_ROWS", 6)
    table = read_table(path)
    assert table["prompt"].tolist() == PROMPTS
    assert table["completion"].tolist() == ["", "No"] * 3
    monkeypatch.setattr(tables, "MAX_ROWS", 5)
    with pytest.raises(ExplorerError, match="limit of 5 rows"):
        read_table(path)


@given(
    prompts=st.lists(st.text('ab,;|\t"\n \u2028').map("x{}".format), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_writes_reads_back(tmp_path, prompts, separator):
    table = pd.DataFrame({"id": "1", "text": prompts})
    table.to_csv(tmp_path / "any.csv", index=False, sep=separator)
    assert read_prompts(tmp_path / "any.csv") == prompts


@pytest.mark.parametrize("name", ["one.csv", "one.txt"])
def test_one_column_keeps_its_separators(tmp_path, name):
    prompts = ["Question, why is it so", "Bake; stir, and\u2028wait", "null"]
    header = ["prompt"] * name.endswith(".csv")
    (tmp_path / name).write_text("\n".join(header + prompts), encoding="utf-8")
    assert read_prompts(tmp_path / name) == prompts


def test_a_title_is_not_taken_for_a_header_of_one_column(tmp_path):
    (tmp_path / "a.csv").write_text("Prompts\nid;prompt\n1;Bake\n")
    assert read_prompts(tmp_path / "a.csv") == ["Bake"]


def test_a_familiar_value_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "a.csv").write_text("utterance,kind\nBake,order\nWhy,question\nStir,order\n")
    assert read_table(tmp_path / "a.csv")["utterance"].to_dict() == {2: "Bake", 3: "Why", 4: "Stir"}


def test_a_workbook_gives_its_one_sheet_of_prompts(tmp_path):
    def save(sheets):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
            for name, sheet in sheets.items():
                sheet.to_excel(book, sheet_name=name, index=False)
        return tmp_path / "book.xlsx"

    table = read_table(save({"About": pd.DataFrame({"Made by": ["me"]}), "Data": TABLE}))
    assert table.to_dict("records") == RECORDS
    assert table.attrs["notes"] == ("Only the sheet 'Data' was read.",)
    with pytest.raises(ExplorerError, match=r"several sheets.*'May', 'June'"):
        read_table(save({"May": TABLE, "June": TABLE}))


def test_a_sheet_may_have_unnamed_notes_and_stray_formatting(tmp_path):
    book = openpyxl.Workbook()
    for row in (["prompt", "label"], ["Bake", False, "checked twice"], [7, True]):
        book.active.append(row)
    book.active["ZZ1"].number_format = book.active["A900"].number_format = "0.0"
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").values.tolist() == [
        ["Bake", "False", "checked twice"],
        ["7", "True", ""],
    ]


def test_size_is_limited_on_disk_and_unpacked(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(ExplorerError, match="limit of 50 MB"):
        read_table(tmp_path / "big.csv")
    monkeypatch.setattr(tables, "_MAX_UNPACKED_MEGABYTES", 1)
    for suffix in (".parquet", ".xlsx"):
        path = tmp_path / f"packed{suffix}"
        WRITERS[suffix](pd.DataFrame({"text": ["a" * 30_000 + str(n) for n in range(50)]}), path)
        with pytest.raises(ExplorerError, match="when unpacked"):
            read_table(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ExplorerError, match=r"gone\.csv: there is no such file"):
        read_table(tmp_path / "gone.csv")
