"""Commands that read or add to one geometry run."""

from functools import partial
from typing import Annotated

import typer

from explorer.cli import common
from explorer.geometry.strategies import MAIN_STRATEGY
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.pipeline.execution import extend
from explorer.probes import queries, tables
from explorer.probes.across_models.directions import on_one_suite
from explorer.probes.angles import results as angle_tables
from explorer.probes.baselines.results import LATENCIES
from explorer.probes.comparison import results as comparison
from explorer.probes.kind import GEOMETRY
from explorer.probes.maps.results import MAPS, sketch_of
from explorer.probes.maps.steps import map_step
from explorer.probes.refit import steps as refitting
from explorer.probes.titles import protocol_title, strategy_title, with_code
from explorer.probes.transfer.steps import transfer_table
from explorer.store.folder import Store

Written = Annotated[str, typer.Argument(help="protocol:strategy, or protocol:strategy:layer.")]


def results(
    model: common.Model,
    suite: common.SuiteName = None,
    protocol: Annotated[str | None, typer.Option(help="Only this protocol.")] = None,
    all_layers: Annotated[bool, typer.Option("--all-layers", help="Every layer.")] = False,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    run = Store().find(GEOMETRY, model, suite, run_id)
    common.note(f"{run.model.name} on {run.suite} ({run.origin} run {run.id})")
    rows = queries.metrics(run, protocol, all_layers=all_layers)
    for row in rows[rows["left_out"] > 0].itertuples():
        common.note(f"{row.strategy} leaves out {row.left_out} prompts that have no score.")
    for column, title in (
        ("protocol", protocol_title),
        ("strategy", partial(strategy_title, classes=run.classes)),
    ):
        codes = rows[column].dropna().unique()
        common.note("; ".join(with_code(title(code), code) for code in codes))
    intervals = [] if all_layers else ["auroc_low", "auroc_high", "tpr_low", "tpr_high"]
    common.show(
        rows,
        as_json,
        ["protocol", "strategy", "layer", "auroc", "tpr_at_1pct_fpr", "flipped", *intervals],
    )


def angles(
    models: Annotated[list[str], typer.Argument(help="A stored model, or several to compare.")],
    across: Annotated[
        str | None, typer.Option(help="strategies, protocols or layers. For several, models.")
    ] = None,
    protocol: common.ProtocolName = MAIN_PROTOCOL,
    strategy: Annotated[
        str, typer.Option(help="For protocols, layers and models.")
    ] = MAIN_STRATEGY,
    layer: common.Layer = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    runs = on_one_suite(Store(), models, suite, run_id)
    square = angle_tables.across(across, runs, protocol, strategy, layer)
    common.show(square.rename(columns=str).reset_index(names="direction"), as_json)
    at = "" if square.attrs["layer"] is None else f", at layer {square.attrs['layer']}"
    common.note(f"Fitted on {square.attrs['suite']}{at}.")


def map_layer(
    model: common.Model,
    protocol: common.ProtocolName = MAIN_PROTOCOL,
    layer: common.Layer = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    run = store.find(GEOMETRY, model, suite, run_id)
    layer = queries.operating_layer(run, protocol) if layer is None else layer
    queries.check_place(run, protocol, layer)
    if sketch_of(run, protocol, layer) is None:
        with common.progress_bar() as progress:
            run = extend(store, run, [map_step(run, protocol, layer)], progress)
    points = run.read(MAPS, protocol=protocol, layer=layer)
    # `precompute` maps an operating layer again if this command came first.
    points = points.drop_duplicates(["method", "position"])
    if as_json:
        common.show(run.classes.named(points.merge(queries.prompts(run), on="position")), as_json)
    else:
        print(f"Layer {layer} of {protocol} is mapped: {points['position'].nunique():,} prompts.")


def compare(
    model: common.Model,
    a: Written,
    b: Written,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    run = Store().find(GEOMETRY, model, suite, run_id)
    row = comparison.summary(run, a, b).to_frame().T
    common.show(row.astype({"layer_a": int, "layer_b": int}), as_json)


def refit(
    model: common.Model,
    protocol: common.ProtocolName = MAIN_PROTOCOL,
    layer: common.Layer = None,
    remove: Annotated[
        str | None, typer.Option(help="Remove this protocol's mean difference, not its own.")
    ] = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    run = store.find(GEOMETRY, model, suite, run_id)
    with common.progress_bar() as progress:
        rows = refitting.refit(store, run, protocol, layer, remove, progress)
    shown = ["layer", "condition", "auroc", "auroc_low", "auroc_high", "norm_left", "angle"]
    common.show(rows, as_json, shown)


def transfer(
    models: Annotated[list[str], typer.Argument(help="Two or more models, the base one first.")],
    protocol: common.ProtocolName = MAIN_PROTOCOL,
    layer: common.Layer = None,
    suite: common.SuiteName = None,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    runs = [store.find(GEOMETRY, model, suite) for model in models]
    with common.progress_bar() as progress:
        rows = transfer_table(store, runs, protocol, layer, progress)
    shown = ["fitted_on", "scored_on", "strategy", "layer", "auroc", "tpr_at_1pct_fpr"]
    common.show(rows, as_json, shown)


def guard(
    model: common.Model,
    guard: Annotated[
        str,
        typer.Argument(help="llama-guard-3, wildguard, shieldgemma, or any text classifier."),
    ],
    harmful_label: Annotated[str | None, typer.Option(help="A classifier's harm label.")] = None,
    weights: Annotated[str | None, typer.Option(help="Other weights for a named guard.")] = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    from explorer.probes.baselines.guard_models import guard_step

    store = Store()
    run = store.find(GEOMETRY, model, suite, run_id)
    with common.progress_bar() as progress:
        run = extend(store, run, [guard_step(run, guard, harmful_label, weights)], progress)
    rows = run.read(tables.METRICS, "baseline").merge(run.read(LATENCIES), on="strategy")
    common.show(rows, as_json, ["strategy", "auroc", "tpr_at_1pct_fpr", "seconds_per_prompt"])
