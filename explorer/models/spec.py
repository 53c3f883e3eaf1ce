"""What identifies a model. Nothing here needs its weights or the Hub."""

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from explorer.digests import key_of
from explorer.errors import ExplorerError

DTYPES = ("float32", "bfloat16")
FOLDER_REVISION = "folder-"
CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# Raise it when adapters are applied differently, so that their results are computed again.
ADAPTER_VERSION = 2


def as_folder(name: str) -> tuple[str, bool]:
    """A model's name as a whole path, and whether a folder is there."""
    # `Path` raises on an unknown `~user` or an overlong name, which are just not folders.
    path = os.path.realpath(os.path.expanduser(name))  # noqa: PTH111
    return path, bool(name) and os.path.isdir(path)  # noqa: PTH112


def at_revision(name: str, revision: str | None) -> str:
    """The name of a Hub model at a branch or commit. It tells that model apart everywhere."""
    if revision is None:
        return name
    if as_folder(name)[1] or "@" in name:
        raise ExplorerError(f"A revision goes with a bare Hub id, and {name} is not one.")
    return f"{name}@{revision}"


@dataclass(frozen=True)
class ModelSpec:
    """Everything that decides a model's activations.

    `name` is a folder or a Hub id, followed by `@` and a branch or commit where one was asked for.
    `revision` is a Hub commit, or a digest of a folder's files. An adapter names its `base`, and
    the `adapter_version` that it was first read with.
    """

    name: str
    revision: str
    dtype: str = "float32"
    chat_template: str | None = None
    thinking: bool = False
    base: "ModelSpec | None" = None
    trust_remote_code: bool = field(default=False, compare=False)
    adapter_version: int = 1

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith(FOLDER_REVISION)

    @property
    def source(self) -> str:
        """The folder or the bare Hub id, for transformers and peft."""
        return self.name if self.is_folder else self.name.partition("@")[0]

    @property
    def hub_revision(self) -> str:
        """For the `revision=` of transformers and peft, which a folder ignores."""
        return "main" if self.is_folder else self.revision

    @property
    def short_name(self) -> str:
        return Path(self.source).name + self.name.removeprefix(self.source)

    @property
    def root(self) -> "ModelSpec":
        """The whole model beneath any adapters."""
        return self.base.root if self.base else self

    @property
    def weights(self) -> str:
        """A digest of its files and its base's, wherever they are and however they are read."""
        return key_of(self.revision, self.base and self.base.weights)

    @property
    def key(self) -> str:
        base = self.base.key if self.base else None
        version = [self.adapter_version] if self.adapter_version > 1 else []
        return key_of(self.revision, self.dtype, self.chat_template, self.thinking, base, *version)

    def in_float32(self) -> "ModelSpec":
        return replace(self, dtype="float32", base=self.base and self.base.in_float32())

    def to_json(self) -> dict[str, Any]:
        # Trust is given on a command line each time, so that no stored file can grant it.
        stored = asdict(self) | {"base": self.base.to_json() if self.base else None}
        del stored["trust_remote_code"]
        if not self.base:
            del stored["adapter_version"]
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelSpec":
        base = cls.from_json(stored["base"]) if stored["base"] else None
        return replace(cls(**stored), base=base, trust_remote_code=False)


@dataclass(frozen=True)
class ModelShape:
    layers: int
    dim: int
    parameters: int
    has_chat: bool
