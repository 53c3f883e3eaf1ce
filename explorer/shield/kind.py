"""A ShieldBench run, as the store knows it."""

from explorer.shield.names import CONTROL
from explorer.store.runs import RunKind, step_name

# Each edit stands alone, so the finished ones show while others run or fail.
SHIELD = RunKind(
    name="shield",
    title="ShieldBench",
    command="shield run",
    suite_noun="preset",
    preferred=("paper", "quick"),
    choices=lambda run: run.settings["settings"],
    essential=step_name(CONTROL, "baseline"),
)
