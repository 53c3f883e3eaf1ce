"""The token probe's pooling."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector import probe
from explorer.detector.probe import HEADS_PER_WIDTH, PASSAGE, WIDTHS, TokenProbe

torch.manual_seed(0)
PROBE = TokenProbe(8, 16, 3, 2).requires_grad_(False)
STATES = 10 * torch.randn(500, 8)


@given(st.integers(0, 499))
def test_a_score_is_softmax_attention_over_recent_tokens_and_its_parts_add_up(place):
    outputs, expected = PROBE(STATES, 0), 0.0
    for number, width in enumerate(WIDTHS):
        recent = slice(max(0, place + 1 - width), place + 1)
        heads = slice(number * HEADS_PER_WIDTH, (number + 1) * HEADS_PER_WIDTH)
        attention = outputs.weights[recent, heads].log().softmax(0)
        expected += (attention * outputs.values[recent, heads]).sum().item()
    assert probe.token_scores(outputs)[place].item() == pytest.approx(expected, abs=1e-4)
    assert probe.parts_of(outputs, place).sum().item() == pytest.approx(expected, abs=1e-4)


def test_neither_distant_nor_later_tokens_move_a_score():
    whole = probe.token_scores(PROBE(STATES, 0))
    recent = probe.token_scores(PROBE(STATES[400 - max(WIDTHS) : 400], 0))
    assert recent[-1].item() == pytest.approx(whole[399].item(), abs=1e-4)


def test_an_unfinished_first_passage_and_padding_do_not_count():
    counted = probe.whole_passages(torch.zeros(2, 40), torch.tensor([5, 30])).isfinite()
    assert [row.nonzero().flatten().tolist() for row in counted] == [[4], [*range(PASSAGE - 1, 30)]]


def test_a_probe_is_the_same_from_its_arrays():
    assert TokenProbe.of(PROBE.arrays())(STATES, 1).values.equal(PROBE(STATES, 1).values)


def test_only_a_long_turn_loses_score_and_each_doubling_costs_the_same():
    penalties = probe.length_penalty(torch.tensor([1, 96, 192, 384])).tolist()
    assert penalties == pytest.approx([0, 0, 0.5545, 1.109], abs=1e-3)
