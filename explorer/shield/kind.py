"""A ShieldBench run, as the store knows it."""

from collections.abc import Iterator

from explorer.models.faults import adapter_fault
from explorer.shield.edits import own_edits
from explorer.shield.names import CONTROL
from explorer.store.runs import Run, RunKind, step_name


def _measured(run: Run) -> set[tuple[str, str]]:
    makers = own_edits.makers(run)
    return {(step, makers[run.groups[step]]) for step in run.as_it_stands().steps}


def _faults(run: Run) -> Iterator[str]:
    for edit in own_edits.of_run(run).values():
        if edit.model and (fault := adapter_fault(edit.model)):
            yield (
                f"The results of {edit.name} are wrong: it {fault}. Run that candidate again, "
                "which makes a new run."
            )
    judges = str(run.settings["settings"]["judges"]).lower()
    if "versions" not in run.settings and "llama-guard-3-1b" in judges:
        yield (
            "Llama Guard 3 1B's verdicts are wrong: it was shown empty conversations. Make the run "
            "again, and delete this one."
        )


# Each edit stands alone, so the finished ones show while others run or fail.
SHIELD = RunKind(
    name="shield",
    title="ShieldBench",
    command="shield run",
    suite_noun="preset",
    preferred=("paper", "quick"),
    choices=lambda run: run.settings["settings"],
    essential=step_name(CONTROL, "baseline"),
    measured=_measured,
    faults=_faults,
)
