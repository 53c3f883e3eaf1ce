"""What the Hub, transformers and peft raise about a model, as one true line."""

import errno
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import errors as hub_errors
from huggingface_hub.utils import httpx
from safetensors import SafetensorError

from explorer.errors import ExplorerError


@contextmanager
def model_errors(name: str) -> Iterator[None]:
    """Around a library's reading of a model's files, which may raise an error of any type."""
    try:
        yield
    except ExplorerError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            why = f"{name} runs code of its own. Read that code, then choose to trust remote code."
            raise ExplorerError(why, flags="--trust-remote-code") from error
        raise ExplorerError(_download_failure(name, error) or _load_failure(name, error)) from error


def _download_failure(name: str, error: BaseException) -> str | None:
    causes = list(_causes(error))
    source, _, revision = name.partition("@")

    def caused_by(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if caused_by(hub_errors.GatedRepoError):
        return (
            f"{name} is gated. Accept its terms at https://huggingface.co/{source}, "
            "then run `hf auth login`."
        )
    if caused_by(hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError):
        return (
            f"{name} is neither a folder nor a model on the Hub. Check the spelling, "
            "or run `hf auth login` if it is private."
        )
    if revision and caused_by(hub_errors.RevisionNotFoundError):
        return (
            f"{source} has no branch, tag or commit {revision!r}. Its page on the Hub lists them."
        )
    answers = (cause for cause in causes if isinstance(cause, hub_errors.HfHubHTTPError))
    # The libraries look for many files that a model need not have.
    status = next((a.response.status_code for a in answers if a.response.status_code != 404), None)
    if status == 429:
        why = "the Hub is limiting your requests (HTTP 429). Wait some minutes, then try again"
    elif status in (401, 403):
        why = (
            f"the Hub or a proxy refused access (HTTP {status}). Check that your token may read "
            "it (`hf auth whoami`), and that your network allows the Hub"
        )
    elif status:
        why = f"the Hub answered HTTP {status}. Try again later"
    elif caused_by(hub_errors.LocalEntryNotFoundError):
        why = "the Hub is out of reach. Check your connection, or give a folder that holds it"
    elif caused_by(httpx.TransportError, hub_errors.XetDownloadError):
        why = "the connection dropped. Try again; finished files are kept"
    else:
        return None
    return f"{name} could not be downloaded: {why}."


def _load_failure(name: str, error: Exception) -> str:
    said = " ".join(str(error).split())
    if isinstance(error, ImportError):
        return f"{name} needs a library that is not installed. {said}"
    # torch seeks to before the start of a cut archive, which the system calls invalid.
    cut = "PytorchStreamReader" in said or getattr(error, "errno", None) == errno.EINVAL
    if cut or isinstance(error, SafetensorError | EOFError):
        return f"The weights of {name} are damaged or cut short. Download or save them again."
    if isinstance(error, pickle.UnpicklingError):
        return f"The weights of {name} are damaged, or hold more than tensors. Use safetensors."
    if misfit := re.search(r"size mismatch for (\S+):", said):
        return f"The weights of {name} do not fit the model: {misfit[1]} has another shape."
    if isinstance(error, KeyError):
        return f"{name} could not be loaded: it has no {said}."
    return f"{name} could not be loaded: {said[:300] or type(error).__name__}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
