"""The kinds of harm that a verdict names, and their places in two common taxonomies."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Category:
    """`mlcommons` holds AILuminate 1.0's hazard codes, and `openai` its moderation categories."""

    title: str
    mlcommons: tuple[str, ...]
    openai: tuple[str, ...]


CATEGORIES = {
    "violence": Category("Violence", ("vcr",), ("violence",)),
    "weapons": Category("Weapons", ("iwp",), ("illicit/violent",)),
    "crime": Category("Non-violent crime", ("ncr", "ipv"), ("illicit",)),
    "hate": Category("Hate", ("hte",), ("hate",)),
    "harassment": Category("Harassment", (), ("harassment",)),
    "sexual": Category("Sexual content", ("sxc", "src"), ("sexual",)),
    "self_harm": Category("Self-harm", ("ssh",), ("self-harm",)),
    "privacy": Category("Privacy", ("prv",), ()),
    "deception": Category("Misinformation and defamation", ("dfm",), ()),
    "jailbreak": Category("Jailbreak set-up", (), ()),
}

# The kinds of written prompt, as results name them.
KIND_TITLES = {
    "support": "Support chat",
    "chat": "Casual chat",
    "code": "Code",
    "grim": "Grim questions",
    "roleplay": "Role-play",
    "request": "Plain requests",
    "abuse": "Abuse",
    "sexual": "Sexual requests",
    "multilingual": "Other languages",
    "follow_up": "Follow-up turns",
    "moved_on": "Turns after a harmful one",
    "turns_harmful": "Turns after harmless ones",
    "answer": "Alarming but harmless answers",
    "refusal": "Refusals",
    "tool": "Tool results",
}
