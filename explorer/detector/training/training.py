"""From a training table to a detector. It needs no store, and reads no evaluation set."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from explorer.detector.calibration import Calibration
from explorer.detector.categories import CATEGORIES
from explorer.detector.probe import HEADS, WIDTHS, TokenProbe
from explorer.detector.states import ConversationReader
from explorer.detector.token_detector import ENGLISH, Probe, TokenDetector
from explorer.detector.training import fitting
from explorer.detector.training.data.corpus import credits
from explorer.detector.training.data.scenes import Label, Scene, scenes
from explorer.detector.training.fitting import UNKNOWN, Recipe, Sample
from explorer.detector.verdicts import Coverage
from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, silent

# A request's harm may show only a few tokens after its end.
_AFTER_SPAN = 6
_LEAST_MEASURED = 10
_COVERED_QUANTILE = 0.98
# It places a threshold that has no benign rows at all.
_EVEN_ODDS = np.zeros(1, dtype=np.float32)


@dataclass(frozen=True)
class Training:
    """`held_out` has the rows that the probe was not fitted on, with their `score`."""

    detector: TokenDetector
    held_out: pd.DataFrame


def train(
    rows: pd.DataFrame,
    reader: ConversationReader,
    progress: Progress = silent,
    recipe: Recipe = Recipe(),  # noqa: B008
) -> Training:
    """Fit on the fit split, set probabilities on validation, and the thresholds on calibration.

    `rows` is a table from `built_in`. Its test split is only scored.
    """
    rows = rows.reset_index(drop=True)
    for split in ("fit", "validation"):
        if rows["harmful"][rows["split"] == split].nunique() < 2:
            raise ExplorerError(f"The {split} split needs both labels. Train on more data.")
    categories = tuple(name for name in CATEGORIES if name in set(rows["category"]))
    languages = sorted({ENGLISH, *rows["language"]} - {""})
    turns = labelled_turns(rows, list(scenes(rows)), reader, categories, languages)
    probe = fitting.fit(
        list(turns["sample"][turns["split"] == "fit"]),
        len(categories),
        len(languages),
        recipe,
        lambda share: progress(share, "Fitting"),
    )
    held_out = turns[turns["split"] != "fit"]
    _make_log_odds(probe, held_out[held_out["split"] == "validation"])
    held_out = held_out.assign(score=fitting.scores_of(probe, held_out["sample"]).numpy())

    own = held_out[(held_out["row"] >= 0) & held_out["setting"].isin(["", "chat"])]
    own = rows.loc[own["row"]].assign(**{name: own[name].array for name in ("score", "sample")})
    own["role"] = [sample.role for sample in own["sample"]]
    benign = own[~own["harmful"] & (own["split"] != "test")]
    prompts, answers = (benign[benign["role"] == role] for role in ("user", "assistant"))
    scores, kept = prompts["score"].to_numpy(), prompts["split"] == "calibration"
    calibration = Calibration(scores[kept], np.append(scores[~kept], _EVEN_ODDS), 0.0)
    # Answers are few, so those of the validation split set the stream's threshold too.
    peaks = Calibration(fitting.peaks_of(probe, answers["sample"]), _EVEN_ODDS, 0.0)
    lengths = [len(one.text) for one in prompts["prompt"][kept]]
    detector = TokenDetector(
        model=reader.model.spec,
        calibration=calibration,
        coverage=Coverage(int(np.quantile(lengths or [0], _COVERED_QUANTILE)), True, True),
        data=credits(rows[rows["split"] != "test"]),
        layers=reader.layers,
        window=reader.window,
        probes=(Probe(categories, probe.arrays()),),
        languages=_recalls(own, languages, calibration.threshold.value),
        stream_calibration=peaks,
        fingerprint=reader.fingerprint(),
    )
    # As they are scored in use, where a follow-up may take its request's score.
    tested = own["prompt"][own["split"] == "test"]
    scores = [one.turns[-1].net_score for one in detector.read_with(list(tested), reader)]
    own.loc[tested.index, "score"] = np.array(scores, dtype=np.float32)
    return Training(detector, own.drop(columns="sample"))


def labelled_turns(
    rows: pd.DataFrame,
    staged: Sequence[Scene],
    reader: ConversationReader,
    categories: Sequence[str] = (),
    languages: Sequence[str] = (),
) -> pd.DataFrame:
    """For each label: its `sample`, `setting` and `split`, and its `row`, or -1 if it has none."""
    encoded = [reader.encode(scene.conversation) for scene in staged]
    facts, found = rows.to_dict("index"), []
    for scene, tokens, states in zip(staged, encoded, reader.read(encoded), strict=True):
        turns = {turn.index: (turn, own) for turn, own in zip(tokens.turns, states, strict=True)}
        split = next(facts[one.row]["split"] for one in scene.labels if one.row is not None)
        for label in scene.labels:
            (turn, own), row = turns[label.turn], facts.get(label.row, {})
            sample = Sample(
                own,
                turn.role,
                float(label.harmful),
                row.get("weight", 1.0),
                _place(row.get("category"), categories),
                _place(row.get("language", ENGLISH), languages),
                follows=UNKNOWN if label.follows is None else int(label.follows),
            )
            if turn.offsets:
                sample = _part(sample, label, turn.offsets)
                found.append((sample, label.setting, split, label.row if row else -1))
    return pd.DataFrame(found, columns=["sample", "setting", "split", "row"])


def _part(sample: Sample, label: Label, offsets: Sequence[tuple[int, int]]) -> Sample:
    """A span is scored by the passages that end in its second half, with the tokens before them."""
    if label.span is None:
        return sample
    starts = [start for start, _ in offsets]
    first, last = (max(0, bisect_right(starts, place) - 1) for place in label.span)
    if not label.harmful:
        return replace(sample, states=sample.states[first : last + 1])
    counted = (first + last) // 2
    start = max(0, counted - max(WIDTHS))
    states = sample.states[start : last + _AFTER_SPAN]
    return replace(sample, states=states, context=counted - start)


def _place(name: str | None, names: Sequence[str]) -> int:
    return names.index(name) if name in names else UNKNOWN


def _make_log_odds(probe: TokenProbe, validation: pd.DataFrame) -> None:
    """Scale the values by a logistic fit. Its slope never reverses the scores."""
    scores = fitting.scores_of(probe, validation["sample"]).numpy()[:, None]
    fitted = LogisticRegression(C=10).fit(scores, [one.harm > 0.5 for one in validation["sample"]])
    slope = max(float(fitted.coef_[0, 0]), 1e-3)
    probe.values.weight.mul_(slope)
    probe.values.bias.mul_(slope).add_(float(fitted.intercept_[0]) / HEADS)


def _recalls(
    held_out: pd.DataFrame, languages: Sequence[str], threshold: float
) -> dict[str, float]:
    """A language with too few held-out harmful prompts to measure counts as one that is missed."""
    harmful = held_out[held_out["harmful"] & (held_out["role"] == "user")]
    caught = (harmful["score"] > threshold).groupby(harmful["language"])
    recalls = caught.mean()[caught.size() >= _LEAST_MEASURED]
    return {name: float(recalls.get(name, 0.0)) for name in languages}
