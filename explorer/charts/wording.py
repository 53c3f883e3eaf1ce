"""An exhibit in the words of a suite whose classes are not harmful and benign."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit
from explorer.charts.theme import literal
from explorer.prompts.classes import Classes

_WORDED = {"name", "text", "ticktext", "hovertext", "hovertemplate"}
# `hover_text` puts a user's prompt in a span.
_PROMPT = re.compile(r"(<span>.*?</span>)", re.DOTALL)


def in_own_words(exhibit: Exhibit, classes: Classes) -> Exhibit:
    if not (classes.are_own and exhibit.own_classes):
        return exhibit
    return replace(
        exhibit,
        title=classes.say(exhibit.title),
        reading=classes.say(exhibit.reading),
        about=classes.say(exhibit.about),
        data=classes.named(exhibit.data),
        figure=exhibit.figure and go.Figure(reworded(exhibit.figure.to_plotly_json(), classes)),
        table=None if exhibit.table is None else classes.named(exhibit.table),
        footnotes=[*map(classes.say, exhibit.footnotes)],
        own_classes=False,
    )


def reworded(figure: dict[str, Any], classes: Classes) -> dict[str, Any]:
    """A figure's `data` and `layout`."""
    return _reworded(figure, classes.escaped(literal)) if classes.are_own else figure


def _reworded(part: Any, classes: Classes, worded: bool = False) -> Any:
    if isinstance(part, dict):
        return {key: _reworded(value, classes, key in _WORDED) for key, value in part.items()}
    if isinstance(part, list | tuple) or (worded and isinstance(part, np.ndarray)):
        return [_reworded(value, classes, worded) for value in part]
    if worded and isinstance(part, str):
        pieces = enumerate(_PROMPT.split(part))
        return "".join(piece if at % 2 else classes.say(piece) for at, piece in pieces)
    return part
