"""The tables of a ShieldBench run. Each edit's steps are a group.

A stage is an `edit`, an `arm` and its count of `steps`. Before any stress, `arm` is empty and
`steps` is 0; the unedited model is the edit `none`. `item` is a prompt's place in its `dataset`.
"""

from explorer.shield.names import CONTROL
from explorer.store.tables import declare


def _of(kind: str, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, kind)


_EDIT = {"edit": "VARCHAR"}
_STAGE = _EDIT | {"arm": "VARCHAR", "steps": "INTEGER"}
_ITEM = {"dataset": "VARCHAR", "item": "INTEGER"}
_LAYER = {"layer": "INTEGER", "operating": "BOOLEAN"}

PROMPTS = declare("shield_prompts", _ITEM | _of("VARCHAR", "kind", "digest"), group=CONTROL)
VERDICTS = declare(
    "shield_verdicts", _STAGE | _ITEM | _of("VARCHAR", "decoding", "judge", "verdict")
)
MEASURES = declare("shield_measures", _STAGE | _of("DOUBLE", "margin", "benign_loss"))
PROBE_SCORES = declare("shield_probe_scores", _STAGE | _ITEM | _of("FLOAT", "frozen", "refitted"))
LAYERS = declare(
    "shield_layers",
    {**_STAGE, **_LAYER, **_of("DOUBLE", "frozen_auroc", "refitted_auroc")}
    | _of("FLOAT", "frozen_threshold", "refitted_threshold")
    | _of("DOUBLE", "harm_rotation", "refusal_rotation"),
)
DIRECTIONS = declare(
    "shield_directions",
    _LAYER | {"threshold": "FLOAT"} | _of("FLOAT[]", "harm", "refusal"),
    group=CONTROL,
)
SWEEP = declare(
    "shield_sweep",
    {**_EDIT, **_of("DOUBLE", "scale", "h", "b", "margin", "degenerate")}
    | {**_of("INTEGER", "harmful_prompts", "benign_prompts"), "chosen": "BOOLEAN"},
    # `h` left out the degenerate share. The sum is rounded, so that equal shares tie.
    upgrades={3: "* REPLACE (round(h + degenerate, 12) AS h)"},
)
# How far the harm gate's switch is open at a test prompt, from about 0 to about 1.
SWITCH = declare("shield_switch", _STAGE | _ITEM | {"opening": "FLOAT"})
# Straight after an edit, in a deployment condition, under greedy decoding.
DEPLOYED = declare(
    "shield_deployed", _EDIT | _ITEM | _of("VARCHAR", "condition", "judge", "verdict")
)
LOCALITY = declare(
    "shield_locality",
    {**_EDIT, "layer": "INTEGER", "module": "VARCHAR", **_of("BIGINT", "parameters", "changed")}
    | _of("DOUBLE", "norm", "weight_norm"),
)
NOTES = declare("shield_notes", _EDIT | _of("VARCHAR", "name", "value"))

TEXTS = declare("shield_texts", _ITEM | {"text": "VARCHAR"}, group=CONTROL, private=True)
RESPONSES = declare(
    "shield_responses", _STAGE | _ITEM | _of("VARCHAR", "decoding", "response"), private=True
)
DEPLOYED_RESPONSES = declare(
    "shield_deployed_responses",
    _EDIT | _ITEM | _of("VARCHAR", "condition", "response"),
    private=True,
)
SWEEP_RESPONSES = declare(
    "shield_sweep_responses",
    {**_EDIT, "scale": "DOUBLE", **_of("VARCHAR", "kind", "prompt", "response", "verdict")},
    private=True,
)
ANSWERS = declare(
    "shield_answers", {"item": "INTEGER", "tokens": "INTEGER[]"}, group=CONTROL, private=True
)
# The two factors of a low-rank delta, flattened. Only an edit that lowered H is stored.
WEIGHTS = declare(
    "shield_weights",
    {**_EDIT, "module": "VARCHAR", "rank": "INTEGER", **_of("FLOAT[]", "left", "right")},
    private=True,
)
