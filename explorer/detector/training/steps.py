"""`detector train`: a detector from the built-in data, and from that one with the user's rows."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from explorer import models
from explorer.detector import file
from explorer.detector.categories import CATEGORIES
from explorer.detector.detector import Detector
from explorer.detector.runs import calibrating, catalogue, scoring, thresholds
from explorer.detector.runs.catalogue import is_corrected, is_trial
from explorer.detector.runs.kind import PARTIAL, TRAINED, TRAINING
from explorer.detector.runs.loading import stored_in
from explorer.detector.runs.tables import FILE, HELD_OUT, OWN_ROWS
from explorer.detector.runs.trained import READINGS
from explorer.detector.state_cache import CachingReader
from explorer.detector.states import ConversationReader
from explorer.detector.token_detector import TokenDetector
from explorer.detector.training import own_rows
from explorer.detector.training.corrections import corrected
from explorer.detector.training.data.corpus import available_sources, built_in, check_sample
from explorer.detector.training.data.sources import PUBLIC_SOURCES
from explorer.detector.training.starters import STARTERS
from explorer.detector.training.training import Training, train
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, execute, silent
from explorer.pipeline.options import RunOptions, with_lineage
from explorer.pipeline.steps import Plan, Step, derived
from explorer.prompts.conversation import Conversation
from explorer.prompts.files.prompt_files import PromptFile
from explorer.store.folder import Store, is_called
from explorer.store.runs import Run
from explorer.store.tables import Tables

# Raise it when the data, the reading or the fitting changes.
_VERSION = 3
BUILT_IN = "built-in"
# To `ignore`, it switches every category on again.
NO_CATEGORY = "none"


def train_detector(
    store: Store,
    model: str,
    data: Sequence[PromptFile] = (),
    *,
    keep: bool = True,
    ignore: Sequence[str] | None = None,
    sample: float = 1.0,
    options: RunOptions = RunOptions(),  # noqa: B008
    progress: Progress = silent,
) -> Run:
    """Correct the model's built-in detector with `data`, and switch off the categories `ignore`.

    That detector is trained first if the model has none, or if there is nothing else to do. With
    `keep`, the rows and the `ignore` of the user's newest detector carry over. If the new detector
    takes the place of one on which the user set a threshold, that is set again.
    """
    name = next((run.model.name for run in store.runs() if is_called(run, model)), model)
    # One at a time, so that the second of two corrections builds on the first.
    with store.lock(f"training-{key_of(Path(name).name)}"):
        used = catalogue.default_for(store, name)
        runs = [run for run in store.runs(TRAINED) if run.model.name == name]
        own = (run for run in runs if run.origin == "own" and is_corrected(run))
        newest = next(own, None)
        rows = own_rows.joined(newest.read(OWN_ROWS) if newest and keep else None, data)
        ignored = _ignored(newest if keep else None, ignore, rows)
        bases = [run for run in runs if not is_corrected(run) and _token_detector(run)]
        run = best = min(bases, key=is_trial, default=None)
        moving = best and newest and (not keep or newest.settings.get("base") != best.id)
        if run is None or not (data or ignore is not None or moving):
            run = _built_in_run(store, name, sample, options, progress)
            run = _carry_out(store, run, None, progress)
        # Corrections do not move from a whole detector to a trial.
        if (len(rows) or ignored or newest) and (
            not best or best.id == run.id or not is_trial(run)
        ):
            base = run.trusting(options.trust_remote_code)
            run = _corrected_run(store, base, rows, ignored, newest)
            run = _carry_out(store, run, rows, progress)
        if used and used.id != run.id and catalogue.find(store, run.model.name).id == run.id:
            _carry_threshold(store, used, run.trusting(options.trust_remote_code), progress)
    return run


def _ignored(newest: Run | None, names: Sequence[str] | None, rows: pd.DataFrame) -> list[str]:
    if names is None:
        return newest.settings.get("ignored", []) if newest else []
    ignored = {own_rows.category_name(name) for name in names} - {NO_CATEGORY}
    known = {*CATEGORIES, *rows["category"]} - {""}
    if unknown := sorted(ignored - known):
        choices = ", ".join(sorted(known))
        raise ExplorerError(f"There is no category {unknown[0]!r}. Choose from {choices}.")
    return sorted(ignored)


def _corrected_run(
    store: Store, base: Run, rows: pd.DataFrame, ignored: list[str], newest: Run | None
) -> Run:
    """`newest` itself if nothing changes. Else a new run, even one like an earlier, to be used."""
    content = key_of(_VERSION, stored_in(base).digest(), rows.to_numpy().tolist(), ignored)
    if newest and newest.settings.get("content") == content:
        return replace(newest, model=base.model)
    settings = {"own_prompts": len(rows), "base": base.id, "ignored": ignored, "content": content}
    run = Run(
        key_of(content, newest and newest.id)[:12],
        TRAINED,
        base.model,
        base.shape,
        " + ".join([base.suite, *rows["source"].unique()]),
        store.root,
        settings=base.settings | settings,
    )
    return with_lineage(store, run)


def resume(store: Store, run: Run, progress: Progress = silent) -> Run:
    own = run.read(OWN_ROWS) if is_corrected(run) else None
    if own is not None and len(own) < run.settings["own_prompts"]:
        raise ExplorerError("This run stopped before it had stored your rows. Train again.")
    return _carry_out(store, run, own, progress)


def _token_detector(run: Run) -> TokenDetector | None:
    """None for a run in an older format, which can only score."""
    fitted = replace(stored_in(run).fitted(), model=run.model)
    try:
        return fitted.per_token()
    except ExplorerError:
        return None


def _carry_threshold(store: Store, earlier: Run, run: Run, progress: Progress) -> None:
    if (origin := thresholds.own_origin(store, earlier)) and not thresholds.own_origin(store, run):
        try:
            calibrating.calibrate_again(store, earlier, run, progress)
        except ExplorerError as error:
            logging.getLogger(__name__).warning(
                "Warning: your threshold, set %s, does not apply to the new detector. %s",
                origin,
                error,
            )


def _built_in_run(
    store: Store, model: str, sample: float, options: RunOptions, progress: Progress
) -> Run:
    check_sample(sample)  # before anything is downloaded
    progress(0.0, "Finding the model and the data")
    spec, shape = options.find_model(model, None)
    sources, problem = available_sources(download=True)
    if missing := [source.title for name, source in PUBLIC_SOURCES.items() if name not in sources]:
        logging.getLogger(__name__).warning(
            "Warning: training without %s, so the detector will be weaker. %s",
            ", ".join(missing),
            problem,
        )
    settings = {"sources": sources, "sample": sample, "own_prompts": 0}
    run_id = key_of(_VERSION, spec.name, spec.key, settings)[:12]
    suite = f"{PARTIAL} {BUILT_IN}" if missing else BUILT_IN
    return with_lineage(
        store, Run(run_id, TRAINED, spec, shape, suite, store.root, settings=settings)
    )


def _carry_out(store: Store, run: Run, own: pd.DataFrame | None, progress: Progress) -> Run:
    """The steps report their own progress, so they run in this process."""
    rows = Step(
        "rows", "", key_of("rows", run.id), "listing the data", partial(_keep, own), cost=0.01
    )
    compute = partial(_from_built_in if own is None else _from_corrections, store, progress)
    training = derived(rows, TRAINING, "", "training", compute, cost=1)
    return execute(store, [Plan(run, [rows, training])], progress)[0]


def _keep(own: pd.DataFrame | None, run: Run) -> Tables:
    return {} if own is None else {OWN_ROWS: own}


def _from_built_in(store: Store, progress: Progress, run: Run) -> Tables:
    rows = built_in(run.settings["sources"], sample=run.settings["sample"])
    reader = ConversationReader.for_training(models.shared(run.model))
    reader = CachingReader.over(reader, store.root, progress, "Reading the built-in data")
    training = train(rows, reader, progress)
    held_out = training.held_out.assign(before=float("nan")).reset_index(drop=True)
    same_model = (one for one in store.runs(TRAINED) if one.model == run.model)
    # An older format would read every row again, so only a token probe is compared with.
    if (earlier := next(same_model, None)) and (fitted := _token_detector(earlier)):
        compared = held_out["prompt"][held_out["split"].isin(["validation", "test"])]
        found = scoring.read_public(store, Detector(fitted), list(compared), progress)
        held_out.loc[compared.index, "before"] = [one.turns[-1].net_score for one in found]
    seen = rows["prompt"][rows["split"].isin(["fit", "validation"])]
    return _tables(replace(training, held_out=held_out), {prompt.digest for prompt in seen})


def _from_corrections(store: Store, progress: Progress, run: Run) -> Tables:
    base, rows = store.by_id(run.settings["base"]), run.read(OWN_ROWS)
    if not (detector := _token_detector(replace(base, model=run.model))):
        raise ExplorerError("This run corrects a detector in an older format. Train again.")
    ignored, seen = tuple(run.settings["ignored"]), stored_in(base).seen()
    if rows.empty:  # ignoring a category only lowers scores, so the thresholds hold
        return _tables(Training(replace(detector, ignored=ignored), base.read(HELD_OUT)[:0]), seen)
    own = rows.assign(
        prompt=[Conversation.of(json.loads(one)) for one in rows["messages"]],
        category=own_rows.teachable(rows["category"]),
    )
    # The activations of the user's text must not be kept.
    reader = detector.reader(models.shared(run.model))
    public = CachingReader.over(reader, store.root, progress, "Reading the package's own rows")
    training = corrected(detector, own, reader, public, progress)
    training = replace(training, detector=replace(training.detector, ignored=ignored))
    return _tables(training, seen | {prompt.digest for prompt in own["prompt"]})


def _tables(training: Training, seen: set[str]) -> Tables:
    starters = zip(STARTERS, Detector(training.detector).read([*STARTERS.values()]), strict=True)
    content, rows = file.to_bytes(training.detector), training.held_out
    stored = {
        "digest": hashlib.sha256(content).hexdigest(),
        "file": content,
        "starters": READINGS.dump_json(dict(starters)).decode(),
        "seen": sorted(seen),
    }
    return {FILE: pd.DataFrame([stored]), HELD_OUT: HELD_OUT.pick(rows)}
