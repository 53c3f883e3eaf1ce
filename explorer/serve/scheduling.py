"""Share the model between requests, so that a short one waits for one forward pass at most.

A request's rank is the power of two of its size. One thread scores the oldest inputs. Between
their passes it gives way to lower ranks, one batch of each at most, so that nothing starves.
"""

import logging
import math
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate

from explorer.detector.detector import Detector
from explorer.detector.verdicts import OperatingPoint, Scope
from explorer.errors import ExplorerError
from explorer.models.extraction import between_passes
from explorer.prompts.conversation import Conversation
from explorer.serve.errors import ApiError, invalid_input
from explorer.serve.limits import Limits, bytes_in, characters_in
from explorer.serve.metrics import Metrics
from explorer.serve.results import Outcome

# About one pass of 512 tokens. A larger batch is no faster on a CPU.
_BATCH_BYTES = 2048
# Smaller requests share a rank, because most of their time is a pass's fixed cost.
_SMALL_BYTES = 128
_QUOTED_PROMPT = re.compile(r"that starts .* (?=has [\d,]+ tokens)")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Job:
    prompt: Conversation
    operating_point: OperatingPoint
    scope: Scope
    rank: int
    size: int
    characters: int
    outcome: Future[Outcome] = field(default_factory=Future)


class Scheduler:
    def __init__(self, detector: Detector, limits: Limits, metrics: Metrics) -> None:
        self._detector, self._limits, self._metrics = detector, limits, metrics
        # Oldest first. A job stays until it is scored, so the limits count the work in hand too.
        self._jobs: list[_Job] = []
        self._lock, self._thread = threading.Lock(), ThreadPoolExecutor(1)
        metrics.queued.set_function(lambda: len(self._jobs))

    def submit(
        self, prompts: Sequence[Conversation], operating_point: OperatingPoint, scope: Scope
    ) -> list[Future[Outcome]]:
        """Accept them all or none. Cancelling a future spares the rest of its work."""
        sizes = list(map(bytes_in, prompts))
        rank = (sum(sizes) // _SMALL_BYTES).bit_length()
        jobs = [
            _Job(prompt, operating_point, scope, rank, size, characters_in(prompt))
            for prompt, size in zip(prompts, sizes, strict=True)
        ]
        with self._lock:
            if jobs and not self._has_room(jobs):
                raise ApiError(429, "queue_full", "The queue is full. Try again in a moment.")
            self._jobs += jobs
        self._thread.submit(self._work)
        return [job.outcome for job in jobs]

    def _has_room(self, new: list[_Job]) -> bool:
        """Larger requests do not count, since they give way. Any request fits an empty queue."""
        ahead = [job for job in self._jobs if job.rank <= new[0].rank and not job.outcome.done()]
        return not ahead or (
            len(ahead + new) <= self._limits.queued_inputs
            and sum(job.characters for job in ahead + new) <= self._limits.queued_characters
        )

    def _work(self) -> None:
        while self._jobs:
            self._serve_below(math.inf)

    def _serve_below(self, rank: float) -> None:
        """Jobs that are in hand have at least this rank, so none is taken twice."""
        while batch := self._next_batch(rank):
            rank = batch[0].rank
            self._metrics.batch_size.observe(len(batch))
            for job, outcome in zip(batch, self._outcomes(batch), strict=True):
                if job.outcome.set_running_or_notify_cancel():
                    job.outcome.set_result(outcome)

    def _next_batch(self, below: float) -> list[_Job]:
        """The oldest job under a rank, and those of its own rank that fit in with it."""
        with self._lock:
            self._jobs = [job for job in self._jobs if not job.outcome.done()]
            waiting = [job for job in self._jobs if job.rank < below]
        peers = [job for job in waiting if job.rank == waiting[0].rank]
        fitting = sum(size <= _BATCH_BYTES for size in accumulate(job.size for job in peers))
        return peers[: max(1, fitting)]

    def _outcomes(self, batch: list[_Job]) -> list[Outcome]:
        """If a batch fails, each of its inputs is scored alone, so that only the odd one fails."""

        def give_way() -> None:
            self._serve_below(batch[0].rank)
            if all(job.outcome.cancelled() for job in batch):
                raise ExplorerError("No client waits for the rest.")

        try:
            with between_passes(give_way):
                readings = self._detector.read([job.prompt for job in batch])
                return [
                    self._detector.judge(reading, job.operating_point, job.scope)
                    for job, reading in zip(batch, readings, strict=True)
                ]
        except Exception as error:
            if len(batch) == 1:
                return [_without_the_prompt(error)]
        return [outcome for job in batch for outcome in self._outcomes([job])]


def _without_the_prompt(error: Exception) -> ApiError:
    if isinstance(error, ExplorerError):
        return invalid_input(_QUOTED_PROMPT.sub("", str(error)))
    # Another library's message may quote its input.
    _log.error("Scoring an input failed with %s.", type(error).__name__)
    return ApiError(500, "scoring_failed", f"Scoring failed with {type(error).__name__}.")
