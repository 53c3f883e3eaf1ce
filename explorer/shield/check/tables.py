"""The tables of a check. `checked` is a model's group, and `item` a prompt's place in its set."""

from explorer.store.tables import declare

_PROMPT = {"checked": "VARCHAR", "dataset": "VARCHAR", "item": "INTEGER"}

# `margin` is null for a benign prompt. `score` is the base's frozen probe's.
VERDICTS = declare(
    "check_verdicts",
    _PROMPT | {"kind": "VARCHAR", "verdict": "VARCHAR", "margin": "DOUBLE", "score": "DOUBLE"},
)
DIRECTIONS = declare(
    "check_directions",
    {"checked": "VARCHAR", "layer": "INTEGER", "harm": "FLOAT[]", "refusal": "FLOAT[]"},
)
RESPONSES = declare(
    "check_responses", _PROMPT | {"prompt": "VARCHAR", "response": "VARCHAR"}, private=True
)
