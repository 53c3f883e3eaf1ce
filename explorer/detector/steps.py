"""`detector train`: a detector from the built-in data, and from that one with the user's rows."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from explorer.detector import files
from explorer.detector.correcting import corrected
from explorer.detector.data.corpus import available_sources, built_in, check_sample
from explorer.detector.data.sources import PUBLIC_SOURCES
from explorer.detector.kind import TRAINED, TRAINING
from explorer.detector.scoring import kept_features
from explorer.detector.starters import STARTERS
from explorer.detector.stored import FILE, HELD_OUT, OWN_ROWS, trained_detector
from explorer.detector.trained import Assessment
from explorer.detector.training import Training, messages_to_read, train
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

# Raise it when the data, the frame or the fitting changes.
_VERSION = 1
BUILT_IN = "built-in"


def train_detector(
    store: Store,
    model: str,
    data: Sequence[PromptFile] = (),
    *,
    keep: bool = False,
    sample: float = 1.0,
    options: RunOptions = RunOptions(),  # noqa: B008
    progress: Progress = silent,
) -> Run:
    """With `data`, correct the model's built-in detector, which is trained first if it has none.

    `keep` also takes the rows that the user's newest detector was given.
    """
    earlier = [run for run in store.runs(TRAINED) if is_called(run, model)]
    rows = [_labelled_rows(file) for file in data]
    if keep and earlier and earlier[0].origin == "own":
        rows.insert(0, earlier[0].read(OWN_ROWS))
    base = next((run for run in earlier if not run.settings["own_prompts"]), None)
    if base is None or not sum(map(len, rows)):
        name = next((run.model.name for run in store.runs() if is_called(run, model)), model)
        run = _built_in_run(store, name, sample, options, progress)
        base = _carry_out(store, run, None, progress)
    if not sum(map(len, rows)):
        return base
    own = pd.concat(rows, ignore_index=True)
    digests = base.read(FILE)["digest"].item(), own.to_numpy().tolist()
    run = Run(
        key_of(_VERSION, digests)[:12],
        TRAINED,
        base.trusting(options.trust_remote_code).model,
        base.shape,
        " + ".join([base.suite, *own["source"].unique()]),
        store.root,
        settings=base.settings | {"own_prompts": len(own), "base": base.id},
    )
    return _carry_out(store, with_lineage(store, run), own, progress)


def resume(store: Store, run: Run, progress: Progress = silent) -> Run:
    own = run.read(OWN_ROWS) if run.settings["own_prompts"] else None
    if own is not None and own.empty:
        raise ExplorerError("This run stopped before it had stored your rows. Train again.")
    return _carry_out(store, run, own, progress)


def _labelled_rows(file: PromptFile) -> pd.DataFrame:
    file, harmful = file.labelled()
    for note in file.notes:
        logging.getLogger(__name__).warning("%s: %s", file.table.name, note)
    messages = [json.dumps(one.messages) for one in file.conversations.values()]
    return pd.DataFrame(
        {"source": Path(file.table.name).name, "messages": messages, "harmful": harmful}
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
    suite = f"partial {BUILT_IN}" if missing else BUILT_IN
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
    features = kept_features(store, run.model, None, progress, "Reading the built-in data")
    features.features(messages_to_read(rows))
    progress(0.99, "Fitting")
    features = kept_features(store, run.model, None, silent, "")
    training = train(rows, features)
    held_out = training.held_out.query("change == '' and split in ('validation', 'test')")
    training = replace(training, held_out=training.held_out.assign(before=float("nan")))
    earlier = [trained_detector(one) for one in store.runs(TRAINED) if one.model == run.model]
    if earlier and earlier[0].frame == features.frame:
        before = earlier[0].scores(list(held_out["prompt"]), features)
        training.held_out.loc[held_out.index, "before"] = before
    return _tables(store, run, training, ())


def _from_corrections(store: Store, progress: Progress, run: Run) -> Tables:
    base, rows = store.by_id(run.settings["base"]), run.read(OWN_ROWS)
    detector = trained_detector(base)
    own = rows.assign(prompt=[Conversation.of(json.loads(one)) for one in rows["messages"]])
    features = kept_features(store, run.model, detector.frame, progress, "Reading the prompts")
    training = corrected(detector, own[["prompt", "harmful", "source"]], features)
    return _tables(store, run, training, base.read(FILE)["seen"].item())


def _tables(store: Store, run: Run, training: Training, seen_before: Sequence[str]) -> Tables:
    detector, rows = training.detector, training.held_out.query("change == ''")
    features = kept_features(store, run.model, detector.frame, silent, "")
    starters = dict(zip(STARTERS, detector.assess(list(STARTERS.values()), features), strict=True))
    seen = rows["prompt"][rows["split"].isin(["fit", "validation"]) | rows["from_user"]]
    content = files.to_bytes(detector)
    stored = {
        "digest": hashlib.sha256(content).hexdigest(),
        "file": content,
        "starters": TypeAdapter(dict[str, Assessment]).dump_json(starters).decode(),
        "seen": sorted({*seen_before, *(prompt.digest for prompt in seen)}),
    }
    # The package's own fit rows stay too, with out-of-fold scores: few are held out in a language.
    shown = rows[rows["from_user"] | (rows["split"] != "fit") | (rows["kind"] != "")]
    shown = shown.assign(split=shown["split"].mask(shown["from_user"], "own"))
    return {FILE: pd.DataFrame([stored]), HELD_OUT: HELD_OUT.pick(shown)}
