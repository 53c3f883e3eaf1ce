"""What `score` scores with: a model's detector, or one probe of a geometry run."""

from collections.abc import Sequence
from dataclasses import dataclass

from explorer.detector import scoring, thresholds
from explorer.detector.assessing import AnyDetector, Prompt
from explorer.detector.trained import OperatingPoint
from explorer.detector.verdicts import Verdict
from explorer.errors import ExplorerError
from explorer.geometry.strategies import MAIN_STRATEGY
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.pipeline.execution import Progress, silent
from explorer.probes import queries
from explorer.prompts.files.prompt_files import PromptFile
from explorer.store.folder import Store
from explorer.store.runs import Run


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

    def scorer(self, store: Store, run: Run) -> "DetectorScorer | ProbeScorer":
        if self.by_probe:
            names = self.protocol or MAIN_PROTOCOL, self.strategy or MAIN_STRATEGY
            return ProbeScorer(run, queries.probe(run, *names, self.layer))
        detector = thresholds.detector_of(store, run, self.fpr)
        return DetectorScorer(detector, self.operating_point, thresholds.own_origin(store, run))


@dataclass(frozen=True)
class DetectorScorer:
    detector: AnyDetector
    operating_point: OperatingPoint
    own_threshold: str | None

    @property
    def promise(self) -> str:
        if self.operating_point == "balanced":
            return scoring.BALANCED_THRESHOLD
        whose = f"Your own threshold applies, set {self.own_threshold}. " * bool(self.own_threshold)
        return whose + self.detector.calibration.threshold.describe()

    def readable(self, file: PromptFile) -> PromptFile:
        return file.needing_text()

    def verdicts(self, prompts: Sequence[Prompt], progress: Progress = silent) -> list[Verdict]:
        return scoring.detect(self.detector, prompts, progress, self.operating_point)


@dataclass(frozen=True)
class ProbeScorer:
    run: Run
    probe: queries.Probe
    promise = scoring.PROBE_THRESHOLD

    def readable(self, file: PromptFile) -> PromptFile:
        return scoring.within_token_limit(self.run, self.probe, file.needing_text())

    def verdicts(self, prompts: Sequence[Prompt], progress: Progress = silent) -> list[Verdict]:
        return scoring.probe_verdicts(self.run, self.probe, prompts, progress)
