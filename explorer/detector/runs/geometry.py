"""What a geometry run scores with: its ensemble, or one of its probes."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from explorer import models
from explorer.detector.calibration import Calibration
from explorer.detector.fitted import Arrays, TurnByTurn
from explorer.detector.older.ensemble import Ensemble
from explorer.detector.runs.stored import BANDS, Scored, Stored
from explorer.detector.runs.tables import ENSEMBLE_CHECKS, REQUEST_CLASSIFIER
from explorer.detector.verdicts import Coverage, Credit, Passage, Reading, TurnReading
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.protocols import PROTOCOLS
from explorer.probes import queries
from explorer.probes.ensemble.readout import Member, Readout
from explorer.probes.ensemble.tables import BAND, CALIBRATION, MEMBERS
from explorer.probes.tables import SHOWCASE, TEXTS
from explorer.probes.titles import about_probe, score_title
from explorer.prompts.conversation import Conversation
from explorer.prompts.sources import SOURCES, STARTER_CREDIT, load_prose
from explorer.prompts.text import normalise
from explorer.store.runs import Run
from explorer.store.tables import Table

ENSEMBLE = queries.Probe(None, queries.DETECTOR, None)


class StoredEnsemble(Stored):
    STEP, TEST_SCORES = queries.DETECTOR, True
    score_title = score_title(queries.DETECTOR, False)

    @property
    def title(self) -> str:
        return f"Ensemble of the {self.run.suite} suite"

    @property
    def about(self) -> str:
        return about_probe(self.run, ENSEMBLE)

    @property
    def calibrated_on(self) -> str:
        return f"the calibration split of the {self.run.suite} suite"

    def fitted(self, own: pd.Series | None = None) -> Ensemble:
        """`own` is a row of `CALIBRATION` that stands in for the run's."""
        row = self._calibration() if own is None else own
        classifier, longest = (
            next(iter(self._members(REQUEST_CLASSIFIER)), None),
            int(row["longest"]),
        )
        prompts = queries.prompts(self.run)
        used = prompts["source"][~prompts["split"].isin(["evaluation", SHOWCASE])]
        data = [_credit(name, count) for name, count in used.value_counts().items()]
        if classifier:
            data.insert(0, Credit("Starter prose", STARTER_CREDIT, "MIT", len(load_prose())))
        if pd.notna(row["file"]):
            data.append(Credit.own(row["file"], len(row["scores"])))
        return Ensemble(
            self.run.model,
            Calibration(row["scores"], row["spare"], float(row["tail"]), float(row["fpr"])),
            Coverage(longest, True, False),
            tuple(data),
            self.run.suite,
            Readout(self._members(MEMBERS)),
            longest,
            classifier,
        )

    def digest(self) -> str:
        return self._calibration()["detector"]

    def seen(self) -> set[str]:
        prompts = queries.prompts(self.run)
        return set(prompts["digest"][prompts["split"].isin(["fit", "validation"])])

    def held_out(self) -> pd.DataFrame:
        return queries.scores(self.run, ENSEMBLE)

    def starters(self) -> dict[str, Reading]:
        return _showcase(self.run, ENSEMBLE, np.column_stack(self.run.read(MEMBERS)["showcase"]))

    def bands(self) -> pd.DataFrame:
        members = self.run.read(MEMBERS)
        values = np.hstack([np.stack(members[name]) for name in ("benign_band", "harmful_band")])
        return members[["protocol", "layer"]].join(pd.DataFrame(values, columns=BANDS))

    def test_prompts(self) -> pd.DataFrame:
        prompts = queries.prompts(self.run).assign(original=self.run.read(TEXTS)["original"])
        return prompts[prompts["split"] == "evaluation"].sort_values("digest")

    def test_scores(self) -> pd.Series:
        return self.held_out().set_index("position")["score"]

    @property
    def has_public_padding(self) -> bool:
        return "alpaca" in set(queries.scored_prompts(self.run)["source"])

    def checks(self) -> pd.DataFrame:
        plain, tail = self.held_out().set_index("position"), self._calibration()["tail"]
        digest, classifiers = self.digest(), self._members(REQUEST_CLASSIFIER)
        digest = key_of(digest, classifiers[0].vector.tolist()) if classifiers else digest
        packed = [
            (same := plain.loc[one.positions]).assign(
                kind=one.kind,
                condition=one.condition,
                before=same["score"],
                score=one.scores - tail * np.log(one.windows),
            )
            for one in self.run.read(ENSEMBLE_CHECKS, detector=digest).itertuples()
        ]
        return pd.concat([*packed, super().checks()], ignore_index=True)

    def _calibration(self) -> pd.Series:
        if (rows := self.run.read(CALIBRATION)).empty:
            raise ExplorerError(
                "This run has no detector. Add it with "
                f"`harm-explorer precompute {self.run.model.name} --suite {self.run.suite}`."
            )
        return rows.iloc[0]

    def _members(self, table: Table) -> tuple[Member, ...]:
        return tuple(
            Member(one.protocol, one.layer, one.vector, one.offset, one.weight)
            for one in self.run.read(table).itertuples()
        )


@dataclass(frozen=True, eq=False)
class OneProbe(TurnByTurn):
    """It reads each text whole. `directions` are those of the layers on its path, and `benign`
    are the (prompt, layer) scores that a path is standardised by."""

    LOG_ODDS = False

    protocol: str
    layer: int
    directions: queries.Direction
    benign: np.ndarray

    def read_texts(self, texts: Sequence[str], model: "models.LanguageModel") -> list[TurnReading]:
        plain, depth = list(map(normalise, texts)), len(self.directions.sign)
        pooled = models.extract(model, plain, [self.protocol], depth=depth)
        scores = self.directions.score(pooled[self.protocol])
        paths = _standardised(scores, self.benign[:, :depth])
        return list(map(_whole, texts, scores[:, self.layer].tolist(), paths))

    def problem_with(self, conversation: Conversation) -> str | None:
        model = models.shared(self.model)
        try:
            for text in self.texts_in(conversation):
                model.encode(normalise(text), PROTOCOLS[self.protocol].format)
        except ExplorerError:
            return f"The prompt is over the model's limit of {model.token_limit:,} tokens."
        return None

    def stored(self) -> NoReturn:
        raise ExplorerError("A single probe has no file. Export the run's ensemble instead.")

    @classmethod
    def parsed(cls, header: dict[str, Any], arrays: Arrays) -> NoReturn:
        raise ValueError("a single probe has no file")


@dataclass(frozen=True)
class StoredProbe(Scored):
    """Without `every_layer`, a pass stops at the probe's own, and so does its path."""

    probe: queries.Probe
    every_layer: bool = False

    @property
    def about(self) -> str:
        return about_probe(self.run, self.probe)

    @property
    def score_title(self) -> str:
        return score_title(self.probe.strategy, self._metric()["flipped"])

    def fitted(self) -> OneProbe:
        protocol, layer = self.probe.protocol, self.probe.layer
        assert protocol is not None and layer is not None
        directions = queries.fitted(self.run, replace(self.probe, layer=None))
        scores, benign, _ = self._by_layer()
        # With no calibration prompts, the one other score is the threshold, and promises nothing.
        line = Calibration(np.empty(0), np.array([float(self._metric()["threshold"])]), 0.0)
        directions = directions.at(slice(None if self.every_layer else layer + 1))
        nothing = Coverage(0, False, False)
        return OneProbe(
            self.run.model, line, nothing, (), protocol, layer, directions, scores[benign]
        )

    def held_out(self) -> pd.DataFrame:
        return queries.scores(self.run, self.probe)

    def starters(self) -> dict[str, Reading]:
        scores, benign, harmful = self._by_layer()
        paths = _standardised(scores[~benign & ~harmful], scores[benign])
        return _showcase(self.run, self.probe, paths)

    def bands(self) -> pd.DataFrame:
        scores, benign, harmful = self._by_layer()
        standard = _standardised(scores, scores[benign])
        values = np.hstack([np.percentile(standard[m], BAND, axis=0).T for m in (benign, harmful)])
        places = {"protocol": self.probe.protocol, "layer": range(self.run.shape.layers)}
        return pd.DataFrame(places).join(pd.DataFrame(values, columns=BANDS))

    def _metric(self) -> pd.Series:
        return queries.metric(self.run, self.probe, resample=False)

    def _by_layer(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Stored (prompt, layer) scores, and masks of the benign and harmful evaluation ones."""
        assert self.probe.protocol is not None
        prompts = queries.scored_prompts(self.run)
        held_out, harmful = (
            (prompts["split"] == "evaluation").to_numpy(),
            prompts["harmful"].to_numpy(),
        )
        scores = queries.scores_by_layer(self.run, self.probe.protocol, self.probe.strategy).T
        return scores, held_out & ~harmful, held_out & harmful


def _showcase(run: Run, probe: queries.Probe, paths: np.ndarray) -> dict[str, Reading]:
    rows = queries.with_text(run, queries.scores(run, probe, SHOWCASE)).assign(path=list(paths))
    rows = rows.dropna(subset="text").sort_values("score", ascending=False, kind="stable")
    return {
        textwrap.shorten(row.text, 90): Reading(
            Conversation.of(row.text), (_whole(row.text, row.score, row.path),)
        )
        for row in rows.itertuples()
    }


def _whole(text: str, score: float, path: np.ndarray) -> TurnReading:
    return TurnReading(0, Passage(0, len(text), score), path=tuple(path.tolist()))


def _standardised(scores: np.ndarray, benign: np.ndarray) -> np.ndarray:
    return (scores - benign.mean(axis=0)) / np.maximum(benign.std(axis=0), 1e-9)


def _credit(source: str, prompts: int) -> Credit:
    if known := SOURCES.get(source):
        return Credit(known.title, known.credit, known.licence, prompts)
    return Credit.own(source, prompts)
