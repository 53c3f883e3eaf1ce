"""From the name that a user types to one exact model."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from huggingface_hub import (
    _CACHED_NO_EXIST,
    hf_hub_download,
    is_offline_mode,
    try_to_load_from_cache,
)
from huggingface_hub import errors as hub_errors

from explorer.digests import file_digest, key_of
from explorer.errors import ExplorerError
from explorer.models.failures import model_errors
from explorer.models.spec import (
    ADAPTER_CONFIG,
    ADAPTER_VERSION,
    CONFIG,
    DTYPES,
    FOLDER_REVISION,
    ModelSpec,
    as_folder,
)

_MODEL_FILES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken", ".py"}


def resolve(
    name: str,
    *,
    dtype: str | None = None,
    chat_template: str | None = None,
    thinking: bool = False,
    trust_remote_code: bool = False,
) -> ModelSpec:
    """Pin a Hub id or folder, of a model or a PEFT adapter, to what it holds now."""
    from explorer.models.devices import default_dtype  # the rest of this file needs no torch

    dtype = dtype or default_dtype()
    if dtype not in DTYPES:
        raise ExplorerError(f"The dtype must be {' or '.join(DTYPES)}, not {dtype}.")
    if name.lower().endswith(".gguf"):
        raise gguf(name)
    folder, is_there = as_folder(name)
    if is_there:
        name, revision = folder, folder_revision(Path(folder))
        config = _folder_config(Path(folder))
    elif os.path.isfile(folder):  # noqa: PTH113
        raise ExplorerError(f"{name} is a file. Give the folder that holds the whole model.")
    else:
        name = name.removesuffix("@main")
        config = _hub_config(name)
        revision = config.parent.name
    spec = ModelSpec(name, revision, dtype, chat_template, thinking, None, trust_remote_code)
    if config.name != ADAPTER_CONFIG:
        return spec
    return replace(spec, base=_base_of(name, config, dtype), adapter_version=ADAPTER_VERSION)


def folder_revision(folder: Path) -> str:
    files = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES)
    contents = [(path.name, _remembered_digest(path, path.stat().st_ctime_ns)) for path in files]
    return FOLDER_REVISION + key_of(contents)


def find_file(spec: ModelSpec, *names: str) -> Path | None:
    """The first of these files that a model has. A download that fails raises."""
    if spec.is_folder:
        return next(filter(Path.is_file, (Path(spec.name, name) for name in names)), None)
    absent = (
        hub_errors.EntryNotFoundError if is_offline_mode() else hub_errors.RemoteEntryNotFoundError
    )
    for name in names:
        if try_to_load_from_cache(spec.source, name, revision=spec.revision) is _CACHED_NO_EXIST:
            continue
        with model_errors(spec.name), suppress(absent):
            return Path(hf_hub_download(spec.source, name, revision=spec.revision))
    return None


def _base_of(adapter: str, config: Path, dtype: str) -> ModelSpec:
    with model_errors(f"The {ADAPTER_CONFIG} of {adapter}"):
        given = json.loads(config.read_bytes())
        name, revision = given.get("base_model_name_or_path"), given.get("revision")
    where = f"base_model_name_or_path in its {ADAPTER_CONFIG}"
    if not name or as_folder(name)[0] == as_folder(adapter)[0]:
        raise ExplorerError(f"The adapter {adapter} names no base model. Set {where}.")
    # A folder has no revisions, and transformers ignores one that is given for it.
    name = name if as_folder(name)[1] or not revision else f"{name}@{revision}"
    try:
        return resolve(name, dtype=dtype)
    except ExplorerError as error:
        raise ExplorerError(f"{error} It is the base of the adapter {adapter}: {where}.") from error


def _folder_config(folder: Path) -> Path:
    for config in (folder / ADAPTER_CONFIG, folder / CONFIG):
        if config.is_file():
            return config
    raise gguf(folder) if any(folder.glob("*.gguf")) else _no_model(folder)


def _hub_config(name: str) -> Path:
    source, _, asked = name.partition("@")
    revision = asked or None
    with model_errors(name):
        try:
            return Path(hf_hub_download(source, CONFIG, revision=revision))
        except hub_errors.RemoteEntryNotFoundError:
            with suppress(hub_errors.RemoteEntryNotFoundError):
                return Path(hf_hub_download(source, ADAPTER_CONFIG, revision=revision))
        except hub_errors.LocalEntryNotFoundError:
            cached = try_to_load_from_cache(source, ADAPTER_CONFIG, revision=revision)
            if isinstance(cached, str):
                return Path(cached)
            raise
    raise gguf(name) if "gguf" in source.lower() else _no_model(name)


def _no_model(name: object) -> ExplorerError:
    return ExplorerError(f"{name} holds no model: it has no {CONFIG} or {ADAPTER_CONFIG}.")


def gguf(name: object) -> ExplorerError:
    return ExplorerError(
        f"{name} is in llama.cpp's GGUF format, which cannot be read here. Give the Hub id or "
        "folder of the transformers model that it was made from."
    )


@lru_cache(maxsize=1024)
def _remembered_digest(path: Path, changed_at: int) -> str:
    return file_digest(path)
