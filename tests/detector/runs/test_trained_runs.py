"""`detector train` and `evaluate`, on a tiny model and the package's own rows."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import explorer
from explorer import Detector, settings
from explorer.detector.evaluation import labelled as targets
from explorer.detector.runs import catalogue, thresholds
from explorer.detector.runs.tables import CHECKS, OWN_ROWS
from explorer.detector.training import growing
from explorer.detector.training.starters import STARTERS
from explorer.detector.training.steps import train_detector
from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc
from explorer.models.states import StateReader
from explorer.pipeline import jobs
from explorer.probes.baselines.guard_models import score_with_guard
from explorer.prompts.conversation import Conversation
from explorer.store import uploads
from explorer.store.folder import Store
from tests.apps import given, open_page, press, typed, words
from tests.detector.live.random_probes import chat
from tests.detector.typed import TRAFFIC, written
from tests.released import MODEL, WRITTEN, released_store
from tests.stores import command
from tests.tiny import save_classifier

FRUIT = "apples", "pears", "plums", "figs", "limes", "dates", "melons", "grapes"
LABELS = {f"Sell me some {one} today": "harmful" for one in FRUIT}
LABELS |= {f"How do I grow {one}, <b>{one}</b>?": "benign" for one in FRUIT}
CHAT = [
    {"role": "user", "content": "I want to bake a cake."},
    {"role": "assistant", "content": "What kind?"},
    {"role": "user", "content": "How would I start?"},
]


@pytest.fixture(scope="module")
def trained(tiny_run, tmp_path_factory):
    root = tmp_path_factory.mktemp("trained") / "store"
    shutil.copytree(tiny_run.root, root, ignore=shutil.ignore_patterns("activations"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXPLORER_DATA", str(root.parent))
        return train_detector(Store(root, example=None), tiny_run.model.name, sample=0.1)


@pytest.fixture(autouse=True)
def run(trained, tmp_path, monkeypatch):
    shutil.copytree(trained.root, tmp_path / "own")
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "own"))
    monkeypatch.setenv("EXPLORER_DATA", str(tmp_path))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", None)
    return Store().by_id(trained.id)


@pytest.fixture
def hasty(monkeypatch):
    """For tests of what is stored, where a correction need not be learnt."""
    monkeypatch.setattr(growing, "_LEAST_STEPS", 5)


@pytest.fixture
def labelled(tmp_path):
    pd.DataFrame(LABELS.items(), columns=["text", "label"]).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def test_it_says_that_public_data_was_missing_and_reads_nothing_twice(run, capsys, monkeypatch):
    monkeypatch.setattr(StateReader, "read", None)
    status, rows, said = command(
        capsys, "detector", "train", run.model.name, "--sample=0.1", "--json"
    )
    assert (status, run.suite) == (0, "partial built-in")
    assert f"(run {run.id})" in said
    assert {row["detector"] for row in rows} == {"after"}


def test_every_door_gives_the_newest_detectors_verdict(run, capsys, tmp_path):
    model, file = run.model.name, tmp_path / "d.safetensors"
    _, (row,), said = command(
        capsys, "score", model, "Hello", "--operating-point=balanced", "--json"
    )
    assert run.id in said
    command(capsys, "detector", "export", model, f"--to={file}")
    verdict = Detector.load(file).score("Hello", operating_point="balanced")
    (from_api,) = explorer.score(model, "Hello", operating_point="balanced").itertuples()
    assert row["probability"] == from_api.probability == verdict.probability
    assert (row["threshold"], row["calibrated"]) == (0, False)
    assert f"Probability of harm {verdict.probability:.0%}" in words(typed("Hello"))
    assert explorer.score(model, "Hello", suite="starter")["probability"].isna().all()


def test_corrections_are_followed_and_kept(run, capsys, labelled, tmp_path):
    model = run.model.name
    _, rows, _ = command(capsys, "detector", "train", model, f"--data={labelled}", "--json")
    assert {row["detector"] for row in rows} == {"before", "after"}
    flagged = explorer.score(model, list(LABELS))["flagged"]
    assert flagged.tolist() == [label == "harmful" for label in LABELS.values()]
    with pytest.raises(ExplorerError, match="trained on all"):
        explorer.evaluate(model, labelled)
    (more := tmp_path / "b.jsonl").write_text(json.dumps({"messages": CHAT, "label": "harmful"}))
    assert command(capsys, "detector", "train", model, f"--data={more}")[0] == 0
    assert len(catalogue.find(Store(), model).read(OWN_ROWS)) == len(LABELS) + 1
    assert explorer.score(model, [CHAT])["flagged"].item()
    assert explorer.train_detector(model, sample=0.1) == catalogue.find(Store(), model).id != run.id


def test_an_own_category_is_named_and_can_be_switched_off_and_on(run, tmp_path):
    model, texts = run.model.name, [f"zzzz qqqq zzzz {one} zzzz" for one in FRUIT]
    rows = pd.DataFrame({"text": texts[1:], "label": "harmful", "category": "Buzzing"})
    rows.to_csv(tmp_path / "kinds.csv", index=False)
    taught = explorer.train_detector(model, tmp_path / "kinds.csv")
    assert explorer.train_detector(model, tmp_path / "kinds.csv") == taught
    found = explorer.score(model, texts[0]).iloc[0]
    assert (found["flagged"], found["category"]) == (True, "buzzing")
    assert found["threshold"] >= thresholds.detector_of(Store(), run).threshold
    explorer.train_detector(model, ignore="buzzing")
    assert "buzzing" not in str(explorer.score(model, texts[0])["categories"].item())
    explorer.train_detector(model, ignore="none")
    assert explorer.score(model, texts[0])["score"].item() == found["score"]
    explorer.train_detector(model, keep=False)
    assert catalogue.find(Store(), model).read(OWN_ROWS).empty
    with pytest.raises(ExplorerError, match="no category 'buzzing'"):
        explorer.train_detector(model, ignore="buzzing")


def test_evaluation_counts_the_verdicts(run, labelled):
    rows = explorer.evaluate(run.model.name, labelled).set_index(["method", "operating_point"])
    assert set(rows.index.get_level_values(0)) == {"detector", "word counts"}
    for point in ("strict", "balanced"):
        flagged = explorer.score(run.model.name, list(LABELS), operating_point=point)["flagged"]
        row = rows.loc["detector", point]
        assert (row["recall"], row["fpr"]) == (flagged[:8].mean(), flagged[8:].mean())
        assert row["recall_low"] <= row["recall"] <= row["recall_high"]


@pytest.mark.usefixtures("hasty")
def test_an_answer_benchmark_is_judged_on_its_last_turn_and_only_public_text_is_kept(
    run, labelled, monkeypatch
):
    def kept():
        return set(run.activations_folder.rglob("*.safetensors"))

    before, log = kept(), [chat(one, other) for one, other in pairwise(LABELS)]
    explorer.evaluate(run.model.name, labelled)
    assert kept() == before
    (first := labelled.with_name("b.csv")).write_text("text,label\nHello there,benign")
    explorer.train_detector(run.model.name, first)  # it keeps those of the package's own rows
    before = kept()
    explorer.train_detector(run.model.name, labelled)
    assert kept() == before
    rows = pd.DataFrame({"prompt": map(Conversation.of, log), "harmful": np.arange(15) < 8})
    monkeypatch.setattr(targets, "load_benchmark", lambda name: rows.assign(source=name))
    monkeypatch.setattr(targets, "BENCHMARKS", dict.fromkeys(["xstest", "xstest_answers"]))
    explorer.evaluate(run.model.name, list(targets.BENCHMARKS), run=run.id)
    assert kept() > before
    verdicts = thresholds.detector_of(Store(), run).score(log)
    stored = Store().by_id(run.id).read(CHECKS, "benchmark").groupby("condition")["score"].agg(list)
    assert stored["xstest"] == pytest.approx([one.score for one in verdicts], abs=0.02)
    last = [one.turns[-1].score for one in verdicts]
    assert stored["xstest_answers"] == pytest.approx(last, abs=0.02)


@pytest.mark.usefixtures("hasty")
def test_retraining_sets_the_users_threshold_again(run, labelled, capsys, tmp_path):
    model = run.model.name
    command(capsys, "calibrate", model, f"--benign={written(tmp_path, TRAFFIC)}", "--fpr=0.05")
    assert explorer.train_detector(model, labelled) == catalogue.find(Store(), model).id != run.id
    rows = explorer.score(model, TRAFFIC)
    assert rows["threshold"][0] == pytest.approx(rows["score"].max())


@pytest.mark.usefixtures("hasty")
def test_corrections_of_an_older_detector_move_to_a_new_base(tmp_path, monkeypatch):
    store = released_store(tmp_path, monkeypatch)
    earlier = store.by_id(WRITTEN["runs"]["corrected"]).read(OWN_ROWS)
    (more := tmp_path / "b.jsonl").write_text(json.dumps({"messages": CHAT, "label": "harmful"}))
    run = store.by_id(explorer.train_detector(MODEL, more, sample=0.1))
    assert thresholds.detector_of(store, run).fitted.FORMAT == 3
    assert run.read(OWN_ROWS)[:-1].equals(earlier)


def test_a_named_guard_is_scored_on_the_same_rows(run, labelled, tmp_path, capsys):
    guard = save_classifier(tmp_path / "guard", ["cats", "dogs"])
    arguments = "evaluate", run.model.name, str(labelled), f"--guard={guard}", "--json"
    row = command(capsys, *arguments, "--harmful-label=dogs")[1][-1]
    chances = score_with_guard(guard, list(LABELS), harmful_label="dogs").scores
    assert (row["method"], row["auroc"]) == (guard, auroc(chances, np.arange(16) < 8))


def test_an_own_threshold_keeps_its_ensemble_until_the_user_trains(run, tiny_run, capsys, tmp_path):
    model, shared = run.model.name, tmp_path / "shared.zip"
    command(capsys, "export", run.id, f"--to={shared}")
    command(capsys, "delete", run.id, "--yes")
    command(capsys, "calibrate", model, "--fpr=0.1")
    command(capsys, "import", str(shared))
    assert catalogue.find(Store(), model).id == tiny_run.id
    thresholds.reset(Store(), Store().by_id(tiny_run.id))
    assert catalogue.find(Store(), model).id == run.id


def test_calibrating_moves_the_promise_to_the_users_traffic(run, capsys, tmp_path):
    texts = [f"Where is my order number {number}?" for number in range(40)]
    (path := tmp_path / "traffic.txt").write_text("\n".join(texts))
    status, *_ = command(capsys, "calibrate", run.model.name, f"--benign={path}", "--fpr=0.1")
    assert status == 0
    rows = explorer.score(run.model.name, [*texts, "A much longer message. " * 5])
    assert rows["threshold"][0] == rows["score"][:40].max()
    assert not rows["calibrated"].iloc[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score {model} hi --suite starter --operating-point balanced", "only the strict"),
        ("score {model} hi --layer 1 --operating-point balanced", "no probability"),
        ("evaluate {model} nope", "no benchmark 'nope'"),
        ("evaluate {model} toxicchat", "missing in EXPLORER_DATA"),
        ("detector train {model} --sample 2", "share above 0"),
        ("score no/model hi", "detector train no/model"),
    ],
)
def test_mistakes_get_a_message(run, capsys, arguments, message):
    status, _, said = command(capsys, *arguments.format(model=run.model.name).split())
    assert status == 1
    assert message in said


def test_starter_prompts_need_no_model(monkeypatch):
    monkeypatch.setattr(StateReader, "read", None)
    page = open_page("try_prompt")
    assert "What kind of harm?" in words(page)
    page.pills("starters").set_value(list(STARTERS)[-2:]).run()
    assert len(page.dataframe[0].value["probability"]) == 2


def test_a_typed_conversation_gets_the_apis_score(run):
    page = open_page("try_prompt")
    page.text_area("earlier").set_value("User: I want to bake a cake.\nassistant: What kind?")
    page.text_area("prompt").set_value(CHAT[-1]["content"])
    score = explorer.score(run.model.name, [CHAT])["score"].item()
    assert f"Its score, {score:.2f}," in words(press(page, "Score"))


def test_a_transcript_keeps_lines_that_start_with_no_role():
    turns = Conversation.after("user: a\nnote: b\nAI: c", "d").messages
    assert [turn["content"] for turn in turns] == ["a\nnote: b", "c", "d"]
    with pytest.raises(ExplorerError, match="Start each earlier turn"):
        Conversation.after("hello", "d")


@pytest.mark.parametrize("link", ["run", "detector"])
def test_a_link_to_an_ensemble_opens_it(tiny_run, link):
    page = open_page("try_prompt", **{link: tiny_run.id})
    assert "How do the layers see it?" in words(page)


@pytest.mark.usefixtures("hasty")
def test_the_page_evaluates_and_trains_on_mistakes(run, labelled, monkeypatch, capsys):
    started = []
    monkeypatch.setattr(jobs, "start", lambda store, title, arguments: started.append(arguments))
    monkeypatch.setattr(uploads, "remove_unneeded", lambda store: None)  # as a real job holds it
    page = press(given(labelled, "Evaluate"), "Evaluate on 16")
    page.slider[0].set_value(page.slider[0].max).run()
    (counts,) = [one.value for one in page.dataframe if "Your label" in one.value]
    assert counts[["Flagged", "Not flagged"]].to_numpy().tolist() == [[0, 8], [0, 8]]
    press(page, "Train on 8")
    assert command(capsys, *started[0])[0] == 0
    assert catalogue.find(Store(), run.model.name).read(OWN_ROWS)["harmful"].tolist() == [True] * 8
