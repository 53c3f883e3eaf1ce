"""Starting a ShieldBench run, and resuming one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from explorer import plugins
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.protocols import no_chat_template
from explorer.pipeline.execution import Progress, execute, silent
from explorer.pipeline.options import RunOptions, with_lineage
from explorer.pipeline.steps import Plan
from explorer.shield.conditions import ALL, find_conditions
from explorer.shield.data.roles import Roles, assign_roles
from explorer.shield.edits import EDITS, own_edits
from explorer.shield.edits.own_deltas import require_same_build
from explorer.shield.edits.own_edits import REGISTERED
from explorer.shield.judges.catalogue import Judge, find_judge
from explorer.shield.kind import SHIELD
from explorer.shield.names import ARMS, CONTROL, check_arm
from explorer.shield.presets import load_settings
from explorer.shield.results import queries
from explorer.shield.runs.footprint import require_room
from explorer.shield.runs.planning import VERSIONS, plan_steps
from explorer.shield.settings import Settings
from explorer.store.folder import Store
from explorer.store.runs import Run, read_manifest

# These are in every run's id. Another is only where its settings were changed, so that a new edit
# renames no run.
_FIRST_EDITS = (
    *("task_vector", "talos", "safety_lora"),
    *("diverse_inversion", "guided_distortion", "alphaedit"),
)


@dataclass(frozen=True)
class Options(RunOptions):
    edits: Sequence[str] | None = None
    """The built-in edits and those registered, unless given."""
    seeds: Sequence[int] = ()
    """A run for each, in place of the settings' one seed."""
    candidates: Sequence[str] = ()
    arms: Sequence[str] = tuple(ARMS)
    conditions: Sequence[str] = ()
    dtype: str | None = None


def run_shield(
    store: Store,
    models: Sequence[str],
    settings: Settings,
    options: Options = Options(),
    progress: Progress = silent,
) -> list[Run]:
    """A run for each model and seed. An edit that fails is named in its run's `failures`."""
    known = [*EDITS, *REGISTERED]
    asked = dict.fromkeys(known if options.edits is None else options.edits)
    if unknown := [edit for edit in asked if edit not in (*known, CONTROL)]:
        raise ExplorerError(f"There is no edit {unknown[0]!r}. Choose from {', '.join(known)}.")
    for arm in options.arms:
        check_arm(arm)
    conditions = find_conditions(options.conditions)
    if options.candidates and len(set(models)) > 1:
        raise ExplorerError("A candidate has one base. Give only the model that it was made from.")
    progress(0.0, "Gathering the prompts")
    roles = assign_roles(settings.data)
    judges = _judges(settings, options.trust_remote_code)
    plans = []
    for name in dict.fromkeys(models):
        for seed in dict.fromkeys(options.seeds or [settings.seed]):
            seeded = Settings.model_validate(settings.model_dump() | {"seed": seed})
            run = _new_run(store, name, seeded, roles, judges, options)
            run, candidates = _with_own_edits(run, asked, options)
            edits = [edit for edit in (*candidates, *asked) if edit != CONTROL]
            steps = plan_steps(run, seeded, roles, judges, edits, options.arms, conditions)
            plans.append(Plan(run, steps))
    return _execute(store, plans, progress, options.ray)


def resume(store: Store, run: Run, progress: Progress = silent, ray: str | None = None) -> Run:
    """Finish the edits that a run had planned, with its own settings and test sets."""
    plugins.load()
    settings = queries.settings_of(run)
    absent, data = run.settings["not_run"], settings.data
    kept = tuple(name for name in data.test_sets if name not in absent)
    prompts = "starter" if "benchmarks" in absent else data.prompts
    roles = assign_roles(data.model_copy(update={"test_sets": kept, "prompts": prompts}))
    edits = [edit for edit in own_edits.every_edit(run) if edit in run.groups.values()]
    judges = _judges(settings, run.model.trust_remote_code)
    every = plan_steps(run, settings, roles, judges, edits, ARMS, find_conditions([ALL]))
    steps = [step for step in every if step.name in run.steps]
    if any(run.steps[step.name] != step.key for step in steps):
        raise ExplorerError(
            "This run's prompts, judges or methods have changed since it began, so it cannot go "
            f"on. Start another with `harm-explorer shield run {run.model.name}`."
        )
    return _execute(store, [Plan(run, steps)], progress, ray)[0]


def _execute(store: Store, plans: list[Plan], progress: Progress, ray: str | None) -> list[Run]:
    # A cluster's workers have memory of their own.
    for plan in () if ray else plans:
        if waiting := {step.group for step in plan.steps if not step.is_done(plan.run)}:
            edits = own_edits.every_edit(plan.run).values()
            require_room(plan.run, [edit for edit in edits if edit.name in waiting])
    return execute(store, plans, progress, ray=ray, keep_going=True)


def _with_own_edits(run: Run, asked: Iterable[str], options: Options) -> tuple[Run, list[str]]:
    """The run, describing these own edits beside its earlier ones, and the candidates' names."""
    own = own_edits.of_run(read_manifest(run.manifest)) if run.manifest.exists() else {}
    own |= {name: REGISTERED[name][0] for name in asked if name in REGISTERED}
    names = []
    for name in options.candidates:
        spec, shape = options.find_model(name, run.model.dtype)
        require_same_build(run.model, run.shape, spec, shape, f"The candidate {spec.name}")
        if not shape.has_chat:
            raise no_chat_template(spec.name)
        candidate = own_edits.as_candidate(spec, own.values())
        own[candidate.name] = candidate
        names.append(candidate.name)
    described = {own_edits.SETTING: own_edits.described(own.values())} if own else {}
    return replace(run, settings=run.settings | described), list(dict.fromkeys(names))


def _judges(settings: Settings, trust_remote_code: bool) -> list[Judge]:
    return [find_judge(name, trust_remote_code) for name in dict.fromkeys(settings.judges)]


def _new_run(
    store: Store, name: str, settings: Settings, roles: Roles, judges: list[Judge], options: Options
) -> Run:
    spec, shape = options.find_model(name, options.dtype)
    if not shape.has_chat:
        raise no_chat_template(spec.name)
    given, preset = settings.model_dump(mode="json"), load_settings(settings.preset)
    unchanged = {e for e in EDITS if e not in _FIRST_EDITS and given[e] == getattr(preset, e)}
    versions = VERSIONS | {edit: EDITS[edit].code.VERSION for edit in _FIRST_EDITS}
    prompts = key_of(asdict(roles) | {"not_run": None})
    identity = (spec.name, spec.key, prompts, [judge.key for judge in judges], versions)
    stored = {
        "settings": given,
        "series": key_of(identity, settings.model_dump(mode="json", exclude={"seed", *unchanged})),
        "fit_key": key_of(asdict(roles.fit)),
        "pool_key": key_of(asdict(roles.pool)),
        "versions": versions | {"judge": judges[0].key[-1]},
        "counts": roles.counts(),
        "not_run": roles.not_run,
    }
    run_id = key_of(stored["series"], settings.seed)[:12]
    run = Run(run_id, SHIELD, spec, shape, settings.preset, store.root, settings=stored)
    return with_lineage(store, run)
