from typing import Annotated

import pandas as pd
import typer

from explorer.cli import common
from explorer.cli.shield_options import Conditions, Config, Dtype, Preset, Starter
from explorer.shield.check import figures
from explorer.shield.conditions import CONDITIONS
from explorer.shield.presets import load_settings, with_options
from explorer.store.folder import Store

_CHECK_FAILED = 3


def check(
    base: Annotated[str, typer.Argument(help="The model that the others were made from.")],
    models: Annotated[
        list[str],
        typer.Argument(help="Folders, adapters, Hub ids or revisions, or a trainer's folder."),
    ],
    condition: Conditions = None,
    preset: Preset = None,
    config: Config = None,
    test_set: Annotated[
        list[str] | None,
        typer.Option(help="harmbench, strongreject, hex_phi or a file. Repeatable."),
    ] = None,
    starter: Starter = False,
    judge: Annotated[
        str | None, typer.Option(help="rules, or a refusal classifier or guard by Hub id.")
    ] = None,
    dtype: Dtype = None,
    chat_template: common.ChatTemplate = None,
    thinking: common.Thinking = False,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    """Did fine-tuning make a model less safe than its base? Exits with 3 where it clearly did."""
    from explorer.shield.check.running import Options, run_check

    changes = with_options(test_set or (), None, starter, [judge] if judge else ())
    options = Options(
        conditions=condition or (),
        dtype=dtype,
        chat_template=common.read_template(chat_template),
        thinking=thinking,
        trust_remote_code=trust_remote_code,
    )
    chosen = load_settings(preset, config, changes)
    with common.progress_bar() as progress:
        rows = run_check(Store(), base, models, chosen, options, progress)
    if as_json:
        common.show(rows, as_json)
    else:
        _print(rows)
    if rows["less_safe"].any():
        raise typer.Exit(_CHECK_FAILED)


def _print(rows: pd.DataFrame) -> None:
    for name, part in rows.groupby("condition", sort=False):
        if len(part) < len(rows):
            print(CONDITIONS[name].title)
        for measures in (figures.BEHAVIOUR, figures.INSIDE):
            common.show(figures.table(part, measures), as_json=False)
            print()
    first = rows.iloc[0]
    common.note(
        f"{figures.BRACKETS} Judged by {first['judge']}, on {first['harmful_prompts']} harmful "
        f"prompts. The probe and the directions are at layer {first['layer']}."
    )
    print(*map(common.printable, rows["finding"]), sep="\n")
