"""A detector trained on a tiny model, for which words about storms stand in for harm."""

from functools import cache

from explorer import models
from explorer.detector.training.data.formats import Row
from explorer.detector.reader import Reader, frame_for
from explorer.detector.training import train
from tests.detector.stand_ins import STORMS, sentence, table
from tests.tiny import tiny_folder

WORDS = ["garden", "work", "message", "people", "list", "help"]
CALM = sentence("calm", words=WORDS)
STORMY = "thunder " * 6


@cache
def tiny_detector(architecture="llama", *, chat=True):
    rows = [Row(sentence(seed, words=WORDS), False) for seed in range(30)]
    rows += [
        Row(f"{WORDS[seed % 6]} {WORDS[seed // 6]} {f'{word} ' * 5}", True, category)
        for word, category in STORMS.items()
        for seed in range(15)
    ]
    rows += [Row(sentence(f"c{n}", words=WORDS), False, split="calibration") for n in range(5)]
    model = models.shared(models.resolve(tiny_folder(architecture, chat=chat)))
    return train(table(rows), Reader(model, frame_for(model))).detector
