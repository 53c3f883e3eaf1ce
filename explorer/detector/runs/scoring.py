"""Score prompts with a run's detector, or with one of its probes.

Only a run's result tables are read, so a shared run serves as well as the user's own.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from explorer.detector.calibration import percent
from explorer.detector.detector import Detector, Prompt, conversations
from explorer.detector.runs import thresholds
from explorer.detector.runs.geometry import StoredProbe
from explorer.detector.runs.loading import stored_in
from explorer.detector.verdicts import OperatingPoint, Reading, Scope, Verdict
from explorer.errors import ExplorerError
from explorer.geometry.rates import share
from explorer.geometry.strategies import MAIN_STRATEGY
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.pipeline.execution import Progress, silent
from explorer.probes import queries
from explorer.probes.titles import titled
from explorer.prompts.classes import HARM, Classes
from explorer.prompts.conversation import Conversation
from explorer.store.folder import Store
from explorer.store.runs import Run

if TYPE_CHECKING:
    from explorer.detector.states import ConversationReader

VERDICT_COLUMNS = [
    *(one.name for one in fields(Verdict) if one.name not in ("category_scores", "turns")),
    "span",
]
BALANCED_THRESHOLD = "The balanced point flags from a probability of 0.5. It promises no FPR."
PROBE_THRESHOLD = (
    "Not calibrated: the line is the one that 1% of the $benign evaluation prompts exceed."
)


@dataclass(frozen=True)
class Scorer:
    """A detector at one operating point. `promise` says what its threshold holds to."""

    detector: Detector
    operating_point: OperatingPoint
    promise: str
    weights: tuple[object, ...] = field(default=(), kw_only=True)
    """What tells it from any other in a store."""

    @classmethod
    def of(
        cls,
        detector: Detector,
        point: OperatingPoint,
        origin: str | None = None,
        classes: Classes = HARM,
    ) -> "Scorer":
        detector.threshold_at(point)  # before the model loads
        whose = f"Your own threshold applies, set {origin}. " if origin else ""
        strict = whose + detector.fitted.calibration.threshold.describe(classes.negative)
        return cls(detector, point, strict if point == "strict" else BALANCED_THRESHOLD)

    @classmethod
    def of_probe(cls, probe: StoredProbe) -> "Scorer":
        return cls(Detector(probe.fitted()), "strict", probe.run.classes.fill(PROBE_THRESHOLD))

    @property
    def threshold(self) -> float:
        return self.detector.threshold_at(self.operating_point)

    def judge(self, reading: Reading, scope: Scope = "latest") -> Verdict:
        return self.detector.judge(reading, self.operating_point, scope)

    def verdicts(
        self, prompts: Sequence[Prompt], progress: Progress = silent, scope: Scope = "latest"
    ) -> list[Verdict]:
        return [self.judge(one, scope) for one in read(self.detector, prompts, progress)]


@dataclass(frozen=True)
class Choice:
    """Any of `protocol`, `strategy` and `layer` asks for a probe in place of the detector."""

    fpr: float | None = None
    operating_point: OperatingPoint = "strict"
    protocol: str | None = None
    strategy: str | None = None
    layer: int | None = None

    def __post_init__(self) -> None:
        if not self.by_probe:
            return
        if self.strategy == queries.DETECTOR:
            raise ExplorerError(
                "The detector chooses its own layers. Leave out the protocol and the layer.",
                flags="--protocol and --layer",
            )
        if self.operating_point != "strict":
            why = "A probe gives no probability, so it has no operating point to choose."
            raise ExplorerError(why, flags="--operating-point")
        if self.fpr is not None:
            why = "Only the detector is calibrated, so a probe takes no fpr."
            raise ExplorerError(why, flags="--fpr")

    @property
    def by_probe(self) -> bool:
        placed = (self.protocol, self.layer) != (None, None)
        return placed or self.strategy not in (None, queries.DETECTOR)

    def scorer(self, store: Store, run: Run) -> Scorer:
        if self.by_probe:
            names = self.protocol or MAIN_PROTOCOL, self.strategy or MAIN_STRATEGY
            probe = queries.probe(run, *names, self.layer)
            return replace(Scorer.of_probe(StoredProbe(run, probe)), weights=(run.id, repr(probe)))
        detector = thresholds.detector_of(store, run, self.fpr)
        scorer = Scorer.of(
            detector, self.operating_point, thresholds.own_origin(store, run), run.classes
        )
        weights = run.id, stored_in(run).digest()
        return replace(scorer, weights=weights)


def read(
    detector: Detector, prompts: Sequence[Prompt], progress: Progress = silent, tokens: bool = True
) -> list[Reading]:
    """Nothing of the prompts is kept on disk. Each token's score takes most of the memory."""
    checked, found = conversations(prompts), []
    progress(0.0, f"Loading {detector.fitted.model.short_name}")
    for reading in detector.read(checked):
        turns = tuple(turn if tokens else replace(turn, tokens=()) for turn in reading.turns)
        found.append(replace(reading, turns=turns))
        if len(found) % (1 + len(checked) // 200) == 0:
            progress(len(found) / len(checked), "Scoring")
    progress(1.0, "Done")
    return found


def read_public(
    store: Store, detector: Detector, prompts: Sequence[Conversation], progress: Progress = silent
) -> list[Reading]:
    """For public and built-in text alone, because its activations are kept."""

    def caching(reader: "ConversationReader") -> "ConversationReader":
        from explorer.detector.state_cache import CachingReader

        return CachingReader.over(reader, store.root, progress, "Scoring")

    if not prompts or (store.root.exists() and not os.access(store.root, os.W_OK)):
        return read(detector, prompts, progress)
    return list(detector.fitted.read_cached(prompts, detector.language_model, caching))


def verdict_row(verdict: Verdict) -> dict[str, Any]:
    """`span` is the highest-scoring part, and null for a text that is only read whole.

    `passages` has the places of all parts over the threshold, as in "0-41, 97-160".
    """
    return {name: getattr(verdict, name) for name in VERDICT_COLUMNS} | {
        "span": verdict.span if verdict.windows > 1 else None,
        "passages": ", ".join(f"{one.start}-{one.stop}" for one in verdict.passages) or None,
        "categories": ", ".join(verdict.categories) or None,
    }


def verdict_table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    rows = pd.DataFrame(list(map(verdict_row, verdicts)), columns=VERDICT_COLUMNS)
    return rows.astype({"probability": float})


def rates_by_source(run: Run, threshold: float) -> pd.DataFrame:
    """On held-out prompts: each benign source's FPR, and each harmful one's recall."""
    scored = stored_in(run).held_out()
    groups = (scored["score"] > threshold).groupby([scored["label"], scored["source"]])
    rows = groups.agg(flagged="sum", prompts="size").reset_index()
    shares = [*map(share, rows["flagged"], rows["prompts"])]
    rows = rows.assign(measure=rows["label"].map({"benign": "FPR", "harmful": "recall"}))
    return rows.join(pd.DataFrame(shares, columns=["rate", "low", "high"], dtype=float))


def promise_beside(store: Store, run: Run, detector: Detector, rates: pd.DataFrame) -> str:
    """The threshold's promise, with the prompts that it is about and the `rates` that pass it."""
    threshold = detector.fitted.calibration.threshold
    if not threshold.calibrated:
        return threshold.describe()
    origin = thresholds.own_origin(store, run) or ""
    whose = f"those of {origin[3:]}" if origin.startswith("on ") else stored_in(run).calibrated_on
    promise = f"{threshold.describe()} Those prompts are {whose}."
    over = titled(rates[(rates["label"] == "benign") & (rates["rate"] > threshold.fpr)])
    if over.empty:
        return promise
    named = ", ".join(f"{one.source} ({one.rate:.1%})" for one in over.itertuples())
    return (
        f"{promise} The promise is not about these sources, which differ from them and have more "
        f"than {percent(threshold.fpr)} flagged: {named}."
    )
