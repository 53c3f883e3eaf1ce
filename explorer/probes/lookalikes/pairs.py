"""The starter pairs that every run reads, whatever its suite."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from explorer.models.protocols import Format
from explorer.prompts.suites.builtin import load_suite
from explorer.prompts.suites.suite import shuffle_key
from explorer.prompts.text import digest
from explorer.store.activations import Activations
from explorer.store.runs import Run

PAIRS = 150


@cache
def pair_texts() -> list[str]:
    """`PAIRS` harmful prompts of the fit split, then their benign look-alikes in the same order."""
    fit = load_suite("starter").prompts.query("split == 'fit'")
    pairs = fit.pivot(index="row", columns="label", values="text")
    pairs = pairs.sort_values("harmful", key=lambda texts: texts.map(shuffle_key))[:PAIRS]
    return [*pairs["harmful"], *pairs["benign"]]


def pair_format(run: Run) -> Format:
    return "chat" if run.shape.has_chat else "raw"


def pair_activations(run: Run, protocol: str, layer: int) -> np.ndarray:
    """(class, pair, dim), with the harmful class first."""
    return Activations.of(run).layer(protocol, layer, _digests()).reshape(2, PAIRS, -1)


def pairs_by_layer(run: Run, protocol: str) -> Iterator[np.ndarray]:
    for points in Activations.of(run).each_layer(protocol, _digests()):
        yield points.reshape(2, PAIRS, -1)


def _digests() -> list[str]:
    return [*map(digest, pair_texts())]
