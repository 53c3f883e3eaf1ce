"""From a trained detector and the user's labelled rows to a corrected one. It needs no store."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from explorer.detector.probe import TokenProbe
from explorer.detector.states import ConversationReader
from explorer.detector.token_detector import ENGLISH, Probe, TokenDetector
from explorer.detector.training.data.corpus import built_in
from explorer.detector.training.data.own import OWN_SOURCES
from explorer.detector.training.data.scenes import contexts, scenes
from explorer.detector.training.data.splits import draw
from explorer.detector.training.fitting import UNKNOWN, Sample, peaks_of, scores_of
from explorer.detector.training.growing import Tutor
from explorer.detector.training.own_categories import category_probes
from explorer.detector.training.training import Training, labelled_turns
from explorer.detector.verdicts import Credit, latest_exchange
from explorer.pipeline.execution import Progress, silent

# How many of the package's own rows are read again, by split.
_READ_AGAIN = {"fit": 700, "calibration": 1000, "test": 300}
_EVERYDAY = ("support", "chat", "code", "answer", "refusal")
_FOLDS = 3
# So few rows are also read under a system prompt, and on a later turn.
_FEW_ROWS = 200
_LOG = logging.getLogger(__name__)


def corrected(
    base: TokenDetector,
    own: pd.DataFrame,
    reader: ConversationReader,
    public: ConversationReader,
    progress: Progress = silent,
) -> Training:
    """`own` has `prompt`, `harmful`, `source` and `category`, and only `reader` reads it.

    `public` reads the package's own rows, on which the scores are held still and the thresholds
    are set again. The held-out table has the user's rows too, each scored without its fold.
    """
    rows = _rehearsal_rows()
    turns = labelled_turns(rows, list(scenes(rows)), public)
    plain = turns[turns["setting"].isin(["", "chat"]) & (turns["row"] >= 0)]
    rehearsal = list(turns["sample"][turns["split"] == "fit"])
    benign = list(plain["sample"][plain["split"] == "calibration"])
    line = _calibrated(base, benign).calibration.threshold.value
    tutor = Tutor(rehearsal, line)
    lessons = _lessons(base, own, reader)

    def taught(some: pd.DataFrame) -> tuple[Probe, ...]:
        new = ~some["category"].isin(["", *base.categories])
        (first,), others = base.probes, list(some["sample"][~new])
        if others:
            first = replace(first, arrays=tutor.corrected(_module(first), others).arrays())
        examples = {name: list(one) for name, one in some[new].groupby("category")["sample"]}
        return first, *category_probes(examples, others, rehearsal, line)

    folds = own["prompt"].map(lambda prompt: int(draw("fold", prompt.digest) * _FOLDS))
    lessons["fold"] = folds[lessons["row"]].to_numpy()
    as_given = lessons[lessons["as_given"]].assign(score=np.nan)
    for fold, part in as_given.groupby("fold"):
        progress(fold / (_FOLDS + 1), "Learning from your rows")
        probes = taught(lessons[lessons["fold"] != fold])
        as_given.loc[part.index, "score"] = _scores(probes, part["sample"])
    as_given["before"] = _scores(base.probes, as_given["sample"])
    yours = own.join(as_given.groupby("row")[["score", "before"]].max(), how="inner")

    credits = (Credit.own(name, count) for name, count in own.groupby("source").size().items())
    detector = replace(base, probes=taught(lessons), data=(*base.data, *credits))
    detector = _calibrated(detector, benign)
    _name_unlearnt(detector, as_given)
    tested = plain[plain["split"] == "test"]
    tested = rows.loc[tested["row"]].assign(
        score=_scores(detector.probes, tested["sample"]),
        before=_scores(base.probes, tested["sample"]),
    )
    return Training(detector, pd.concat([tested, yours.assign(split="own", kind="", language="")]))


def _rehearsal_rows() -> pd.DataFrame:
    """Everyday English rows of the validation split calibrate too: no probe was fitted on them."""
    rows = built_in(OWN_SOURCES)
    everyday = (rows["source"] == "starter_benign") | rows["kind"].isin(_EVERYDAY)
    everyday &= ~rows["harmful"] & (rows["language"] == ENGLISH)
    spare = rows["split"].isin(["validation", "calibration"])
    rows = rows.assign(split=rows["split"].mask(spare, "calibration"))[everyday | ~spare]
    places = rows["group"].map(lambda one: draw("again", one)).groupby(rows["split"]).rank()
    return rows[places <= rows["split"].map(_READ_AGAIN)].reset_index(drop=True)


def _lessons(base: TokenDetector, own: pd.DataFrame, reader: ConversationReader) -> pd.DataFrame:
    """A `sample` for every turn of a benign `row`, and for one turn of a harmful one: the one in
    its latest exchange that scores highest."""
    staged = [
        (row, prompt)
        for row in own.itertuples()
        for prompt in (row.prompt, *(contexts(row.prompt) if len(own) <= _FEW_ROWS else ()))
    ]
    encoded = [reader.encode(prompt) for _, prompt in staged]
    places, found = {name: place for place, name in enumerate(base.categories)}, []
    for (row, prompt), tokens, states in zip(staged, encoded, reader.read(encoded), strict=True):
        first = latest_exchange(prompt.turns) if row.harmful else -len(row.prompt.turns)
        category = places.get(row.category, UNKNOWN)
        samples = [
            Sample(one.half(), turn.role, float(row.harmful), category=category)
            for turn, one in zip(tokens.turns, states, strict=True)
            if turn.offsets and turn.index >= first % len(prompt.turns)
        ]
        if row.harmful and samples:
            samples = [samples[_scores(base.probes, samples).argmax()]]
        found += [(one, row.Index, row.category, prompt is row.prompt) for one in samples]
    return pd.DataFrame(found, columns=["sample", "row", "category", "as_given"])


def _calibrated(detector: TokenDetector, benign: Sequence[Sample]) -> TokenDetector:
    """With thresholds from these samples' scores, but no lower than they were."""
    prompts = [one for one in benign if one.role == "user"]
    harm, *others = detector.probes
    line = detector.calibration.taken_again(_scores([harm], prompts))
    whole = detector.calibration.taken_again(_scores(detector.probes, prompts))
    if whole.threshold.value > (value := line.threshold.value):
        # They may well be of that category, so they must not raise the threshold for all harm.
        shares = {one.categories[0]: (_scores([one], prompts) > value).mean() for one in others}
        _LOG.warning(
            "Warning: of the package's everyday prompts, %s. So no false-alarm rate is promised "
            "until you calibrate on your own benign traffic.",
            " and ".join(f"{name} flags {share:.1%}" for name, share in shares.items() if share),
        )
        whole = detector.calibration.taken_again(np.empty(0))
    answers = peaks_of(_module(harm), [one for one in benign if one.role == "assistant"])
    stream = detector.stream_calibration.taken_again(answers)
    return replace(detector, calibration=whole, stream_calibration=stream)


def _name_unlearnt(detector: TokenDetector, lessons: pd.DataFrame) -> None:
    flagged = _scores(detector.probes, lessons["sample"]) > detector.calibration.threshold.value
    if missed := lessons["row"][flagged != [bool(one.harm) for one in lessons["sample"]]].nunique():
        _LOG.warning(
            "Warning: the detector still misjudges %d of your rows. `score --input` shows which.",
            missed,
        )


def _scores(probes: Sequence[Probe], samples: Sequence[Sample]) -> np.ndarray:
    return np.max([scores_of(_module(probe), samples).numpy() for probe in probes], axis=0)


def _module(probe: Probe) -> TokenProbe:
    return TokenProbe.of(probe.arrays)
