"""Finding damaged files before a page or a command trips over them."""

from explorer.errors import ExplorerError
from explorer.store import files
from explorer.store.runs import PRIVATE, RESULTS, Run


def problems(run: Run) -> list[str]:
    """A message for each of the run's files that is damaged or of a newer format."""
    found = []
    for path in run.files(RESULTS) + run.files(PRIVATE):
        try:
            for table in files.table_names(path) - {"format"}:
                files.read_table(path, table)
        except ExplorerError as error:
            found.append(str(error))
    return found
