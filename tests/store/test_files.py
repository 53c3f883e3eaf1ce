import errno
import json
import re
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from explorer.errors import ExplorerError
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.probes.tables import TEXTS
from explorer.store import files
from explorer.store.folder import Store
from explorer.writing import writing
from tests.stores import command, copy_of

ROWS = pd.DataFrame({"position": [0, 1], "text": ["'); DROP TABLE texts; --", "🙂 שלום\0"]}).assign(
    original=""
)


@contextmanager
def disk_full_after(size):
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("folder", ["plain", "it's [1] *", "données 🙂", 'a#b%20:{c};"d"'])
def test_text_and_paths_stay_as_they_are(tmp_path, folder):
    path = tmp_path / folder / "step.duckdb"
    files.write_tables(path, {TEXTS: ROWS})
    assert files.read_table(path, TEXTS)["text"].to_pylist() == ROWS["text"].tolist()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "rows", [ROWS.rename(columns={"text": "txet"}), ROWS.assign(more=1), ROWS[["text"]]]
)
def test_a_wrong_column_raises_and_writes_nothing(tmp_path, rows):
    with pytest.raises(ValueError, match="missing or undeclared columns"):
        files.write_tables(tmp_path / "step.duckdb", {TEXTS: rows})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("odd", ["?", "\\", "\udcff"], ids=ascii)
def test_a_path_that_duckdb_would_misread_is_named_and_nothing_is_written(tmp_path, odd):
    (tmp_path / "a" / "b").mkdir(parents=True)
    with pytest.raises(ExplorerError, match=re.escape(f"path with {odd!r}")):
        files.write_tables(tmp_path / f"a{odd}b" / "step.duckdb", {TEXTS: ROWS})
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_file_copied_under_a_question_mark_is_read(tmp_path):
    files.write_tables(tmp_path / "a" / "step.duckdb", {TEXTS: ROWS})
    moved = (tmp_path / "a").rename(tmp_path / "a?")
    assert len(files.read_table(moved / "step.duckdb", TEXTS)) == 2


@pytest.mark.parametrize(("refusals", "left"), [(3, "new"), (100, "old")])
def test_replacing_a_file_waits_for_readers_as_on_windows(tmp_path, monkeypatch, refusals, left):
    path, waits = tmp_path / "run.json", []
    path.write_text("old")

    def replace(partial, target, really=Path.replace):
        if len(waits) < refusals:
            raise PermissionError(errno.EACCES, "Access is denied", str(partial), 5, str(target))
        really(partial, target)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(time, "sleep", waits.append)
    stuck = pytest.raises(ExplorerError, match=r"Close any program that has run\.json open")
    with stuck if left == "old" else nullcontext(), writing(path) as partial:
        partial.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == [left]


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "model") as folder:
        folder.mkdir()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []
    with writing(tmp_path / "model") as folder:
        folder.mkdir()
        (folder / "a").write_text("whole")
    assert (tmp_path / "model" / "a").read_text() == "whole"


def test_threads_read_one_file_at_once(tmp_path):
    files.write_tables(tmp_path / "step.duckdb", {TEXTS: ROWS})
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda _: files.read_table(tmp_path / "step.duckdb", TEXTS), range(40))
        assert [len(rows) for rows in found] == [2] * 40


@pytest.mark.parametrize("room", [0, 13_000, 20_000])
def test_a_full_disk_gives_a_message_and_leaves_nothing_behind(tmp_path, room):
    with pytest.raises(ExplorerError, match="Free some space"), disk_full_after(room):
        files.write_tables(tmp_path / "step.duckdb", {TEXTS: ROWS})
    assert list(tmp_path.iterdir()) == []


def test_a_store_that_cannot_be_written_gives_a_message(tmp_path):
    (tmp_path / "a file").touch()
    with (
        pytest.raises(ExplorerError, match=r"Not a directory\. Choose a writable folder"),
        Store(tmp_path / "a file").lock("x"),
    ):
        pass


def test_reading_writes_nothing(tiny_store, tiny_run, tmp_path):
    store = copy_of(tiny_store, tmp_path / "store")

    def state():
        return {path: path.stat().st_mtime_ns for path in store.root.rglob("*")}

    before = state()
    assert len(queries.metrics(store.runs(GEOMETRY)[0], all_layers=True)) > 100
    assert state() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: b"",
        lambda good: good[: len(good) // 2],
        lambda good: b"not a database" * 2000,
        lambda good: good[:13000] + bytes(255 - byte for byte in good[13000:]),
    ],
)
def test_a_damaged_file_is_named_and_left_while_the_rest_opens(
    tiny_store, tiny_run, tmp_path, damage
):
    run = copy_of(tiny_store, tmp_path / "store").by_id(tiny_run.id)
    path = run.path(run.steps["mp/raw:soft_auc"])
    path.write_bytes(broken := damage(path.read_bytes()))
    with pytest.raises(ExplorerError, match=f"{path.name} is damaged"):
        queries.metrics(run)
    assert path.read_bytes() == broken
    assert len(queries.metrics(run, "lt/raw")) == 7


def test_a_newer_format_is_named(tmp_path):
    files.write_tables(tmp_path / "step.duckdb", {TEXTS: ROWS})
    with duckdb.connect(tmp_path / "step.duckdb") as connection:
        connection.execute("UPDATE format SET version = 99")
    with pytest.raises(ExplorerError, match=r"format 99.*Upgrade"):
        files.read_table(tmp_path / "step.duckdb", TEXTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade"),
        ({"model": None}, "damaged"),
        ({"steps": {"prompts": "../../elsewhere"}}, "damaged"),
    ],
)
def test_a_bad_manifest_is_named_and_other_runs_still_open(
    tiny_store, tiny_run, tmp_path, change, message
):
    store = copy_of(tiny_store, tmp_path / "store")
    (store.root / "runs/abc.json").write_text(
        json.dumps(json.loads(tiny_run.manifest.read_text()) | {"id": "abc"} | change)
    )
    listing = store.listing()
    assert tiny_run.id in [run.id for run in listing.runs]
    assert [
        message in problem and "abc.json" in problem for problem in listing.problems.values()
    ] == [True]


@pytest.mark.parametrize("part", ["manifest", "results"])
def test_a_damaged_run_blocks_no_query_and_can_be_deleted(
    tiny_store, tiny_run, tmp_path, monkeypatch, capsys, caplog, part
):
    store = copy_of(tiny_store, tmp_path / "store")
    monkeypatch.setenv("EXPLORER_CACHE", str(store.root))
    run = store.by_id(tiny_run.id)
    path = run.manifest if part == "manifest" else run.path(run.steps["mp/raw:fisher"])
    path.write_bytes(path.read_bytes()[:-40] if part == "manifest" else b"cut")
    found = command(capsys, "sql", "SELECT DISTINCT run FROM metrics", "--json")[1]
    assert found and run.id not in [row["run"] for row in found]
    assert part == "manifest" or f"{run.id} is left out" in caplog.text
    assert command(capsys, "delete", run.id, "--yes")[0] == 0
    assert not path.exists() and not run.path(run.steps["cross"]).exists()
    assert store.listing().problems == {}
