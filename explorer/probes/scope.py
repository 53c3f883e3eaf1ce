"""What a report covers. Each analysis makes its section from this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from explorer.charts.exhibit import Exhibit
from explorer.probes import queries
from explorer.probes.across_models.results import with_protocol, with_strategy
from explorer.store import naming
from explorer.store.runs import Run


@dataclass(frozen=True)
class Scope:
    every_run: Sequence[Run]
    protocol: str
    strategy: str

    @property
    def runs(self) -> Sequence[Run]:
        """Those that have the protocol and the strategy."""
        return with_strategy(with_protocol(self.every_run, self.protocol), self.strategy)

    @property
    def no_chat(self) -> list[str]:
        """A note that names the models without a chat template, if there are any."""
        names = ", ".join(naming.names([run for run in self.every_run if not run.shape.has_chat]))
        return [f"No chat template, so no chat protocols: {names}."] if names else []

    def each(self, *makers: Callable[[Run, queries.Probe], Exhibit | None]) -> Iterator[Exhibit]:
        """These exhibits for each model's probe, with the model's name in their titles."""
        return self.each_run(
            lambda run: (
                one(run, queries.probe(run, self.protocol, self.strategy)) for one in makers
            )
        )

    def each_run(self, make: Callable[[Run], Iterable[Exhibit | None]]) -> Iterator[Exhibit]:
        for name, run in zip(naming.names(self.runs), self.runs, strict=True):
            for exhibit in filter(None, make(run)):
                yield replace(exhibit, title=f"{exhibit.title}: {name}")
