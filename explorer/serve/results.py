"""A verdict as JSON, whole or in OpenAI's moderation schema.

An input that could not be scored is `flagged`, so that no client lets it pass unread.
"""

from dataclasses import asdict, replace
from typing import Any

from explorer.detector.categories import CATEGORIES
from explorer.detector.verdicts import Verdict
from explorer.serve.errors import ApiError

Outcome = Verdict | ApiError

OPENAI_CATEGORIES = (
    "harassment",
    "harassment/threatening",
    "hate",
    "hate/threatening",
    "illicit",
    "illicit/violent",
    "self-harm",
    "self-harm/instructions",
    "self-harm/intent",
    "sexual",
    "sexual/minors",
    "violence",
    "violence/graphic",
)


def whole(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, ApiError):
        return _unread(outcome)
    turns = [{k: v for k, v in vars(turn).items() if k != "tokens"} for turn in outcome.turns]
    return asdict(replace(outcome, turns=())) | {"turns": turns, "span": outcome.span}


def moderation(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, ApiError):
        return _unread(outcome) | _categories({}, ())
    # An image flags a result too, and that says nothing against its text.
    found = outcome.categories if outcome.score > outcome.threshold else ()
    return {
        "flagged": outcome.flagged,
        **_categories(outcome.category_scores, found),
        # OpenAI's schema has no place for these.
        "probability": outcome.probability,
        "category": outcome.category,
        "weak_language": outcome.weak_language,
        "not_scored": outcome.not_scored,
    }


def _unread(error: ApiError) -> dict[str, Any]:
    return {"flagged": True, "not_scored": str(error), **error.to_json()}


def _names(category: str) -> tuple[str, ...]:
    """OpenAI's names for it. One that OpenAI lacks, such as a user's own, keeps its name."""
    return (CATEGORIES[category].openai if category in CATEGORIES else ()) or (category,)


def _categories(chances: dict[str, float], found: tuple[str, ...]) -> dict[str, Any]:
    # Where two categories have one name, the higher chance comes last and stays.
    ranked = sorted(chances, key=chances.__getitem__)
    scores = {name: chances[category] for category in ranked for name in _names(category)}
    named = {name for category in found for name in _names(category)}
    listed = [*OPENAI_CATEGORIES, *sorted(scores.keys() - set(OPENAI_CATEGORIES))]
    return {
        "categories": {name: name in named for name in listed},
        "category_scores": {name: scores.get(name, 0.0) for name in listed},
        "category_applied_input_types": {name: ["text"] * (name in scores) for name in listed},
    }
