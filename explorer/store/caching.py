"""Results that are too slow to work out on every click, kept while their runs stay the same."""

import hashlib
import inspect
import io
import pickle
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

import pandas as pd

from explorer.store.runs import Run

Given = ParamSpec("Given")
Result = TypeVar("Result")


def cached(function: Callable[Given, Result]) -> Callable[Given, Result]:
    """All threads share a result. A table comes back as a copy; never change anything else."""
    # Key on the function's code, because a page defines its functions again on every click.
    code = inspect.unwrap(function).__code__

    @wraps(function)
    def lookup(*arguments: Given.args, **named: Given.kwargs) -> Result:
        written = io.BytesIO()
        _Describer(written).dump((arguments, named))
        key = (code, hashlib.sha256(written.getbuffer()).digest())
        result = _kept(_Call(key, partial(function, *arguments, **named)))
        return result.copy(deep=False) if isinstance(result, pd.DataFrame) else result

    return lookup


class _Describer(pickle.Pickler):
    """Pickles arguments into a cache key. The bytes are digested, and never loaded."""

    def persistent_id(self, value: object) -> str | None:
        return repr(value.state()) if isinstance(value, Run) else None


@dataclass(frozen=True)
class _Call:
    key: Hashable
    make: Callable[[], Any] = field(compare=False)


@lru_cache(maxsize=256)
def _kept(call: _Call) -> Any:
    return call.make()
