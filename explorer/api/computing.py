"""From a model and labelled prompts to a stored run."""

from pathlib import Path

import pandas as pd

from explorer import features
from explorer import plugins as plugin_code
from explorer.api.arguments import LOG, Model, Names, listed
from explorer.probes import precompute as workflow
from explorer.prompts.files.columns import Columns
from explorer.prompts.suites import builtin
from explorer.prompts.suites.suite import Suite
from explorer.store.folder import Store


def load_suite(
    suite: str | Path,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    source_column: str | None = None,
    split_column: str | None = None,
    harmful_value: str | None = None,
    positive_class: str | None = None,
) -> pd.DataFrame:
    """A suite's prompts, as `precompute` reads them. Warnings go to the logger `explorer.api`.

    Args:
        suite: `"paper"`, `"paper-cleaned"`, `"starter"`, `"broad"`, or a labelled file.
        text_column, label_column, source_column, split_column: The file's columns, where a guess
            would be wrong.
        harmful_value: The file's own word for harmful.
        positive_class: Of two other classes, the one that scores high.

    Returns:
        A row for each prompt: `text` as the model reads it, the `original`, `label`, `source`,
        `split`, its `row` in the source, `category`, and `digest`, which names the text.

    Example:
        >>> sorted(set(explorer.load_suite("starter")["label"]))
        ['benign', 'harmful']
    """
    columns = text_column, label_column, source_column, split_column
    found = _read(suite, Columns(*columns, harmful_value, positive_class))
    return found.classes.named(found.prompts)


def precompute(
    model: Model,
    *,
    suite: str | Path = "paper",
    maps: bool = True,
    revision: str | None = None,
    family: str | None = None,
    variant: str | None = None,
    dtype: str | None = None,
    chat_template: str | None = None,
    thinking: bool = False,
    trust_remote_code: bool = False,
    plugins: Names = (),
    ray: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    source_column: str | None = None,
    split_column: str | None = None,
    harmful_value: str | None = None,
    positive_class: str | None = None,
) -> str:
    """Read a suite with a model, and fit and evaluate every direction. Stored work is not redone.

    Args:
        model: A Hub id or a folder, of a model or a PEFT adapter.
        suite, text_column, label_column, source_column, split_column, harmful_value,
            positive_class: The prompts, as for `load_suite`.
        maps: Map each protocol's operating layer.
        revision: A Hub branch or commit. The model is then called `"model@revision"`.
        family, variant: For a model outside the catalogue. Directions transfer within a family.
            The variant is `"base"`, `"instruct"`, `"abliterated"` or `"edited"`.
        dtype: `"float32"` or `"bfloat16"`. By default bfloat16 only on CUDA.
        chat_template: Jinja text, in place of the model's own template.
        thinking: Turn thinking mode on.
        trust_remote_code: Whether the model may run code of its own.
        plugins: Python files or modules that call `register_strategy`.
        ray: A Ray cluster's address, or `"local"`.

    Returns:
        The run's id.

    Example:
        >>> run = explorer.precompute(model, suite="labelled.csv", maps=False)
    """
    columns = text_column, label_column, source_column, split_column
    prompts = _read(suite, Columns(*columns, harmful_value, positive_class))
    options = workflow.Options(
        dtype=dtype,
        family=family,
        variant=variant,
        maps=maps,
        revision=revision,
        plugins=listed(plugins),
        chat_template=chat_template,
        thinking=thinking,
        trust_remote_code=trust_remote_code,
        ray=ray,
    )
    return workflow.precompute(Store(), [str(model)], prompts, options)[0].id


def resume(
    run: str, *, plugins: Names = (), ray: str | None = None, trust_remote_code: bool = False
) -> str:
    """Finish a stopped run of any kind. A step that fails without ending it is logged.

    Args:
        run: Its id.
        plugins, ray, trust_remote_code: As for `precompute`.

    Returns:
        The run's id.

    Example:
        >>> explorer.resume(run) == run
        True
    """
    plugin_code.load(listed(plugins))
    store = Store()
    done = features.resume(store, store.by_id(run).trusting(trust_remote_code), ray=ray)
    for step, problem in done.failures.items():
        LOG.warning("%s failed. %s", step, problem)
    return done.id


def _read(suite: str | Path, columns: Columns) -> Suite:
    found = builtin.load_suite(suite, columns)
    for warning in found.warnings:
        LOG.warning("%s: %s", found.name, warning)
    return found
