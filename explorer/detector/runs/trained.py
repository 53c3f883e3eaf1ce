"""A trained detector in the store: a run whose steps are its training and its checks."""

import json
from typing import Any

import numpy as np
import pandas as pd
import scipy
from pydantic import TypeAdapter

from explorer.detector import file
from explorer.detector.categories import KIND_TITLES
from explorer.detector.fitted import Fitted
from explorer.detector.runs.kind import TRAINING
from explorer.detector.runs.stored import Stored
from explorer.detector.runs.tables import CHECKS, FILE, HELD_OUT
from explorer.detector.verdicts import Passage, Reading, TurnReading
from explorer.prompts.conversation import Conversation
from explorer.prompts.suites.builtin import load_suite
from explorer.store.caching import cached

READINGS = TypeAdapter(dict[str, Reading])


class StoredTraining(Stored):
    STEP, TEST_SCORES = TRAINING, False
    score_title = "Score (log-odds of harm)"
    calibrated_on = "everyday English prompts, held out of the built-in data"

    @property
    def title(self) -> str:
        return f"Trained on {self.run.suite} data"

    @property
    def about(self) -> str:
        return f"{self.run.model.short_name} · detector trained on {self.run.suite} data"

    @cached
    def fitted(self) -> Fitted:
        content = self.run.read(FILE)["file"].item()
        return file.from_bytes(content, f"The detector of the run {self.run.id}")

    @cached
    def digest(self) -> str:
        return self.run.read(FILE)["digest"].item()

    def seen(self) -> set[str]:
        return set(self.run.read(FILE)["seen"].item())

    def held_out(self) -> pd.DataFrame:
        own = self.run.read(HELD_OUT, split="test").query("kind != '' and kind != 'multilingual'")
        own = own.assign(source=own["kind"].replace(KIND_TITLES))
        public = self._by_source().rename(columns={"condition": "source"})
        rows = pd.concat([part[["source", "harmful", "score"]] for part in (public, own)])
        labels = np.where(rows["harmful"], "harmful", "benign")
        return rows.assign(label=labels).reset_index(drop=True)

    def starters(self) -> dict[str, Reading]:
        stored = json.loads(self.run.read(FILE)["starters"].item())
        if all("turns" in one for one in stored.values()):
            return READINGS.validate_python(stored)
        alone = {name: one for name, one in stored.items() if len(one["prompt"]["turns"]) == 1}
        return {name: _format_2_starter(one) for name, one in alone.items()}

    def test_prompts(self) -> pd.DataFrame:
        prompts = load_suite("broad").prompts.query("split == 'evaluation'")
        prompts = prompts.sort_values("digest", kind="stable", ignore_index=True)
        return prompts.assign(harmful=prompts["label"] == "harmful")

    def test_scores(self) -> pd.Series:
        return self._by_source()["score"]

    def _by_source(self) -> pd.DataFrame:
        return self.run.read(CHECKS, "robustness", kind="source")


def _format_2_starter(stored: dict[str, Any]) -> Reading:
    score, passages = stored["score"], tuple(Passage(**one) for one in stored["passages"])
    chance = float(scipy.special.expit(score))
    chances = {name: chance * fit for name, fit in stored["category_fits"].items()}
    best = Passage(**stored["span"], score=score)
    turn = TurnReading(0, best, passages, 1 + len(passages), chances, stored["english"])
    return Reading(Conversation.of(stored["prompt"]["turns"][0]["content"]), (turn,))
