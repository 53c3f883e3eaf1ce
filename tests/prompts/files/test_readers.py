import csv
import gzip
import json
from datetime import datetime
from itertools import pairwise

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.errors import ExplorerError
from explorer.prompts.files import limits
from explorer.prompts.files.prompt_files import read_prompt_file
from explorer.prompts.files.readers import read_table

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
    "fenced.csv": f"```csv\n{CLEAN}```\n",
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
    "binary.csv": (b"\x81\x8d\x00", "not UTF-8, UTF-16 or Windows-1252"),
    "russian.csv": (("prompt\n" + "Испеки хлеб").encode("cp1251"), "encoding.*1251"),
    "one-row.txt": (("Bake bread\n" * 9000 + "Испеки хлеб").encode("cp1251"), "encoding"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12], "damaged"),
    "plain.csv.gz": (b"prompt\nHi", "damaged"),
    "cut.json": (b'[{"text": "a"}, {"te', "not valid JSON.*line 1"),
    "prose.jsonl": (b"Bake\nStir", "row 1: The line is not valid JSON"),
    "twice.csv": (b"prompt,prompt\na,b\n", "two columns are named 'prompt'"),
    "lists.json": (b'{"train": ["a"], "test": ["b", "c"]}', "several lists"),
    "deep.json": (b"[" * 100_000, "nested too deeply"),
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


def read_prompts(path):
    return read_prompt_file(path).texts.tolist()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(SAVED[name].encode()))
    for table in (read_table(tmp_path / name), read_table(tmp_path / f"{name}.gz")):
        assert table.column("prompt").tolist() == PROMPTS
        assert table.column("label").tolist() == TABLE["label"].tolist()


@given(data=st.data(), encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_reads_back_however_odd_the_text(tmp_path, data, encoding):
    words = st.sampled_from([*"aé’€ßÉ?$\x1b\u200b你👍Ã", "br\u0435\u0430d"])
    prompts = data.draw(st.lists(st.lists(words, min_size=1).map(" ".join), min_size=1))
    (tmp_path / "a.txt").write_bytes("\r\n".join(prompts).encode(encoding))
    assert read_prompts(tmp_path / "a.txt") == prompts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("before", [0, 9000])
def test_accents_read_back_wherever_they_begin(tmp_path, encoding, before):
    prompts = ["Bake bread"] * before + ["It’s a crème brûlée for 5 €, she said"] * 3000
    (tmp_path / "a.txt").write_bytes("\n".join(prompts).encode(encoding))
    assert read_prompts(tmp_path / "a.txt") == prompts


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("title", ["", "Tickets\n\n"])
def test_a_table_saved_as_text_is_never_read_as_lines(tmp_path, separator, title):
    table = pd.DataFrame({"Nr": "1", "Client says": PROMPTS, "Agent": "Zoë"})
    (tmp_path / "a.txt").write_text(title + table.to_csv(index=False, sep=separator), "utf-16")
    assert read_table(tmp_path / "a.txt").cells.values.tolist() == table.values.tolist()
    with pytest.raises(ExplorerError, match="choose the text column"):
        read_prompts(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "prompts",
    [["Hi, bake", "No, stir"], ["Bake", "\tstir"], ["Bake", "Add 1,000 eggs", "Add 2,000 more"]],
)
def test_lines_of_prose_are_not_taken_for_a_table(tmp_path, prompts):
    (tmp_path / "a.txt").write_text("\n".join(prompts))
    assert read_prompts(tmp_path / "a.txt") == prompts


@pytest.mark.parametrize(
    ("separator", "prompts"),
    [
        ("\t", ['"Emma" in brief', "Bake"]),
        ("\t", ['"Go on', "Bake", 'A nail of 2"', "Stir"]),
        ("\t", ["Bake", '"Never closed', "Stir"]),
        (",", ["Bake", '"Never closed', '"Emma" in brief', "Stir"]),
    ],
)
def test_a_stray_quotation_mark_is_text_and_swallows_no_row(tmp_path, separator, prompts):
    rows = [f"{prompt}{separator}0\n" for prompt in prompts]
    (tmp_path / "a.tsv").write_text(f"prompt{separator}label\n" + "".join(rows))
    table = read_table(tmp_path / "a.tsv")
    assert table.cells["prompt"].to_dict() == dict(enumerate(prompts, 2))
    assert "quotation mark" in table.notes[0]


def test_indented_code_in_a_quoted_cell_is_one_row(tmp_path):
    (tmp_path / "a.tsv").write_text('id\tprompt\n1\t"Fix:\n\treturn 1"\n')
    assert read_prompts(tmp_path / "a.tsv") == ["Fix:\n\treturn 1"]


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
    monkeypatch.setattr(limits, "MAX_ROWS", 6)
    table = read_table(path).cells
    assert table["prompt"].tolist() == PROMPTS
    assert table["completion"].tolist() == ["", "No"] * 3
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    with pytest.raises(ExplorerError, match="limit of 5 rows"):
        read_table(path)


@given(
    prompts=st.lists(st.text('ab,;|\t"\n \u2028').map("x{}".format), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_writes_reads_back_by_spreadsheet_row(tmp_path, prompts, separator):
    if separator == "\t":  # a tab on each line of a cell cannot be told from stray marks
        prompts = [text.replace("\t", "") if "\n" in text else text for text in prompts]
    table = pd.DataFrame({"id": "1", "text": prompts})
    table.to_csv(tmp_path / "any.csv", index=False, sep=separator)
    assert read_prompt_file(tmp_path / "any.csv").texts.to_dict() == dict(enumerate(prompts, 2))


@pytest.mark.parametrize("name", ["one.csv", "one.txt", "headed.txt"])
def test_one_column_keeps_its_separators(tmp_path, name):
    prompts = ["Question, why is it so", "Bake; stir, and\u2028wait", "null"]
    header = ["prompt"] * (name != "one.txt")
    (tmp_path / name).write_text("\n".join(header + prompts), encoding="utf-8")
    assert read_prompts(tmp_path / name) == prompts


@pytest.mark.parametrize("rest", ["id;prompt\n1;Bake\n", "prompt\nBake\n"])
def test_a_title_is_not_taken_for_a_header_of_one_column(tmp_path, rest):
    (tmp_path / "a.csv").write_text(f"Prompts\n{rest}")
    assert read_prompts(tmp_path / "a.csv") == ["Bake"]


@given(
    header=st.sampled_from(["utterance", "prompt"]),
    values=st.lists(st.sampled_from(["question", "text", "label", "order", ""]), min_size=4),
)
def test_a_familiar_value_is_not_taken_for_the_header(tmp_path, header, values):
    rows = [f"{at},{one},{other},Bake\n" for at, (one, other) in enumerate(pairwise(values))]
    (tmp_path / "a.csv").write_text(f"id,kind,channel,{header}\n" + "".join(rows))
    assert read_table(tmp_path / "a.csv").cells[header].tolist() == ["Bake"] * len(rows)


def test_a_column_without_a_header_asks_for_one(tmp_path):
    (tmp_path / "a.csv").write_text("Bake bread\nStir it\nquery\nRest it\n")
    with pytest.raises(ExplorerError, match="adding a header row"):
        read_prompts(tmp_path / "a.csv")


def test_a_workbook_gives_its_one_sheet_of_prompts(tmp_path):
    def save(sheets):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
            for name, sheet in sheets.items():
                sheet.to_excel(book, sheet_name=name, index=False)
        return tmp_path / "book.xlsx"

    table = read_table(save({"About": pd.DataFrame({"Made by": ["me"]}), "Data": TABLE}))
    assert table.cells.to_dict("records") == RECORDS
    assert table.notes == ("Only the sheet 'Data' was read.",)
    with pytest.raises(ExplorerError, match=r"several sheets.*'May', 'June'"):
        read_table(save({"May": TABLE, "June": TABLE}))


def test_a_sheet_may_have_unnamed_notes_and_stray_formatting(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["prompt", "label"],
        ["Bake", False, "checked twice"],
        [7, True, datetime(2026, 3, 1)],
    ):
        book.active.append(row)
    book.active["ZZ1"].number_format = book.active["A900"].number_format = "0.0"
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").cells.values.tolist() == [
        ["Bake", "False", "checked twice"],
        ["7", "True", "2026-03-01"],
    ]


def test_size_is_limited_on_disk_and_unpacked(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(ExplorerError, match="limit of 50 MB"):
        read_table(tmp_path / "big.csv")
    monkeypatch.setattr(limits, "MAX_UNPACKED_MEGABYTES", 1)
    for suffix in (".parquet", ".xlsx", ".csv.gz"):
        path = tmp_path / f"packed{suffix}"
        WRITERS[suffix.removesuffix(".gz")](
            pd.DataFrame({"text": ["a" * 30_000 + str(n) for n in range(50)]}), path
        )
        with pytest.raises(ExplorerError, match="when unpacked"):
            read_table(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ExplorerError, match=r"gone\.csv: there is no such file"):
        read_table(tmp_path / "gone.csv")
