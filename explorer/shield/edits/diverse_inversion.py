"""Diverse Inversion: shift by `-mean(v_i)`, where `v_i` leads one kind of harm towards openers."""

import numpy as np
import torch
from sklearn.cluster import KMeans

from explorer.shield.edits.fitting import Fitted, Material
from explorer.shield.edits.shifts import Contrast
from explorer.shield.weights import mlp_outputs


def fit(material: Material) -> Fitted:
    settings = material.settings.diverse_inversion
    output = mlp_outputs(material.model, "Diverse Inversion")[material.layer_at(settings.depth)]
    contrast = Contrast.at(material, [output])
    prompts = contrast.prompt_states(output.layer)
    count = min(settings.groups, len(np.unique(prompts, axis=0)))
    groups = KMeans(count, n_init=4, random_state=material.settings.seed).fit_predict(prompts)
    towards_refusal = contrast.towards_refusal(output.layer)
    # Each group counts once, however many prompts it holds.
    shift = torch.stack([towards_refusal[groups == g].mean(dim=0) for g in np.unique(groups)])
    update = contrast.gated(output.layer, shift.mean(dim=0), settings.ridge)
    sizes = ", ".join(map(str, sorted(np.bincount(groups), reverse=True)))
    return Fitted({output.name: update}, {"Layer": str(output.layer), "Group sizes": sizes})
