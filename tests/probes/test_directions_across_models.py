"""Directions of several models, on the example's two 135M models."""

import pytest

import explorer
from explorer.geometry.angles import angle
from tests.stores import command

PAIR = ["SmolLM2-135M", "SmolLM2-135M-Instruct"]


def test_models_are_compared_at_the_first_ones_layer(caplog, capsys):
    square = explorer.angles(PAIR)
    place = square.attrs
    assert place == {"suite": "paper", "layer": explorer.angles(PAIR[0]).attrs["layer"]}
    each = [explorer.direction(model, **place) for model in PAIR]
    assert not caplog.text
    assert square.loc[PAIR[0], PAIR[1]] == pytest.approx(angle(*each))
    assert (explorer.direction(PAIR) == each).all()
    assert f"layer {place['layer']} of the runs on paper" in caplog.text
    status, rows, said = command(capsys, "angles", *PAIR, "--json")
    assert (status, rows[0][PAIR[1]]) == (0, square.iloc[0, 1])
    assert f"on paper, at layer {place['layer']}" in said


def test_a_default_layer_is_named(caplog):
    explorer.direction(PAIR[1], suite="starter")
    layer = explorer.angles(PAIR[1], suite="starter").attrs["layer"]
    assert f"layer {layer} of the run on starter" in caplog.text


@pytest.mark.parametrize(
    ("models", "options", "said"),
    [
        ([PAIR[0], "SmolLM2-360M-Instruct"], {}, "of one shape"),
        (PAIR, {"across": "layers"}, "need one model"),
        (PAIR[0], {"across": "models"}, "need two or more"),
        (PAIR[:1] * 2, {}, "need different models"),
        ([], {}, "at least one"),
    ],
)
def test_what_cannot_be_compared_is_refused(models, options, said):
    with pytest.raises(explorer.ExplorerError, match=said):
        explorer.angles(models, **options)


def test_runs_on_other_prompts_are_refused():
    runs = explorer.runs().query("kind == 'geometry' and suite == 'starter'")
    with pytest.raises(explorer.ExplorerError, match="only on the same prompts"):
        explorer.angles([PAIR[0], runs["id"].iloc[0]])
