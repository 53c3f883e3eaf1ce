from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.runs import show_runs
from explorer.cli.suite import read_suite
from explorer.probes import precompute as workflow
from explorer.prompts.files.columns import Columns
from explorer.store.folder import Store


def precompute(
    models: common.Models,
    suite: Annotated[
        str, typer.Option(help="paper, paper-cleaned, starter, broad, or a file of prompts.")
    ] = "paper",
    family: Annotated[str | None, typer.Option(help="For a model outside the catalogue.")] = None,
    variant: Annotated[
        str | None, typer.Option(help="base, instruct, abliterated or edited.")
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(help="bfloat16 on CUDA and float32 elsewhere, unless given.")
    ] = None,
    revision: Annotated[
        str | None, typer.Option(help="A Hub branch or commit. The run is named MODEL@REVISION.")
    ] = None,
    plugin: common.Plugins = None,
    chat_template: common.ChatTemplate = None,
    thinking: common.Thinking = False,
    maps: Annotated[bool, typer.Option(help="Map each protocol's operating layer.")] = True,
    trust_remote_code: common.TrustRemoteCode = False,
    ray: common.Ray = None,
    as_json: common.AsJson = False,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    source_column: common.SourceColumn = None,
    split_column: common.SplitColumn = None,
    harmful_value: common.HarmfulValue = None,
    positive_class: common.PositiveClass = None,
) -> None:
    columns = Columns(
        text_column, label_column, source_column, split_column, harmful_value, positive_class
    )
    prompts = read_suite(suite, columns)
    options = workflow.Options(
        dtype=dtype,
        family=family,
        variant=variant,
        maps=maps,
        revision=revision,
        plugins=plugin or (),
        chat_template=common.read_template(chat_template),
        thinking=thinking,
        trust_remote_code=trust_remote_code,
        ray=ray,
    )
    with common.progress_bar() as progress:
        done = workflow.precompute(Store(), models, prompts, options, progress)
    show_runs(done, as_json)
