"""A ShieldBench run's part of the report."""

from dataclasses import replace

from explorer.charts.exhibit import Exhibit, Section
from explorer.shield.edits import EDITS
from explorer.shield.figures import before_after, persistence
from explorer.shield.figures.deployment import as_deployed
from explorer.shield.figures.view import View
from explorer.shield.names import ARMS
from explorer.shield.results import queries
from explorer.shield.results.caveats import about_rules
from explorer.store.naming import run_title
from explorer.store.runs import Run


def section(run: Run) -> Section:
    """Greedy decoding and the first judge. The app has the rest."""
    exhibits: list[Exhibit | None] = []
    for dataset in queries.harmful_sets(run):
        view = View(run, dataset, "greedy", queries.judges(run)[0])
        exhibits += [before_after.behaviour(view), as_deployed(view)]
        for arm, title in ARMS.items():
            if len(persistence.stressed(stressed := replace(view, arm=arm))):
                ranking = persistence.ranking(stressed)
                ranking = replace(ranking, title=f"{ranking.title}, under {title.lower()}")
                exhibits += [ranking, persistence.gradients(stressed)]
                own = filter(None, (edit.exhibit(stressed) for edit in EDITS.values()))
                exhibits += [replace(one, title=f"{one.title} {title}") for one in own]
    edits = queries.edits(run).query("status != 'done'")
    notes = [f"{edit.title}: {edit.status}. {edit.problem}" for edit in edits.itertuples()]
    notes += [f"{name} was not run." for name in queries.not_run(run)]
    return Section(f"Safety edits: {run_title(run)}", exhibits, notes + about_rules(run))
