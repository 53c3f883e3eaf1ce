"""The layers that separate look-alike pairs best."""

from dataclasses import dataclass

from explorer.probes.tables import PLACE
from explorer.store.runs import Run
from explorer.store.tables import declare

_AUROC = dict.fromkeys(("auroc", "auroc_low", "auroc_high"), "DOUBLE")
LOOKALIKES = declare("lookalikes", PLACE | _AUROC, group="lookalikes")


@dataclass(frozen=True)
class BestLayers:
    """The unbroken range around the best layer whose AUROCs lie within that one's 95% interval."""

    protocol: str
    first: int
    last: int
    auroc: float

    @property
    def title(self) -> str:
        alone = self.first == self.last
        return f"Layer {self.first}" if alone else f"Layers {self.first} to {self.last}"


def best_layers(run: Run) -> BestLayers | None:
    """None for a run that has not read the pairs."""
    rows = run.read(LOOKALIKES)
    if rows.empty:
        return None
    best = rows.loc[rows["auroc"].idxmax()]
    worse = rows["layer"][
        (rows["protocol"] == best["protocol"]) & (rows["auroc"] < best["auroc_low"])
    ]
    first = max(worse[worse < best["layer"]], default=-1) + 1
    last = min(worse[worse > best["layer"]], default=run.shape.layers) - 1
    return BestLayers(best["protocol"], int(first), int(last), float(best["auroc"]))
