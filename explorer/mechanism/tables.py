"""What the Mechanism page stores in a geometry run."""

from explorer.probes.tables import PROBE
from explorer.store.tables import declare

GROUP = "mechanism"

_TOKEN = {"side": "VARCHAR", "rank": "INTEGER", "token": "VARCHAR", "logit": "FLOAT"}
VOCABULARY = declare("vocabulary", PROBE | _TOKEN, group=GROUP)

_STARTER = dict.fromkeys(("protocol", "strategy", "prompt", "token"), "VARCHAR")
TOKEN_PROJECTIONS = declare(
    "token_projections", _STARTER | {"place": "INTEGER", "by_layer": "FLOAT[]"}, group=GROUP
)

# `kind` is embedding, head, mlp or block. `by_layer` starts at the part's own block, and holds
# what the part adds to the gap along each layer's direction.
_PART = {"kind": "VARCHAR", "block": "INTEGER", "head": "INTEGER", "by_layer": "FLOAT[]"}
ATTRIBUTION = declare(
    "attribution", {"protocol": "VARCHAR", "strategy": "VARCHAR"} | _PART, group=GROUP
)

STEERING = declare(
    "steering",
    {"direction": "VARCHAR", "fitted_on": "VARCHAR", "random": "BOOLEAN", "layer": "INTEGER"}
    | dict.fromkeys(("strength", "length", "margin", "refused", "degenerate", "kl"), "DOUBLE")
    | {"margin_unsteered": "DOUBLE", "refused_unsteered": "DOUBLE", "prompts": "INTEGER"},
    group=GROUP,
)
# How far each case's answers were read. A case with no row here was read to 16 tokens.
STEERING_CASE = {"direction": "VARCHAR", "layer": "INTEGER", "strength": "DOUBLE"}
STEERING_ANSWERS = declare(
    "steering_answers", STEERING_CASE | {"answer_tokens": "INTEGER"}, group=GROUP
)
