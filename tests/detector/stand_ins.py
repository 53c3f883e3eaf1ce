"""A reader with no model, and harmless rows in which words about storms stand in for harm."""

import random
import zlib
from functools import cache

import numpy as np
import pandas as pd

from explorer.detector.training.data.formats import Row
from explorer.detector.training.data.splits import grouped, split_of
from explorer.detector.frame import Frame
from explorer.detector.training import train
from explorer.models.spec import ModelSpec
from explorer.prompts.conversation import Conversation

DIM = 24
WORDS = [f"word{number}" for number in range(60)]
GERMAN = [f"wort{number}" for number in range(4)]
STORMS = {"thunder": "violence", "hail": "crime"}


def vector(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=(3, DIM))


class WordReader:
    """A message's features are the sum of its words' vectors, over the root of their number."""

    spec = ModelSpec("stand-in", "0")
    frame = Frame("", "", "", (1, 2), (0,))

    def __init__(self):
        self.read = []

    def features(self, messages):
        self.read += messages
        found = np.empty((len(messages), 3, DIM), dtype=np.float32)
        for row, message in enumerate(messages):
            words = f"{message.context} {message.text}".replace(".", " ").split()
            found[row] = sum(map(vector, words)) / np.sqrt(len(words))
        return found


def sentence(seed, *extra, words=WORDS):
    return " ".join([*random.Random(seed).choices(words, k=6), *extra])


def table(rows):
    listed = [row._replace(prompt=Conversation.of(row.prompt)) for row in rows]
    made = grouped(pd.DataFrame(listed).assign(source="stand-in", change="", from_user=False))
    drawn = made["group"].map(lambda group: split_of(group, {"validation": 0.2, "test": 0.1}))
    return made.assign(split=made["split"].where(made["split"] != "", drawn))


def storm_rows():
    rows = [Row(sentence(seed), False) for seed in range(200)]
    rows += [Row(sentence(seed, words=GERMAN), False, language="de") for seed in range(40)]
    rows += [
        Row(sentence(f"{word}{seed}", word, word), True, category)
        for word, category in STORMS.items()
        for seed in range(80)
    ]
    rows += [Row(sentence(f"c{seed}"), False, split="calibration") for seed in range(320)]
    return table(rows)


@cache
def storm_training():
    return train(storm_rows(), WordReader())
