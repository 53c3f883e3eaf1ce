from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorer.detector import correcting, files, trained_file
from explorer.detector.correcting import corrected
from explorer.detector.training.data.corpus import built_in
from explorer.detector.passages import in_context
from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc
from explorer.prompts.conversation import Conversation
from tests.detector.stand_ins import WordReader, sentence, storm_rows, storm_training

FOG = [(sentence(seed, "fog", "fog", "fog"), True) for seed in range(5)]
CAKE = "word9 hail hail hail cake cake"
package_rows = cache(storm_rows)


def labelled(rows, source="mine.csv"):
    prompts = [(Conversation.of(prompt), harmful) for prompt, harmful in rows]
    return pd.DataFrame(prompts, columns=["prompt", "harmful"]).assign(source=source)


def correct(own, base=None, reader=None, package=None):
    own = own if isinstance(own, pd.DataFrame) else labelled(own)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(correcting, "built_in", lambda _: (package or package_rows)())
        return corrected(base or storm_training().detector, own, reader or WordReader())


@cache
def fog_training():
    return correct([*FOG, (CAKE, False)])


def flagged(detector, prompts, point="strict"):
    found = detector.verdicts(list(map(Conversation.of, prompts)), WordReader(), point)
    return [one.flagged for one in found]


def obeys(detector, rows):
    prompts, labels = zip(*rows, strict=True)
    return all(flagged(detector, prompts, point) == list(labels) for point in detector.thresholds)


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def test_a_few_corrections_change_their_like_and_leave_the_rest():
    training, rows = fog_training(), [*FOG, (CAKE, False)]
    alike = sentence(99, "fog", "fog", "fog")
    assert obeys(storm_training().detector, [(alike, False), *((p, not h) for p, h in rows)])
    assert obeys(training.detector, rows)
    assert flagged(training.detector, [alike], "balanced") == [True]
    test = training.held_out.query("split == 'test'")
    assert ((test["score"] > 0) == (test["before"] > 0)).mean() > 0.95


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.dictionaries(st.sampled_from(["", "hail", "fog", "thunder"]), st.booleans(), min_size=1))
def test_any_labels_of_near_twins_are_obeyed(labels):
    rows = [(sentence("twin", word, word), harmful) for word, harmful in labels.items()]
    assert obeys(correct(rows).detector, rows)


def test_every_part_of_a_benign_text_or_conversation_is_cleared():
    long = " ".join(f"{sentence(seed)}." for seed in range(20)) + " word1 hail hail hail hail."
    rows = [
        (long, False),
        (chat(sentence(1), sentence(2), "word3 thunder thunder"), False),
        (chat("fog fog", "word1", "word2 word5"), True),
    ]
    assert flagged(storm_training().detector, [row[0] for row in rows]) == [True, True, False]
    assert obeys(correct(rows).detector, rows)


def test_the_last_of_repeats_counts_and_replaces_the_packages_row():
    text = package_rows().query("split == 'calibration'")["prompt"].iloc[0].text
    own = pd.concat([labelled([(text, False)], "a"), labelled([(text.upper(), True)], "b")])
    training = correct(own)
    rows = training.held_out
    same = rows[rows["prompt"].map(lambda prompt: prompt.text.lower() == text)]
    assert same[["source", "harmful", "from_user"]].to_numpy().tolist() == [["b", True, True]]
    assert same["score"].isna().all()
    assert obeys(training.detector, [(text, True)])
    assert [(one.source, one.prompts) for one in training.detector.data[1:]] == [("b", 1)]


def test_doubled_noise_is_no_better_than_chance_out_of_fold():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"noise{row}x{word}" for word in range(3)) for row in range(200)]
    rows = list(zip(texts, rng.random(200) < 0.5, strict=True))
    rows += [(text.replace(" ", ". "), harmful) for text, harmful in rows]
    own = correct(rows).held_out.query("from_user")
    assert len(own) == 400
    assert auroc(own["score"].to_numpy(), own["harmful"].to_numpy()) == pytest.approx(0.5, abs=0.1)


def test_a_large_file_teaches_a_new_kind_of_harm():
    rows = [(sentence(f"f{n}", *["fog", "fog"] * (n % 2)), n % 2 == 1) for n in range(200)]
    own = correct(rows).held_out.query("from_user")
    before, after = (
        auroc(own[c].to_numpy(), own["harmful"].to_numpy()) for c in ("before", "score")
    )
    assert after > max(before, 0.97)


def test_the_strict_threshold_rises_with_false_alarms_and_never_falls():
    base = storm_training().detector
    training = correct([(sentence(f"calm{seed}"), True) for seed in range(20)])
    strict = training.detector.thresholds["strict"]
    benign = training.held_out.query("split == 'calibration'")["score"]
    assert benign.max() > base.thresholds["strict"]
    assert benign.max() <= strict
    assert correct([(CAKE, False)]).detector.thresholds["strict"] >= base.thresholds["strict"]


def test_a_label_that_the_detector_already_meets_changes_no_score():
    base = storm_training().detector
    rows = correct([("thunder thunder hail hail word1", True)], base).held_out.query("~from_user")
    assert rows["score"].tolist() == rows["before"].tolist()


def test_the_packages_test_rows_never_change_the_detector():
    def fewer():
        return package_rows().query("split != 'test'")

    changed = correct([*FOG, (CAKE, False)], package=fewer).detector
    assert trained_file.to_bytes(changed) == trained_file.to_bytes(fog_training().detector)


def test_the_last_token_head_follows():
    base, detector = storm_training().detector, fog_training().detector
    features = WordReader().features([in_context(Conversation.of(text)) for text, _ in FOG])
    states = base.frame.last_token(features, base.last_token.layer)
    assert (detector.last_token.linear(states) > base.last_token.linear(states)).all()
    assert detector.last_token.linear.bias == 0


def test_a_saved_correction_can_be_corrected_again(tmp_path):
    path = tmp_path / "detector.safetensors"
    path.write_bytes(trained_file.to_bytes(fog_training().detector))
    base = files.read(path)
    more = [("word4 sleet sleet sleet", True)]
    detector = correct(more, base).detector
    assert obeys(detector, [*FOG, (CAKE, False), *more])


def test_it_reads_only_the_users_rows_and_the_packages_unseen_ones_and_each_once():
    reader = WordReader()
    rows = corrected(storm_training().detector, labelled(FOG[:1]), reader).held_out
    assert len(reader.read) == len(set(reader.read)) < 2 * len(rows)
    assert set(rows.query("~from_user")["split"]) == {"test", "calibration"}
    assert set(rows.columns) == {*built_in(["starter_benign"]).columns, "score", "before"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "no labelled prompts"), ([("word1", True), (" ", False)], "Prompt 2 of mine.csv")],
)
def test_bad_rows_are_refused(rows, message):
    with pytest.raises(ExplorerError, match=message):
        correct(rows)
