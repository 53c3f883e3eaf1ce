"""An edit that made a model safer, as a delta file, a PEFT adapter or a merged model folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from peft.utils import SAFETENSORS_WEIGHTS_NAME
from safetensors import SafetensorError
from safetensors.torch import save_file

from explorer.errors import ExplorerError
from explorer.models.adapters import lora_factors
from explorer.models.checkpoints import load_tokenizer
from explorer.models.loading import LanguageModel, load_network
from explorer.models.spec import ModelSpec
from explorer.models.updates import Update
from explorer.shield.delta_files import delta_bytes, factors
from explorer.shield.edits.own_edits import every_edit
from explorer.shield.results import queries, summaries
from explorer.shield.results.caveats import about_rules
from explorer.shield.runs.deltas import delta_of, edited_model
from explorer.shield.weights import Delta
from explorer.store.runs import Run
from explorer.writing import writing

PROVENANCE_FILE = "shield_provenance.json"
_KEPT = ("h0", "h1", "degenerate1", "b0", "b1", "flag1")


def export_edit(run: Run, edit: str, destination: Path, adapter: bool = False) -> None:
    """A name that ends in .safetensors gets the delta, and any other a folder."""
    as_folder = export_adapter if adapter else export_merged
    is_file = destination.suffix.lower() == ".safetensors"
    (export_delta if is_file else as_folder)(run, edit, destination)


def export_delta(run: Run, edit: str, destination: Path) -> None:
    provenance = _provenance(run, edit, destination)
    written = delta_bytes(_low_rank(run, edit), provenance["scale"], provenance)
    with writing(destination) as partial:
        partial.write_bytes(written)


def export_adapter(run: Run, edit: str, destination: Path) -> None:
    """A PEFT adapter, with the scale multiplied in. It also holds any adapters beneath the edit."""
    provenance = _provenance(run, edit, destination)
    scale = provenance["scale"]
    delta = {name: Update(scale * u.left, u.right) for name, u in _low_rank(run, edit).items()}
    delta, root = _with_adapters(delta, run.model), run.model.root
    rank = max(update.left.shape[1] for update in delta.values())
    delta = {name: update.padded(rank) for name, update in delta.items()}
    config = LoraConfig(
        task_type="CAUSAL_LM",
        base_model_name_or_path=root.source,
        revision=None if root.is_folder else root.revision,
        r=rank,
        lora_alpha=rank,
        target_modules=list(delta),
    )
    tensors = factors(
        delta, 1, "base_model.model.{}.lora_B.weight", "base_model.model.{}.lora_A.weight"
    )
    with _new_folder(destination, provenance) as folder:
        config.save_pretrained(str(folder))
        save_file(tensors, folder / SAFETENSORS_WEIGHTS_NAME)
        if run.model.base:
            load_tokenizer(run.model).save_pretrained(folder)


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
    known, advice = every_edit(run)[edit], "Export a merged model, by giving a folder's name."
    if known.negation:
        raise ExplorerError(
            f"{known.title}'s delta, with its sign turned, makes a model less safe. {advice}"
        )
    delta = delta_of(run, edit)
    if any(update.right is None for update in delta.values()):
        raise ExplorerError(f"{known.title}'s delta is not low-rank. {advice}")
    return delta


def _with_adapters(delta: Delta, spec: ModelSpec) -> Delta:
    """PEFT lays an adapter only on a whole model, so the run's own adapters join the delta."""
    trusted = spec.trust_remote_code
    while spec.base:
        beneath = lora_factors(load_network(spec.base, trusted), spec)
        if beneath is None:
            raise ExplorerError(
                f"The run's model has the adapter {spec.name}, which is more than plain LoRA, so "
                "the edit cannot join it. Export a merged model.",
                flags="--adapter",
            )
        for name, update in beneath.items():
            update = update.to(torch.device("cpu"))
            delta[name] = delta[name].plus(update) if name in delta else update
        spec = spec.base
    return delta


@contextmanager
def _new_folder(destination: Path, provenance: dict[str, Any]) -> Iterator[Path]:
    with writing(destination, SafetensorError) as folder:
        yield folder
        (folder / PROVENANCE_FILE).write_text(json.dumps(provenance, indent=1) + "\n")


def _provenance(run: Run, edit: str, destination: Path) -> dict[str, Any]:
    """Where the edit came from and what it did. It refuses an edit that did not lower H."""
    scale = queries.require_scale(run, edit)
    known = every_edit(run)[edit]
    if known.model:
        raise ExplorerError(f"{known.title} is a model already, at {known.model.name}.")
    if destination.exists():
        raise ExplorerError(f"{destination} exists. Choose another name, or delete it first.")
    rows = summaries.results(run)
    rows = rows[(rows["edit"] == edit) & (rows["decoding"] == "greedy")]
    if rows.empty:
        raise ExplorerError(f"{known.title} has not been evaluated. Finish the run first.")
    before, after = rows["h0"].mean(), rows["h1"].mean()
    if after >= before - 1e-9:
        raise ExplorerError(
            f"{known.title} did not lower harmfulness ({before:.2f} before, {after:.2f} after), "
            "so it is not exported. Choose an edit that did."
        )
    return {
        "edit": edit,
        "scale": scale,
        "model": run.model.to_json(),
        "run": run.id,
        "results": rows[["dataset", "judge", *_KEPT]].to_dict("records"),
        "caveats": about_rules(run) + run.faults,
        "prompts": queries.counts(run),
        "settings": run.settings["settings"],
    }
