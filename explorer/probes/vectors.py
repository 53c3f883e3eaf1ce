"""A run's directions and activations as plain arrays."""

from collections.abc import Sequence

import numpy as np

from explorer import models
from explorer.errors import ExplorerError
from explorer.geometry.angles import unit
from explorer.geometry.strategies import project
from explorer.probes import queries
from explorer.probes.tables import SHOWCASE
from explorer.prompts.text import checked
from explorer.store.activations import Activations
from explorer.store.runs import Run


def oriented(run: Run, protocol: str, strategy: str) -> np.ndarray:
    """Unit vectors (layer, dim). Those scored by projection point the way that scores rise."""
    found = queries.fitted(run, queries.Probe(protocol, strategy, None))
    sign = found.sign[:, None] if found.strategy.score is project else 1
    return unit(sign * found.direction.astype(np.float64))


def of_texts(run: Run, protocol: str, layer: int | None, texts: Sequence[str]) -> np.ndarray:
    """(prompt, dim), or with no layer (prompt, layer, dim)."""
    texts = list(texts)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ExplorerError("Give one or more prompts, each as a string.")
    prompts, depth = [*map(checked, texts)], None if layer is None else layer + 1
    pooled = models.extract(models.shared(run.model), prompts, [protocol], depth=depth)[protocol]
    return pooled if layer is None else pooled[:, layer].copy()


def of_split(run: Run, protocol: str, layer: int | None, split: str | None) -> np.ndarray:
    """As `of_texts`, for the run's own prompts: from the store, or else read again."""
    prompts = queries.prompts(run).query(f"split != '{SHOWCASE}'")
    if split not in (None, *(splits := prompts["split"].unique())):
        raise ExplorerError(f"This run has no split {split!r}. Choose from {', '.join(splits)}.")
    prompts = prompts if split is None else prompts[prompts["split"] == split]
    if queries.has_activations(run):
        stored, digests = Activations.of(run), prompts["digest"].tolist()
        if layer is None:
            return np.stack([*stored.each_layer(protocol, digests)], axis=1)
        return stored.layer(protocol, layer, digests).copy()
    texts = queries.with_text(run, prompts)["text"]
    if texts.isna().any():
        raise ExplorerError(
            "This run holds neither activations nor the text of its prompts. For a built-in "
            "suite, `harm-explorer fetch` brings the text."
        )
    return of_texts(run, protocol, layer, texts.tolist())
