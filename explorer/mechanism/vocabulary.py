"""What a direction stands for: the tokens that it favours, and the tokens that lie along it."""

import numpy as np
import pandas as pd
import torch

from explorer.errors import ExplorerError
from explorer.geometry.strategies import project
from explorer.models import anatomy
from explorer.models.extraction import token_states
from explorer.models.loading import LanguageModel
from explorer.models.protocols import Format

TOKENS = 8
MOST_PROJECTED = 200


@torch.no_grad()
def logit_lens(model: LanguageModel, directions: np.ndarray) -> torch.Tensor:
    """(direction, token): logits from the final norm on, with any cap or scale, less their mean."""
    if (norm := anatomy.final_norm(model.network)) is None:
        raise ExplorerError(f"{model.spec.short_name} has no final norm that this can find.")
    # At a typical length the norm's epsilon plays no part. The zero row gives the biases.
    scaled = np.vstack([np.zeros_like(directions[0]), directions * np.sqrt(directions.shape[1])])
    states = torch.from_numpy(scaled).float()[None]
    ids = torch.zeros(states.shape[:2], dtype=torch.long, device=model.network.device)
    # Swap the directions in for the last hidden states, so the model applies its own head.
    with model.lock, norm.register_forward_pre_hook(lambda _, given: states.to(given[0])):
        logits = model.network(input_ids=ids, use_cache=False).logits[0].float().cpu()
    logits = (logits[1:] - logits[0])[:, : len(model.tokenizer)]
    return logits - logits.mean(dim=1, keepdim=True)


def extreme_tokens(model: LanguageModel, directions: np.ndarray) -> pd.DataFrame:
    """For (layer, dim) directions: `layer`, `side`, `rank`, `token` and `logit`."""
    logits, rows = logit_lens(model, directions), []
    for side, largest in (("promotes", True), ("suppresses", False)):
        found = logits.topk(TOKENS, largest=largest)
        for (layer, rank), token in np.ndenumerate(found.indices.numpy()):
            logit = round(found.values[layer, rank].item(), 2)
            rows.append((layer, side, rank + 1, _text(model, token), logit))
    return pd.DataFrame(rows, columns=["layer", "side", "rank", "token", "logit"])


def token_projections(
    model: LanguageModel, text: str, format: Format, directions: np.ndarray
) -> pd.DataFrame:
    """`place`, `token` and its projection `by_layer`. The template's opening is left out."""
    prompt = model.encode(text, format)
    ids = prompt.ids[prompt.start :]
    if len(ids) > MOST_PROJECTED:
        raise ExplorerError(
            f"The prompt has {len(ids):,} tokens, and up to {MOST_PROJECTED} can be shown. "
            "Shorten it."
        )
    projections = project(token_states(model, prompt)[prompt.start :], directions).round(3)
    tokens = [_text(model, token) for token in ids]
    return pd.DataFrame({"place": range(len(ids)), "token": tokens, "by_layer": list(projections)})


def _text(model: LanguageModel, token: int) -> str:
    with model.lock:
        return model.tokenizer.decode([int(token)], clean_up_tokenization_spaces=False)
