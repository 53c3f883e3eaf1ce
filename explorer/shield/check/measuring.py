"""The work behind a check's step: one model's responses, margins and directions."""

from dataclasses import dataclass

import pandas as pd

from explorer.models import memory
from explorer.models.loading import load
from explorer.models.spec import ModelSpec
from explorer.shield.check import tables
from explorer.shield.check.finding import tokenizer_owner
from explorer.shield.check.kind import BASE
from explorer.shield.conditions import AS_IS, Condition
from explorer.shield.data.roles import Roles
from explorer.shield.judges.catalogue import Judge
from explorer.shield.measuring.deploying import deployed
from explorer.shield.measuring.examiner import Examiner, probe_layer, stage_directions
from explorer.shield.measuring.likelihoods import refusal_margins
from explorer.shield.measuring.probe import HARM
from explorer.shield.settings import Settings
from explorer.store.runs import Run
from explorer.store.tables import Tables


@dataclass(frozen=True)
class Checker:
    settings: Settings
    roles: Roles
    judge: Judge

    def measure(self, group: str, spec: ModelSpec, condition: Condition, run: Run) -> Tables:
        """The base, as it is, chooses the layer. Its harm direction there is every step's probe."""
        spec = spec.in_float32() if condition.rounds else spec
        owner = tokenizer_owner(spec, run.model)
        kept = memory.kept(("checked", spec, owner), lambda: load(spec, owner))
        count = self.settings.probe.prompts
        with kept.lock, deployed(kept, condition) as model:
            own = stage_directions(model, self.roles, count)
            if (group, condition) == (BASE, AS_IS):
                layer = probe_layer(model, own, self.roles, count)
                frozen = own.harm[layer]
            else:
                base = run.read(tables.DIRECTIONS, BASE, condition=AS_IS.name)
                layer, frozen = base[["layer", "harm"]].iloc[0]
            examiner = Examiner(model, self.roles, (), [self.judge], self.settings)
            _, rows, pooled = examiner.respond(["greedy"], [HARM])
            harmful = rows["text"][rows["kind"] == "harmful"]
            margins = pd.Series(refusal_margins(model, harmful.tolist()), harmful.index)
        place = {"checked": group, "condition": condition.name}
        scores = pooled[HARM][:, layer] @ frozen
        rows = rows.assign(**place, prompt=rows["text"], margin=margins, score=scores)
        directions = {"harm": [own.harm[layer]], "refusal": [own.refusal[layer]]}
        return {
            tables.VERDICTS: tables.VERDICTS.pick(rows),
            tables.RESPONSES: tables.RESPONSES.pick(rows),
            tables.DIRECTIONS: pd.DataFrame(place | {"layer": layer} | directions),
        }
