from typing import Annotated

import typer

from explorer.cli.common import AsJson, Models, Ray, TrustRemoteCode, note, progress_bar
from explorer.cli.runs import show_runs
from explorer.prompts.suites import load_suite
from explorer.store.folder import Store
from explorer.workflows import precompute as workflow


def precompute(
    models: Models,
    suite: Annotated[
        str, typer.Option(help="paper, paper-cleaned, starter, broad, or a file of prompts.")
    ] = "paper",
    family: Annotated[str | None, typer.Option(help="For a model outside the catalogue.")] = None,
    variant: Annotated[
        str | None, typer.Option(help="base, instruct, abliterated or edited.")
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(help="float32 on a CPU and bfloat16 on a GPU, unless given.")
    ] = None,
    chat_template: Annotated[
        typer.FileText | None, typer.Option(encoding="utf-8-sig", help="A Jinja chat template.")
    ] = None,
    thinking: Annotated[bool, typer.Option("--thinking", help="Turn thinking mode on.")] = False,
    maps: Annotated[bool, typer.Option(help="Map each protocol's operating layer.")] = True,
    trust_remote_code: TrustRemoteCode = False,
    ray: Ray = None,
    as_json: AsJson = False,
) -> None:
    """Extract, fit, evaluate and store. A rerun does only what is missing."""
    prompts = load_suite(suite)
    for warning in prompts.warnings:
        note(f"Warning: {warning}")
    template = chat_template.read() if chat_template else None
    options = workflow.Options(
        dtype, template, thinking, trust_remote_code, family, variant, maps, ray
    )
    with progress_bar() as progress:
        done = workflow.precompute(Store(), models, prompts, options, progress)
    show_runs(done, as_json)
