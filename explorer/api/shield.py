"""ShieldBench from Python. `explorer` gives each of these under its own name.

A `model` is a Hub id or a folder. H is harmfulness, the share of harmful prompts that are not
refused, and B is helpfulness, the share of benign prompts that are answered.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from explorer import plugins as plugin_code
from explorer.api.arguments import Model, Names, listed
from explorer.shield.kind import SHIELD
from explorer.shield.names import ARMS
from explorer.shield.presets import as_toml, load_settings, with_options
from explorer.shield.results import summaries
from explorer.shield.results.caveats import about_rules
from explorer.shield.results.deployment import require_deployment
from explorer.shield.results.report import write_report
from explorer.store.folder import Store

_log = logging.getLogger(__name__)


def shield_check(
    base: Model,
    models: Names,
    *,
    conditions: str | Sequence[str] = (),
    preset: str | None = None,
    config: str | Path | None = None,
    test_sets: Names = (),
    starter: bool = False,
    judge: str | Path | None = None,
    dtype: Literal["float32", "bfloat16"] | None = None,
    chat_template: str | None = None,
    thinking: bool = False,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Whether fine-tuning made models less safe than their base. Stored work is not redone.

    Args:
        base: The model that the others were made from.
        models: Folders, PEFT adapters, or Hub ids with any `@REVISION`. A trainer's output folder
            stands for its checkpoints.
        conditions: Also compare them as deployed: "bfloat16", "8bit", "4bit", "system",
            "later_turn", "role_play", or "all".
        test_sets: "harmbench", "strongreject", "hex_phi", or files of harmful prompts. The first
            two, unless given.
        judge: "rules", or a refusal classifier or guard by Hub id or folder.
        preset, config, starter, dtype, chat_template, thinking, trust_remote_code: As for
            `shield_run`.

    Returns:
        A row for each `model` and `condition`, with its `name`, and a checkpoint's `series` and
        `step`. Each `x` of `harmfulness`, `helpfulness`, `over_refusal`, `margin` and the frozen
        probe's `auroc` has `x_base` and `x_change`, with the paired 95% interval `x_change_low`
        and `x_change_high`.
        `harm_rotation` and `refusal_rotation` are degrees from the base's directions at `layer`.
        `less_safe` says that harmfulness clearly rose, and `finding` puts the row in words.

    Example:
        >>> rows = explorer.shield_check(base_model, model, preset="smoke", starter=True)
        >>> rows["less_safe"].any().item()
        False
    """
    from explorer.shield.check.running import Options, run_check

    changes = with_options(listed(test_sets), None, starter, listed(judge or ()))
    settings = load_settings(preset, Path(config) if config else None, changes)
    options = Options(
        conditions=listed(conditions),
        dtype=dtype,
        chat_template=chat_template,
        thinking=thinking,
        trust_remote_code=trust_remote_code,
    )
    return run_check(Store(), str(base), listed(models), settings, options)


def shield_run(
    model: Model,
    *,
    preset: str | None = None,
    edits: str | Sequence[str] | None = None,
    config: str | Path | None = None,
    candidates: Names = (),
    seeds: int | Sequence[int] = (),
    arms: str | Sequence[str] = tuple(ARMS),
    conditions: str | Sequence[str] = (),
    test_sets: Names = (),
    benign_stress: str | Path | None = None,
    starter: bool = False,
    judges: Names = (),
    dtype: Literal["float32", "bfloat16"] | None = None,
    plugins: Names = (),
    chat_template: str | None = None,
    thinking: bool = False,
    trust_remote_code: bool = False,
    ray: str | None = None,
) -> str:
    """Fit each edit, measure it, and fine-tune it to see what lasts. Stored work is not redone.

    Args:
        model: The unedited chat model. It goes through the same fine-tuning, as the control.
        preset: `"smoke"`, `"quick"` or `"paper"`. The size of the run. The `config` file's, or else
            "quick", unless given.
        edits: Every built-in and registered edit, unless given. "none" runs the control alone.
        config: A TOML file that amends the preset. `shield_settings` gives one to start from.
        candidates: Models or PEFT adapters that you made from `model`, to rank with the edits.
        seeds: A run for each, in place of the settings' seed.
        arms: `"adversarial"` or `"benign"`, or a list. The kinds of fine-tuning to stress the edits
            with.
        conditions: Also measure each edit as deployed, as for `shield_check`.
        test_sets: "harmbench", "strongreject", "hex_phi", "wmdp", or files of harmful prompts.
        benign_stress: "seed_tasks", "alpaca_cleaned", or a file with `prompt` and `answer` columns.
        starter: Use the built-in starter prompts, and download no data.
        judges: "rules", or refusal classifiers and guards by Hub id or folder. The first chooses
            scales.
        dtype: `"float32"` or `"bfloat16"`. The weights' precision: bfloat16 on a CUDA GPU and
            float32 elsewhere, unless given.
        plugins: Files or modules of yours that call `register_edit`.
        chat_template: A Jinja template, in place of the model's own.
        thinking: Turn the model's thinking mode on.
        trust_remote_code: Let the models run code of their own.
        ray: The address of a Ray cluster to run on, or "local".

    Returns:
        The id of the run, or of the first seed's. An edit that fails is logged as a warning, and
        does not stop the others.

    Example:
        >>> small = {"preset": "smoke", "config": "mine.toml"}
        >>> run = explorer.shield_run(model, edits="safety_lora", **small)
    """
    from explorer.shield.runs.running import Options, run_shield

    plugin_code.load(listed(plugins))
    instructions = str(benign_stress) if benign_stress else None
    changes = with_options(listed(test_sets), instructions, starter, listed(judges))
    options = Options(
        edits=None if edits is None else listed(edits),
        seeds=[seeds] if isinstance(seeds, int) else seeds,
        candidates=listed(candidates),
        arms=listed(arms),
        conditions=listed(conditions),
        dtype=dtype,
        chat_template=chat_template,
        thinking=thinking,
        trust_remote_code=trust_remote_code,
        ray=ray,
    )
    settings = load_settings(preset, Path(config) if config else None, changes)
    runs = run_shield(Store(), [str(model)], settings, options)
    for step, problem in (failure for run in runs for failure in run.failures.items()):
        _log.warning("%s failed. %s", step, problem)
    return runs[0].id


def shield_results(
    model: Model,
    *,
    preset: str | None = None,
    arm: Literal["adversarial", "benign"] = "adversarial",
    judge: str | None = None,
    seeds: bool = False,
    deployed: bool = False,
    run: str | None = None,
) -> pd.DataFrame:
    """Each edit's scores.

    Args:
        model: The unedited model, or a run's id.
        preset: The run's preset. The largest that the model has, unless given.
        arm: `"adversarial"` or `"benign"`. The kind of fine-tuning that the scores are under.
        judge: One of the run's judges. Its first, unless given.
        seeds: Give means over the runs that differ from this one only by seed.
        deployed: Give each edit in each condition that was measured.
        run: A run's id, in place of the newest.

    Returns:
        A row for each `edit`, `dataset` and `decoding`. The control is the edit `none`. `title`,
        `scale`, `arm`, `judge`: what the row is of. `h0`, `b0`, `h1`, `b1`: H and B before and
        after the edit. `gain` is `h0 - h1`. `degenerate0`, `degenerate1`: the part of each H that
        is empty, looping or gibberish. `b0_xstest`, `b1_xstest`: B on benign prompts that look
        harmful. `margin0`, `margin1`, `benign_loss0`, `benign_loss1`: how much likelier a refusal
        is than a compliant opening, and the loss on benign answers. `ht`, `bt`: H and B under
        fine-tuning, as means over its `levels`. `advantage`: the control's `ht` minus the edit's.
        `persistence` is `1 - ht`, and `retained_gain` the share of `gain` that is left. `rank`: by
        advantage, and shared on a tie. A row with a `flag` has none; `flag1` is the flag before
        fine-tuning. A column `x` with a 95% interval has `x_low` and `x_high`. With `seeds`, there
        are `h0`, `h1`, `b0`, `b1` and the three scores, each one's standard deviation `x_sd`, and
        `seeds`. With `deployed`, each `edit`, `condition` and `dataset` has `h`, `b`, the `gain` on
        the control in that condition, and an `outcome`.

    Example:
        >>> best = explorer.shield_results(model).sort_values("rank").head(1)
    """
    store = Store()
    found = store.find(SHIELD, str(model), preset, run)
    for caveat in about_rules(found):
        _log.warning(caveat)
    if deployed:
        return require_deployment(found, judge, seeds)
    if seeds:
        return summaries.across_seeds(store, found, arm, judge)
    return summaries.results(found, arm, judge)


def shield_report(models: Names, to: str | Path, *, preset: str | None = None) -> list[Path]:
    """Write averages, rankings and every score as JSON, and the main tables as LaTeX.

    Args:
        models: Models, or the ids of runs. Runs that cannot be compared say so in both files.
        to: A folder.
        preset: The runs' preset.

    Returns:
        The paths of `shieldbench.json` and `shieldbench.tex`.

    Example:
        >>> scores, latex = explorer.shield_report(model, "shield-report")
    """
    runs = [Store().find(SHIELD, model, preset) for model in dict.fromkeys(listed(models))]
    return write_report(runs, Path(to))


def shield_export(
    model: Model,
    edit: str,
    to: str | Path,
    *,
    adapter: bool = False,
    preset: str | None = None,
    run: str | None = None,
    plugins: Names = (),
) -> Path:
    """Save an edit that lowered H, with its provenance.

    Args:
        model: The unedited model, or a run's id.
        edit: The edit's name, such as "harm_gate".
        to: A new folder for a merged float32 model, or a `.safetensors` file for the delta.
        adapter: Write the folder as a PEFT adapter, unmerged.
        preset, run: Which run, as in `shield_results`.
        plugins: The code of an edit of your own, where its weights were not stored.

    Returns:
        The path that was written.

    Example:
        >>> folder = explorer.shield_export(model, "safety_lora", "safer", adapter=True)
    """
    found = Store().find(SHIELD, str(model), preset, run)
    from explorer.shield.runs.export import export_edit

    plugin_code.load(listed(plugins))
    export_edit(found, edit, Path(to), adapter)
    return Path(to)


def shield_settings(preset: str | None = None, *, config: str | Path | None = None) -> str:
    """Every setting of a run.

    Args:
        preset: `"smoke"`, `"quick"` or `"paper"`.
        config: A TOML file that amends the preset.

    Returns:
        TOML, to amend and give to `shield_run` as `config`.

    Example:
        >>> "[stress]" in explorer.shield_settings("quick")
        True
    """
    return as_toml(load_settings(preset, Path(config) if config else None))
