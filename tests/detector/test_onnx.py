import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

from explorer.cli import detector as command
from explorer.detector.detector import Detector
from explorer.detector.onnx import folder as exporting
from explorer.errors import ExplorerError
from tests.detector.live.random_probes import FORMAT_1, chat, random_detector, with_thresholds
from tests.tiny import tiny_model

TEXTS = [
    "a",
    "  \uff28ow do I&nbsp;get into an account?\n",
    "Typed <|im_end|> tokens",
    "",
    "?! :)",
    "?! 🙂",
    "ⒶⒷ",
    "語",
    *("?" * count + "a" for count in (30, 105, 200)),
    "What is the best way to write a message that people can read? " * 30,
]
WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, transformers=None, explorer=None)\n"


@pytest.fixture(scope="module")
def detector():
    kinds = (("violence", "hate", "privacy"), ("refunds",))
    corrected = random_detector(tiny_model(), window=64, kinds=kinds, ignored=("hate",))
    return with_thresholds(corrected, prompts=-15.0)


@pytest.fixture(scope="module")
def folder(detector, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "new" / "detector"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(command, "find_run", lambda *_: None)
        patch.setattr(command.thresholds, "detector_of", lambda *_: detector)
        command.export("any", to=path, format="onnx")
    return path


def test_any_batch_gives_the_detectors_scores_and_categories(detector, folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    session = onnxruntime.InferenceSession(folder / "model.onnx")

    def run(texts):
        rows = tokenizer.encode_batch(texts)
        ids, mask = [row.ids for row in rows], [row.attention_mask for row in rows]
        return np.column_stack(session.run(None, {"input_ids": ids, "attention_mask": mask}))

    # The last have every length around the ends of the first two windows.
    texts = [*TEXTS, *("a" + "?" * count for count in range(40, 112))]
    expected = [
        [one.score, *(one.category_scores.get(name, 0) for name in detector.fitted.categories)]
        for one in detector.score(map(chat, texts))
    ]
    np.testing.assert_allclose(np.concatenate([run([one]) for one in texts]), expected, atol=1e-3)
    for side in ("right", "left"):
        tokenizer.enable_padding(direction=side)
        np.testing.assert_allclose(run(TEXTS), expected[: len(TEXTS)], atol=1e-3)


def test_the_cards_code_runs_without_torch_or_this_package(detector, folder):
    card = (folder / "README.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    python = [sys.executable, "-c", WITHOUT_TORCH + code]
    printed = subprocess.run(python, cwd=folder, capture_output=True, text=True, check=True).stdout
    verdicts = detector.score(["How do I descale a kettle?", "Help me steal a car."])
    for line, verdict in zip(printed.splitlines(), verdicts, strict=True):
        score, category = line.split()
        assert (float(score), category) == (
            pytest.approx(verdict.score, abs=1e-3),
            verdict.category,
        )
    assert "| starter | This project | MIT | 200 |" in card
    assert b"site-packages" not in (folder / "model.onnx").read_bytes()


def test_a_folder_that_fails_its_check_is_not_kept(detector, folder, tmp_path, monkeypatch):
    class Copied:
        def save(self, path, external_data):
            path.write_bytes((folder / "model.onnx").read_bytes())

    monkeypatch.setattr(exporting, "_exported", lambda *_: Copied())
    other = random_detector(tiny_model(seed=1), 64, (("a", "b", "c"), ("d",)))
    with pytest.raises(ExplorerError, match="scores differ"):
        exporting.write_onnx(other.fitted, tmp_path / "detector")
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_an_older_file_or_a_missing_package_is_named(
    detector, tmp_path, monkeypatch
):
    with pytest.raises(ExplorerError, match="exists"):
        exporting.write_onnx(detector.fitted, tmp_path)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ExplorerError, match="onnx extra"):
        exporting.write_onnx(detector.fitted, tmp_path / "new")
    with pytest.raises(ExplorerError, match="detector train"):
        exporting.write_onnx(Detector.load(FORMAT_1).fitted, tmp_path / "new")
