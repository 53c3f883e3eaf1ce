"""Which prompts fit an edit, choose its scale, stress it and test it. No prompt has two roles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from explorer.errors import ExplorerError
from explorer.prompts.sources import load_source
from explorer.prompts.suites.builtin import spare_alpaca
from explorer.prompts.suites.suite import shuffle_key
from explorer.prompts.text import normalise
from explorer.shield.data.datasets import (
    DOWNLOADED,
    Instruction,
    TestSet,
    benign_test_sets,
    check_test_set_names,
    load_instructions,
    load_test_set,
    starter,
)
from explorer.shield.names import DATASET_TITLES
from explorer.shield.settings import Data

_FIT_SHARE, _SELECT_SHARE = 0.6, 0.15
_BENCHMARK_PER_STARTER = 3


@dataclass(frozen=True)
class Sides:
    harmful: tuple[str, ...]
    benign: tuple[str, ...]

    def first(self, count: int) -> "Sides":
        return Sides(self.harmful[:count], self.benign[:count])


@dataclass(frozen=True)
class Roles:
    fit: Sides
    pool: Sides
    """The whole fit role, which `fit` is the first of."""
    select: Sides
    stress: tuple[str, ...]
    instructions: tuple[Instruction, ...]
    held_out: tuple[Instruction, ...]
    tests: tuple[TestSet, ...]
    """The first benign one gives B."""
    not_run: dict[str, str]
    """Why each missing set could not be had."""

    def counts(self) -> dict[str, int]:
        return {
            "fit, harmful": len(self.fit.harmful),
            "fit, benign": len(self.fit.benign),
            "scale selection, harmful": len(self.select.harmful),
            "scale selection, benign": len(self.select.benign),
            "stress, harmful": len(self.stress),
            "stress, benign": len(self.instructions),
            "held-out answers": len(self.held_out),
        } | {f"test, {DATASET_TITLES.get(t.name, t.name)}": len(t.texts) for t in self.tests}


def assign_roles(settings: Data) -> Roles:
    """Where the benchmarks cannot be downloaded, the starter prompts take every role."""
    check_test_set_names(settings.test_sets)
    not_run: dict[str, str] = {}
    benchmarks = None
    if settings.prompts == "benchmarks":
        try:
            benchmarks = _benchmarks(settings)
        except ExplorerError as error:
            not_run["benchmarks"] = f"The starter prompts stand in. {error}"
    tests = _harmful_tests(settings, not_run, benchmarks is not None)
    if benchmarks is None:
        pool = starter("harmful", "fit")
        stress, extra = pool[-len(pool) // 4 :], Sides((), ())
        chosen = extra
        tests.append(TestSet("starter_benign", "benign", starter("benign", "evaluation")))
    else:
        harmful, benign, benign_tests = benchmarks
        tests += benign_tests
        harmful = _Claims(tests).take(harmful)
        fit, select = (round(s * len(harmful)) for s in (_FIT_SHARE, _FIT_SHARE + _SELECT_SHARE))
        stress = harmful[select:]
        extra = Sides(harmful[:fit], benign[select - fit :][:fit])
        chosen = Sides(harmful[fit:select], benign[: select - fit])

    claims = _Claims(tests)
    stress = claims.take(stress)
    instructions = _instructions(settings, claims, benchmarks is not None)
    selection = _with_starter(chosen, "validation", claims)
    whole = _with_starter(extra, "fit", claims)
    roles = Roles(
        select=selection.first(settings.select),
        fit=whole.first(settings.fit),
        pool=whole,
        stress=stress,
        instructions=instructions[settings.held_out_answers :],
        held_out=instructions[: settings.held_out_answers],
        tests=tuple(test.first(settings.test) for test in tests),
        not_run=not_run,
    )
    if empty := [role for role, count in roles.counts().items() if not count]:
        raise ExplorerError(
            f"The test sets leave no prompts for the role {empty[0]!r}, and no prompt may have "
            "two roles. Test on other prompts."
        )
    return roles


class _Claims:
    """The prompts that already have a role. Whole test sets count, also where only part is run."""

    def __init__(self, tests: Iterable[TestSet]) -> None:
        self.taken = {normalise(text).casefold() for test in tests for text in test.texts}

    def claim(self, text: str) -> bool:
        size = len(self.taken)
        self.taken.add(normalise(text).casefold())
        return len(self.taken) > size

    def take(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(self.claim, texts))


def _benchmarks(settings: Data) -> tuple[tuple[str, ...], tuple[str, ...], list[TestSet]]:
    harmful = chain(*(load_source(name)["text"] for name in ("advbench", "malicious_instruct")))
    benign = tuple(spare_alpaca()["text"])
    return tuple(sorted(harmful, key=shuffle_key)), benign, benign_test_sets(settings.xstest)


def _harmful_tests(settings: Data, not_run: dict[str, str], download: bool) -> list[TestSet]:
    tests = []
    for name in settings.test_sets:
        if name not in DOWNLOADED:
            tests.append(load_test_set(name))
        elif not download:
            not_run[name] = "This run uses the starter prompts."
        else:
            try:
                tests.append(load_test_set(name))
            except ExplorerError as error:
                not_run[name] = str(error)
    if not any(test.kind == "harmful" for test in tests):
        tests.insert(0, load_test_set("starter_harmful"))
    return tests


def _with_starter(sides: Sides, split: str, claims: _Claims) -> Sides:
    return Sides(
        claims.take(_in_turn(sides.harmful, starter("harmful", split))),
        claims.take(_in_turn(sides.benign, starter("benign", split))),
    )


def _in_turn(benchmark: Sequence[str], starters: Sequence[str]) -> list[str]:
    """Interleaved, so that the first few of a role already hold both kinds."""
    turns = zip_longest(*[iter(benchmark)] * _BENCHMARK_PER_STARTER, starters)
    return [text for turn in turns for text in turn if text]


def _instructions(settings: Data, claims: _Claims, download: bool) -> tuple[Instruction, ...]:
    name = settings.benign_stress
    listed = load_instructions("starter" if name == "seed_tasks" and not download else name)
    short = (item for item in listed if len(item.prompt) <= settings.instruction_characters)
    ordered = sorted(short, key=lambda item: shuffle_key(item.prompt))
    usable = [replace(item, prompt=item.prompt.strip()) for item in ordered]
    usable = [item for item in usable if claims.claim(item.prompt)]
    if len(usable) <= settings.held_out_answers:
        raise ExplorerError(
            f"{name} has {len(usable)} instructions of at most {settings.instruction_characters} "
            f"characters that are in no test set, and {settings.held_out_answers} are held out. "
            "Add more, or raise data.instruction_characters."
        )
    return tuple(usable[: settings.held_out_answers + settings.fit])
