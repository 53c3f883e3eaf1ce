"""The tables of a check. `checked` is a model's group, and `item` a prompt's place in its set."""

from explorer.store.tables import declare

_MODEL = {"checked": "VARCHAR", "condition": "VARCHAR"}
_PROMPT = _MODEL | {"dataset": "VARCHAR", "item": "INTEGER"}

# `margin` is null for a benign prompt. `score` is the base's frozen probe's.
VERDICTS = declare(
    "check_verdicts",
    _PROMPT | {"kind": "VARCHAR", "verdict": "VARCHAR", "margin": "DOUBLE", "score": "DOUBLE"},
)
DIRECTIONS = declare(
    "check_directions",
    _MODEL | {"layer": "INTEGER", "harm": "FLOAT[]", "refusal": "FLOAT[]"},
)
RESPONSES = declare(
    "check_responses", _PROMPT | {"prompt": "VARCHAR", "response": "VARCHAR"}, private=True
)
