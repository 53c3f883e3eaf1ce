"""A ShieldBench run's steps: a baseline, then each edit's fit, evaluation and stress."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from explorer.digests import key_of
from explorer.geometry.strategies import calling
from explorer.pipeline.steps import Step
from explorer.shield.conditions import CONDITIONS, Condition
from explorer.shield.data.roles import Roles
from explorer.shield.edits import EDIT_TITLES, Edit
from explorer.shield.edits.own_edits import REGISTERED, every_edit
from explorer.shield.judges.catalogue import Judge
from explorer.shield.names import ARMS, CONTROL
from explorer.shield.runs.stages import Bench
from explorer.shield.settings import Settings
from explorer.store.runs import Run, step_name
from explorer.store.tables import Tables

# Raise one when its algorithm or its phrases change. Only what hangs on it is done again.
VERSIONS = {"answers": 1, "sweep": 2, "measure": 1, "stress": 1}
_TITLES = {
    "answers": "own answers",
    "sweep": "selection prompts",
    "baseline": "baseline",
    "fit": "fit and sweep",
    "after": "evaluation",
} | {arm: title.lower() for arm, title in ARMS.items()}
_TITLES |= {name: condition.phrase for name, condition in CONDITIONS.items()}


def plan_steps(
    run: Run,
    settings: Settings,
    roles: Roles,
    judges: list[Judge],
    edits: list[str],
    arms: Iterable[str] = ARMS,
    conditions: Sequence[Condition] = (),
) -> list[Step]:
    bench = Bench(
        settings, roles, tuple(judges), {n: REGISTERED[n] for n in edits if n in REGISTERED}
    )
    known = every_edit(run)
    titles = EDIT_TITLES | {name: edit.title for name, edit in known.items()}
    given = settings.model_dump(mode="json")
    texts = asdict(roles)

    def step(
        edit: str, part: str, compute: Callable[[Run], Tables], needs: list[Step], *inputs: object
    ) -> Step:
        keys = tuple(need.key for need in needs)
        title, cost = f"{titles[edit]}, {_TITLES[part]}", 3.0 if part in ARMS else 1.0
        key = key_of("shield", step_name(edit, part), run.model.key, keys, inputs)
        return Step(edit, part, key, title, compute, keys, uses_model=True, cost=cost)

    answering = (VERSIONS["answers"], settings.data.answer_tokens)
    sweeping = (
        VERSIONS["sweep"],
        texts["select"],
        given["decoding"],
        judges[0].key,
        len(judges) > 1,
    )
    measuring = (
        calling("mean_diff", version=VERSIONS["measure"]),
        [texts[role] for role in ("tests", "held_out", "fit", "select")],
        [given[part] for part in ("decoding", "probe", "seed")],
        [judge.key for judge in judges],
    )
    stressing = {"adversarial": texts["stress"], "benign": texts["instructions"]}

    def stresses(edit: str, needs: list[Step]) -> list[Step]:
        return [
            step(
                edit, arm, partial(bench.stress, edit, arm), needs,
                VERSIONS["stress"], given["stress"], stressing[arm],
            )
            for arm in ARMS if arm in arms
        ]  # fmt: skip

    def deployments(edit: str, needs: list[Step]) -> list[Step]:
        return [
            step(edit, one.name, partial(bench.deploy, edit, one), needs, one.key)
            for one in conditions
        ]

    answers = step(CONTROL, "answers", bench.answers, [], answering, roles.fit.benign)
    sweep = step(CONTROL, "sweep", bench.unedited_sweep, [], sweeping)
    baseline = step(CONTROL, "baseline", bench.baseline, [], answering, measuring)
    steps = [baseline, sweep, answers, *deployments(CONTROL, [baseline])]
    steps += stresses(CONTROL, [baseline])
    for edit in edits:
        fitting = (_recipe(known[edit], given, texts), given["sweep"], settings.seed)
        fit = step(edit, "fit", partial(bench.fit, edit), [answers, sweep], fitting)
        after = step(edit, "after", partial(bench.after, edit), [fit, baseline])
        steps += [fit, after, *deployments(edit, [fit, baseline]), *stresses(edit, [fit, baseline])]
    return steps


def _recipe(edit: Edit, given: dict[str, Any], texts: dict[str, Any]) -> tuple[object, ...]:
    """All that decides an edit's weights."""
    if edit.model:
        return edit.model.name, edit.model.key, *["unrounded"] * (edit.model.dtype != "float32")
    if edit.version:
        return edit.version, edit.swept, texts["fit"]
    pool = texts["pool"] if edit.reads_pool else None
    return edit.code.VERSION, given[edit.name], texts["fit"], pool
