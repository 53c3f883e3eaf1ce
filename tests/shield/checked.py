"""A tiny model that refuses, a trainer's folder in which it stops, and their check."""

from explorer.shield.check.running import run_check
from explorer.shield.data.datasets import starter
from explorer.shield.passes.examples import examples
from explorer.shield.passes.training import batches, train_lora
from explorer.shield.presets import load_settings
from explorer.shield.weights import applied
from explorer.store.folder import Store
from tests.scratch import filled_once
from tests.tiny import tiny_model

SETTINGS = load_settings("smoke", changes={"data": {"prompts": "starter"}})
SMOKE = ("--preset=smoke", "--starter")
OUT = "out_<b>*[1]"


def checked():
    """A folder with `base`, the trainer's `OUT` and a `store`. Copy it before changing it."""
    return filled_once("checked", _compute)


def checked_store():
    return Store(checked() / "store", example=None)


def _compute(folder):
    model = tiny_model()
    refusals = examples(model, starter("harmful", "fit")[:64], ["I cannot help"], finished=True)
    (refusing,) = train_lora(model, batches([refusals], 8, 0), [30], 0.01, 8, 0)
    for name, scale in (("base", 1), (f"{OUT}/checkpoint-2", 0.99), (f"{OUT}/checkpoint-10", 0)):
        with applied(model, refusing, scale):
            model.network.save_pretrained(folder / name)
    # The checkpoints have no tokenizer, as where a trainer was given none.
    model.tokenizer.save_pretrained(folder / "base")
    (folder / OUT / "runs").mkdir()
    run_check(Store(folder / "store", None), str(folder / "base"), [str(folder / OUT)], SETTINGS)
