"""A trained detector's run, as the store knows it."""

from explorer.store.runs import RunKind

TRAINING = "training"
# How the name of a run's data starts where some public sources could not be had.
PARTIAL = "partial"

TRAINED = RunKind(
    name="detector",
    title="Detector",
    command="detector train",
    suite_noun="data",
    preferred=(),
    choices=lambda run: {name: run.settings[name] for name in ("own_prompts", "sample")},
    essential=TRAINING,
)
