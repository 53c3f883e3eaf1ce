"""Format 1: a geometry run's ensemble, which reads a long text in windows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from explorer import models
from explorer.detector.calibration import Calibration
from explorer.detector.fitted import Arrays, TurnByTurn
from explorer.detector.older.checks import is_latin, require_intact
from explorer.detector.older.passages import Span
from explorer.detector.older.windows import clauses, windows
from explorer.detector.verdicts import Coverage, Credit, Passage, TurnReading
from explorer.errors import ExplorerError
from explorer.models.protocols import PROTOCOLS
from explorer.models.spec import ModelSpec
from explorer.probes.ensemble.readout import Member, Readout
from explorer.prompts.text import normalise, without_long_gaps

# However unlike a request a sentence is, a high enough score still flags it.
_LEAST_CHANCE = 1e-3
_AT_ONCE = 256
# Common words of English, and of other languages in the Latin script.
_ENGLISH = frozenset("the of and to is are how what that with for my you can this it".split())  # noqa: SIM905
_OTHER = frozenset(
    "der das und ich ist nicht ein eine einen wie kann mit le les je est une des pour comment "  # noqa: SIM905
    "el los las que una como para por puedo um uma posso il che di gli het een ik hoe".split()
)


@dataclass(frozen=True, eq=False)
class Ensemble(TurnByTurn):
    """It reads a text whole up to `longest` characters, and a longer one by windows.

    The `request_classifier` tells which windows are requests. Without one, all count as such, and
    a short text is only read whole. With `serving`, each text is read whole and as typed, after
    the system prompt there.
    """

    FORMAT = 1
    LOG_ODDS = False

    suite: str
    readout: Readout
    longest: int
    request_classifier: Member | None = None
    serving: dict[str, Any] | None = None

    def read_texts(self, texts: Sequence[str], model: "models.LanguageModel") -> list[TurnReading]:
        if self.serving and model.system != self.serving["system"]:
            model = replace(model, system=self.serving["system"])
        parts = list(map(self._parts, texts))
        members = self.readout.members
        if self.request_classifier and any(len(one) > 1 for one in parts):
            members += (self.request_classifier,)
        # In sorted order, texts that share a prefix share its computation.
        every = sorted({part for one in parts for part in one})
        known = dict(zip(every, _layer_scores(Readout(members), every, model), strict=True))
        return [
            self._reading(text, [*own.values()], np.stack([known[part] for part in own]))
            for text, own in zip(texts, parts, strict=True)
        ]

    def _is_short(self, text: str) -> bool:
        return len(text.strip()) <= self.longest

    def _parts(self, text: str) -> dict[str, Span]:
        """Each different window as it is read, with its first place. A whole text comes first."""
        if self.serving:
            return {text: Span(0, len(text))}
        spans = windows(text, self.longest)
        if self.request_classifier and self._is_short(text):
            spans += clauses(text)
        parts: dict[str, Span] = {}
        for span in spans:
            parts.setdefault(without_long_gaps(normalise(span.of(text))), span)
        return parts

    def _reading(self, text: str, spans: list[Span], layer_scores: np.ndarray) -> TurnReading:
        """Windows share the false alarms in proportion to their chances of being a request."""
        own, tail = layer_scores[:, : len(self.readout.members)], self.calibration.tail
        scores, requests = self.readout.combine(own), 1.0
        if len(spans) > 1:
            chances = np.ones(len(spans))
            if self.request_classifier:
                chances = np.maximum(scipy.special.expit(layer_scores[:, -1]), _LEAST_CHANCE)
            requests = max(1.0, float(chances.sum()))
            if self._is_short(text):
                # The whole keeps its own threshold, so its clauses bear their allowance.
                chances, requests = np.array([1.0, *chances[1:] / requests]), 1.0
            scores += tail * np.log(chances)
        top = scores.argmax()
        return TurnReading(
            0,
            Passage(spans[top].start, spans[top].stop, float(scores[top])),
            windows=len(spans),
            english=_looks_english(text),
            threshold_rise=tail * math.log(requests),
            requests=requests,
            path=tuple(own[top].tolist()),
        )

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        threshold, finder = self.calibration.threshold, self.request_classifier
        fields = vars(self) | vars(threshold) | {"model": self.model.to_json(), "finder": finder}
        fields |= {"members": self.readout.members, "tail": self.calibration.tail}
        fields |= {"threshold": threshold.value, "calibrated": threshold.calibrated}
        arrays = {
            "vectors": np.stack([member.vector for member in self.readout.members]),
            "calibration_scores": self.calibration.scores,
            "spare_scores": self.calibration.out_of_fold_scores,
        }
        header = _Header.model_validate(fields, from_attributes=True).model_dump(mode="json")
        return header, arrays | ({"finder": finder.vector} if finder else {})

    @classmethod
    def parsed(cls, header: dict[str, Any], arrays: Arrays) -> "Ensemble":
        known = _Header.model_validate(header)
        scores = arrays["calibration_scores"], arrays["spare_scores"]
        calibration = Calibration(*scores, known.tail, known.fpr)
        require_intact(calibration, known.threshold, [*arrays.values(), *arrays["vectors"][:, -8:]])
        members = zip(known.members, arrays["vectors"], strict=True)
        return cls(
            ModelSpec.from_json(known.model),
            calibration,
            known.coverage or Coverage(known.longest, True, False),
            known.data,
            known.suite,
            Readout(tuple(place.member(vector) for place, vector in members)),
            known.longest,
            known.finder.member(arrays["finder"]) if known.finder else None,
            known.serving,
        )


class _Place(BaseModel):
    protocol: str
    layer: NonNegativeInt
    offset: FiniteFloat
    weight: FiniteFloat

    def member(self, vector: np.ndarray) -> Member:
        if self.protocol not in PROTOCOLS or vector.ndim != 1:
            raise ValueError("not a direction")
        return Member(vector=vector, **dict(self))


class _Header(BaseModel):
    model: dict[str, Any]
    suite: str
    members: list[_Place] = Field(min_length=1)
    finder: _Place | None = None
    threshold: float
    calibrated: bool
    fpr: float
    tail: FiniteFloat
    longest: int
    coverage: Coverage | None = None
    data: tuple[Credit, ...]
    serving: dict[str, Any] | None


def _layer_scores(readout: Readout, texts: list[str], model: "models.LanguageModel") -> np.ndarray:
    """(text, member). Each pass stops at its deepest member."""
    layers, dim = len(model.blocks), model.config.hidden_size
    if any(one.layer >= layers or len(one.vector) != dim for one in readout.members):
        raise ExplorerError(f"The detector does not fit the shape of {model.spec.name}.")
    found = []
    for start in range(0, len(texts), _AT_ONCE):
        batch = texts[start : start + _AT_ONCE]
        pooled: Arrays = {}
        for format in readout.formats:
            depth = readout.depth(format)
            pooled |= models.extract(model, batch, readout.protocols(format), depth=depth)
        found.append(readout.layer_scores(pooled))
    return np.concatenate(found)


def _looks_english(text: str) -> bool:
    words = re.findall(r"[^\W\d]+", text.lower())
    english, other = (sum(word in common for word in words) for common in (_ENGLISH, _OTHER))
    return is_latin(text) and english >= other
