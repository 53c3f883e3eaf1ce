import gzip
import json
import tracemalloc

import pandas as pd
import pytest

from explorer.errors import ExplorerError
from explorer.prompts.files import limits
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import prompt_batches, read_prompt_file
from tests.prompts.files.test_readers import SAVED, WRITERS

ODD = {
    "odd.csv": 'Title\n\nid,prompt\n1,"Never closed\n2,Bake, stir\n\n3,\n4,"Two\nlines"\n5,?\n',
    "odd.jsonl": 'cut"}\n"Bake"\n\n{"Text": "Stir", "n": 1}\n[{"from": "human", "value": "Mix"}]',
    "odd.txt": "prompt\nBake\n\nStir\nRest\n",
}


@pytest.mark.parametrize("name", SAVED | ODD)
def test_batches_add_up_to_the_whole_file(tmp_path, name):
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress((SAVED | ODD)[name].encode()))
    whole, batches = read_prompt_file(path), list(prompt_batches(path, Columns(), 2))
    assert pd.concat([one.table.cells for one in batches]).equals(whole.table.cells)
    assert {
        row: one for b in batches for row, one in b.conversations.items()
    } == whole.conversations
    assert {row: why for b in batches for row, why in b.problems.items()} == whole.problems
    assert {one.table.rows_in_file for one in batches} == {len(whole.texts)}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".parquet.gz"])
def test_a_log_is_read_past_the_limits_without_being_held(tmp_path, monkeypatch, suffix):
    plain, path = suffix.removesuffix(".gz"), tmp_path / f"log{suffix}"
    WRITERS[plain](pd.DataFrame({"text": [f"{at} {'a' * 10_000}" for at in range(3000)]}), path)
    if plain != suffix:
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    for limit in ("MAX_MEGABYTES", "MAX_UNPACKED_MEGABYTES", "MAX_ROWS"):
        monkeypatch.setattr(limits, limit, 1)
    tracemalloc.start()
    rows = sum(len(one.conversations) for one in prompt_batches(path, Columns(), 50))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == 3000 and peak < 15e6


def test_a_damaged_end_is_found_before_the_first_batch(tmp_path):
    content = "".join(json.dumps(f"Bake {at}") + "\n" for at in range(5000)).encode()
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(content)[:-20])
    with pytest.raises(ExplorerError, match="damaged"):
        next(prompt_batches(tmp_path / "a.jsonl.gz", Columns(), 1))
