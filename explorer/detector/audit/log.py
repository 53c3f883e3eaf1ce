"""Audit a file of any length, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path

from explorer import __version__
from explorer.detector.audit.results import Result, columns_of, results_of
from explorer.detector.audit.results_file import ResultsFile
from explorer.detector.audit.totals import Totals
from explorer.detector.runs.scoring import Scorer
from explorer.detector.verdicts import Scope, checked
from explorer.digests import file_digest
from explorer.pipeline.execution import Progress, silent
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import PromptFile, prompt_batches

BATCH_ROWS = 256


class Audit:
    """Making one checks the whole file, before any model loads. Run it once, for its `totals`."""

    def __init__(
        self,
        scorer: Scorer,
        path: str | Path,
        *,
        scope: Scope = "all",
        text_column: str | None = None,
        by: str | None = None,
    ) -> None:
        checked(scope, Scope)
        self.scorer, self.path, self.scope = scorer, Path(path).expanduser(), scope
        self._later = prompt_batches(self.path, Columns(text_column), BATCH_ROWS)
        self.first_batch = next(self._later)
        self.totals = Totals(self.first_batch, by)
        self.resumed = 0

    def run(self, to: Path | None = None, progress: Progress = silent) -> Iterator[Result]:
        """Each row's result, which is also written `to` a file. Rows already there are not scored
        again, and `resumed` counts them."""
        rows, name = self.first_batch.table.rows_in_file, self.scorer.detector.fitted.model
        progress(0.0, f"Loading {name.short_name}")
        with ResultsFile.opened(to.expanduser(), self._origins()) if to else nullcontext() as file:
            earlier = file.earlier() if file else iter(())
            for batch in chain([self.first_batch], self._later):
                self.totals.add_notes(batch.notes)
                for result in self._results(batch, file, earlier):
                    self.totals.add(result)
                    yield result
                    done = self.totals.all.rows
                    if done > self.resumed and 20 * done // rows > 20 * (done - 1) // rows:
                        progress(done / rows, f"Scored {done:,} of {rows:,} rows")
            if file and next(earlier, None):
                raise file.refusal()

    def _results(
        self, batch: PromptFile, file: ResultsFile | None, earlier: Iterator[Result]
    ) -> Iterator[Result]:
        kept, columns = list(islice(earlier, len(batch.texts))), columns_of(batch)
        for row, result in zip(batch.texts.index, kept, strict=False):
            if file and (list(result) != columns or result["row"] != row):
                raise file.refusal()
        self.resumed += len(kept)
        yield from kept
        for result in results_of(self.scorer, batch.after(len(kept)), self.scope):
            if file:
                file.append(result)
            yield result

    def _origins(self) -> dict[str, object]:
        """All that decides a result, under the words for a change in it."""
        scorer, text = self.scorer, self.first_batch.text_column
        return {
            "another input": file_digest(self.path),
            "another detector": [scorer.weights, __version__],
            "another threshold": [scorer.operating_point, scorer.threshold, scorer.promise],
            "another scope or text column": [self.scope, text],
        }
