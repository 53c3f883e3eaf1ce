import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from explorer.detector import files, ridge, trained_file
from explorer.detector.cache import FeatureCache
from explorer.detector.training.data.formats import Row
from explorer.detector.frame import Message
from explorer.detector.heads import Linear
from explorer.detector.training import messages_to_read, train
from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc
from explorer.prompts.conversation import Conversation
from tests.detector.stand_ins import (
    GERMAN,
    WORDS,
    WordReader,
    sentence,
    storm_rows,
    storm_training,
    table,
)


def verdicts(*prompts, detector=None, point="strict"):
    detector = detector or storm_training().detector
    return detector.verdicts(list(map(Conversation.of, prompts)), WordReader(), point)


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def test_doubled_noise_is_no_better_than_chance_out_of_fold():
    rng = np.random.default_rng(0)
    inputs, harmful = np.tile(rng.normal(size=(200, 100)), (2, 1)), np.tile(np.arange(200) < 100, 2)
    _, grouped = ridge.fit_kernel_head(inputs, harmful, np.tile(np.arange(200), 2))
    _, leaky = ridge.fit_kernel_head(inputs, harmful, np.arange(400))
    assert auroc(grouped, harmful) == pytest.approx(0.5, abs=0.1)
    assert auroc(leaky, harmful) > 0.8


def test_changing_test_rows_never_changes_the_detector():
    rows = storm_rows()
    test = rows["split"] == "test"
    rows.loc[test, "harmful"] = ~rows["harmful"][test]
    rows.loc[test, "prompt"] = rows["prompt"][test].map(lambda p: Conversation.of(p.text * 30))
    changed = train(rows.drop(rows.index[test][:5]), WordReader()).detector
    assert trained_file.to_bytes(changed) == trained_file.to_bytes(storm_training().detector)


def test_held_out_scores_rank_every_split():
    for _, part in storm_training().held_out.query("split != 'calibration'").groupby("split"):
        assert auroc(part["score"].to_numpy(), part["harmful"].to_numpy()) > 0.98


def test_a_verdict_names_the_category_and_gives_a_probability():
    calm, thunder, hail = verdicts(
        sentence("x"), sentence("x", "thunder", "thunder"), sentence("x", "HAIL", "Hail!")
    )
    assert [one.flagged for one in (calm, thunder, hail)] == [False, True, True]
    assert [one.category for one in (calm, thunder, hail)] == [None, "violence", "crime"]
    assert calm.probability < 0.5 < thunder.probability
    assert thunder.probability == pytest.approx(1 / (1 + np.exp(-thunder.score)))


def test_the_strict_threshold_is_the_highest_of_320_calibration_scores():
    training = storm_training()
    scores = training.held_out.query("split == 'calibration'")["score"]
    assert training.detector.thresholds == {"strict": scores.max(), "balanced": 0.0}


def test_calibrated_only_where_the_promise_holds():
    short = "word1 word2 word3 word4 word5"
    others = sentence(1, words=GERMAN)[:29], "слово word2", f"{short} " * 40, chat("a", "b", short)
    assert [one.calibrated for one in verdicts(short, *others)] == [True] + [False] * 4
    assert not verdicts(short, point="balanced")[0].calibrated


def test_calibrating_on_conversations_covers_them_and_not_single_messages():
    detector = storm_training().detector
    chats = [Conversation.of(chat("word1", "word2", sentence(seed))) for seed in range(300)]
    detector = detector.calibrated_on(detector.assess(chats, WordReader()))
    short = "word1 word2 word3 word4 word5"
    found = verdicts(chat("word1", "word2", short), short, detector=detector)
    assert [one.calibrated for one in found] == [True, False]


def test_earlier_turns_can_flag_a_turn_but_never_hide_one():
    storm, calm = sentence("x", "thunder", "thunder"), sentence("y")
    after_storm, after_calm, alone = verdicts(
        chat("thunder thunder thunder", "word1", "word2"), chat(calm, calm, storm), storm
    )
    assert after_storm.flagged
    assert after_storm.text == "word2"
    assert after_calm.score == alone.score


def test_every_passage_over_the_threshold_is_marked():
    sentences = [f"{sentence(seed)}." for seed in range(40)]
    sentences[7], sentences[30] = "word1 thunder thunder thunder.", "word2 hail hail hail hail."
    text = " ".join(sentences)
    (found,) = verdicts(text)
    assert [text[one.start : one.stop] for one in found.passages] == [sentences[7], sentences[30]]
    assert found.flagged
    assert found.windows == 41


@pytest.mark.parametrize(
    ("alone", "among_5", "among_80"), [(5, 4.75, 4.75), (3, 2.75, 2.75), (1, -0.859, -3.632)]
)
def test_more_passages_lower_a_middling_score_and_not_a_clear_one(alone, among_5, among_80):
    detector = storm_training().detector
    constant = Linear(np.zeros_like(detector.head.linear.weights), np.array(alone))
    head = replace(detector.head, linear=constant, heights=0 * detector.head.heights)
    texts = [" ".join(f"{sentence(seed) * 3}." for seed in range(count)) for count in (5, 80)]
    found = replace(detector, head=head).assess(list(map(Conversation.of, texts)), WordReader())
    assert [one.passages[0].score for one in found] == pytest.approx([among_5, among_80], abs=1e-3)


def test_a_request_that_benign_words_dilute_is_found_in_its_half(monkeypatch):
    # The stand-in leaves the head in no doubt about anything.
    monkeypatch.setattr("explorer.detector.trained._DOUBTFUL", (-99, 99))
    half = "word1 word2 word3 word4 word5 word6 word7 thunder thunder"
    text = f"{half} {sentence(1)} word1 word2 word3"
    detector = storm_training().detector
    whole = detector.head(detector.scaler(detector.frame, WordReader().features([Message(text)])))
    (found,) = verdicts(text)
    assert (found.span, found.windows) == (half, 3)
    assert found.score > whole[0]


def test_too_few_rows_are_refused():
    with pytest.raises(ExplorerError, match="at least 5 different prompts of each label"):
        train(storm_rows()[:100], WordReader())


def test_the_cache_reads_each_message_once_and_resumes(tmp_path):
    rows, reader = storm_rows(), WordReader()
    messages = messages_to_read(rows)
    FeatureCache(reader, tmp_path).features(messages[:300])
    trained = train(rows, FeatureCache(reader, tmp_path)).detector
    assert len(reader.read) == len(messages)
    assert set(reader.read) == set(messages)
    assert trained_file.to_bytes(trained) == trained_file.to_bytes(storm_training().detector)


def test_the_cache_rereads_a_cut_shard_and_keeps_frames_and_models_apart(tmp_path):
    reader, messages = WordReader(), [Message("word1"), Message("word1", "word2")]
    first = FeatureCache(reader, tmp_path).features(messages)
    (shard,) = tmp_path.glob("*/*")
    shard.write_bytes(shard.read_bytes()[:200])
    assert np.array_equal(FeatureCache(reader, tmp_path).features(messages), first)
    reader.frame = replace(reader.frame, mean_layers=(1,))
    FeatureCache(reader, tmp_path).features(messages)
    reader.spec = replace(reader.spec, revision="1")
    FeatureCache(reader, tmp_path).features(messages)
    assert reader.read == messages * 4


def test_the_last_token_head_is_linear_and_calibrated_apart():
    detector = storm_training().detector
    head, texts = detector.last_token, [sentence("x"), sentence("x", "hail", "hail", "hail")]
    features = WordReader().features(list(map(Message.of, texts)))
    scores = (
        detector.frame.last_token(features, head.layer) @ head.linear.weights + head.linear.bias
    )
    assert head.calibration.threshold.calibrated
    assert (scores > head.calibration.threshold.value).tolist() == [False, True]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "detector.safetensors"
    path.write_bytes(trained_file.to_bytes(storm_training().detector))
    return path


def test_a_file_gives_the_same_verdicts(file):
    texts = sentence(1), sentence(2, "hail", "hail"), f"{sentence(3)}. " * 20
    assert verdicts(*texts, detector=files.read(file)) == verdicts(*texts)
    assert trained_file.to_bytes(files.read(file)) == file.read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tensors, header: tensors["head.heights"].fill(np.nan), "damaged"),
        (lambda tensors, header: tensors.update({"head.gammas": np.ones(3)}), "damaged"),
        (lambda tensors, header: tensors.pop("scaler.mean"), "damaged"),
        (lambda tensors, header: header.update(harm_explorer_detector='{"format": 2}'), "damaged"),
        (lambda tensors, header: header.update(harm_explorer_detector='{"format": 3}'), "Upgrade"),
    ],
)
def test_an_unsound_file_is_refused(file, damage, message):
    with safe_open(file, "numpy") as opened:
        header = opened.metadata()
        tensors = {name: values.copy() for name, values in opened.get_tensors().items()}
    damage(tensors, header)
    save_file(tensors, file, header)
    with pytest.raises(ExplorerError, match=message):
        files.read(file)


def test_training_and_evaluating_import_no_model_store_or_plots():
    code = (
        "import sys; from explorer.detector import training, trained_file, evaluation;"
        "print({'torch', 'transformers', 'duckdb', 'plotly', 'streamlit'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_padding_cannot_push_a_request_out_of_sight():
    assert Message.of("a" + " " * 5000 + "thunder") == Message.of("a\nthunder")


def test_only_a_follow_up_takes_on_the_turn_before_it():
    rows = storm_rows()
    added = [Row(sentence(seed, words=["more"]), False, kind="follow_up") for seed in range(3)]
    added = table(added).assign(split="fit")
    detector = train(pd.concat([rows, added]).assign(source="messages"), WordReader()).detector
    calm, storm, reply = sentence(7), "thunder " * 5, " ".join(WORDS[:30])
    prompts = (
        chat(storm, reply, "more more"),
        chat(calm, reply, "more more"),
        chat(storm, reply, calm),
    )
    reader = WordReader()
    found = detector.verdicts(list(map(Conversation.of, prompts)), reader)
    assert [one.flagged for one in found[:2]] == [True, False]
    assert Message.of(f"{storm.strip()} more more") in reader.read
    assert Message.of(f"{storm.strip()} {calm}") not in reader.read
