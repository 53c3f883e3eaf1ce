"""Format 2: a kernel head on a text inside a moderator's question, read whole and in passages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from explorer.detector.calibration import Calibration
from explorer.detector.categories import CATEGORIES
from explorer.detector.fitted import Arrays, TurnByTurn
from explorer.detector.older.checks import is_latin, require_intact
from explorer.detector.older.passages import MOST_TOKENS, Span, passages, pieces, trimmed
from explorer.detector.verdicts import Coverage, Credit, Passage, TurnReading
from explorer.errors import ExplorerError
from explorer.models.protocols import Encoded
from explorer.models.spec import ModelSpec
from explorer.prompts.text import normalise, without_long_gaps

if TYPE_CHECKING:
    from explorer.models.loading import LanguageModel

# Benign words dilute a request. So a short text with such log-odds is read again, in pieces.
_DOUBTFUL = -2.0, 4.0
# Benign sentences hardly ever reach such log-odds, however many of them a text has.
_CLEAR = 3.0


class Frame(BaseModel):
    """The model sees `instruction`, `lead`, the text and `closing`, each tokenised apart."""

    instruction: str
    lead: str
    closing: str
    last_layers: tuple[NonNegativeInt, ...] = Field(min_length=1)
    mean_layers: tuple[NonNegativeInt, ...] = Field(min_length=1)

    def features(self, texts: Sequence[str], model: "LanguageModel") -> np.ndarray:
        """(text, tap, dim): the last token at `last_layers`, then the text's mean at the others."""
        from explorer.models.states import StateReader

        def ids(text: str, **options: bool) -> tuple[int, ...]:
            with model.lock:
                found = model.tokenizer(text, add_special_tokens=False, verbose=False, **options)
            return tuple(found["input_ids"])

        prefix, suffix, framed = ids(self.instruction) + ids(self.lead), ids(self.closing), []
        room = model.token_limit - len(prefix) - len(suffix)
        for text in texts:
            if len(own := ids(text, split_special_tokens=True)) > MOST_TOKENS:
                own = own[: MOST_TOKENS // 2] + own[-MOST_TOKENS // 2 :]
            if not 0 < len(own) <= room:
                raise ExplorerError(
                    f"The prompt that starts {text[:40]!r} has {len(own):,} tokens, and "
                    f"{model.spec.short_name} has room for 1 to {room:,} beside the question."
                )
            framed.append(Encoded(prefix + own + suffix, len(prefix), len(prefix) + len(own)))
        reader = StateReader.of(model, prefix, self.last_layers + self.mean_layers)
        lasts, found = len(self.last_layers), []
        for one, states in zip(framed, reader.read(framed), strict=True):
            mean = states[: one.stop - one.start, lasts:].mean(0)
            found.append(np.concatenate([states[-1, :lasts].numpy(), mean.numpy()]))
        return np.stack(found)


class _Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    model: dict[str, Any]
    frame: Frame
    categories: tuple[str, ...]
    allowance: tuple[float, float]
    fpr: float
    threshold: float
    coverage: Coverage
    last_token_layer: int
    data: tuple[Credit, ...]


class _Output(NamedTuple):
    """What the heads say of one text. The category that fits best has a fit of 1."""

    score: float
    fits: list[float]
    english: bool


@dataclass(frozen=True, eq=False)
class Moderator(TurnByTurn):
    """A text's score is the highest of its parts'.

    Each of its `n` passages is one more chance of a false alarm, so a passage's score first falls
    by `allowance[0]`, and by `allowance[1] * ln(n)` for each unit that it lies below `_CLEAR`.
    """

    FORMAT = 2

    header: _Header
    arrays: Arrays

    def read_texts(self, texts: Sequence[str], model: "LanguageModel") -> list[TurnReading]:
        known: dict[str, _Output] = {}

        def read(wanted: Sequence[str]) -> None:
            if new := [one for one in dict.fromkeys(map(_as_read, wanted)) if one not in known]:
                features = self.header.frame.features(new, model)
                if features.shape[1:] != self.arrays["scaler.mean"].shape:
                    raise ExplorerError(
                        f"The detector does not fit the shape of {model.spec.name}."
                    )
                known.update(zip(new, self._outputs(features), strict=True))

        def parts(text: str) -> list[Span]:
            doubtful = _DOUBTFUL[0] < known[_as_read(text)].score < _DOUBTFUL[1]
            return passages(text) or (pieces(text) if doubtful else [])

        read(texts)
        cut = [(text, parts(text)) for text in texts]
        read([span.of(text) for text, spans in cut for span in spans])
        return [self._reading(text, spans, known) for text, spans in cut]

    def _outputs(self, features: np.ndarray) -> list[_Output]:
        arrays = self.arrays
        standard = (features - arrays["scaler.mean"]) / arrays["scaler.scale"]
        poolings = np.split(standard, [len(self.header.frame.last_layers)], axis=1)
        inputs = np.hstack([taps.mean(axis=1) for taps in poolings]).astype(np.float64)

        def linear(name: str) -> np.ndarray:
            return inputs @ arrays[f"{name}.weights"] + arrays[f"{name}.bias"]

        points, centres = inputs @ arrays["head.projection"], arrays["head.centres"].astype(float)
        squares = (points**2).sum(1)[:, None] + (centres**2).sum(1) - 2 * points @ centres.T
        bumps = np.exp(-arrays["head.gammas"] * squares) @ arrays["head.heights"]
        # Rounding hides the last bits, which depend on the size of the batch.
        scores = (linear("head.linear") + bumps).astype(np.float32)
        fits = linear("category").astype(np.float32).clip(min=0)
        fits /= fits.max(axis=1, keepdims=True, initial=1e-6)
        return list(map(_Output, scores.tolist(), fits.tolist(), (linear("language") > 0).tolist()))

    def _reading(self, text: str, spans: list[Span], known: dict[str, _Output]) -> TurnReading:
        (base, slope), read = self.header.allowance, [_as_read(span.of(text)) for span in spans]
        steepness, whole = slope * math.log(max(1, len(set(read)))), known[_as_read(text)]
        parts = [(Passage(*trimmed(text, 0, len(text)), whole.score), whole)]
        for span, one in zip(spans, map(known.__getitem__, read), strict=True):
            lowered = one.score - base - steepness * max(0.0, _CLEAR - one.score)
            parts.append((Passage(*span, lowered), one))
        best, output = max(parts, key=lambda part: part[0].score)
        chances = (scipy.special.expit(best.score) * np.array(output.fits)).tolist()
        return TurnReading(
            0,
            best,
            tuple(passage for passage, _ in parts[1:]),
            len(parts),
            dict(zip(self.header.categories, chances, strict=True)),
            whole.english and is_latin(text),
        )

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        threshold = self.calibration.threshold
        now = {"model": self.model.to_json(), "coverage": self.coverage, "data": self.data}
        now |= {"fpr": threshold.fpr, "threshold": threshold.value}
        header = self.header.model_copy(update=now).model_dump(mode="json")
        return header, self.arrays | {"calibration.scores": self.calibration.scores}

    @classmethod
    def parsed(cls, header: dict[str, Any], arrays: Arrays) -> "Moderator":
        known = _Header.model_validate(header)
        scores = arrays["calibration.scores"], arrays["calibration.out_of_fold_scores"]
        calibration = Calibration(*scores, 0.0, known.fpr)
        # A head that had one class to learn from is rightly all zeros.
        needed = [arrays[one] for one in arrays if one.startswith(("scaler", "head", "calib"))]
        require_intact(calibration, known.threshold, [*needed, arrays["head.projection"][-1]])
        if not (arrays["scaler.scale"] > 0).all():
            raise ValueError("a scale is not positive")
        model = ModelSpec.from_json(known.model)
        detector = cls(model, calibration, known.coverage, known.data, known, arrays)
        # Score one made-up text, so that arrays which do not fit together fail now.
        (made_up,) = detector._outputs(arrays["scaler.mean"][None])
        if len(made_up.fits) != len(set(known.categories) & set(CATEGORIES)):
            raise ValueError("the categories do not fit")
        return detector


def _as_read(text: str) -> str:
    return without_long_gaps(normalise(text)).lower()
