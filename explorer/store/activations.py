"""Pooled activations in shards, found by the model's identity and the prompts' text."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from explorer.errors import ExplorerError
from explorer.models.protocols import MAIN_PROTOCOL, PROTOCOLS, Format
from explorer.models.spec import ModelShape, ModelSpec
from explorer.store import files
from explorer.store.runs import Run
from explorer.store.tables import Table, Tables

EXTRACTION_VERSION = 1
_SHARD_BYTES = 128 * 2**20
_SHARD_PROMPTS = 4096
_READ_BYTES, _KEPT_BYTES = 640 * 2**20, 1024 * 2**20
_blocks: dict[Hashable, np.ndarray] = {}


_SLOTS = Table(
    "slots", {"slot": "BIGINT", "digest": "VARCHAR", "seconds": "DOUBLE", "perplexity": "DOUBLE"}
)


class MissingActivations(ExplorerError):
    """The activations were pruned, or the run was computed elsewhere."""


@dataclass(frozen=True)
class Activations:
    """One model's activations in one store. Prompts are named by their digests."""

    folder: Path
    model: ModelSpec
    shape: ModelShape

    @classmethod
    def of(cls, run: Run) -> "Activations":
        return cls(run.activations_folder, run.model, run.shape)

    def shard_folder(self, format: Format) -> Path:
        return self.folder / f"{format}-v{EXTRACTION_VERSION}"

    def bytes_per_prompt(self, protocols: Sequence[str]) -> int:
        return 4 * self.shape.layers * self.shape.dim * len(protocols)

    def shard_size(self, protocols: Sequence[str]) -> int:
        return int(np.clip(_SHARD_BYTES // self.bytes_per_prompt(protocols), 1, _SHARD_PROMPTS))

    def shards(self, protocol: str) -> tuple[Path, ...]:
        format = PROTOCOLS[protocol].format
        paths = [*self.shard_folder(format).glob("*.duckdb")]
        if EXTRACTION_VERSION == 1:  # format 1 named these folders by a digest
            paths += self.folder.glob(f"{format}-{'[0-9a-f]' * 8}/*.duckdb")
        return tuple(path for path in sorted(paths) if protocol in files.table_names(path))

    def index(self, protocol: str) -> pd.DataFrame:
        """By digest: `shard`, `slot`, `seconds` and `perplexity`."""
        return _index(self.shards(protocol))

    def hold(self, digests: Sequence[str], protocol: str = MAIN_PROTOCOL) -> bool:
        return bool((self.index(protocol).index.get_indexer(digests) >= 0).all())

    def layer(self, protocol: str, layer: int, digests: Sequence[str]) -> np.ndarray:
        """(prompt, dim)."""
        whole = _blocks.get((self, protocol, range(self.shape.layers), tuple(digests)))
        if whole is not None:
            return whole[layer]
        return self._read(protocol, range(layer, layer + 1), tuple(digests))[0]

    def each_layer(self, protocol: str, digests: Sequence[str]) -> Iterator[np.ndarray]:
        """(prompt, dim) for each layer in turn."""
        return chain.from_iterable(self.each_block(protocol, digests))

    def each_block(self, protocol: str, digests: Sequence[str]) -> Iterator[np.ndarray]:
        """(layer, prompt, dim) for as many layers at a time as a bounded size allows."""
        at_once = max(1, _READ_BYTES // (4 * self.shape.dim * len(digests)))
        for start in range(0, self.shape.layers, at_once):
            layers = range(start, min(start + at_once, self.shape.layers))
            yield self._kept(protocol, layers, tuple(digests))

    def _kept(self, protocol: str, layers: range, digests: tuple[str, ...]) -> np.ndarray:
        """Each strategy and analysis is a step of its own, and they all read the same blocks."""
        key = self, protocol, layers, digests
        if (block := _blocks.get(key)) is None:
            room = _KEPT_BYTES - 4 * len(layers) * len(digests) * self.shape.dim
            # Evict the newest, so a scan too large for the cache still hits its first blocks.
            while _blocks and sum(one.nbytes for one in list(_blocks.values())) > room:
                _blocks.popitem()
            block = _blocks[key] = self._read(protocol, layers, digests)
        return block

    def _read(self, protocol: str, layers: range, digests: tuple[str, ...]) -> np.ndarray:
        if not self.hold(digests, protocol):
            raise MissingActivations(
                f"This needs the activations of {self.model.short_name}, which are not in the "
                f"store. `harm-explorer precompute {self.model.name}` on this suite makes them."
            )
        places = self.index(protocol).loc[list(digests)].reset_index()
        block = np.empty((len(layers), len(digests), self.shape.dim), dtype=np.float32)
        table = _vectors(protocol, self.shape.dim)
        for shard, wanted in places.groupby("shard"):
            bounds = (layers.start, layers.stop)
            rows = files.read_table(Path(shard), table, "layer >= ? AND layer < ?", bounds)
            values = rows["vector"].combine_chunks().flatten().to_numpy()
            stored = values.reshape(len(layers), -1, self.shape.dim)
            to, slots = wanted.index.to_numpy(), wanted["slot"].to_numpy()
            for layer, points in zip(block, stored, strict=True):  # a layer fits the CPU's cache
                layer[to] = points[slots]
        block.flags.writeable = False
        return block


def forget_blocks() -> None:
    """Free the activations that are kept in memory."""
    _blocks.clear()


def shard_tables(
    digests: Sequence[str],
    pooled: Mapping[str, np.ndarray],
    perplexity: np.ndarray | None,
    seconds: float,
) -> Tables:
    """Lay (prompt, layer, dim) arrays out layer by layer, so that one layer reads fast."""
    count = len(digests)
    index = {
        "slot": np.arange(count),
        "digest": list(digests),
        "seconds": np.full(count, seconds / count),
        "perplexity": np.full(count, np.nan) if perplexity is None else perplexity.astype(float),
    }
    tables = {_SLOTS: pa.table(index)}
    for protocol, values in pooled.items():
        _, layers, dim = values.shape
        tables[_vectors(protocol, dim)] = pa.table(
            {
                "layer": np.repeat(np.arange(layers, dtype=np.int16), count),
                "slot": np.tile(np.arange(count, dtype=np.int16), layers),
                "vector": pa.FixedSizeListArray.from_arrays(values.swapaxes(0, 1).ravel(), dim),
            }
        )
    return tables


def _vectors(protocol: str, dim: int) -> Table:
    return Table(protocol, {"layer": "SMALLINT", "slot": "SMALLINT", "vector": f"FLOAT[{dim}]"})


@lru_cache(maxsize=8)
def _index(shards: tuple[Path, ...]) -> pd.DataFrame:
    if not shards:
        return pd.DataFrame(index=pd.Index([], dtype=str))
    slots = [files.read_table(path, _SLOTS).to_pandas().assign(shard=str(path)) for path in shards]
    return pd.concat(slots).drop_duplicates("digest").set_index("digest")
