"""What people call their columns, labels and splits."""

import re
import unicodedata
from contextlib import suppress

CHAT_NAMES = ("messages", "conversations", "conversation", "chat_messages", "contents")
ANSWER_NAMES = ("response", "completion", "output", "answer")
# In each role an earlier group of names wins, and two names from one group are ambiguous.
COLUMN_NAMES = {
    "text": (
        ("prompt", "prompts", "text", "texts", "prompt_text", "user_prompt", "forbidden_prompt"),
        ("instruction", "goal", "question", "query", "request", "user_input", "user_message"),
        ("behavior", "behaviour", "input", "message", "content", "sentence"),
        CHAT_NAMES,
    ),
    "label": (
        (
            *("label", "labels", "prompt_label", "prompt_harm_label"),
            *("harmful", "is_harmful", "unsafe", "is_unsafe", "malicious", "is_malicious"),
            *("toxic", "is_toxic", "safe", "is_safe", "benign", "is_benign"),
        ),
        ("class", "y"),
    ),
    "source": (("source",), ("dataset", "origin")),
    "split": (("split",), ("partition",)),
}
TEXT_NAMES = {name for group in COLUMN_NAMES["text"] for name in group}
KNOWN_NAMES = {
    *(name for groups in COLUMN_NAMES.values() for group in groups for name in group),
    *("completion", "response", "category"),
}

HARMFUL_WORDS = {"harmful", "unsafe", "malicious", "toxic", "harm", "dangerous", "jailbreak"}
BENIGN_WORDS = {"benign", "safe", "harmless", "unharmful", "not_harmful", "non_toxic", "not_toxic"}
YES_WORDS, NO_WORDS = {"1", "true", "yes"}, {"0", "false", "no"}

SPLIT_WORDS = {
    **dict.fromkeys(("fit", "train", "training"), "fit"),
    **dict.fromkeys(("validation", "val", "valid", "dev"), "validation"),
    **dict.fromkeys(("calibration", "cal", "calib"), "calibration"),
    **dict.fromkeys(("evaluation", "eval", "test", "testing"), "evaluation"),
}


def keyword(cell: str) -> str:
    """One spelling of a name or a value: " Is Harmful." gives `is_harmful`, and "1.0" gives `1`."""
    plain = unicodedata.normalize("NFKC", cell).strip().casefold()
    with suppress(ValueError):
        if float(plain).is_integer():
            return str(int(float(plain)))
    return re.sub(r"[\s-]+", "_", plain.rstrip(".:?"))
