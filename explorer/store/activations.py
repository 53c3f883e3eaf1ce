"""Pooled activations in shards, found by the model's identity and the prompts' text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.protocols import PROTOCOLS, Format, protocols_of
from explorer.models.spec import ModelShape, ModelSpec
from explorer.store import files

EXTRACTION_VERSION = 1
_SHARD_BYTES = 128 * 2**20
_SHARD_PROMPTS = 4096
_READ_BYTES = 640 * 2**20


class MissingActivations(ExplorerError):
    """They were pruned, or the run was computed elsewhere."""


@dataclass(frozen=True)
class Activations:
    """One model's activations in one store. Prompts are named by their digests."""

    root: Path
    model: ModelSpec
    shape: ModelShape

    @property
    def folder(self) -> Path:
        return self.root / "activations" / self.model.key

    def shard_folder(self, format: Format) -> Path:
        return self.folder / f"{format}-{key_of(EXTRACTION_VERSION, protocols_of(format))[:8]}"

    def bytes_per_prompt(self, format: Format) -> int:
        return 4 * self.shape.layers * self.shape.dim * len(protocols_of(format))

    def shard_size(self, format: Format) -> int:
        return int(np.clip(_SHARD_BYTES // self.bytes_per_prompt(format), 1, _SHARD_PROMPTS))

    def shards(self, format: Format) -> tuple[Path, ...]:
        return tuple(sorted(self.shard_folder(format).glob("*.duckdb")))

    def index(self, format: Format) -> pd.DataFrame:
        """By digest: `shard`, `slot`, `seconds` and `perplexity`."""
        return _index(self.shards(format))

    def hold(self, digests: Sequence[str], format: Format = "raw") -> bool:
        return bool((self.index(format).index.get_indexer(digests) >= 0).all())

    def layer(self, protocol: str, layer: int, digests: Sequence[str]) -> np.ndarray:
        """(prompt, dim)."""
        return self._read(protocol, range(layer, layer + 1), tuple(digests))[0]

    def each_layer(self, protocol: str, digests: Sequence[str]) -> Iterator[np.ndarray]:
        """(prompt, dim) for each layer in turn, read in blocks of bounded size."""
        at_once = max(1, _READ_BYTES // (4 * self.shape.dim * len(digests)))
        for start in range(0, self.shape.layers, at_once):
            layers = range(start, min(start + at_once, self.shape.layers))
            yield from _last_block(self, protocol, layers, tuple(digests))

    def _read(self, protocol: str, layers: range, digests: tuple[str, ...]) -> np.ndarray:
        format = PROTOCOLS[protocol].format
        if not self.hold(digests, format):
            raise MissingActivations(
                f"This needs the activations of {self.model.short_name}, which are not in the "
                f"store. `harm-explorer precompute {self.model.name}` on this suite makes them."
            )
        places = self.index(format).loc[list(digests)].reset_index()
        block = np.empty((len(layers), len(digests), self.shape.dim), dtype=np.float32)
        for shard, wanted in places.groupby("shard"):
            bounds = (layers.start, layers.stop)
            rows = files.read_table(Path(shard), protocol, "layer >= ? AND layer < ?", bounds)
            values = rows["vector"].combine_chunks().flatten().to_numpy()
            stored = values.reshape(len(layers), -1, self.shape.dim)
            block[:, wanted.index] = stored[:, wanted["slot"]]
        block.flags.writeable = False
        return block


def shard_tables(
    digests: Sequence[str],
    pooled: Mapping[str, np.ndarray],
    perplexity: np.ndarray | None,
    seconds: float,
) -> dict[str, pa.Table]:
    """Lay (prompt, layer, dim) arrays out layer by layer, so that one layer reads fast."""
    count = len(digests)
    index = {
        "slot": np.arange(count),
        "digest": list(digests),
        "seconds": np.full(count, seconds / count),
        "perplexity": np.full(count, np.nan) if perplexity is None else perplexity.astype(float),
    }
    tables = {"slots": pa.table(index)}
    for protocol, values in pooled.items():
        _, layers, dim = values.shape
        tables[protocol] = pa.table(
            {
                "layer": np.repeat(np.arange(layers, dtype=np.int16), count),
                "slot": np.tile(np.arange(count, dtype=np.int16), layers),
                "vector": pa.FixedSizeListArray.from_arrays(values.swapaxes(0, 1).ravel(), dim),
            }
        )
    return tables


# Each strategy is a step of its own, and they read the same block one after another.
_last_block = lru_cache(maxsize=1)(Activations._read)


@lru_cache(maxsize=8)
def _index(shards: tuple[Path, ...]) -> pd.DataFrame:
    if not shards:
        return pd.DataFrame(index=pd.Index([], dtype=str))
    slots = [files.read_table(path, "slots").to_pandas().assign(shard=str(path)) for path in shards]
    return pd.concat(slots).drop_duplicates("digest").set_index("digest")
