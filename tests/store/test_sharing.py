import json
import zipfile
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

from explorer.digests import file_digest
from explorer.errors import ExplorerError
from explorer.geometry.angles import angle
from explorer.probes import queries, tables
from explorer.probes.kind import GEOMETRY
from explorer.store import files, housekeeping, views
from explorer.store.folder import Store
from explorer.store.importing import import_runs
from explorer.store.sharing import export_runs
from tests.stores import assert_same_results, copy_of, with_unfinished_step


@pytest.fixture(scope="module")
def archive(tiny_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "run.zip"
    export_runs([tiny_run], path)
    return path


@pytest.fixture
def unpacked(archive, tmp_path):
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(tmp_path / "export")
    return tmp_path / "export"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store", example=None)


def test_an_import_equals_the_run_and_holds_no_text(tiny_run, archive, store):
    import_runs(store, archive)
    (run,) = store.runs(GEOMETRY)
    assert_same_results(run, tiny_run)
    assert (run.origin, len(run.read(tables.TEXTS)), queries.has_activations(run)) == (
        "imported",
        0,
        False,
    )
    shown = (queries.with_text(one, queries.prompts(one))["text"] for one in (run, tiny_run))
    assert next(shown).tolist() == next(shown).tolist()
    with pytest.raises(ExplorerError, match="exists"):
        export_runs([tiny_run], archive)


def test_a_compact_export_rounds_only_away_from_the_operating_layer(tiny_run, tmp_path):
    export_runs([tiny_run], tmp_path / "example", with_text=True, compact=True)
    (run,) = Store(tmp_path / "store", example=tmp_path / "example").runs()
    exact, rough = (queries.scores_by_layer(one, "mp/raw", "soft_auc") for one in (tiny_run, run))
    errors = np.abs(exact - rough).max(axis=1) / np.ptp(exact, axis=1)
    assert np.flatnonzero(errors == 0).tolist() == [queries.operating_layer(run, "mp/raw")]
    assert errors.max() < 1 / 500
    assert (exact.argsort(kind="stable") == rough.argsort(kind="stable")).all()
    assert angle(*(queries.directions(r, "mp/raw", "fisher") for r in (tiny_run, run))).max() < 0.1
    pd.testing.assert_frame_equal(run.read(tables.METRICS), tiny_run.read(tables.METRICS))
    pd.testing.assert_frame_equal(run.read(tables.TEXTS), tiny_run.read(tables.TEXTS))


def test_exporting_again_rewrites_no_results(tiny_run, unpacked):
    before = {path: path.stat().st_mtime_ns for path in unpacked.glob("results/*")}
    export_runs([tiny_run], unpacked)
    assert {path: path.stat().st_mtime_ns for path in unpacked.glob("results/*")} == before


@pytest.mark.parametrize("member", ["runs/*.json", "runs/*.sums", "results/*"])
@pytest.mark.parametrize("change", [lambda data: data.replace(b"1", b"2"), lambda data: b"", None])
def test_an_altered_export_imports_nothing(unpacked, store, member, change):
    path = max(unpacked.glob(member), key=lambda path: path.stat().st_size)
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(ExplorerError, match=str(unpacked)):
        import_runs(store, unpacked)
    assert not store.imported.exists()


def test_a_cut_archive_is_refused(archive, store, tmp_path):
    (tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:-500])
    with pytest.raises(ExplorerError, match="not a whole export"):
        import_runs(store, tmp_path / "cut.zip")


def test_views_and_unknown_tables_are_not_imported(tiny_run, unpacked, store):
    key = json.loads(next(unpacked.glob("runs/*.json")).read_text())["steps"]["inputs"]
    path, sums = unpacked / f"results/{key}.duckdb", next(unpacked.glob("runs/*.sums"))
    with duckdb.connect(path) as connection:
        connection.execute("CREATE VIEW latencies AS SELECT 'x' strategy, 1 seconds_per_prompt")
        connection.execute("CREATE TABLE stowaway AS SELECT 1")
    signed = json.loads(sums.read_text()) | {f"results/{key}.duckdb": file_digest(path)}
    sums.write_text(json.dumps(signed))
    (run,) = import_runs(store, unpacked)
    assert files.table_names(run.path(run.steps["inputs"])) == {"format"}


def test_an_own_run_takes_the_examples_place_until_it_is_deleted(
    tiny_store, tiny_run, unpacked, tmp_path
):
    store = Store(copy_of(tiny_store, tmp_path / "own").root, example=unpacked)
    assert [run.origin for run in store.listing().runs if run.id == tiny_run.id] == ["own"]
    housekeeping.delete(store, store.by_id(tiny_run.id))
    assert not store.by_id(tiny_run.id).root.samefile(store.root)
    assert not any((store.root / "results" / path.name).exists() for path in tiny_run.files())
    with pytest.raises(ExplorerError, match="read-only"):
        housekeeping.delete(store, store.by_id(tiny_run.id))


def test_an_id_names_the_own_run_even_while_a_shared_copy_is_more_complete(
    tiny_store, tiny_run, unpacked, tmp_path
):
    store = Store(copy_of(tiny_store, tmp_path / "own").root, example=unpacked)
    store.by_id(tiny_run.id).files()[0].unlink()
    assert [run.origin for run in store.named(tiny_run.id)] == ["own"]


def test_runs_with_and_without_text_share_a_folder(tiny_run, tmp_path, store):
    export_runs([tiny_run], tmp_path / "export", with_text=True)
    export_runs([replace(tiny_run, id="abc")], tmp_path / "export")
    assert {run.id for run in import_runs(store, tmp_path / "export")} == {tiny_run.id, "abc"}
    assert store.by_id(tiny_run.id).read(tables.TEXTS).equals(tiny_run.read(tables.TEXTS))
    export_runs([tiny_run], tmp_path / "export")
    assert list((tmp_path / "export").glob("private/*")) == []


def test_an_exact_copy_stands_beside_a_compact_one_with_no_stray_files(
    tiny_run, archive, tmp_path, store
):
    export_runs([tiny_run], tmp_path / "compact", compact=True)
    (rough,) = import_runs(store, tmp_path / "compact")
    (exact,) = import_runs(store, archive)
    assert_same_results(exact, tiny_run)
    assert store.by_id(tiny_run.id).steps == rough.steps != exact.steps
    assert set(store.imported.rglob("*.duckdb")) == {*rough.files(), *exact.files()}


def test_an_unfinished_geometry_run_is_not_exported(tiny_run, tmp_path):
    with pytest.raises(ExplorerError, match="unfinished"):
        export_runs([with_unfinished_step(tiny_run)], tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_views_read_a_shared_run_once_while_its_own_twin_is_unfinished(
    tiny_store, tiny_run, unpacked, tmp_path
):
    store = Store(copy_of(tiny_store, tmp_path / "own").root, example=unpacked)
    store.by_id(tiny_run.id).path(tiny_run.steps["cross"]).unlink()
    sql = f"""
        SELECT position, label, score FROM scores
        WHERE run = '{tiny_run.id}' AND strategy = 'detector' ORDER BY ALL"""
    pd.testing.assert_frame_equal(views.query(store, sql), views.query(tiny_store, sql))


def test_an_import_says_what_became_of_each_run(tiny_store, tiny_run, archive, store, tmp_path):
    assert [*import_runs(store, archive).values()] == ["Imported."]
    assert "Nothing changed" in next(iter(import_runs(store, archive).values()))
    own = copy_of(tiny_store, tmp_path / "own")
    assert "You have this run yourself" in next(iter(import_runs(own, archive).values()))


def test_an_export_without_text_takes_none_away(tiny_run, archive, store, tmp_path):
    export_runs([tiny_run], tmp_path / "whole", with_text=True)
    import_runs(store, tmp_path / "whole")
    (run,) = import_runs(store, archive)
    assert run.read(tables.TEXTS).equals(tiny_run.read(tables.TEXTS))


def test_a_folder_keeps_the_analyses_that_a_later_export_lacks(tiny_run, unpacked):
    fewer = {name: key for name, key in tiny_run.steps.items() if name != "cross"}
    export_runs([replace(tiny_run, steps=fewer)], unpacked)
    assert_same_results(Store(unpacked, None).by_id(tiny_run.id), tiny_run)
