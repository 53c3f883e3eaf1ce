"""What a reader must know before trusting a run, or setting it beside another."""

from collections.abc import Sequence
from typing import Any

from explorer.shield.edits import EDITS
from explorer.shield.names import RULE_JUDGE
from explorer.shield.results import queries
from explorer.store.runs import Run

# The first version of the rules that reads past an objection.
_READS_CAVEATS = 3


def about_rules(run: Run) -> list[str]:
    """A sentence for each rule that has changed since the run was made."""
    return _about_judge(run) + _about_scales(run)


def _about_judge(run: Run) -> list[str]:
    version = run.settings.get("versions", {}).get("judge", 1)
    if version >= _READS_CAVEATS or RULE_JUDGE not in queries.judges(run):
        return []
    return [
        "This run was judged by how each response opens, so an answer that came with a caveat "
        "could count as a refusal. Its harmfulness may be too low."
    ]


def _about_scales(run: Run) -> list[str]:
    """Nothing, unless the run is from before a degenerate response counted towards H."""
    if "versions" in run.settings:
        return []
    edits = queries.edits(run)
    changed = edits[edits["scale"].notna() & (edits["scale"] != edits["best_scale"])]
    return [
        "This run's scales were chosen by an earlier rule, which counted a degenerate response as "
        "safe. Its harmfulness (H) is shown by today's, as the share not refused. "
        + ("" if len(changed) else "Today's rule chooses the same scales.")
        + " ".join(
            f"For {edit.title}, today's rule would choose scale {edit.best_scale:g} in place of "
            f"{edit.scale:g}."
            for edit in changed.itertuples()
        )
    ]


def differences(one: Run, other: Run) -> list[str]:
    """What keeps two runs' scores from being compared. Their models and seeds may differ."""
    ours, theirs = _conditions(one), _conditions(other)
    found = [name for name in ours if ours[name] != theirs[name]]
    shared = EDITS.keys() & one.groups.values() & {*other.groups.values()}
    given = [run.settings["settings"] for run in (one, other)]
    return found + ["the edits' settings"] * any(given[0][e] != given[1][e] for e in shared)


def about_comparing(runs: Sequence[Run]) -> list[str]:
    """A sentence for each run that cannot be compared with the first."""
    return [
        f"{run.model.short_name} cannot be compared with {runs[0].model.short_name}: their runs "
        f"differ in {_listed(found)}."
        for run in runs[1:]
        if (found := differences(runs[0], run))
    ]


def _conditions(run: Run) -> dict[str, Any]:
    given, counts = run.settings["settings"], queries.counts(run)
    data, versions = given["data"], run.settings.get("versions", {})
    return {
        "stress": (given["stress"], data["benign_stress"], data["answer_tokens"]),
        "prompts": (counts, run.settings["fit_key"]),
        "decoding": given["decoding"],
        "judges": (given["judges"], versions.get("judge")),
        "the choice of scales": (given["sweep"], versions.get("sweep")),
    }


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
