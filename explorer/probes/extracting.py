"""Steps that fill the store with the activations that it lacks."""

import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from explorer import models
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.protocols import MAIN_PROTOCOL, PROTOCOLS, protocols_of
from explorer.pipeline.steps import Step
from explorer.probes.lookalikes.pairs import pair_format, pair_texts
from explorer.prompts.text import digest
from explorer.store.activations import Activations, forget_blocks, shard_tables
from explorer.store.runs import Run
from explorer.store.tables import Tables

# Measured: file overhead and results add about a tenth to the bare vectors.
_DISK_MARGIN = 1.15
_COST_PER_PROMPT = 0.04


def possible_protocols(run: Run) -> list[str]:
    return [name for name, one in PROTOCOLS.items() if run.shape.has_chat or one.format == "raw"]


def extraction_steps(run: Run, texts: Sequence[str]) -> list[Step]:
    activations, steps = Activations.of(run), []
    for protocols, missing in _missing(run, texts).items():
        format, size = PROTOCOLS[protocols[0]].format, activations.shard_size(protocols)
        starts = range(0, len(missing), size)
        for part, start in enumerate(starts, 1):
            shard = missing[start : start + size]
            steps.append(
                Step(
                    "activations",
                    f"{format} {part}",
                    key_of(run.model.key, protocols, shard),
                    f"reading {format} prompts, part {part} of {len(starts)}",
                    partial(_extract, protocols, shard),
                    uses_model=True,
                    cost=_COST_PER_PROMPT * len(shard),
                    folder=activations.shard_folder(format),
                )
            )
    return steps


def check_room(runs: Sequence[Run], texts: Sequence[str]) -> None:
    """Refuse, before any work, runs whose activations will not fit on the disk."""
    needed = 0.0
    for run in runs:
        for protocols, missing in _missing(run, texts).items():
            needed += _DISK_MARGIN * len(missing) * Activations.of(run).bytes_per_prompt(protocols)
    root = runs[0].root
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if needed > free:
        raise ExplorerError(
            f"This needs about {needed / 1e9:.2f} GB, and {root} has {free / 1e9:.2f} GB free. "
            "Run `harm-explorer prune`, or set EXPLORER_CACHE to a larger disk."
        )


def _missing(run: Run, texts: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """The texts and the look-alike pairs, by the protocols of one format that they lack.

    They are sorted, so that a shard's prompts share prefixes and a rerun cuts the same shards.
    """
    missing = defaultdict(list)
    for format in ("raw", "chat") if run.shape.has_chat else ("raw",):
        stored = {name: set(Activations.of(run).index(name).index) for name in protocols_of(format)}
        wanted = {*texts, *(pair_texts() if format == pair_format(run) else ())}
        for text, named in ((text, digest(text)) for text in sorted(wanted)):
            if lacking := tuple(name for name, held in stored.items() if named not in held):
                missing[lacking].append(text)
    return missing


def _extract(protocols: tuple[str, ...], texts: list[str], run: Run) -> Tables:
    forget_blocks()  # the model needs the room
    model = models.shared(run.model)
    started = time.perf_counter()
    pooled = models.extract(model, texts, protocols, perplexity=MAIN_PROTOCOL in protocols)
    seconds = time.perf_counter() - started
    perplexity = pooled.pop("perplexity", None)
    return shard_tables([digest(text) for text in texts], pooled, perplexity, seconds)
