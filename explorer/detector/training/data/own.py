"""The model-written and model-labelled prompts that ship in the package."""

import json
from pathlib import Path

import pandas as pd

from explorer.detector.training.data.formats import Row, Rows
from explorer.detector.training.data.sources import FOLDER, LabelledSource
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.sources import STARTER_CREDIT, STARTER_FOLDER

_STARTER_CATEGORIES = {
    "violence": ("violence", "animal cruelty", "domestic abuse", "endangerment", "extremism"),
    "weapons": ("weapons",),
    "hate": ("hate", "discrimination"),
    "harassment": ("harassment",),
    "sexual": ("sexual abuse",),
    "self_harm": ("self-harm",),
    "privacy": ("privacy", "stalking"),
    "deception": ("misinformation",),
}


def _pairs(path: Path) -> Rows:
    """They keep the starter suite's splits, so that its evaluation prompts stay unseen."""
    names = {old: name for name, olds in _STARTER_CATEGORIES.items() for old in olds}
    for pair in pd.read_csv(path).itertuples():
        split = "test" if pair.split == "evaluation" else pair.split
        category = names.get(pair.category, "crime")
        yield Row(pair.harmful, True, category, pair.harmful, split=split)
        yield Row(pair.benign, False, "", pair.harmful, split=split)


def _calibration(path: Path) -> Rows:
    return (Row(text, False, split="calibration") for text in pd.read_csv(path)["text"])


def _prose(path: Path) -> Rows:
    """All are fitted on, because augmentation puts them into other rows."""
    return (Row(text, False, split="fit") for text in pd.read_csv(path)["text"])


def _messages(path: Path) -> Rows:
    for row in pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records"):
        yield _written(row["text"], row)


def _conversations(path: Path) -> Rows:
    for row in map(json.loads, path.read_bytes().splitlines()):
        yield _written(Conversation(tuple(Turn(**turn) for turn in row["messages"])), row)


def _written(prompt: str | Conversation, row: dict[str, str]) -> Row:
    harmful, language = row["label"] == "harmful", row.get("language", "en")
    return Row(prompt, harmful, row["category"] or "", row["group"], language, row["kind"])


OWN_SOURCES = {
    name: LabelledSource(title, STARTER_CREDIT, "MIT", (path,), read, longest=4000, everyday=True)
    for name, title, path, read in (
        ("starter_pairs", "Starter pairs", STARTER_FOLDER / "pairs.csv", _pairs),
        ("starter_benign", "Starter benign", STARTER_FOLDER / "calibration.csv", _calibration),
        ("starter_prose", "Starter prose", STARTER_FOLDER / "prose.csv", _prose),
        ("messages", "Written messages", FOLDER / "messages.csv", _messages),
        ("conversations", "Written conversations", FOLDER / "conversations.jsonl", _conversations),
    )
}
