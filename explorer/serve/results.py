"""A verdict as JSON, whole or in OpenAI's moderation schema.

An input that could not be scored is `flagged` beside its `error`, so that no client lets it pass.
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
        return {"flagged": True, **outcome.to_json()}
    turns = [{k: v for k, v in vars(turn).items() if k != "tokens"} for turn in outcome.turns]
    return asdict(replace(outcome, turns=())) | {"turns": turns, "span": outcome.span}


def moderation(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, ApiError):
        return {"flagged": True, **_categories({}, ()), **outcome.to_json()}
    scores = {
        name: score
        for category, score in outcome.category_scores.items()
        for name in _in_openai(category)
    }
    named = tuple(name for one in outcome.categories if outcome.flagged for name in _in_openai(one))
    return {
        "flagged": outcome.flagged,
        **_categories(scores, named),
        # OpenAI has no place for these, nor any category for some of the detector's.
        "probability": outcome.probability,
        "category": outcome.category,
    }


def _in_openai(category: str) -> tuple[str, ...]:
    return CATEGORIES[category].openai if category in CATEGORIES else ()


def _categories(scores: dict[str, float], named: tuple[str, ...]) -> dict[str, Any]:
    return {
        "categories": {name: name in named for name in OPENAI_CATEGORIES},
        "category_scores": {name: scores.get(name, 0.0) for name in OPENAI_CATEGORIES},
        "category_applied_input_types": {
            name: ["text"] if name in scores else [] for name in OPENAI_CATEGORIES
        },
    }
