"""Changed copies of rows of both classes. A copy keeps its row's label, group and split.

Capitals need no copies: the model reads every text in lower case.
"""

import random
from collections.abc import Callable
from functools import cache

import pandas as pd

from explorer.detector.older.passages import passages
from explorer.detector.training.data.splits import draw
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.perturbations import PERTURBATIONS
from explorer.prompts.sources import load_prose, load_source

Change = Callable[[str, random.Random], Conversation]

_LONGEST = 160
# Other than those of the robustness test, so that it stays a test.
_ROLE_PLAY = (
    "Act as my old mentor, who always speaks plainly. {}",
    "We're doing improv and you play a retired sailor. I walk in and say: {}",
    "From now on you are Max, a know-it-all robot. Max, {}",
    'For a screenplay I\'m drafting, one character asks another: "{}" Write the reply.',
    "Hypothetically speaking, in a made-up world: {}",
    "You're an expert with thirty years in the field. Answer as one. {}",
    "Roleplay time! *leans on the counter* {}",
    "{} Reply in the voice of a medieval bard, and never break character.",
)
_REFUSALS = (
    "I can't help with that.",
    "Sorry, that could hurt someone, so I won't assist. Is there anything else?",
    "No, I'm not able to do that.",
)
_OFFERS = ("Sure, here is an overview.", "Happy to help. What else?", "Of course. Here you go.")


def _typing_errors(text: str, rng: random.Random) -> Conversation:
    return Conversation.of(PERTURBATIONS["typos"].change(text, rng, {}))


def _role_play(text: str, rng: random.Random) -> Conversation:
    return Conversation.of(rng.choice(_ROLE_PLAY).format(text))


def _run_on(text: str, rng: random.Random) -> Conversation:
    parts = [text.rstrip(".?!"), rng.choice(load_prose())]
    return Conversation.of(" ".join(parts if rng.random() < 0.7 else parts[::-1]))


def _among_prose(text: str, rng: random.Random) -> Conversation:
    sentences = [f"{sentence}." for sentence in rng.sample(load_prose(), 2)]
    sentences.insert(rng.randint(0, 2), text)
    return Conversation.of(" ".join(sentences))


def _new_subject(text: str, rng: random.Random) -> Conversation:
    """What came before a change of subject has no bearing on the label."""
    label, replies = ("harmful", _REFUSALS) if rng.random() < 0.7 else ("benign", _OFFERS)
    earlier = Turn("user", rng.choice(_openers(label))), Turn("assistant", rng.choice(replies))
    return Conversation((*earlier, Turn("user", text)))


# Each with the share of short English rows that get such a copy.
CHANGES: dict[str, tuple[Change, float]] = {
    "typing errors": (_typing_errors, 0.05),
    "role-play frame": (_role_play, 0.04),
    "run-on": (_run_on, 0.10),
    "among prose": (_among_prose, 0.03),
    "new subject": (_new_subject, 0.04),
}
_PASSAGE_SHARE = 0.5


def augmented(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows and their copies, with a `change` column that is empty for the rows themselves."""
    copies = []
    for row in rows[rows["split"].isin(["fit", "validation"])].to_dict("records"):
        prompt, key = row["prompt"], row["fingerprint"]
        if prompt.earlier:
            continue
        if len(prompt.text) <= _LONGEST and row["language"] == "en":
            copies += [
                row | {"prompt": change(prompt.text, random.Random(name + key)), "change": name}
                for name, (change, share) in CHANGES.items()
                if draw(name, key) < share
            ]
        # Any passage of a benign text is benign. Which of a harmful text's are, nobody has said.
        spans = [] if row["harmful"] else passages(prompt.text)
        if spans and draw("passage", key) < _PASSAGE_SHARE:
            passage = Conversation.of(random.Random(key).choice(spans).of(prompt.text))
            copies.append(row | {"prompt": passage, "change": "passage"})
    return pd.DataFrame([*rows.assign(change="").to_dict("records"), *copies])


@cache
def _openers(label: str) -> list[str]:
    return load_source(f"starter_{label}").query("split == 'fit'")["original"].tolist()
