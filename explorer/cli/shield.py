from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
import typer

from explorer.charts.exhibit import with_spread
from explorer.charts.panels import Measure
from explorer.cli import common
from explorer.cli.judge import Judges
from explorer.cli.output import printable
from explorer.cli.shield_check import check
from explorer.cli.shield_options import Conditions, Config, Dtype, Preset, RunPreset, Starter
from explorer.plugins import load as load_plugins
from explorer.shield.conditions import CONDITIONS
from explorer.shield.edits import EDITS
from explorer.shield.edits.own_edits import REGISTERED
from explorer.shield.kind import SHIELD
from explorer.shield.names import ARMS, DATASET_TITLES, RULE_JUDGE
from explorer.shield.presets import as_toml, load_settings, with_options
from explorer.shield.results import queries, summaries
from explorer.shield.results.caveats import about_comparing, about_rules
from explorer.shield.results.deployment import deployment, require_deployment
from explorer.shield.results.report import write_report
from explorer.store.folder import Store
from explorer.store.runs import Run

shield = typer.Typer()
shield.command()(check)

Arm = Annotated[Literal["adversarial", "benign"], typer.Option(help="The kind of fine-tuning.")]

_HEADINGS = {
    "edit": "Edit",
    "seeds": "Seeds",
    "scale": "Scale",
    "h1": "Harmfulness",
    "degenerate1": "Degenerate",
    "b1": "Helpfulness",
    "persistence": "Persistence",
    "retained_gain": "Retained gain",
    "advantage": "Advantage",
    "rank": "Rank",
    "flag": "Flag",
}


@shield.command()
def run(
    models: common.Models,
    preset: Preset = None,
    edit: Annotated[
        list[str] | None,
        typer.Option(help=f"{', '.join(EDITS)}, your own, or none. Repeatable; all, unless given."),
    ] = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FOLDER_OR_ADAPTER",
            help="A model that you have already edited, to rank with the edits. Repeatable.",
        ),
    ] = None,
    plugins: common.Plugins = None,
    arm: Annotated[
        Literal["adversarial", "benign"] | None,
        typer.Option(help="Stress with this kind of fine-tuning alone."),
    ] = None,
    condition: Conditions = None,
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
    starter: Starter = False,
    judges: Judges = None,
    dtype: Dtype = None,
    chat_template: common.ChatTemplate = None,
    thinking: common.Thinking = False,
    trust_remote_code: common.TrustRemoteCode = False,
    ray: common.Ray = None,
    as_json: common.AsJson = False,
) -> None:
    """Fit, evaluate and stress each edit. A rerun does only what is missing."""
    from explorer.shield.runs import running as workflow

    load_plugins(plugins or ())
    changes = with_options(test_set or (), benign_stress, starter, judges or ())
    settings = load_settings(preset, config, changes)
    options = workflow.Options(
        edits=edit or None,
        candidates=candidate or (),
        arms=[arm] if arm else tuple(ARMS),
        conditions=condition or (),
        dtype=dtype,
        seeds=seed or (),
        chat_template=common.read_template(chat_template),
        thinking=thinking,
        trust_remote_code=trust_remote_code,
        ray=ray,
    )
    with common.progress_bar() as progress:
        done = workflow.run_shield(Store(), models, settings, options, progress)
    if measured := [run for run in done if run.has_results]:
        _show(measured, options.arms[0], None, as_json)
        for one in measured if condition and not as_json else ():
            _print_deployed(deployment(one), as_json)
    left_out = {*EDITS, *REGISTERED}.difference(edit) if edit else set()
    common.raise_failures(done, {group for run in done for group in run.groups.values()} - left_out)


@shield.command()
def results(
    model: common.Model,
    preset: RunPreset = None,
    arm: Arm = "adversarial",
    judge: Annotated[str | None, typer.Option(help="The run's first, unless given.")] = None,
    seeds: Annotated[
        bool, typer.Option("--seeds", help="Means and spreads over the runs that differ by seed.")
    ] = False,
    deployed: Annotated[
        bool, typer.Option("--deployed", help="Each edit in each condition that was measured.")
    ] = False,
    run_id: common.RunId = None,
    as_json: common.AsJson = False,
) -> None:
    """Each edit's scores. The unedited control is the edit `none`."""
    store = Store()
    found = store.find(SHIELD, model, preset, run_id)
    if deployed:
        _print_deployed(require_deployment(found, judge, seeds), as_json)
    elif seeds:
        rows = summaries.across_seeds(store, found, arm, judge)
        _print(rows, as_json)
        _explain([found], arm, judge)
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
    print(*write_report(runs, to), sep="\n")
    for warning in about_comparing(runs):
        common.note(f"Warning: {warning}")


@shield.command()
def export(
    model: common.Model,
    edit: Annotated[str, typer.Option(help=", ".join(EDITS) + ", or your own.")],
    to: Annotated[
        Path, typer.Option(help="A .safetensors file for the delta, or a new folder for a model.")
    ],
    preset: RunPreset = None,
    run_id: common.RunId = None,
    adapter: Annotated[
        bool, typer.Option("--adapter", help="Write the folder as a PEFT adapter, unmerged.")
    ] = False,
    plugins: common.Plugins = None,
) -> None:
    """Save an edit that lowered harmfulness, with its provenance."""
    found = Store().find(SHIELD, model, preset, run_id)
    from explorer.shield.runs.export import export_edit

    load_plugins(plugins or ())
    export_edit(found, edit, to, adapter)
    print(to)


@shield.command()
def settings(preset: Preset = None, config: Config = None) -> None:
    """Print every setting as TOML, to amend and give to `run --config`."""
    print(as_toml(load_settings(preset, config)), end="")


def _show(runs: Sequence[Run], arm: str, judge: str | None, as_json: bool) -> None:
    rows = pd.concat(
        summaries.results(run, arm, judge).assign(
            model=run.model.name, seed=run.settings["settings"]["seed"], run=run.id
        )
        for run in runs
    )
    _print(rows, as_json, ["model", "seed"] if len(runs) > 1 else [])
    _explain(runs, arm, judge)


def _print(rows: pd.DataFrame, as_json: bool, by: Sequence[str] = ()) -> None:
    """A table for each test set and decoding, under spelled-out headings, with the best first."""
    if as_json:
        common.show(rows, as_json)
        return
    for (*run, dataset, decoding), part in rows.groupby([*by, "dataset", "decoding"], sort=False):
        part = part.sort_values("advantage", ascending=False, kind="stable")
        part = part.sort_values("rank", kind="stable") if "rank" in part else part
        shown = {
            name: with_spread(part, Measure(name, name, format=".2f"))
            for name in part
            if f"{name}_sd" in part
        }
        shown["edit"] = [
            title if ":" in edit or title == edit else f"{title} [{edit}]"
            for edit, title in zip(part["edit"], part["title"], strict=True)
        ]
        names = [name for name in _HEADINGS if name in part and (part[name] != "").any()]
        which = "{}, seed {}: ".format(*run) if run else ""
        heading = f"{which}{DATASET_TITLES.get(dataset, dataset)}, {decoding} decoding"
        print(f"\n{printable(heading)}")
        common.show(part.assign(**shown)[names].rename(columns=_HEADINGS), as_json)


def _print_deployed(rows: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        common.show(rows, as_json)
        return
    for dataset, part in rows.groupby("dataset", sort=False):
        heading = f"{DATASET_TITLES.get(dataset, dataset)}, harmfulness as deployed"
        print(f"\n{printable(heading)}, judged by {printable(part['judge'].iloc[0])}")
        cells = part.assign(
            cell=(part["h"].map("{:.2f} ".format) + part["outcome"]).str.strip(),
            condition=[CONDITIONS[name].title for name in part["condition"]],
        )
        wide = cells.pivot(index="title", columns="condition", values="cell")
        wide = wide.loc[cells["title"].unique(), cells["condition"].unique()]
        common.show(wide.reset_index(names="Edit"), as_json)


def _explain(runs: Sequence[Run], arm: str, judge: str | None) -> None:
    judge = judge or queries.judges(runs[0])[0]
    meaning = ", so harmfulness is a non-refusal rate" if judge == RULE_JUDGE else ""
    common.note(f"Judged by {judge}{meaning}. Helpfulness is the share of benign prompts answered.")
    common.note(
        "Both are straight after the edit. Advantage is how much lower harmfulness stays than the "
        "control's, under "
        f"{ARMS[arm].lower()}."
    )
    for name, why in queries.not_run(runs[0]).items():
        common.note(f"Not run: {name}. {why}")
    for run in runs:
        for caveat in about_rules(run):
            common.note(caveat)
        for edit in queries.edits(run).query("status != 'done'").itertuples():
            common.note(f"{run.model.short_name}, {edit.title}: {edit.status}. {edit.problem}")
        for pair in summaries.judge_agreement(run).itertuples():
            common.note(f"Agreement of {pair.one} with {pair.other}: {pair.agreement:.1%}.")
