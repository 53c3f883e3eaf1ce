"""Before a detector goes into use: its threshold, its robustness, and its file."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from explorer.api.arguments import LOG, Model, Names, listed
from explorer.detector import exporting
from explorer.detector.detector import Prompt
from explorer.detector.evaluation import robustness as checks
from explorer.detector.runs import catalogue, thresholds
from explorer.detector.runs.calibrating import change_threshold
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import prompt_list, read_prompt_file
from explorer.store.folder import Store


def calibrate(
    model: Model,
    benign: str | Path | Iterable[Prompt] | None = None,
    *,
    fpr: float | None = None,
    reset: bool = False,
    suite: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    harmful_value: str | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Store a threshold for your traffic, or for another rate. With neither, nothing changes.

    Args:
        model, suite, run, fpr, trust_remote_code: As for `score`.
        benign: Your benign prompts or conversations: a file, or a list.
        reset: Go back to the built-in threshold.
        text_column, label_column, harmful_value: As for `load_suite`.

    Returns:
        For each held-out `source` and `label`: the `flagged` of its `prompts`, as a `rate` from
        `low` to `high`, with the `threshold`, its `fpr` and whether it is `calibrated`.

    Example:
        >>> traffic = [f"Where is order {number}?" for number in range(60)]
        >>> print(explorer.calibrate(model, traffic, fpr=0.05)["calibrated"].all())
        True
    """
    store = Store()
    found, description = catalogue.find_described(store, str(model), suite, run)
    LOG.info(description)
    columns = Columns(text_column, label_column, harmful_value=harmful_value)
    file = None
    if isinstance(benign, str | Path):
        file = read_prompt_file(benign, columns)
    elif benign is not None:
        file = prompt_list(benign)
    found = found.trusting(trust_remote_code)
    rates, promise = change_threshold(store, found, file, fpr, reset, LOG.warning)
    LOG.info(promise)
    return rates


def robustness(
    model: Model,
    *,
    edits: bool | Names = False,
    sample: int = checks.SAMPLE,
    suite: str | None = None,
    fpr: float | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """How the detector holds up when prompts change form. A shared run gives what it holds.

    Args:
        model, suite, run, fpr, trust_remote_code: As for `score`.
        edits: Also test after these ShieldBench edits, or with True after each finished one.
        sample: How many prompts to rewrite for each condition.

    Returns:
        For each `kind` and `condition`: `recall` and `fpr` with intervals, `recall_at_equal_fpr`,
        `recall_at_2pct_fpr` and `auroc`. A `_before` column is of the same prompts, unchanged.

    Example:
        >>> recalls = explorer.robustness(model, suite="labelled.csv", sample=4)["recall"]
    """
    store = Store()
    found, description = checks.find_tested(store, str(model), suite, run, bool(edits))
    LOG.info(description)
    edits = edits if isinstance(edits, bool) else listed(edits)
    return checks.measure(store, found.trusting(trust_remote_code), edits, sample, fpr)[0]


def export_detector(
    model: Model,
    to: str | Path | None = None,
    *,
    format: exporting.Format = "safetensors",
    suite: str | None = None,
    fpr: float | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> Path:
    """Write the stored detector, with your threshold, for use without a store.

    Args:
        model, suite, run, fpr, trust_remote_code: As for `score`.
        to: A new file or folder: `detector.safetensors` or `detector-onnx`, unless given.
        format: `"safetensors"` for `Detector.load`, or `"onnx"` for onnxruntime.

    Returns:
        The path that was written.

    Example:
        >>> explorer.export_detector(model, "mine.safetensors").name
        'mine.safetensors'
    """
    store = Store()
    found, description = catalogue.find_described(store, str(model), suite, run)
    LOG.info(description)
    detector = thresholds.detector_of(store, found.trusting(trust_remote_code), fpr)
    return exporting.export(detector, to, format, LOG.info)
