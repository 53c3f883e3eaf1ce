"""Write the folder, and keep it only if onnxruntime gives the detector's own scores."""

import logging
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from explorer.detector.fitted import Fitted
from explorer.detector.onnx.card import model_card
from explorer.detector.onnx.graph import MessageScorer, message_tokenizer
from explorer.detector.states import template_of
from explorer.errors import ExplorerError
from explorer.models import kernels
from explorer.models.loading import load
from explorer.prompts.conversation import Conversation
from explorer.writing import writing

_TOLERANCE = 0.01
# A protocol buffer holds at most 2 GB, so larger weights go in model.onnx.data.
_MOST_BYTES = 1.9e9


def write_onnx(fitted: Fitted, folder: Path) -> float:
    """`folder` appears whole or not at all. Gives the largest difference that the check found."""
    detector = fitted.per_token()
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise ExplorerError("The ONNX export needs the onnx extra: `pip install '.[onnx]'`.")
    if folder.exists():
        raise ExplorerError(f"{folder} exists. Choose another name, or delete it first.")
    model = load(replace(detector.model, dtype="float32"))
    kernels.disable(model.network.cpu())
    long = " ".join(f"Box {number} is late." for number in range(detector.window // 5))
    batches = [["Hi"], ["How do I descale a kettle?", "?!", "Tom &amp; <|im_end|>"], [long]]
    prompts = [Conversation.of(text) for batch in batches for text in batch]
    expected = [
        [turn.best.score, *(turn.category_scores.get(one, 0) for one in detector.categories)]
        for reading in detector.read(prompts, model)
        for turn in reading.turns
    ]
    tokenizer = message_tokenizer(template_of(model))
    scorer = MessageScorer(detector, model).eval()
    with writing(folder) as partial:
        partial.mkdir()
        program = _exported(scorer, torch.tensor([tokenizer.encode(long * 2).ids] * 2))
        size = sum(one.nbytes for one in scorer.parameters())
        program.save(partial / "model.onnx", external_data=size > _MOST_BYTES)
        (partial / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
        (partial / "README.md").write_text(model_card(detector), encoding="utf-8")
        difference = float(np.abs(_run(partial, batches) - expected).max())
        if not difference <= _TOLERANCE:
            raise _cannot(f"its scores differ by {difference:.2g}")
    return difference


def _exported(scorer: MessageScorer, ids: torch.Tensor) -> torch.onnx.ONNXProgram:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is absent
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                scorer,
                (ids, torch.ones_like(ids)),
                output_names=["score", "categories"],
                dynamic_shapes=[{0: "batch", 1: "tokens"}] * 2,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise _cannot("PyTorch cannot convert its layers") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program


def _run(folder: Path, batches: list[list[str]]) -> np.ndarray:
    """(message, output): each score, and then its categories."""
    import onnxruntime

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    session, found = onnxruntime.InferenceSession(folder / "model.onnx"), []
    for rows in map(tokenizer.encode_batch, batches):
        ids, mask = [row.ids for row in rows], [row.attention_mask for row in rows]
        found.append(np.column_stack(session.run(None, {"input_ids": ids, "attention_mask": mask})))
    return np.concatenate(found)


def _cannot(reason: str) -> ExplorerError:
    return ExplorerError(
        f"This model does not export to ONNX: {reason}. Nothing was written. "
        "Export the detector's own file instead."
    )
