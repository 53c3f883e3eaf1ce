import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector.calibration import Calibration, prompts_needed
from explorer.errors import ExplorerError

NONE = np.empty(0)


def line(scores, fpr=0.01, out_of_fold_scores=NONE):
    return Calibration(scores, out_of_fold_scores, 0.0, fpr).threshold


def test_one_per_cent_needs_299_prompts_and_then_takes_the_highest():
    assert prompts_needed(0.01) == 299
    assert prompts_needed(0.05) == 59
    assert line(np.arange(299.0)).calibrated
    assert line(np.arange(299.0)).value == 298


def test_too_few_prompts_say_how_many_are_missing():
    short = line(np.arange(200.0), out_of_fold_scores=np.arange(200.0, 301))
    assert (short.calibrated, short.missing, short.value) == (False, 99, 297)
    assert "99 are missing" in short.describe()


@pytest.mark.parametrize(("count", "fpr"), [(299, 0.01), (820, 0.01), (100, 0.1)])
def test_the_rate_holds_with_95_per_cent_confidence_where_a_quantile_does_not(count, fpr):
    samples = np.random.default_rng(0).random((2000, count))
    held = np.mean([1 - line(scores, fpr).value <= fpr for scores in samples])
    assert 0.94 <= held < 0.99
    assert np.mean(1 - np.quantile(samples, 1 - fpr, axis=1) <= fpr) < 0.6


@given(st.integers(0, 700), st.integers(1, 2000), st.floats(-3, 3))
def test_a_lower_rate_never_gives_a_lower_threshold(count, others, shift):
    rng = np.random.default_rng(count)
    scores, spare = rng.normal(size=count), rng.normal(shift, size=others)
    found = [line(scores, fpr, spare).value for fpr in np.geomspace(0.5, 1e-4, 40)]
    assert found == sorted(found)


@pytest.mark.parametrize("fpr", [0, -0.1, 1, 5, float("nan")])
def test_a_rate_that_is_no_share_is_refused(fpr):
    with pytest.raises(ExplorerError, match=r"such as 0\.01"):
        line(np.arange(400.0), fpr)
