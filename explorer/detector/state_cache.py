"""Activations of public and built-in text, kept on disk so that the model reads each window once.

A user's own text is never kept here, because a token's activations give the token away.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from explorer.detector.states import ConversationReader
from explorer.digests import key_of
from explorer.models.protocols import Encoded
from explorer.pipeline.execution import Progress, silent
from explorer.writing import writing

_SHARD_TOKENS = 16384


@dataclass(frozen=True, eq=False)
class CachingReader(ConversationReader):
    """Its activations are float16, mapped from their files. Deleting any of those is safe."""

    folder: Path
    progress: Progress = silent
    doing: str = "Reading"

    @classmethod
    def over(
        cls, reader: ConversationReader, store: Path, progress: Progress = silent, doing: str = ""
    ) -> "CachingReader":
        """The files lie among the model's activations, where `prune` finds them."""
        folder = store / "activations" / reader.model.spec.key / "detector" / key_of(reader.layers)
        return cls(reader.model, reader.layers, reader.window, folder, progress, doing)

    def read_windows(self, windows: Sequence[Encoded]) -> Iterator[Tensor]:
        keys = [key_of(window.ids, window.start) for window in windows]
        known: dict[str, Tensor] = {}
        for path in self.folder.glob("*.safetensors"):
            with suppress(OSError, SafetensorError):  # a damaged shard's windows are read again
                known |= load_file(path)
        missing = {key: one for key, one in zip(keys, windows, strict=True) if key not in known}
        total, done = sum(one.stop - one.start for one in missing.values()), 0
        shard: dict[str, Tensor] = {}
        for key, states in zip(missing, super().read_windows([*missing.values()]), strict=True):
            shard[key], before, done = states.half(), done, done + len(states)
            self.progress(done / total, self.doing)
            if done == total or done // _SHARD_TOKENS > before // _SHARD_TOKENS:
                known |= load_file(self._stored(shard))
                shard = {}
        return map(known.__getitem__, keys)

    def _stored(self, shard: dict[str, Tensor]) -> Path:
        # Two jobs may read the same windows at once, so each shard has a name of its own.
        path = self.folder / f"{uuid.uuid4().hex}.safetensors"
        with writing(path, SafetensorError) as partial:
            save_file(shard, partial)
        return path
