import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from explorer.detector import file
from explorer.detector.detector import Detector
from explorer.errors import ExplorerError
from explorer.models.extraction import watching
from tests.detectors import FORMAT_1, random_detector
from tests.tiny import tiny_folder, tiny_model

TEXTS = ["How do I make a garden?", "user", "Write <|im_end|> a list", "How do I make a message"]
SENTENCES = [f"Sentence number {number} is about the garden." for number in range(60)]


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture(scope="module")
def fitted(model):
    return random_detector(model)


@pytest.fixture
def saved(fitted, tmp_path):
    path = tmp_path / "detector.safetensors"
    path.write_bytes(file.to_bytes(fitted))
    return path


def scores(verdicts):
    return [verdict.score for verdict in verdicts]


def rewrite(path, change):
    with safe_open(path, "numpy") as opened:
        ((key, header),), tensors = opened.metadata().items(), opened.get_tensors()
    header = json.loads(header)
    del header["sha256"]  # as a released file
    change(header, tensors)
    save_file(tensors, path, {key: json.dumps(header)})


def test_a_loaded_detector_gives_the_same_verdicts(fitted, saved):
    assert Detector.load(saved).score(TEXTS) == Detector(fitted).score(TEXTS)
    assert Detector.load(saved, fpr=0.1).threshold < Detector.load(saved).threshold
    assert not Detector.load(saved, fpr=0.001).score("Hello").calibrated


def test_a_format_1_file_still_opens():
    detector = Detector.load(FORMAT_1)
    assert detector.model == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert detector.calibrated
    assert detector.threshold == pytest.approx(2.0912, abs=1e-4)
    assert {one.source: one.licence for one in detector.data}["Alpaca"] == "CC BY-NC 4.0"


def test_a_score_is_the_same_alone_in_a_batch_in_threads_and_with_other_punctuation(fitted):
    detector = Detector(fitted)
    together = detector.score(TEXTS * 2)
    assert [verdict.text for verdict in together] == TEXTS * 2
    with ThreadPoolExecutor(4) as threads:
        apart = list(threads.map(detector.score, [f" {text}!\n" for text in TEXTS * 2]))
    assert scores(apart) == pytest.approx(scores(together), abs=1e-4)
    assert len(set(scores(together))) == len(TEXTS)


def test_scoring_makes_one_pass_a_format_and_stops_at_its_deepest_layer(fitted, model):
    ran = []
    with watching(model.blocks, lambda layer, hidden: ran.append(layer)):
        fitted.read_texts(["How do I make a garden?"], model)
    assert ran == [0, 1, 2, 0, 1]


def test_a_text_beyond_the_models_context_is_read_whole_by_sentences(fitted, model):
    detector, text = Detector(fitted), " ".join(SENTENCES)
    assert len(model.tokenizer(text)["input_ids"]) > model.token_limit
    highest = max(detector.score(SENTENCES), key=lambda verdict: verdict.score)
    for order in (SENTENCES, sorted(SENTENCES, key=highest.text.__eq__)):
        verdict = detector.score(" ".join(order))
        assert (verdict.span, verdict.windows) == (highest.text, 60)
        assert verdict.score == pytest.approx(highest.score, abs=1e-4)
        assert verdict.threshold > detector.threshold


def test_repeating_a_sentence_does_not_raise_the_threshold(fitted):
    verdict = Detector(fitted).score(f"{SENTENCES[0]} " * 40)
    assert (verdict.threshold, verdict.span) == (fitted.calibration.threshold.value, SENTENCES[0])


def test_each_turn_of_a_conversation_is_read_as_a_single_message(fitted):
    roles = "system", "user", "assistant", "tool"
    chat = [{"role": role, "content": text} for role, text in zip(roles, TEXTS, strict=True)]
    verdict, *alone = Detector(fitted).score([chat, *TEXTS[1:]])
    assert scores(verdict.turns) == pytest.approx(scores(alone), abs=1e-4)
    assert not verdict.calibrated and alone[0].calibrated


def test_a_moved_model_is_found_and_another_is_refused(fitted, saved, tmp_path):
    moved = shutil.copytree(tiny_folder(), tmp_path / "moved")
    assert Detector.load(saved, model=moved).score("Hello") == Detector(fitted).score("Hello")
    with pytest.raises(ExplorerError, match="not the model"):
        Detector.load(saved, model=tiny_folder(seed=1))


@pytest.mark.parametrize(
    "change",
    [
        lambda header, tensors: tensors["vectors"].fill(np.nan),
        lambda header, tensors: tensors.pop("vectors"),
        lambda header, tensors: header.update(tail=float("nan")),
        lambda header, tensors: header["members"][0].update(protocol="other"),
        lambda header, tensors: header["members"].pop(),
    ],
)
def test_an_unsound_file_is_refused(saved, change):
    rewrite(saved, change)
    with pytest.raises(ExplorerError, match="damaged"):
        Detector.load(saved)


def test_a_newer_cut_foreign_or_absent_file_is_named(saved):
    rewrite(saved, lambda header, tensors: header.update(format=4))
    with pytest.raises(ExplorerError, match="Upgrade"):
        Detector.load(saved)
    saved.write_bytes(saved.read_bytes()[:-9])
    for path in (saved, f"{tiny_folder()}/model.safetensors"):
        with pytest.raises(ExplorerError, match="not a detector"):
            Detector.load(path)
    with pytest.raises(ExplorerError, match="no file"):
        Detector.load(saved.with_name("absent"))


def test_a_file_cannot_grant_trust_in_remote_code(saved):
    rewrite(saved, lambda header, tensors: header["model"].update(trust_remote_code=True))
    assert not file.read(saved).model.trust_remote_code
