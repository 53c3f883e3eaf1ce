"""How runs are named and ordered for readers."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from explorer.digests import key_of
from explorer.models.catalogue import VARIANTS
from explorer.models.spec import FOLDER_REVISION
from explorer.store.runs import Run

_MOST_NAMED, _MOST_DIFFERENCES = 4, 2


def run_title(run: Run) -> str:
    return runs_title([run])


def runs_title(runs: Sequence[Run]) -> str:
    """As in "gpt2, SmolLM2-135M · paper suite"."""
    models = ", ".join(names(runs)) if len(runs) <= _MOST_NAMED else f"{len(runs)} models"
    return f"{models} · {runs[0].suite} {runs[0].kind.suite_noun}"


def names(runs: Sequence[Run]) -> list[str]:
    """Short names, or full ones where two models share a short name."""
    uses = Counter(run.model.short_name for run in runs)
    return [
        run.model.short_name if uses[run.model.short_name] == 1 else run.model.name for run in runs
    ]


def in_order(runs: Sequence[Run]) -> list[Run]:
    """By family, then size, then from base to edited."""
    ranks = {variant: rank for rank, variant in enumerate((*VARIANTS, None))}

    def place(run: Run) -> tuple[str, int, int, str]:
        family = run.family or run.model.short_name
        size = run.shape.layers * run.shape.dim**2
        return family.casefold(), size, ranks.get(run.variant, len(ranks)), run.model.name

    return sorted(runs, key=place)


def bytes_title(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def told_apart(runs: Sequence[Run]) -> list[str]:
    """Titles that tell one model's runs on a suite apart, as in "seed 1 · example · 9f3a…"."""
    facts = pd.json_normalize([_facts(run) for run in runs]).fillna("none").map(str)
    differing = facts.loc[:, facts.nunique() > 1].iloc[:, :_MOST_DIFFERENCES]
    return [
        " · ".join([*(f"{name} {value}" for name, value in row.items()), _made(run), run.id])
        for run, (_, row) in zip(runs, differing.iterrows(), strict=True)
    ]


def _facts(run: Run) -> dict[str, object]:
    model = run.model
    template = model.chat_template and key_of(model.chat_template)[:7]
    revision = model.revision.removeprefix(FOLDER_REVISION)[:7]
    return run.kind.choices(run) | {
        "revision": revision,
        "dtype": model.dtype,
        "thinking": model.thinking,
        "template": template,
    }


def _made(run: Run) -> str:
    return run.created[:16].replace("T", " ") if run.origin == "own" else run.origin
