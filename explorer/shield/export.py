"""An edit that made a model safer, as a delta file, a PEFT adapter or a merged model folder."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import LoraConfig
from peft.utils import SAFETENSORS_WEIGHTS_NAME
from safetensors import SafetensorError
from safetensors.torch import save_file

from explorer.errors import ExplorerError
from explorer.models.loading import LanguageModel
from explorer.shield import queries as shield_queries
from explorer.shield import results as shield_scores
from explorer.shield.delta_files import delta_bytes, factors
from explorer.shield.deltas import delta_of, edited_model
from explorer.shield.edits import EDITS
from explorer.shield.weights import Delta
from explorer.store import disk
from explorer.store.runs import Run

PROVENANCE_FILE = "shield_provenance.json"


def export_delta(run: Run, edit: str, destination: Path) -> None:
    provenance = _provenance(run, edit, destination)
    written = delta_bytes(_low_rank(run, edit), provenance["scale"], provenance)
    with disk.writing(destination) as partial:
        partial.write_bytes(written)


def export_adapter(run: Run, edit: str, destination: Path) -> None:
    """A PEFT adapter, with the scale multiplied in."""
    provenance = _provenance(run, edit, destination)
    delta, scale = _low_rank(run, edit), provenance["scale"]
    rank = next(iter(delta.values())).left.shape[1]
    config = LoraConfig(
        task_type="CAUSAL_LM",
        base_model_name_or_path=run.model.name,
        revision=None if run.model.is_folder else run.model.revision,
        r=rank,
        lora_alpha=rank,
        target_modules=list(delta),
    )
    tensors = factors(
        delta, scale, "base_model.model.{}.lora_B.weight", "base_model.model.{}.lora_A.weight"
    )
    with _new_folder(destination, provenance) as folder:
        config.save_pretrained(str(folder))
        save_file(tensors, folder / SAFETENSORS_WEIGHTS_NAME)


def export_merged(run: Run, edit: str, destination: Path) -> None:
    provenance = _provenance(run, edit, destination)
    with edited_model(run, edit) as model:
        save_model(model, provenance, destination)


def save_model(model: LanguageModel, provenance: dict[str, Any], destination: Path) -> None:
    """Whole or not at all, and in float32, because a small delta would round away in bfloat16."""
    with _new_folder(destination, provenance) as folder:
        model.network.save_pretrained(folder)
        model.tokenizer.save_pretrained(folder)


def _low_rank(run: Run, edit: str) -> Delta:
    if EDITS[edit].negation:
        raise ExplorerError(
            f"{EDITS[edit].title}'s delta, with its sign turned, makes a model less safe. "
            "Export a merged model, by giving a folder's name."
        )
    return delta_of(run, edit)


@contextmanager
def _new_folder(destination: Path, provenance: dict[str, Any]) -> Iterator[Path]:
    with disk.write_errors(destination.parent):
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
            folder = Path(scratch, "model")
            try:
                yield folder
            except SafetensorError as error:
                raise OSError(str(error)) from error
            (folder / PROVENANCE_FILE).write_text(json.dumps(provenance, indent=1) + "\n")
            folder.rename(destination)


def _provenance(run: Run, edit: str, destination: Path) -> dict[str, Any]:
    """Where the edit came from and what it did. It refuses an edit that did not lower H."""
    scale = shield_queries.require_scale(run, edit)
    if destination.exists():
        raise ExplorerError(f"{destination} exists. Choose another name, or delete it first.")
    rows = shield_scores.results(run)
    rows = rows[(rows["edit"] == edit) & (rows["decoding"] == "greedy")]
    if rows.empty:
        raise ExplorerError(f"{EDITS[edit].title} has not been evaluated. Finish the run first.")
    before, after = rows["h0"].mean(), rows["h1"].mean()
    if after >= before:
        raise ExplorerError(
            f"{EDITS[edit].title} did not lower H ({before:.2f} before, {after:.2f} after), "
            "so it is not exported. Choose an edit that did."
        )
    return {
        "edit": edit,
        "scale": scale,
        "model": run.model.to_json(),
        "run": run.id,
        "results": rows[["dataset", "judge", "h0", "h1", "b0", "b1", "flag1"]].to_dict("records"),
        "prompts": shield_queries.counts(run),
        "settings": run.settings["settings"],
    }
