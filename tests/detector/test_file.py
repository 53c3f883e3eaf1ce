"""A detector's file, in each format."""

from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer import Detector, ExplorerError
from explorer.detector import file
from tests.detector.tiny_trained import CALM, STORMY, tiny_detector

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = sorted(FIXTURES.rglob("*.safetensors"))


@cache
def written():
    return [file.to_bytes(one) for one in (tiny_detector(), *map(file.read, RELEASED))]


def test_a_saved_detector_gives_the_same_verdicts_and_is_never_overwritten(tmp_path):
    detector, path = Detector(tiny_detector()).at_rate(0.05), tmp_path / "new" / "d.safetensors"
    detector.save(path)
    assert Detector.load(path).score([CALM, STORMY]) == detector.score([CALM, STORMY])
    with pytest.raises(ExplorerError, match="exists"):
        Detector(tiny_detector()).save(path)
    assert (Detector.load(path).threshold, [*path.parent.iterdir()]) == (detector.threshold, [path])


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_file_is_written_back_in_its_own_format(path):
    fitted = file.read(path).at_rate(0.2)
    again = file.from_bytes(content := file.to_bytes(fitted), "it")
    assert (type(again), again.calibration.threshold) == (
        type(fitted),
        fitted.calibration.threshold,
    )
    assert again.stored()[0] == fitted.stored()[0] and b"sha256" in content
    for name, values in fitted.stored()[1].items():
        assert (again.stored()[1][name] == values).all()


@pytest.mark.parametrize("share", [0.5, 0.1, 0.01])
@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_file_that_ends_in_zeros_is_refused(path, share):
    content = path.read_bytes()
    kept = content[: -int(share * len(content))]
    with pytest.raises(ExplorerError, match="damaged"):
        file.from_bytes(kept.ljust(len(content), b"\0"), "it")


@given(st.data())
def test_any_changed_bit_of_the_arrays_is_noticed(data):
    content = bytearray(
        data.draw(st.sampled_from(range(len(written()))).map(written().__getitem__))
    )
    place = data.draw(st.integers(8 + int.from_bytes(content[:8], "little"), len(content) - 1))
    content[place] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(ExplorerError, match="damaged"):
        file.from_bytes(bytes(content), "it")


@pytest.mark.parametrize("change", [(b"0.01,", b"0.09,"), (b"sha256", b"sha257")])
def test_a_changed_header_is_noticed(change):
    with pytest.raises(ExplorerError, match="damaged"):
        file.from_bytes(written()[0].replace(*change), "it")
