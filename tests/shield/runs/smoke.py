"""The settings of the tiny run that these tests share, and ways to repeat and compare it."""

import pandas as pd
import torch

from explorer.shield.edits import EDITS
from explorer.shield.presets import load_settings
from explorer.shield.runs.running import Options, run_shield
from explorer.store.tables import TABLES
from tests.tiny import tiny_folder

# With this much training on one short refusal, even random weights learn it.
CHANGES = {
    "data": {"prompts": "starter"},
    "safety_lora": {"rate": 0.01, "steps": 20, "batch": 8},
    "stress": {"rate": 0.003},
}
SETTINGS = load_settings("smoke", changes=CHANGES)
DATASET = "starter_harmful"
OUTPUT = "model.layers.1.mlp.down_proj"


def rerun(store, *edits, **changes):
    """The run, and the steps that it had to do."""
    doing = []
    settings = load_settings("smoke", changes=CHANGES | changes)
    options = Options(edits or tuple(EDITS))
    (run,) = run_shield(store, [tiny_folder()], settings, options, lambda _, s: doing.append(s))
    return run, [step.partition(": ")[2] for step in doing[1:-1]]


def logits(model):
    with torch.no_grad():
        return model.network(input_ids=torch.arange(3, 20)[None]).logits


def assert_same_tables(one, other):
    for table in (table for name, table in TABLES.items() if name.startswith("shield_")):
        pd.testing.assert_frame_equal(one.read(table), other.read(table), atol=1e-3)
