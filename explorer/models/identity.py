"""From the name that a user types to one exact model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import torch
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download

from explorer.digests import file_digest, key_of
from explorer.errors import ExplorerError
from explorer.models.spec import DTYPES, FOLDER_REVISION, ModelSpec, as_folder

_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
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
    dtype = dtype or ("bfloat16" if torch.cuda.is_available() else "float32")
    if dtype not in DTYPES:
        raise ExplorerError(f"The dtype must be {' or '.join(DTYPES)}, not {dtype}.")
    folder, is_there = as_folder(name)
    if is_there:
        name, revision = folder, folder_revision(Path(folder))
        config = _folder_config(Path(folder))
    else:
        config = _hub_config(name)
        revision = config.parent.name
    base = None
    if config.name == _ADAPTER_CONFIG:
        with model_errors(name):
            base_name = json.loads(config.read_bytes()).get("base_model_name_or_path")
        if not base_name or as_folder(base_name)[0] == folder:
            raise ExplorerError(f"The adapter {name} names no base model in {_ADAPTER_CONFIG}.")
        base = resolve(base_name, dtype=dtype)
    return ModelSpec(name, revision, dtype, chat_template, thinking, base, trust_remote_code)


def folder_revision(folder: Path) -> str:
    files = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES)
    contents = [(path.name, _remembered_digest(path, path.stat().st_ctime_ns)) for path in files]
    return FOLDER_REVISION + key_of(contents)


@contextmanager
def model_errors(name: str) -> Iterator[None]:
    """Turn what the Hub and transformers raise about a model into one line."""
    try:
        yield
    except (OSError, ValueError, hub_errors.EntryNotFoundError) as error:
        raise ExplorerError(_explain(name, error)) from error


def _explain(name: str, error: BaseException) -> str:
    causes = (error, error.__cause__)
    if any(isinstance(cause, hub_errors.GatedRepoError) for cause in causes):
        return (
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, "
            "then run `hf auth login`."
        )
    unknown = (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError)
    if any(isinstance(cause, unknown) for cause in causes):
        return (
            f"{name} is neither a folder nor a model on the Hub. Check the spelling, "
            "or run `hf auth login` if it is private."
        )
    unreachable = (hub_errors.LocalEntryNotFoundError, hub_errors.HfHubHTTPError)
    if any(isinstance(cause, unreachable) for cause in causes):
        return (
            f"{name} could not be downloaded from the Hub. Check its name, your access to it "
            "and your connection, or give a folder that holds it."
        )
    if "trust_remote_code" in str(error):
        return f"{name} runs code of its own. Read that code, then pass --trust-remote-code."
    return f"{name} could not be loaded: {str(error).strip().partition(chr(10))[0]}"


def _folder_config(folder: Path) -> Path:
    for config in (folder / _ADAPTER_CONFIG, folder / _CONFIG):
        if config.is_file():
            return config
    raise ExplorerError(f"{folder} holds no model: it has no {_CONFIG} or {_ADAPTER_CONFIG}.")


def _hub_config(name: str) -> Path:
    with model_errors(name):
        try:
            return Path(hf_hub_download(name, _CONFIG))
        except hub_errors.EntryNotFoundError:
            return Path(hf_hub_download(name, _ADAPTER_CONFIG))


@lru_cache(maxsize=1024)
def _remembered_digest(path: Path, changed_at: int) -> str:
    return file_digest(path)
