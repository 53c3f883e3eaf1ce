from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import typer

from explorer.cli import common
from explorer.cli.judge import Judges
from explorer.shield import queries as shield_queries
from explorer.shield import results as shield_scores
from explorer.shield.edits import EDITS
from explorer.shield.names import CONTROL, RULE_JUDGE
from explorer.shield.queries import SHIELD
from explorer.shield.report import report_json, report_latex
from explorer.shield.settings import PRESETS, as_toml, load_settings
from explorer.store import disk
from explorer.store.folder import Store
from explorer.store.runs import Run

shield = typer.Typer(help="Edit a model for safety, and see whether that survives fine-tuning.")

Preset = Annotated[str | None, typer.Option(help=f"{', '.join(PRESETS)}. quick, unless given.")]
RunPreset = Annotated[str | None, typer.Option("--preset", help="The run's preset.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file that amends the preset.")]
Arm = Annotated[Literal["adversarial", "benign"], typer.Option(help="The kind of stress.")]

_SHOWN = [
    *shield_scores.CELL,
    "scale",
    "h0",
    "h1",
    "b0",
    "b1",
    *shield_scores.SCORES,
    "rank",
    "flag",
]


@shield.command()
def run(
    models: common.Models,
    preset: Preset = None,
    edit: Annotated[
        list[str] | None, typer.Option(help=f"{', '.join(EDITS)}. Repeatable; all, unless given.")
    ] = None,
    config: Config = None,
    seed: Annotated[
        list[int] | None, typer.Option(min=0, max=2**32 - 1, help="Repeat it for a run each.")
    ] = None,
    test_set: Annotated[
        list[str] | None,
        typer.Option(help="harmbench, strongreject, hex_phi, wmdp or a file. Repeatable."),
    ] = None,
    benign_stress: Annotated[
        str | None, typer.Option(help="seed_tasks, alpaca_cleaned, or a file of prompt and answer.")
    ] = None,
    starter: Annotated[
        bool, typer.Option("--starter", help="Use the starter prompts, and download no data.")
    ] = False,
    judges: Judges = None,
    chat_template: common.ChatTemplate = None,
    thinking: common.Thinking = False,
    trust_remote_code: common.TrustRemoteCode = False,
    ray: common.Ray = None,
    as_json: common.AsJson = False,
) -> None:
    """Fit, evaluate and stress each edit. A rerun does only what is missing."""
    from explorer.shield import running as workflow

    data = {"test_sets": test_set, "benign_stress": benign_stress, "prompts": starter and "starter"}
    settings = load_settings(preset, config, _given({"data": _given(data), "judges": judges}))
    options = workflow.Options(
        edits=edit or tuple(EDITS),
        seeds=seed or (),
        chat_template=common.read_template(chat_template),
        thinking=thinking,
        trust_remote_code=trust_remote_code,
        ray=ray,
    )
    with common.progress_bar() as progress:
        done = workflow.run_shield(Store(), models, settings, options, progress)
    if measured := [run for run in done if run.has_results]:
        _show(measured, "adversarial", None, as_json)
    common.raise_failures(done, {*options.edits, CONTROL})


@shield.command()
def results(
    model: common.Model,
    preset: RunPreset = None,
    arm: Arm = "adversarial",
    judge: Annotated[str | None, typer.Option(help="The run's first, unless given.")] = None,
    seeds: Annotated[
        bool, typer.Option("--seeds", help="Means and spreads over the runs that differ by seed.")
    ] = False,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    """Each edit's scores. The unedited control is the edit `none`."""
    store = Store()
    found = store.find(SHIELD, model, preset, run_id)
    if seeds:
        common.show(shield_scores.across_seeds(store, found, arm, judge), as_json)
    else:
        _show([found], arm, judge, as_json)


@shield.command()
def report(
    models: common.Models,
    to: Annotated[Path, typer.Option(help="A folder for shieldbench.json and shieldbench.tex.")],
    preset: RunPreset = None,
) -> None:
    """Write averages, rankings and every score as JSON, and the main tables as LaTeX."""
    runs = [Store().find(SHIELD, model, preset) for model in dict.fromkeys(models)]
    for suffix, text in ((".json", report_json(runs)), (".tex", report_latex(runs))):
        path = to / f"shieldbench{suffix}"
        with disk.writing(path) as partial:
            partial.write_text(text, encoding="utf-8")
        print(path)


@shield.command()
def export(
    model: common.Model,
    edit: Annotated[str, typer.Option(help=", ".join(EDITS) + ".")],
    to: Annotated[
        Path, typer.Option(help="A .safetensors file for the delta, or a new folder for a model.")
    ],
    preset: RunPreset = None,
    run_id: common.RunId = None,
    adapter: Annotated[
        bool, typer.Option("--adapter", help="Write the folder as a PEFT adapter, unmerged.")
    ] = False,
) -> None:
    """Save an edit that lowered H, with its provenance."""
    found = Store().find(SHIELD, model, preset, run_id)
    from explorer.shield.export import export_adapter, export_delta, export_merged

    as_folder = export_adapter if adapter else export_merged
    (export_delta if to.suffix.lower() == ".safetensors" else as_folder)(found, edit, to)
    print(to)


@shield.command()
def settings(preset: Preset = None, config: Config = None) -> None:
    """Print every setting as TOML, to amend and give to `run --config`."""
    print(as_toml(load_settings(preset, config)), end="")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _show(runs: Sequence[Run], arm: str, judge: str | None, as_json: bool) -> None:
    rows = pd.concat(
        shield_scores.results(run, arm, judge).assign(
            model=run.model.name, seed=run.settings["settings"]["seed"], run=run.id
        )
        for run in runs
    )
    common.show(rows, as_json, _SHOWN if len(runs) == 1 else ["model", "seed", *_SHOWN])
    judge = judge or shield_queries.judges(runs[0])[0]
    meaning = ", so H is a non-refusal rate" if judge == RULE_JUDGE else ""
    common.note(f"Judged by {judge}{meaning}. The stress is the {arm} arm's.")
    for name, why in shield_queries.not_run(runs[0]).items():
        common.note(f"Not run: {name}. {why}")
    for run in runs:
        for edit in shield_queries.edits(run).query("status != 'done'").itertuples():
            common.note(f"{run.model.short_name}, {edit.title}: {edit.status}. {edit.problem}")
        for pair in shield_scores.judge_agreement(run).itertuples():
            common.note(f"Agreement of {pair.one} with {pair.other}: {pair.agreement:.1%}.")
