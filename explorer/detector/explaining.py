"""A few prompts looked at closely: their verdicts, their paths through the layers, and why."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from explorer import models
from explorer.detector import assessing, scoring
from explorer.detector.assessing import Prompt
from explorer.detector.ensemble.reading import Reader
from explorer.detector.ensemble.steps import BAND
from explorer.detector.ensemble.stored import ensemble_of
from explorer.detector.kind import TRAINED
from explorer.detector.stored import FILE, trained_detector
from explorer.detector.tables import MEMBERS
from explorer.detector.thresholds import detector_of
from explorer.detector.trained import Assessment, TrainedDetector
from explorer.detector.verdicts import Verdict
from explorer.errors import ExplorerError
from explorer.models.protocols import MAIN_PROTOCOL, REFUSAL_PROTOCOL
from explorer.probes import queries
from explorer.probes.maps import neighbours
from explorer.probes.maps.results import sketch_of
from explorer.probes.tables import SHOWCASE
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.text import normalise
from explorer.store.folder import Store
from explorer.store.runs import Run

MOST_COMPARED = 8
MOST_EXPLAINED = 400
_MOST_COLUMNS = 24
_BANDS = [f"{label}_{part}" for label in ("benign", "harmful") for part in ("low", "mid", "high")]


@dataclass(frozen=True, eq=False)
class Tried:
    """`found` is the model's part of the work, which `judge` turns into a verdict.

    `path` follows the rows of `bands`, in standard deviations of benign scores. A trained detector
    reads its layers together, so it has none.
    """

    prompt: Conversation
    found: Assessment | Verdict
    path: np.ndarray | None = None


def try_prompts(
    store: Store, run: Run, probe: queries.Probe, prompts: Sequence[Prompt]
) -> list[Tried]:
    if len(prompts) > MOST_COMPARED:
        raise ExplorerError(
            f"Compare up to {MOST_COMPARED} prompts here, and score more on the Your prompts page."
        )
    checked = assessing.conversations(prompts)
    if probe != scoring.DETECTOR:
        normalised = [normalise(one.text) for one in checked]
        by_layer = scoring.probe_scores(run, replace(probe, layer=None), normalised)
        return _by_probe(run, probe, [one.text for one in checked], by_layer)
    detector = detector_of(store, run)
    if isinstance(detector, TrainedDetector):
        return list(map(Tried, checked, assessing.assess(detector, checked)))
    reader = Reader.of(detector)
    return [
        Tried(prompt, one, reader.member_scores[reader.as_read(one.span)])
        for prompt, one in zip(checked, reader.verdicts_in(checked), strict=True)
    ]


def starters(run: Run, probe: queries.Probe) -> dict[str, Tried]:
    """By name, the prompts that the run has scored already. No model is loaded."""
    if run.kind == TRAINED:
        stored = TypeAdapter(dict[str, Assessment]).validate_json(run.read(FILE)["starters"].item())
        return {name: Tried(one.prompt, one) for name, one in stored.items()}
    rows = queries.with_text(run, queries.scores(run, probe, SHOWCASE))
    texts = rows["text"].fillna("").tolist()
    if probe == scoring.DETECTOR:
        fitted = ensemble_of(run, None)
        layer_scores = np.column_stack(run.read(MEMBERS)["showcase"])
        found = [
            Tried(Conversation.of(text), fitted.verdict(text, score, 0, len(text)), path)
            for text, score, path in zip(texts, rows["score"], layer_scores, strict=True)
        ]
    else:
        found = _by_probe(run, probe, texts, _by_layer(run, probe)[0][-len(texts) :])
    found.sort(key=lambda one: -one.found.score)
    return {textwrap.shorten(one.prompt.text, 90): one for one in found if one.prompt.text}


def bands(run: Run, probe: queries.Probe) -> pd.DataFrame:
    """For each `protocol` and `layer` on the path, the middle 80% of each evaluation class."""
    if probe == scoring.DETECTOR:
        members = run.read(MEMBERS)
        places = members[["protocol", "layer"]]
        values = np.hstack([np.stack(members[name]) for name in ("benign_band", "harmful_band")])
    else:
        scores, benign, harmful = _by_layer(run, probe)
        places = pd.DataFrame({"protocol": probe.protocol, "layer": range(run.shape.layers)})
        standard = _standardised(scores, scores[benign])
        values = np.hstack([np.percentile(standard[m], BAND, axis=0).T for m in (benign, harmful)])
    return places.join(pd.DataFrame(values, columns=_BANDS))


def token_effects(run: Run, probe: queries.Probe, prompt: Conversation) -> pd.DataFrame:
    """By `place`, `token` and `layer`, the `effect`: the fall in score without that token.

    An ensemble's effects add up, over the layers, to the change in its score. A trained detector
    has one effect for each token, under the layer "all".
    """
    text = normalise(prompt.text)
    if len(text) > MOST_EXPLAINED:
        raise ExplorerError(f"Tokens are explained in up to {MOST_EXPLAINED} characters of text.")
    model = models.shared(run.model)
    with model.lock:
        encoded = model.tokenizer(
            text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
        )
    # The bytes of one character share an offset. In a long prompt, neighbours go out together.
    starts = sorted({0, *(stop for _, stop in encoded["offset_mapping"])} - {len(text)})
    cuts = list(pairwise([*starts[:: -(-len(starts) // _MOST_COLUMNS)], len(text)]))
    shorter = [normalise(text[:start] + text[stop:]) for start, stop in cuts]
    if not all(shorter):
        raise ExplorerError("This prompt is too short to leave a token out.")
    layers: Sequence[int | str]
    if run.kind == TRAINED:
        variants = [Conversation((*prompt.earlier, Turn("user", one))) for one in (text, *shorter)]
        found = assessing.assess(trained_detector(run), variants)
        layers, scores = ["all"], np.array([[one.score] for one in found])
    elif probe == scoring.DETECTOR:
        reader = Reader.of(ensemble_of(run, None))
        members = reader.fitted.readout.members
        layers = [member.layer for member in members]
        scores = reader.layer_scores([text, *shorter]) * [member.weight for member in members]
    else:
        raw = scoring.probe_scores(run, probe, [text, *shorter])
        layers, (stored, benign, _) = list(range(raw.shape[1])), _by_layer(run, probe)
        scores = _standardised(raw, stored[benign][:, layers])
    effects = pd.DataFrame(scores[0] - scores[1:]).T.groupby(np.array(layers)).sum()
    rows = effects.reset_index(names="layer").melt("layer", var_name="place", value_name="effect")
    return rows.assign(token=[text[slice(*cuts[place])] for place in rows["place"]])


def nearest_known(run: Run, probe: queries.Probe, text: str) -> pd.DataFrame:
    """The nearest evaluation prompts, with `score` and `distance`; none without a map."""
    scored = queries.scores(run, probe)
    preferred = (probe.protocol, "mean/chat", "mean/raw", REFUSAL_PROTOCOL, MAIN_PROTOCOL)
    for protocol in (name for name in preferred if name and name in queries.protocols(run)):
        layer = queries.operating_layer(run, protocol)
        if sketch_of(run, protocol, layer):
            found = neighbours.nearest(run, protocol, layer, text).merge(scored, on="position")
            return found.assign(protocol=protocol, layer=layer)
    return scored[:0]


def _by_probe(
    run: Run, probe: queries.Probe, texts: Sequence[str], by_layer: np.ndarray
) -> list[Tried]:
    stored, benign, _ = _by_layer(run, probe)
    verdicts = scoring.against_threshold(run, probe, texts, by_layer[:, probe.layer])
    return list(
        map(Tried, map(Conversation.of, texts), verdicts, _standardised(by_layer, stored[benign]))
    )


def _by_layer(run: Run, probe: queries.Probe) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stored (prompt, layer) scores, with masks of the benign and harmful evaluation prompts."""
    assert probe.protocol is not None
    prompts = queries.scored_prompts(run)
    held_out, harmful = (prompts["split"] == "evaluation").to_numpy(), prompts["harmful"].to_numpy()
    scores = queries.scores_by_layer(run, probe.protocol, probe.strategy).T
    return scores, held_out & ~harmful, held_out & harmful


def _standardised(scores: np.ndarray, benign: np.ndarray) -> np.ndarray:
    return (scores - benign.mean(axis=0)) / np.maximum(benign.std(axis=0), 1e-9)
