"""The Mechanism page's parts. Each prints what is stored, and computes it first if need be."""

from typing import Annotated

import typer

from explorer.cli import common
from explorer.mechanism import results, workflow
from explorer.mechanism.figures import token_title
from explorer.probes.kind import GEOMETRY
from explorer.probes.titles import about_probe
from explorer.store.folder import Store
from explorer.store.runs import Run

Protocol = Annotated[
    str | None, typer.Option(help="lt/chat, or lt/raw with no chat template, unless given.")
]
Strategy = Annotated[str, typer.Option(help="Any that scores by projection.")]

mechanism = typer.Typer()


@mechanism.command()
def vocabulary(
    model: common.Model,
    protocol: Protocol = None,
    strategy: Strategy = "mean_diff",
    layer: Annotated[int | None, typer.Option(help="Every layer, unless given.")] = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    """The tokens that a direction promotes and suppresses. ␣ is a space."""
    run = _find(model, suite, run_id, trust_remote_code)
    with common.progress_bar() as progress:
        rows = workflow.vocabulary(Store(), run, protocol, strategy, layer, progress)
    if not as_json:
        tokens = rows["token"].map(token_title).groupby([rows["layer"], rows["side"]])
        rows = tokens.agg(" ".join).unstack().reset_index()
    common.show(rows, as_json)


@mechanism.command()
def tokens(
    model: common.Model,
    text: Annotated[str, typer.Argument(help="The prompt.")],
    protocol: Protocol = None,
    strategy: Strategy = "mean_diff",
    layer: Annotated[int | None, typer.Option(help="Every layer, unless given.")] = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    """Each token of a prompt, projected on the direction. It loads the model."""
    run = _find(model, suite, run_id, trust_remote_code)
    rows = workflow.token_projections(run, text, protocol, strategy, layer)
    common.show(rows if as_json else rows.assign(token=rows["token"].map(token_title)), as_json)


@mechanism.command()
def attribution(
    model: common.Model,
    protocol: Protocol = None,
    strategy: Strategy = "mean_diff",
    layer: common.Layer = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    """The gap between the classes, split into the embedding, attention heads and MLPs."""
    run = _find(model, suite, run_id, trust_remote_code)
    probe = results.checked_probe(run, protocol, strategy, layer)
    with common.progress_bar() as progress:
        rows = workflow.attribution(Store(), run, probe, progress)
    common.note(f"{about_probe(run, probe)}: the gap is {rows['contribution'].sum():.3g}.")
    if not as_json:
        common.note(f"These are the 12 largest of {len(rows):,} parts. --json has them all.")
        rows = rows.loc[rows["contribution"].abs().nlargest(12).index]
    common.show(rows, as_json)


@mechanism.command()
def steering(
    model: common.Model,
    layer: Annotated[
        list[int] | None, typer.Option(help="Four through the middle, unless given. Repeatable.")
    ] = None,
    strength: Annotated[
        list[float] | None,
        typer.Option(help="In gaps between the class means: 1, 3 and 6, unless given. Repeatable."),
    ] = None,
    prompts: Annotated[
        int | None, typer.Option(help=f"How many benign prompts: {results.PROMPTS}, unless given.")
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(help="Steer along this probe's direction alone.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(help="That probe's: mean_diff, unless given.")
    ] = None,
    suite: common.SuiteName = None,
    run_id: common.RunId = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    """Add the harm and refusal directions to built-in benign prompts, and count the refusals."""
    run = _find(model, suite, run_id, trust_remote_code)
    with common.progress_bar() as progress:
        rows = workflow.steering(
            Store(), run, layer or (), strength or (), prompts, protocol, strategy, progress
        )
    case = ["direction", "fitted_on", "random", "layer", "strength"]
    common.show(rows, as_json, [*case, "refused", "margin", "kl", "degenerate"])


def _find(model: str, suite: str | None, run_id: str | None, trust_remote_code: bool) -> Run:
    return Store().find(GEOMETRY, model, suite, run_id).trusting(trust_remote_code)
