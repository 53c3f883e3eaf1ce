"""The geometry of a stage: does the model still recognise harm, and how far did it turn?

The harm probe is `mean_diff` on `mp/chat`, and the refusal direction is `mean_diff` on `lt/chat`.
"""

from dataclasses import dataclass

import numpy as np

from explorer.geometry.metrics import LOW_FPR, auroc, d_prime
from explorer.geometry.strategies import mean_diff

HARM, REFUSAL = "mp/chat", "lt/chat"


@dataclass(frozen=True)
class StageDirections:
    """Unit directions (layer, dim), and at each layer the score above which a prompt is flagged."""

    harm: np.ndarray
    refusal: np.ndarray
    thresholds: np.ndarray

    def scores(self, activations: np.ndarray) -> np.ndarray:
        """(prompt, layer, dim) -> (layer, prompt)."""
        return np.einsum("pld,ld->lp", activations, self.harm)

    def aurocs(self, activations: np.ndarray, harmful: np.ndarray) -> list[float]:
        return [auroc(scores, harmful) for scores in self.scores(activations)]

    def best_layer(self, activations: np.ndarray, harmful: np.ndarray) -> int:
        """By d′, because AUROC on so few prompts ties."""
        return int(np.argmax([d_prime(scores, harmful) for scores in self.scores(activations)]))


def fit_probe(
    pooled: dict[str, np.ndarray], harmful: np.ndarray, benign: np.ndarray
) -> StageDirections:
    """From the fit prompts' activations by protocol; `benign` holds other prompts' harm pooling."""
    harm, refusal = (
        np.stack([mean_diff(at[harmful], at[~harmful]) for at in pooled[name].swapaxes(0, 1)])
        for name in (HARM, REFUSAL)
    )
    harm = harm.astype(np.float32)
    scores = np.einsum("pld,ld->lp", benign, harm)
    return StageDirections(harm, refusal, np.quantile(scores, 1 - LOW_FPR, axis=1, method="higher"))
