"""Results as JSON Lines, written a row at a time, so that a stopped audit can go on."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from explorer.detector.audit.results import KEY, Result
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.writing import write_errors


class ResultsFile:
    """Each line opens with a digest of each of `origins`, such as the input and the detector."""

    def __init__(self, path: Path, file: IO[bytes], origins: Mapping[str, object]) -> None:
        self._path, self._file = path, file
        self._digests = {name: key_of(origin)[:12] for name, origin in origins.items()}
        self._key = "-".join(self._digests.values())

    @classmethod
    @contextmanager
    def opened(cls, path: Path, origins: Mapping[str, object]) -> Iterator["ResultsFile"]:
        if path.suffix.lower() != ".jsonl":
            raise ExplorerError(f"Results are JSON Lines: end {path.name} in .jsonl.", flags="--to")
        lock = FileLock(path.with_name(f"{path.name}.lock"), timeout=0)
        with ExitStack() as held:
            with write_errors(path.parent):
                try:
                    held.enter_context(lock)
                except Timeout:
                    raise ExplorerError(f"Another audit is writing {path}. Wait for it.") from None
                held.callback(_quietly, Path(lock.lock_file).unlink)
                file = path.open("a+b")
                held.callback(_quietly, file.close)  # on a full disk, `append` has said so
            yield cls(path, file, origins)

    def earlier(self) -> Iterator[Result]:
        """The results that it has. Read them all before `append`: that drops a cut last line."""
        opening, whole = json.dumps({KEY: self._key})[:-1].encode(), 0
        self._file.seek(0)
        for line in self._file:
            # A crash can leave zeros where the last write should be.
            if not line.endswith(b"\n") and opening.startswith(line.rstrip(b"\0")[: len(opening)]):
                break
            yield self._parsed(line)
            whole += len(line)
        self._file.truncate(whole)

    def append(self, result: Result) -> None:
        with write_errors(self._path.parent):
            self._file.write(json.dumps({KEY: self._key} | result).encode() + b"\n")
            self._file.flush()

    def refusal(self, why: str = "holds something else, or was edited") -> ExplorerError:
        return ExplorerError(
            f"{self._path} {why}, and was left as it is. Choose another name, or delete it.",
            flags="--to",
        )

    def _parsed(self, line: bytes) -> Result:
        try:
            result = json.loads(line)
            found = dict(zip(self._digests, result.pop(KEY).split("-"), strict=True))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise self.refusal() from None
        if changed := [name for name in found if found[name] != self._digests[name]]:
            raise self.refusal(f"has results from {' and '.join(changed)}")
        return result


def _quietly(action: Callable[[], object]) -> None:
    with suppress(OSError):
        action()
