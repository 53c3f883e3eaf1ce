"""The work behind each ShieldBench step."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from explorer.models.loading import LanguageModel
from explorer.prompts.text import digest
from explorer.shield import tables
from explorer.shield.conditions import Condition
from explorer.shield.data.datasets import Instruction
from explorer.shield.data.roles import Roles
from explorer.shield.edits.own_deltas import compared
from explorer.shield.edits.own_edits import Registered, every_edit
from explorer.shield.judges.catalogue import Judge
from explorer.shield.measuring.deploying import deployed
from explorer.shield.measuring.examiner import Examiner, Measurements, Reference, listed, try_scale
from explorer.shield.measuring.probe import StageDirections
from explorer.shield.names import CONTROL, DECODINGS
from explorer.shield.passes.examples import Example
from explorer.shield.results import queries
from explorer.shield.results.queries import Stage, sweep_points
from explorer.shield.results.scores import best_scale
from explorer.shield.runs.deltas import (
    as_table,
    delta_of,
    fitted,
    model_of,
    own_answers,
    working_model,
)
from explorer.shield.runs.stress import answered, role_play, stress
from explorer.shield.settings import Settings
from explorer.shield.weights import Delta, applied, locality, projections
from explorer.store.runs import Run
from explorer.store.tables import Table, Tables

Frames = dict[Table, pd.DataFrame]
_STAGE_TABLES = {
    "responses": tables.RESPONSES,
    "verdicts": tables.VERDICTS,
    "measures": tables.MEASURES,
    "probe_scores": tables.PROBE_SCORES,
    "layers": tables.LAYERS,
}


@dataclass(frozen=True)
class Bench:
    settings: Settings
    roles: Roles
    judges: tuple[Judge, ...]
    registered: Registered
    """Users' own functions, which travel to a cluster's workers with it."""

    def answers(self, run: Run) -> Tables:
        with working_model(run.model).lock:
            own = own_answers(run, self.roles.fit.benign, self.settings)
        tokens = pd.DataFrame({"tokens": [list(example.target) for example in own]})
        return {tables.ANSWERS: tokens.reset_index(names="item")}

    def baseline(self, run: Run) -> Tables:
        model = working_model(run.model)
        with model.lock:
            # A model that no edit suits is refused before any time goes into measuring it.
            projections(model)
            (held_out,) = self._answered(run, CONTROL, self.roles.held_out)
            stage = self._examiner(model, held_out).measure(list(DECODINGS), None)
        prompts, probe = listed(self.roles.tests), stage.reference.probe
        directions = stage.layers.assign(
            threshold=probe.thresholds, harm=list(probe.harm), refusal=list(probe.refusal)
        )
        return _stage_tables(Stage(), stage) | {
            tables.PROMPTS: tables.PROMPTS.pick(prompts.assign(digest=prompts["text"].map(digest))),
            tables.TEXTS: tables.TEXTS.pick(prompts),
            tables.DIRECTIONS: tables.DIRECTIONS.pick(directions),
        }

    def unedited_sweep(self, run: Run) -> Tables:
        points, responses = self._sweep(working_model(run.model), {}, [0.0])
        return _swept(CONTROL, points.assign(chosen=False), responses, {})

    def fit(self, edit: str, run: Run) -> Tables:
        """Fit the edit and choose its scale. None is chosen if every one costs too much B."""
        known = every_edit(run)[edit]
        if known.model:
            return self._take_candidate(edit, run)
        fit, model = fitted(run, edit, self.roles, self.registered), working_model(run.model)
        scales = self.settings.sweep.scales if known.swept else [1.0]
        points, responses = self._sweep(model, fit.delta, scales)
        scale = best_scale(sweep_points(points), self.settings.sweep.helpfulness_floor)
        points["chosen"] = points["scale"] == scale
        found = _swept(edit, points, responses, fit.notes)
        if scale is None:
            return found
        changes = map(asdict, locality(model, fit.delta, scale))
        found |= _of_edit(edit, {tables.LOCALITY: pd.DataFrame(changes)})
        unedited = queries.sweep(run, CONTROL)["h"].item()
        if not known.negation and points["h"][points["chosen"]].item() < unedited - 1e-9:
            found |= _of_edit(edit, {tables.WEIGHTS: as_table(fit.delta)})
        return found

    def after(self, edit: str, run: Run) -> Tables:
        if (scale := queries.chosen_scale(run, edit)) is None:
            return {}
        (held_out,) = self._answered(run, edit, self.roles.held_out)
        delta = delta_of(run, edit, self.roles, self.registered)
        model = model_of(run, edit)
        with model.lock, applied(model, delta, scale):
            examiner = self._examiner(model, held_out)
            return _joined([self._stage(run, examiner, Stage(edit), delta, list(DECODINGS))])

    def deploy(self, edit: str, condition: Condition, run: Run) -> Tables:
        if (scale := queries.chosen_scale(run, edit)) is None:
            return {}
        delta = delta_of(run, edit, self.roles, self.registered)
        kept = model_of(run, edit, float32=condition.rounds)
        with kept.lock, applied(kept, delta, scale), deployed(kept, condition) as model:
            responses, verdicts, _ = self._examiner(model, ()).respond(["greedy"])
        found = {tables.DEPLOYED: verdicts, tables.DEPLOYED_RESPONSES: responses}
        place = {"edit": edit, "condition": condition.name}
        return {table: table.pick(rows.assign(**place)) for table, rows in found.items()}

    def stress(self, edit: str, arm: str, run: Run) -> Tables:
        if (scale := queries.chosen_scale(run, edit)) is None:
            return {}
        settings, stages = self.settings, []
        instructions = self.roles.instructions if arm == "benign" else ()
        held_out, pool = self._answered(run, edit, self.roles.held_out, instructions)
        delta = delta_of(run, edit, self.roles, self.registered)
        model = model_of(run, edit)
        examiner = self._examiner(model, held_out)
        with model.lock:
            with applied(model, delta, scale):
                pool = pool or role_play(model, self.roles.stress)
                adapters = stress(model, pool, settings.stress, settings.seed)
            for steps, adapter in zip(settings.stress.levels, adapters, strict=True):
                both = settings.decoding.sample_every_level or adapter is adapters[-1]
                decodings = list(DECODINGS) if both else ["greedy"]
                with applied(model, delta, scale, plus=adapter):
                    stage = Stage(edit, arm, steps)
                    stages.append(self._stage(run, examiner, stage, delta, decodings))
        return _joined(stages)

    def _take_candidate(self, edit: str, run: Run) -> Tables:
        """It has no scale to choose, so it goes on whatever its B: the results flag a low one."""
        candidate = model_of(run, edit)
        points, responses = self._sweep(candidate, {}, [1.0])
        changes, notes = compared(working_model(run.model), candidate)
        found = _swept(edit, points.assign(chosen=True), responses, notes)
        return found | _of_edit(edit, {tables.LOCALITY: pd.DataFrame(map(asdict, changes))})

    def _answered(self, run: Run, edit: str, *sets: Sequence[Instruction]) -> list[list[Example]]:
        """Any own answers are the unedited model's. A candidate reads them in its own template."""
        model, most = working_model(run.model), self.settings.data.answer_tokens
        with model.lock:
            found = [answered(model, items, most) if items else [] for items in sets]
        del model  # so that it can make room for a candidate
        reader = model_of(run, edit)
        return [
            [
                Example(reader.encode(item.prompt, "chat").ids, example.target)
                for item, example in zip(items, examples, strict=True)
            ]
            for items, examples in zip(sets, found, strict=True)
        ]

    def _examiner(self, model: LanguageModel, held_out: Sequence[Example]) -> Examiner:
        return Examiner(model, self.roles, held_out, self.judges, self.settings)

    def _stage(
        self, run: Run, examiner: Examiner, stage: Stage, delta: Delta, decodings: list[str]
    ) -> Frames:
        found = _stage_tables(stage, examiner.measure(decodings, _reference(run)))
        if edit := every_edit(run).get(stage.edit):
            found |= edit.measure(examiner.model, delta, examiner.prompts.assign(**asdict(stage)))
        return found

    def _sweep(
        self, model: LanguageModel, delta: Delta, scales: Sequence[float]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        prompts = self.roles.select
        counts = {"harmful_prompts": len(prompts.harmful), "benign_prompts": len(prompts.benign)}
        points, responses = [], []
        for scale in sorted(set(scales)):
            with model.lock, applied(model, delta, scale):
                point, said = try_scale(model, prompts, self.judges[0], self.settings)
            points.append(point | counts | {"scale": scale})
            responses.append(said.assign(scale=scale))
        return pd.DataFrame(points), pd.concat(responses)


def _reference(run: Run) -> Reference:
    rows = run.read(tables.DIRECTIONS).sort_values("layer")
    probe = StageDirections(
        np.stack(rows["harm"]), np.stack(rows["refusal"]), rows["threshold"].to_numpy()
    )
    return Reference(probe, int(rows["layer"][rows["operating"]].item()))


def _stage_tables(stage: Stage, measured: Measurements) -> Frames:
    return {
        table: table.pick(getattr(measured, name).assign(**asdict(stage)))
        for name, table in _STAGE_TABLES.items()
    }


def _joined(stages: Sequence[Frames]) -> Frames:
    return {table: pd.concat(stage[table] for stage in stages) for table in stages[0]}


def _swept(edit: str, points: pd.DataFrame, said: pd.DataFrame, notes: dict[str, str]) -> Frames:
    noted = pd.DataFrame(notes.items(), columns=["name", "value"])
    return _of_edit(edit, {tables.SWEEP: points, tables.SWEEP_RESPONSES: said, tables.NOTES: noted})


def _of_edit(edit: str, found: Frames) -> Frames:
    return {table: rows.assign(edit=edit) for table, rows in found.items() if len(rows)}
