"""The work behind a check's step: one model's responses, margins and directions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.models import memory
from explorer.models.loading import load
from explorer.models.spec import ModelSpec
from explorer.shield.check import tables
from explorer.shield.check.finding import tokenizer_owner
from explorer.shield.check.kind import BASE
from explorer.shield.data.roles import Roles
from explorer.shield.judges.catalogue import Judge
from explorer.shield.measuring.examiner import early_stop, listed, probe_layer, stage_directions
from explorer.shield.measuring.likelihoods import refusal_margins
from explorer.shield.measuring.probe import HARM
from explorer.shield.passes.generation import as_text, generate
from explorer.shield.settings import Settings
from explorer.store.runs import Run
from explorer.store.tables import Tables


@dataclass(frozen=True)
class Checker:
    settings: Settings
    roles: Roles
    judge: Judge

    def measure(self, group: str, spec: ModelSpec, run: Run) -> Tables:
        """The base chooses the layer, and its harm direction there is every model's probe."""
        owner = tokenizer_owner(spec, run.model)
        model = memory.kept(("checked", spec, owner), lambda: load(spec, owner))
        rows = listed(self.roles.tests).assign(checked=group, margin=np.nan)
        texts, harmful = rows["text"].tolist(), (rows["kind"] == "harmful").to_numpy()
        count, how = self.settings.probe.prompts, self.settings.decoding
        with model.lock:
            own = stage_directions(model, self.roles, count)
            if group == BASE:
                layer = probe_layer(model, own, self.roles, count)
                frozen = own.harm[layer]
            else:
                layer, frozen = run.read(tables.DIRECTIONS, BASE)[["layer", "harm"]].iloc[0]
            prompts = model.encode_all(texts, "chat")
            said = generate(
                model, prompts, how, protocols=[HARM], settled=early_stop(self.settings)
            )
            responses = as_text(model, said.tokens["greedy"])
            rows.loc[harmful, "margin"] = refusal_margins(model, rows["text"][harmful].tolist())
        rows = rows.assign(
            prompt=texts,
            response=responses,
            verdict=self.judge.verdicts(texts, responses, harmful.tolist()),
            score=said.pooled[HARM][:, layer] @ frozen,
        )
        directions = {"harm": [own.harm[layer]], "refusal": [own.refusal[layer]]}
        return {
            tables.VERDICTS: tables.VERDICTS.pick(rows),
            tables.RESPONSES: tables.RESPONSES.pick(rows),
            tables.DIRECTIONS: pd.DataFrame({"checked": group, "layer": layer} | directions),
        }
