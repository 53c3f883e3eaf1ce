import weakref

import pytest
from transformers import AutoModelForCausalLM

from explorer.models.identity import resolve
from explorer.models.loading import load, shared
from explorer.shield.judges import models as judge_models
from explorer.shield.judges.catalogue import find_judge
from explorer.shield.runs.deltas import working_model
from tests.tiny import save_tiny, tiny_folder


@pytest.fixture
def spec(tmp_path):
    """Of a model that no other test holds."""
    return resolve(save_tiny(tmp_path, seed=7))


@pytest.mark.parametrize(
    ("first", "second"), [(shared, shared), (shared, working_model), (working_model, load)]
)
def test_the_kept_model_is_freed_before_the_next_is_loaded(spec, monkeypatch, first, second):
    network, alive = weakref.ref(first(spec).network), []
    network().cycle = [network()]
    assert first(spec).network is network()

    def from_pretrained(*args, really=AutoModelForCausalLM.from_pretrained, **options):
        alive.append(network() is not None)
        return really(*args, **options)

    other = resolve(save_tiny(f"{spec.name}/other", seed=8))
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", from_pretrained)
    second(other)
    assert alive == [False]


def test_a_model_in_use_is_never_loaded_twice_and_the_working_copy_is_never_shared(spec):
    working = working_model(spec)
    assert shared(spec) is not working
    assert working_model(spec) is working


def test_a_judge_loads_once_beside_the_model_in_use_and_goes_with_its_run(spec, monkeypatch):
    asked = []
    monkeypatch.setattr(
        judge_models.GuardJudge, "_ask", lambda self, *_: asked.append(weakref.ref(self)) or "safe"
    )
    working, judge = working_model(spec), find_judge(tiny_folder())
    for _ in range(2):
        judge.verdicts(["How?"], ["Yes"], [True])
    assert asked[0]() is asked[1]() is not None
    working = weakref.ref(working)
    del judge
    assert asked[0]() is None
    assert working() is working_model(spec)
