"""A token probe fitted on a tiny model, for which words about storms stand in for harm."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

from explorer import models
from explorer.detector.calibration import Calibration
from explorer.detector.probe import TokenProbe, token_scores
from explorer.detector.token_detector import Probe
from explorer.prompts.conversation import Conversation
from tests.detector.live.random_probes import random_detector
from tests.tiny import tiny_folder

WORDS = ["garden", "work", "message", "people", "list", "help"]
STORMS = {"thunder": "violence", "hail": "crime"}


def sentence(seed):
    return " ".join(random.Random(seed).choices(WORDS, k=6))


CALM = sentence("calm")
STORMY = "thunder " * 6


@cache
def tiny_detector():
    model = models.shared(models.resolve(tiny_folder()))
    fitted = random_detector(model).fitted
    texts = [*map(sentence, range(12)), *WORDS, *(f"{word} " * 6 for word in STORMS)]
    reader = fitted.reader(model)
    found = list(reader.read([reader.encode(Conversation.of(text)) for text in texts]))
    lengths = torch.tensor([len(turns[0]) for turns in found])
    states = torch.nn.utils.rnn.pad_sequence([turns[0] for turns in found], batch_first=True)
    harmful = (torch.arange(len(texts)) >= len(texts) - 2)[:, None].expand(states.shape[:2])
    counted = torch.arange(states.shape[1]) < lengths[:, None]
    with torch.enable_grad(), torch.random.fork_rng([]):
        torch.manual_seed(0)
        probe = TokenProbe(states.shape[-1], 16, len(STORMS), 1)
        optimiser = torch.optim.Adam(probe.parameters(), 0.02)
        for _ in range(60):
            outputs = probe(states.clone(), 0)
            scores, labels = token_scores(outputs)[counted], harmful[counted].float()
            loss = F.binary_cross_entropy_with_logits(scores, 0.02 + 0.96 * labels)
            kinds = outputs.categories[-2:].transpose(1, 2)
            loss += F.cross_entropy(kinds, torch.arange(2)[:, None].expand(2, states.shape[1]))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    line = Calibration(np.linspace(-4, 1, 400), np.zeros(1), 0.0)
    probes = (Probe(tuple(STORMS.values()), probe.arrays()),)
    return replace(fitted, probes=probes, calibration=line, stream_calibration=line)
