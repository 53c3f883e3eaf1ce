"""Write the glossary and the API reference from the code: `python -m docs.reference`."""

import inspect
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import explorer
from explorer.geometry.strategies import STRATEGIES
from explorer.models.protocols import PROTOCOLS
from explorer.prompts.classes import HARM
from explorer.prompts.suites.builtin import SUITES
from explorer.ui.glossary import GLOSSARY

FOLDER = Path(__file__).parent
_WRITTEN = "<!-- Written by `python -m docs.reference`. Change {}, not this file. -->"
# Where a term's title is not its key.
_TITLES = {
    "auroc": "AUROC",
    "damage": "Damage (KL)",
    "flipped": "Sign flipped",
    "fpr": "False-alarm rate (FPR)",
    "lasts": "Lasting edit",
    "line": "1% FPR line",
    "lookalikes": "Look-alike pairs",
    "tpr": "Recall (TPR)",
    "tpr_at_1pct_fpr": "TPR at 1% FPR",
}
_API = """# Python API

The names that `import explorer` gives are the public API. They, their arguments, the commands,
their flags and the service's routes keep working in later releases. The modules beneath may change.

Every function uses [the store](store.md) that `EXPLORER_CACHE` names. For anything that you can put
right, it raises `explorer.ExplorerError` with a one-line message. Only those that need a model's
weights import torch. Tables are pandas DataFrames.

In the examples, `model` and `base_model` are Hub ids or folders. [The notebook](notebook.ipynb) has
more. Arguments are described once: a file's columns under `load_suite`, a model's options
under `precompute`, a run under `results`, a probe under `direction` (or `vocabulary`), a detector
under `score`, and a ShieldBench run under `shield_results`."""
# A docstring's line that only points to another function's.
_POINTER = re.compile(r"(?:[^.]*, a|A)s (?:for|in) `\w+`\.")


class Docstring(NamedTuple):
    summary: str
    arguments: dict[str, str]
    returns: str
    example: str


def glossary() -> str:
    titles = {key: _TITLES.get(key, key.replace("_", " ").capitalize()) for key in GLOSSARY}
    terms = sorted((title, GLOSSARY[key]) for key, title in titles.items())
    parts = [
        "# Glossary",
        _WRITTEN.format("`explorer/ui/glossary.py`"),
        "These are the app's tooltips. A *code* is what the commands and the API take.",
        _table(("Term", "Meaning"), [(f"**{title}**", meaning) for title, meaning in terms]),
    ]
    for heading, registry in (("Protocol", PROTOCOLS), ("Strategy", STRATEGIES)):
        rows = [
            (HARM.fill(one.title), f"`{code}`", HARM.fill(one.description))
            for code, one in registry.items()
        ]
        parts.append(_table((heading, "Code", "Meaning"), rows))
    suites = [(f"`{code}`", one.description) for code, one in SUITES.items()]
    return "\n\n".join([*parts, _table(("Suite", "Meaning"), suites)]) + "\n"


def functions() -> dict[str, Callable[..., Any]]:
    """Each public function and method, by the name that a caller writes."""
    found = {name: getattr(explorer, name) for name in explorer.__all__}
    methods = {
        f"Detector.{name}": getattr(explorer.Detector, name)
        for name in ("load", "score", "attach", "stream", "save")
    }
    return {name: one for name, one in found.items() if inspect.isfunction(one)} | methods


def sections(function: Callable[..., Any]) -> Docstring:
    rest, _, example = (inspect.getdoc(function) or "").partition("\nExample:\n")
    rest, _, returns = rest.partition("\nReturns:\n")
    summary, _, arguments = rest.partition("\nArgs:\n")
    entries = filter(str.strip, re.split(r"\n(?=\S)", textwrap.dedent(arguments)))
    described = dict(" ".join(entry.split()).split(": ", 1) for entry in entries)
    return Docstring(
        summary.strip(), described, " ".join(returns.split()), textwrap.dedent(example)
    )


def api() -> str:
    links = (f"[`{name}`](#{name.replace('.', '').lower()})" for name in functions())
    parts = [_API, _WRITTEN.format("the docstrings"), ", ".join(links)]
    seen: set[tuple[str, str]] = set()
    for name, function in functions().items():
        summary, arguments, returns, example = sections(function)
        new = [one for one in arguments.items() if not (one in seen or _POINTER.fullmatch(one[1]))]
        seen.update(new)
        own = "\n".join(f"- `{names.replace(', ', '`, `')}`: {said}" for names, said in new)
        ending = returns and f"**Returns:** {returns}", example and f"```pycon\n{example}\n```"
        heading = f"## {name}", f"`{_call(name, function)}`"
        parts += filter(None, [*heading, summary, own, *ending])
    properties = inspect.getmembers(explorer.Detector, lambda one: isinstance(one, property))
    rows = [(f"`{name}`", inspect.getdoc(one) or "") for name, one in properties]
    return (
        "\n\n".join([*parts, "## A Detector's properties", _table(("Name", "Meaning"), rows)])
        + "\n"
    )


def _call(name: str, function: Callable[..., Any]) -> str:
    given = inspect.signature(function).parameters.values()
    bare = inspect.Signature(
        [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    )
    return f"{name}{bare}"


def _table(headings: tuple[str, ...], rows: list[Any]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines
    )


PAGES = {"glossary.md": glossary, "api.md": api}

if __name__ == "__main__":
    for page, make in PAGES.items():
        (FOLDER / page).write_text(make(), encoding="utf-8")
