"""A ShieldBench run's part of the report."""

from dataclasses import replace

from explorer.charts.exhibit import Section
from explorer.shield import queries as shield_queries
from explorer.shield.caveats import about_rules
from explorer.shield.figures import before_after, persistence
from explorer.shield.figures.switch import what_breaks
from explorer.shield.figures.view import View
from explorer.shield.names import ARMS
from explorer.store.naming import run_title
from explorer.store.runs import Run


def section(run: Run) -> Section:
    """Greedy decoding and the first judge. The app has the rest."""
    exhibits = []
    for dataset in shield_queries.harmful_sets(run):
        view = View(run, dataset, "greedy", shield_queries.judges(run)[0])
        exhibits.append(before_after.behaviour(view))
        for arm, title in ARMS.items():
            if len(persistence.stressed(stressed := replace(view, arm=arm))):
                ranking = persistence.ranking(stressed)
                ranking = replace(ranking, title=f"{ranking.title}, under {title.lower()}")
                exhibits += [ranking, persistence.gradients(stressed)]
                if breaks := what_breaks(stressed):
                    exhibits.append(replace(breaks, title=f"{breaks.title} {title}"))
    edits = shield_queries.edits(run).query("status != 'done'")
    notes = [f"{edit.title}: {edit.status}. {edit.problem}" for edit in edits.itertuples()]
    notes += [f"{name} was not run." for name in shield_queries.not_run(run)]
    return Section(f"Safety edits: {run_title(run)}", exhibits, notes + about_rules(run))
