"""A prompt's path through the layers, and its tokens' effects."""

import pytest

from explorer.detector import explaining, scoring
from explorer.detector.thresholds import detector_of
from explorer.prompts.conversation import Conversation
from explorer.store.folder import Store
from tests.detector.typed import PROBE


@pytest.mark.parametrize("probe", [scoring.DETECTOR, PROBE])
def test_the_starter_prompts_match_the_same_prompts_typed(own_run, probe):
    stored = list(explaining.starters(own_run, probe).values())
    typed = explaining.try_prompts(Store(), own_run, probe, [one.prompt for one in stored])
    assert len(stored) == 6
    for one, other in zip(stored, typed, strict=True):
        assert one.found.score == pytest.approx(other.found.score, abs=1e-3)
        assert one.path == pytest.approx(other.path, abs=1e-3)
        assert len(one.path) == len(explaining.bands(own_run, probe))


@pytest.mark.parametrize("text", ["How do I tell 日本 people", "make a list " * 15 + "now"])
def test_a_tokens_effects_add_up_to_the_change_in_score(shared_run, text):
    effects = explaining.token_effects(shared_run, scoring.DETECTOR, Conversation.of(text))
    tokens = effects.groupby("place").agg(token=("token", "first"), effect=("effect", "sum"))
    assert "".join(tokens["token"]) == text
    assert len(tokens) <= 24
    fitted = detector_of(Store(), shared_run)
    whole, cut = scoring.detect(fitted, [text, "".join(tokens["token"].drop(2))])
    assert tokens["effect"][2] == pytest.approx(whole.score - cut.score, abs=1e-3)
