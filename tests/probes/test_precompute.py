import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc
from explorer.geometry.strategies import STRATEGIES
from explorer.models.extraction import extract
from explorer.models.protocols import PROTOCOLS
from explorer.pipeline.execution import extend
from explorer.probes import queries, tables
from explorer.probes.angles.results import across
from explorer.probes.kind import GEOMETRY
from explorer.probes.maps.embedding import MAP_METHODS
from explorer.probes.precompute import Options, precompute, resume
from explorer.probes.refit.results import REFITS
from explorer.probes.refit.steps import refit_step
from explorer.probes.run_data import RunData
from explorer.probes.transfer.results import TRANSFERS
from explorer.probes.transfer.steps import transfer
from explorer.prompts.files.columns import Columns
from explorer.prompts.suites.builtin import load_suite
from explorer.store import activations, housekeeping
from explorer.store.activations import Activations
from explorer.store.folder import Store
from explorer.store.sharing import export_runs
from tests.stores import assert_same_results, command, copy_of, small_suite_file
from tests.tiny import save_tiny, tiny_folder, tiny_model

NO_MAPS = Options(maps=False)


def watched(store, model, suite, options=NO_MAPS):
    """A run, and the titles of the steps that it took."""
    said = []
    (run,) = precompute(store, [model], suite, options, lambda _, doing: said.append(doing))
    return run, [doing.partition(": ")[2] for doing in said if ": " in doing]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A base model's run on a small file."""
    folder = tmp_path_factory.mktemp("small")
    store, file = Store(folder / "store", example=None), small_suite_file(folder)
    options = replace(NO_MAPS, family="Tiny", variant="base")
    run, _ = watched(store, tiny_folder(chat=False), load_suite(file), options)
    return SimpleNamespace(store=store, file=file, suite=load_suite(file), run=run)


@pytest.fixture
def store(small, tmp_path):
    return copy_of(small.store, tmp_path / "store")


def test_stored_scores_equal_fresh_ones_for_every_probe(tiny_run):
    prompt = queries.with_text(tiny_run, queries.scored_prompts(tiny_run)).iloc[17]
    pooled = extract(tiny_model(), [prompt["text"]], queries.protocols(tiny_run))
    for protocol, vectors in pooled.items():
        for strategy in STRATEGIES:
            fresh = queries.fitted(tiny_run, queries.Probe(protocol, strategy, None)).score(
                vectors[0]
            )
            stored = queries.scores_by_layer(tiny_run, protocol, strategy)[:, 17]
            np.testing.assert_allclose(fresh, stored, atol=1e-3)


def test_the_layer_is_the_earliest_best_on_validation_and_metrics_match_scores(tiny_run):
    for protocol in queries.protocols(tiny_run):
        layers = queries.layers(tiny_run, protocol)
        assert queries.operating_layer(tiny_run, protocol) == layers["validation_auroc"].argmax()
    for row in queries.metrics(tiny_run, "mp/raw", all_layers=True).itertuples():
        scored = queries.scores(tiny_run, queries.Probe(row.protocol, row.strategy, row.layer))
        assert row.auroc == pytest.approx(auroc(scored.score.to_numpy(), scored.harmful.to_numpy()))
        assert not row.flipped if STRATEGIES[row.strategy].supervised else row.auroc >= 0.5


def test_nothing_is_done_twice(small, store):
    run, steps = watched(store, small.run.model.name, small.suite)
    assert (steps, run.id, run.family) == ([], small.run.id, "Tiny")


def test_new_labels_reuse_the_activations(small, store):
    swapped = load_suite(small.file, Columns(harmful_value="benign"))
    run, steps = watched(store, small.run.model.name, swapped)
    assert run.id != small.run.id
    assert steps
    assert not any("reading" in step for step in steps)


def test_a_changed_strategy_redoes_only_what_it_touches(small, store, monkeypatch):
    monkeypatch.setitem(STRATEGIES, "random", replace(STRATEGIES["random"], version=2))
    _, steps = watched(store, small.run.model.name, small.suite)
    assert {step.split()[1] for step in steps if step.startswith("fitting")} == {"random"}
    assert not any(step.startswith(("reading", "choosing")) for step in steps)


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "random"])
def test_after_a_version_is_raised_a_rerun_equals_a_fresh_run(small, store, monkeypatch, name):
    def other_method(harmful, benign, *start, **named):
        return unit(harmful[..., 0, :] - benign[..., -1, :])  # noqa: F821 (the strategies have it)

    extend(store, store.by_id(small.run.id), [refit_step(small.run, "mp/raw", 0, "lt/raw")])
    # In place, so that those who call the function directly get the change too.
    monkeypatch.setattr(STRATEGIES[name].fit, "__code__", other_method.__code__)
    monkeypatch.setitem(STRATEGIES, name, replace(STRATEGIES[name], version=2))
    fresh = Store(store.root.parent / "fresh", example=None)
    shutil.copytree(store.root / "activations", fresh.root / "activations")
    again, anew = (watched(one, small.run.model.name, small.suite)[0] for one in (store, fresh))
    if "refit:mp/raw 0 lt/raw" in again.steps:
        anew = extend(fresh, anew, [refit_step(anew, "mp/raw", 0, "lt/raw")])
    assert_same_results(again, anew)


def test_a_new_protocol_leaves_stored_runs_and_activations_in_use(small, store, monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "new/raw", replace(PROTOCOLS["lt/raw"], name="new/raw"))
    run = store.by_id(small.run.id)
    angles = across("protocols", [run], "mp/raw", "fisher", None)
    assert len(angles) == 4 and queries.has_activations(run)
    with pytest.raises(ExplorerError, match="no results for new/raw"):
        queries.probe(run, "new/raw", "fisher")
    held = Activations.of(run).shards("mp/raw")
    run, _ = watched(store, run.model.name, small.suite)
    assert Activations.of(run).shards("mp/raw") == held
    assert run.steps["detector"] == small.run.steps["detector"]
    twins = (queries.metrics(run, name)["auroc"] for name in ("new/raw", "lt/raw"))
    assert next(twins).tolist() == pytest.approx(next(twins).tolist(), abs=0.01)


def test_a_run_that_is_deleted_during_its_job_stays_deleted(small, tmp_path):
    store = Store(tmp_path, example=None)

    def delete(share, doing):
        if "fitting fisher" in doing:
            housekeeping.delete(store, store.by_id(small.run.id))

    with pytest.raises(ExplorerError, match="was deleted while"):
        precompute(store, [small.run.model.name], small.suite, NO_MAPS, delete)
    assert store.listing().runs == [] and list(tmp_path.rglob("*.duckdb")) == []


def test_a_run_resumes_without_its_file_and_keeps_its_family(small, store, monkeypatch, capsys):
    monkeypatch.setenv("EXPLORER_CACHE", str(store.root))
    housekeeping.prune(store)
    store.by_id(small.run.id).path(small.run.steps["cross"]).unlink()
    (row,) = command(capsys, "resume", small.run.id, "--json")[1]
    assert (row["status"], row["family"], row["variant"]) == ("complete", "Tiny", "base")
    assert store.by_id(small.run.id).steps == small.run.steps
    store.by_id(small.run.id).path(small.run.steps["cross"]).unlink()
    assert watched(store, small.run.model.name, small.suite)[0].family == "Tiny"


def test_a_complete_run_stays_readable_while_it_is_brought_up_to_date(small, store, monkeypatch):
    monkeypatch.setitem(STRATEGIES, "random", replace(STRATEGIES["random"], version=2))
    shown = []
    (run,) = precompute(
        store,
        [small.run.model.name],
        small.suite,
        NO_MAPS,
        lambda *_: shown.append(store.runs(GEOMETRY)),
    )
    assert {len(runs) for runs in shown} == {1}
    assert run.steps["mp/raw:random"] != small.run.steps["mp/raw:random"]


def test_pruning_keeps_results_and_precompute_brings_activations_back(small, store):
    assert housekeeping.prune(store) > 0
    run = store.by_id(small.run.id)
    assert_same_results(run, small.run)
    with pytest.raises(ExplorerError, match="needs the activations"):
        extend(store, run, [refit_step(run, "mp/raw", 1, "lt/raw")])
    run, steps = watched(store, run.model.name, small.suite)
    assert all(step.startswith("reading") for step in steps)
    extended = extend(store, run, [refit_step(run, "mp/raw", 1, "lt/raw")])
    assert len(extended.read(REFITS, layer=1, removed="lt/raw", protocol="mp/raw")) == 5


@pytest.mark.parametrize("maps", [False, True])
def test_a_run_shows_before_its_maps_and_can_end_with_or_without_them(
    small, store, monkeypatch, maps
):
    def stopped(points):
        raise MemoryError

    store.by_id(small.run.id).manifest.unlink()
    with pytest.raises(MemoryError), monkeypatch.context() as patch:
        patch.setitem(MAP_METHODS, "pca", stopped)
        watched(store, small.run.model.name, small.suite, Options())
    shown = store.find(GEOMETRY, small.run.model.name)
    assert not shown.complete and queries.metrics(shown).equals(queries.metrics(small.run))
    if maps:
        resume(store, shown)
    else:
        watched(store, small.run.model.name, small.suite)
    done = store.by_id(shown.id)
    assert done.complete and done.steps == (shown if maps else small.run).steps


def test_every_model_can_be_browsed_before_the_first_map(small, tmp_path, monkeypatch):
    def looking(points):
        raise MemoryError(len(store.runs(GEOMETRY)))

    store = copy_of(small.store, tmp_path / "store")
    store.by_id(small.run.id).manifest.unlink()
    monkeypatch.setitem(MAP_METHODS, "pca", looking)
    other = save_tiny(tmp_path / "other", chat=False, hidden_size=16, num_hidden_layers=2)
    with pytest.raises(MemoryError, match="2"):
        precompute(store, [small.run.model.name, other], small.suite)


def test_the_example_satisfies_no_step_and_shard_sizes_change_nothing(small, tmp_path, monkeypatch):
    export_runs([small.run], tmp_path / "example")
    monkeypatch.setattr(activations, "_SHARD_PROMPTS", 30)
    monkeypatch.setattr(activations, "_READ_BYTES", 1)
    store = Store(tmp_path / "store", example=tmp_path / "example")
    run, steps = watched(store, small.run.model.name, small.suite)
    assert "reading raw prompts, part 13 of 13" in steps
    assert [one.origin for one in store.listing().runs] == ["own"]
    for one, other in zip(
        *(RunData(r).each_layer("mp/raw") for r in (run, small.run)), strict=True
    ):
        np.testing.assert_allclose(one[1], other[1], atol=1e-4)


def test_a_run_that_will_not_fit_is_refused_before_any_work(small, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ExplorerError, match="needs about"):
        watched(Store(tmp_path / "store"), tiny_folder(), small.suite)
    assert not (tmp_path / "store").exists()


def test_a_failure_is_kept_with_its_run(small, tmp_path):
    model = tiny_model()
    model.blocks[0].mlp.up_proj.weight.fill_(float("nan"))
    model.network.save_pretrained(save_tiny(tmp_path / "model"))
    store = Store(tmp_path / "store", example=None)
    with pytest.raises(ExplorerError, match="NaN"):
        watched(store, str(tmp_path / "model"), small.suite)
    assert store.runs(GEOMETRY) == []
    assert "NaN" in housekeeping.run_table(store.listing().runs)["failure"].item()


def test_variants_transfer_and_other_shapes_are_refused(small, store, tmp_path):
    # The same weights under another name: the transfer must give the model's own metrics.
    twin, _ = watched(
        store, save_tiny(tmp_path / "twin"), small.suite, replace(NO_MAPS, family="Tiny")
    )
    probe = {"protocol": "mp/raw", "strategy": "soft_auc", "layer": 2}
    for run in (twin, store.by_id(small.run.id)):
        moved, own = (
            run.read(table, **probe)["auroc"].item() for table in (TRANSFERS, tables.METRICS)
        )
        assert moved == pytest.approx(own)
    wider = replace(twin, shape=replace(twin.shape, dim=64))
    with pytest.raises(ExplorerError, match="4 layers of 64 dimensions"):
        transfer(store, [twin, wider])
    with pytest.raises(ExplorerError, match="no chat template"):
        queries.metrics(small.run, "lt/chat")
