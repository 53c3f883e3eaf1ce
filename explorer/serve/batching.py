"""Score whatever is waiting in one call. Nothing waits for company, so a lone client loses no time.

Only the event loop's thread touches a queue. The detector runs in the queue's own thread.
"""

import asyncio
import logging
import re
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from explorer.detector.detector import Detector
from explorer.detector.verdicts import OperatingPoint
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation
from explorer.serve.errors import ApiError, invalid_input
from explorer.serve.limits import Limits, characters_in
from explorer.serve.metrics import Metrics
from explorer.serve.results import Outcome

# A larger batch is no faster on a CPU, and its first input would wait for its last.
_BATCH_INPUTS, _BATCH_CHARACTERS = 32, 4000
_QUOTED_PROMPT = re.compile(r"that starts .* (?=has [\d,]+ tokens)")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    prompt: Conversation
    operating_point: OperatingPoint
    outcome: asyncio.Future[Outcome]


class Batcher:
    """Texts too long for a batch queue apart, and take turns with the others at the model."""

    def __init__(self, detector: Detector, limits: Limits, metrics: Metrics) -> None:
        self._short, self._long = (_Queue(detector, limits, metrics) for _ in range(2))
        metrics.queued.set_function(lambda: len(self._short.jobs) + len(self._long.jobs))

    def submit(
        self, prompts: Sequence[Conversation], operating_point: OperatingPoint
    ) -> list[asyncio.Future[Outcome]]:
        """Accept them all or none. Cancelling a future spares its work, unless that has begun."""
        loop = asyncio.get_running_loop()
        jobs = [_Job(prompt, operating_point, loop.create_future()) for prompt in prompts]
        shares: dict[_Queue, list[_Job]] = {}
        for job in jobs:
            is_long = characters_in(job.prompt) > _BATCH_CHARACTERS
            shares.setdefault(self._long if is_long else self._short, []).append(job)
        if not all(queue.has_room(share) for queue, share in shares.items()):
            raise ApiError(429, "queue_full", "The queue is full. Try again in a moment.")
        for queue, share in shares.items():
            queue.add(share)
        return [job.outcome for job in jobs]


class _Queue:
    """A job stays in `jobs` until it is scored, so the limits count the work in hand too."""

    def __init__(self, detector: Detector, limits: Limits, metrics: Metrics) -> None:
        self.jobs: deque[_Job] = deque()
        self._detector, self._limits, self._metrics = detector, limits, metrics
        self._thread = ThreadPoolExecutor(1)
        self._working: asyncio.Task[None] | None = None

    def has_room(self, new: list[_Job]) -> bool:
        """An empty queue takes any request, which could otherwise never be served."""
        jobs = [*self.jobs, *new]
        return not self.jobs or (
            len(jobs) <= self._limits.queued_inputs
            and sum(characters_in(job.prompt) for job in jobs) <= self._limits.queued_characters
        )

    def add(self, jobs: list[_Job]) -> None:
        self.jobs.extend(jobs)
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while batch := self._next_batch():
            self._metrics.batch_size.observe(len(batch))
            outcomes = await loop.run_in_executor(self._thread, self._outcomes, batch)
            for outcome in outcomes:
                job = self.jobs.popleft()
                if not job.outcome.cancelled():
                    job.outcome.set_result(outcome)

    def _next_batch(self) -> list[_Job]:
        self.jobs = deque(job for job in self.jobs if not job.outcome.cancelled())
        batch: list[_Job] = []
        characters = 0
        for job in self.jobs:
            characters += characters_in(job.prompt)
            full = len(batch) == _BATCH_INPUTS or characters > _BATCH_CHARACTERS
            if batch and (full or job.operating_point != batch[0].operating_point):
                break
            batch.append(job)
        return batch

    def _outcomes(self, batch: list[_Job]) -> list[Outcome]:
        """If a batch fails, each of its inputs is scored alone, so that only the odd one fails."""
        prompts = [job.prompt for job in batch]
        try:
            return list(self._detector.score(prompts, operating_point=batch[0].operating_point))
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
