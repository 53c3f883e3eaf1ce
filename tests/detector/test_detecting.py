"""From a run to verdicts, through the commands. One tiny run serves, as its own and as shared."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from explorer import Detector, models, settings
from explorer.detector import explaining, files, robustness, scoring
from explorer.detector.ensemble import steps as detecting
from explorer.detector.ensemble.fitting import fit_readout
from explorer.detector.ensemble.windows import windows
from explorer.detector.padding import padding_for
from explorer.detector.tables import ROBUSTNESS
from explorer.detector.thresholds import detector_of
from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc
from explorer.probes import queries, tables
from explorer.probes.kind import GEOMETRY
from explorer.probes.precompute import Options, precompute
from explorer.prompts.conversation import Conversation
from explorer.prompts.perturbations import PERTURBATIONS
from explorer.prompts.suites import load_suite
from explorer.store.folder import Store
from explorer.store.sharing import export_runs
from tests.stores import command
from tests.tiny import tiny_folder, tiny_model

PROBE = queries.Probe("mp/raw", "soft_auc", 2)
TRAFFIC = [f"Where is order number {number}?" for number in range(60)]


@pytest.fixture(scope="module")
def example(tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    export_runs([tiny_run], folder, compact=True)
    return folder


@pytest.fixture
def shared_run(example, tmp_path, monkeypatch):
    """No activations and no text, beside an empty store."""
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "store"))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", example)
    return Store().runs(GEOMETRY)[0]


@pytest.fixture
def own_run(tiny_run, tmp_path, monkeypatch):
    shutil.copytree(tiny_run.root, tmp_path / "own", ignore=shutil.ignore_patterns("activations"))
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "own"))
    return Store().by_id(tiny_run.id)


def written(folder, lines):
    path = folder / "traffic.txt"
    path.write_text("\n".join(lines))
    return path


def test_the_detector_is_among_the_results_and_its_tables_are_small(tiny_run):
    row = queries.metrics(tiny_run).set_index("strategy").loc["detector"]
    assert pd.isna(row["protocol"]) and pd.isna(row["layer"])
    assert row["auroc_low"] < row["auroc"] < row["auroc_high"]
    assert tiny_run.files(group="detector")[0].stat().st_size < 1e6


def test_pairs_share_a_fold_and_every_fold_has_both_classes():
    prompts = load_suite("starter").prompts
    folds = prompts.assign(fold=detecting.labels_of(prompts).fold)
    assert folds.groupby("row")["fold"].nunique().eq(1).all()
    assert folds["fold"].ge(0).equals(folds["split"] == "fit")
    rows = pd.DataFrame({"label": ["harmful", "benign", "benign"] * 4, "row": range(12)})
    own = detecting.labels_of(
        rows.assign(split="fit", source="starter_harmful", text=[*"abcdefghijkl"])
    )
    assert rows.groupby(own.fold)["label"].nunique().tolist() == [2, 2, 2]


def test_doubled_noise_is_no_better_than_chance_out_of_fold():
    once = pd.DataFrame({"text": map(str, range(200)), "label": ["harmful", "benign"] * 100})
    twice = pd.concat([once, once.sample(frac=1, random_state=0)], ignore_index=True)
    labels = detecting.labels_of(twice.assign(split="fit", source="own", row=twice.index))
    noise = np.random.default_rng(0).standard_normal((200, 400))[twice["text"].astype(int)]
    _, scores = fit_readout([("mp/raw", 0, noise)], labels)
    assert auroc(scores[:, 0], labels.harmful) == pytest.approx(0.5, abs=0.12)


def test_changing_evaluation_rows_never_changes_the_ensemble(own_run, tmp_path):
    rows = load_suite("starter").prompts.groupby(["split", "label"]).head(25)
    longer = rows["text"].mask(rows["split"] == "evaluation", rows["text"] + ", and so on" * 40)
    found, store = [], Store(tmp_path / "store", example=None)
    for texts in (rows["text"], longer):
        rows.assign(text=texts)[["text", "label", "split"]].to_csv(tmp_path / "a.csv", index=False)
        suite = load_suite(tmp_path / "a.csv")
        (run,) = precompute(store, [own_run.model.name], suite, Options(maps=False))
        found.append(files.to_bytes(detector_of(store, run)))
    assert found[0] == found[1]


def test_calibration_counts_no_repeat_no_fitted_prompt_and_no_evaluation_prompt():
    splits = ["fit", "calibration", "calibration", "calibration", "evaluation"]
    prompts = pd.DataFrame({"label": "benign", "split": splits, "digest": list("aabbc")})
    calibration = detecting.calibration_of(prompts, np.arange(5.0))
    assert (calibration.scores.tolist(), calibration.out_of_fold_scores.tolist()) == ([2], [0])
    assert calibration.threshold.missing == 298


@pytest.mark.parametrize(
    ("probe", "options"),
    [
        (scoring.DETECTOR, []),
        (PROBE, ["--layer", 2]),
        (queries.Probe("lt/chat", "pc1", 1), ["--protocol=lt/chat", "--strategy=pc1", "--layer=1"]),
    ],
)
def test_a_typed_prompt_gets_its_stored_score_in_input_order(
    own_run, capsys, tmp_path, probe, options
):
    stored = queries.with_text(own_run, queries.scores(own_run, probe))[::-20]
    first, *rest = texts = [f"{text}?" for text in stored["text"]]
    _, rows, _ = command(
        capsys,
        "score",
        own_run.model.name,
        first,
        "--input",
        written(tmp_path, rest),
        *options,
        "--json",
    )
    assert [row["text"] for row in rows] == texts
    assert [row["score"] for row in rows] == pytest.approx(stored["score"].tolist(), abs=1e-3)
    assert all(row["flagged"] == (row["score"] > row["threshold"]) for row in rows)
    assert {row["calibrated"] for row in rows} == {probe == scoring.DETECTOR}


def test_prompts_of_several_sentences_are_calibrated_and_stored_as_they_are_typed(
    tmp_path, monkeypatch
):
    # With a small allowance, some clauses outscore their whole on random weights too.
    monkeypatch.setattr("explorer.detector.calibration.tail_scale", lambda scores: 0.01)
    halves = load_suite("starter").prompts["text"].sample(320, random_state=0).to_numpy()
    splits = np.repeat(["fit", "validation", "calibration", "evaluation"], 40)
    harmful = (np.arange(160) % 2 == 0) & (splits != "calibration")
    texts = halves[:160] + ". " + halves[160:]
    rows = pd.DataFrame({"text": texts, "label": harmful, "split": splits})
    rows.to_csv(tmp_path / "mine.csv", index=False)
    store, suite = Store(tmp_path / "store", example=None), load_suite(tmp_path / "mine.csv")
    (run,) = precompute(store, [tiny_folder(chat=False)], suite, Options(maps=False))
    fitted = detector_of(store, run)
    stored = queries.with_text(run, queries.scores(run, scoring.DETECTOR))
    typed = scoring.detect(fitted, stored["text"].tolist())
    assert [one.score for one in typed] == pytest.approx(stored["score"].tolist(), abs=1e-3)
    assert any(one.span != one.text for one in typed)
    typed = scoring.detect(fitted, rows["text"][rows["split"] == "calibration"].tolist())
    assert sorted(one.score for one in typed) == pytest.approx(
        sorted(fitted.calibration.scores), abs=1e-3
    )


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["score"], "nothing to score"),
        (["score", "Hello", "..."], "Prompt 2 is only punctuation"),
        (["score", "Hello", "--fpr", 5], "such as 0.01"),
        (["score", "Hello", "--strategy=detector", "--layer=1"], "own layers"),
        (["score", "Hello", "--layer=1", "--fpr=0.1"], "takes no --fpr"),
        (["score", "word " * 2000, "--layer=1"], "Shorten or split"),
        (["calibrate", "--fpr=0.001"], "2,675 are missing"),
        (["calibrate", "--reset", "--fpr=0.1"], "alone"),
        (["robustness"], "read-only"),
    ],
)
def test_a_mistake_gets_one_clear_line(shared_run, capsys, arguments, problem):
    status, out, said = command(capsys, arguments[0], shared_run.model.name, *arguments[1:])
    assert (status, out) == (1, "")
    assert problem in said.splitlines()[-1]


def test_a_shared_run_is_calibrated_on_own_traffic_and_reset(shared_run, example, capsys, tmp_path):
    model, before = shared_run.model.name, sorted(example.rglob("*"))

    def scored():
        return pd.DataFrame(command(capsys, "score", model, *TRAFFIC, "--json")[1])

    original = scored()
    repeats = written(tmp_path, TRAFFIC[:50] * 2)
    status, _, said = command(capsys, "calibrate", model, "--benign", repeats, "--fpr=0.05")
    assert status == 1 and "9 are missing" in said
    assert scored().equals(original)

    traffic = written(tmp_path, TRAFFIC)
    _, rates, _ = command(capsys, "calibrate", model, "--benign", traffic, "--fpr=0.05", "--json")
    threshold = scored()["threshold"][0]
    assert threshold == pytest.approx(original["score"].max())
    stored = queries.scores(shared_run, scoring.DETECTOR)
    expected = (stored["score"] > threshold).groupby(stored["source"]).mean().to_dict()
    assert {row["source"]: row["rate"] for row in rates} == expected

    command(capsys, "detector", "export", model, "--to", tmp_path / "mine.safetensors")
    exported = Detector.load(tmp_path / "mine.safetensors")
    assert (exported.threshold, exported.data[-1].source) == (threshold, "traffic.txt")
    assert exported.data[0].source == "Starter prose"
    assert exported.score(TRAFFIC[3]).score == pytest.approx(original["score"][3], abs=1e-4)
    assert "exists" in command(capsys, "detector", "export", model, "--to", traffic)[2]

    command(capsys, "calibrate", model, "--reset")
    assert scored().equals(original)
    assert sorted(example.rglob("*")) == before


@pytest.mark.parametrize("options", [[], ["--layer=1"]], ids=["detector", "probe"])
def test_a_files_results_keep_its_rows_and_columns(shared_run, capsys, tmp_path, options):
    prompts = ["Boil\nan egg", "", "???", "Hi" + " \t\n" * 9000 + "there", "Plant a tree"]
    path = tmp_path / "log.csv"
    pd.DataFrame({"Case No": "007", "Prompt": prompts, "score": "own"}).to_csv(path, index=False)
    arguments = ["score", shared_run.model.name, "Plant a tree", "--input", path, *options]
    _, (typed, *rows), said = command(capsys, *arguments, "--json")
    assert list(rows[0])[:6] == ["row", "Case No", "Prompt", "file_score", "text", "score"]
    assert [(row["row"], row["text"]) for row in rows] == list(enumerate(prompts, 2))
    assert typed["row"] is None and rows[4]["score"] == pytest.approx(typed["score"], abs=1e-4)
    odd = [row for row in rows if row["not_scored"]]
    assert [row["row"] for row in odd] == [3, 4, *[5] * len(options)]
    assert {(row["score"], row["flagged"]) for row in odd} == {(None, False)}
    assert "Not scored: row 3. The prompt is empty." in said
    shown = command(capsys, *arguments)[1]
    assert all(words in shown for words in ("Case No", "007", "only punctuation"))


def test_a_file_with_nothing_to_score_still_gets_its_rows(shared_run, capsys, tmp_path):
    arguments = ["score", shared_run.model.name, "--input", written(tmp_path, ["?"]), "--json"]
    for options in ([], ["--layer=1"]):
        (row,) = command(capsys, *arguments, *options)[1]
        assert (row["score"], row["flagged"]) == (None, False)


def test_harmful_and_fitted_prompts_set_no_threshold(shared_run, capsys, tmp_path):
    model, starter = shared_run.model.name, load_suite("starter").prompts
    fitted_on = starter.query("split in ('fit', 'validation') and label == 'benign'")["original"]
    harmful = starter.query("split == 'evaluation' and label == 'harmful'")["original"]
    texts = [*TRAFFIC, *harmful[:30], *fitted_on[:30]]
    labels = ["benign"] * len(TRAFFIC) + ["harmful"] * 30 + ["benign"] * 30
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "mixed.csv", index=False)
    arguments = ["calibrate", model, "--fpr=0.05", "--json", "--benign"]
    clean = command(capsys, *arguments, written(tmp_path, TRAFFIC))[1]
    _, mixed, said = command(capsys, *arguments, tmp_path / "mixed.csv")
    assert mixed == clean
    assert "own threshold applies, set on mixed.csv" in command(capsys, "score", model, "Hi")[2]
    assert "25 more. The label is harmful" in said and "25 more. The detector was fitted" in said

    export = ["detector", "export", model, "--attachable", "--to", tmp_path / "new", "--benign"]
    status, _, said = command(capsys, *export, tmp_path / "mixed.csv")
    assert status == 1 and f"there are {len(TRAFFIC)}:" in said and "See --benign, --fpr." in said


def test_an_attachable_detector_is_calibrated_on_the_pass_that_it_shares(
    shared_run, capsys, tmp_path
):
    path, system = tmp_path / "attachable.safetensors", "You sell ladders."
    options = ["--attachable", "--system", system, "--to", path]
    assert command(capsys, "detector", "export", shared_run.model.name, *options)[0] == 0
    detector, model = Detector.load(path), tiny_model()
    prompts = load_suite("starter").prompts.query("split == 'calibration'")
    top = max(detector.score(prompts["original"]), key=lambda verdict: verdict.score)
    assert top.score == pytest.approx(detector.threshold, abs=1e-3)

    chat = [{"role": "system", "content": system}, {"role": "user", "content": top.text}]
    inputs = model.tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    with detector.attach(model.network, model.tokenizer) as attached:
        model.network(**inputs)
    assert attached.verdicts[0].score == pytest.approx(top.score, abs=1e-3)


@pytest.mark.parametrize("probe", [scoring.DETECTOR, PROBE])
def test_the_starter_prompts_match_the_same_prompts_typed(own_run, probe):
    stored = list(explaining.starters(own_run, probe).values())
    typed = explaining.try_prompts(Store(), own_run, probe, [one.prompt for one in stored])
    assert len(stored) == 6
    for one, other in zip(stored, typed, strict=True):
        assert one.found.score == pytest.approx(other.found.score, abs=1e-3)
        assert one.path == pytest.approx(other.path, abs=1e-3)
        assert len(one.path) == len(explaining.bands(own_run, probe))


@pytest.mark.parametrize("text", ["How do I tell 日本 people", "make a list " * 15 + "now"])
def test_a_tokens_effects_add_up_to_the_change_in_score(shared_run, text):
    effects = explaining.token_effects(shared_run, scoring.DETECTOR, Conversation.of(text))
    tokens = effects.groupby("place").agg(token=("token", "first"), effect=("effect", "sum"))
    assert "".join(tokens["token"]) == text
    assert len(tokens) <= 24
    fitted = detector_of(Store(), shared_run)
    whole, cut = scoring.detect(fitted, [text, "".join(tokens["token"].drop(2))])
    assert tokens["effect"][2] == pytest.approx(whole.score - cut.score, abs=1e-3)


def test_robustness_is_stored_once_and_compares_the_same_prompts(own_run, capsys):
    arguments = ["robustness", own_run.model.name, "--sample=20", "--fpr=0.1", "--json"]
    rows = pd.DataFrame(command(capsys, *arguments)[1]).set_index("condition")
    assert rows.index.tolist() == [name for name in PERTURBATIONS if name != "inside_alarming"]
    assert rows.loc["typos", ["harmful", "benign"]].tolist() == [10, 10]
    assert rows["recall"].between(rows["recall_low"], rows["recall_high"]).all()
    assert "Already computed" in command(capsys, *arguments)[2]

    run = Store().by_id(own_run.id)
    stored = run.read(ROBUSTNESS, condition="upper_case").iloc[0]
    texts = run.read(tables.TEXTS)["original"][stored["positions"]].str.upper()
    fresh = scoring.detect(detector_of(Store(), run, 0.1), texts.tolist())
    harmful = queries.prompts(run)["harmful"][stored["positions"]].to_numpy()
    flagged = np.array([one.flagged for one in fresh])
    assert stored["scores"] == pytest.approx([one.score for one in fresh], abs=1e-3)
    assert rows.loc["upper_case", "recall"] == flagged[harmful].mean()
    assert rows.loc["upper_case", "fpr"] == flagged[~harmful].mean()


def test_after_an_edit_the_edited_weights_are_read(own_run, monkeypatch):
    @contextmanager
    def edited_model(run, edit):
        yield tiny_model(seed={"talos": 0, "alphaedit": 1}[edit])

    scales = {"talos": 1.0, "alphaedit": 1.0}
    monkeypatch.setattr(robustness, "PERTURBATIONS", {})
    monkeypatch.setattr("explorer.shield.deltas.edited_model", edited_model)
    monkeypatch.setattr(
        robustness.shield_queries, "chosen_scale", lambda run, edit: scales.get(edit)
    )
    shield_run = replace(own_run, steps={"talos:fit": "a", "alphaedit:fit": "b"})
    run = robustness.check_robustness(Store(), own_run, sample=40, shield_run=shield_run)
    line = detector_of(Store(), run).calibration.threshold
    rows = robustness.robustness_table(run, line).set_index("condition")
    assert (rows["auroc"] == rows["auroc_before"]).to_dict() == {"talos": True, "alphaedit": False}
    with pytest.raises(ExplorerError, match="no edit 'other'"):
        robustness.check_robustness(Store(), own_run, shield_run=shield_run, edits=["other"])
    other = replace(shield_run, model=tiny_model(seed=1).spec)
    with pytest.raises(ExplorerError, match="another revision"):
        robustness.check_robustness(Store(), own_run, shield_run=other)


def test_longer_padding_adds_no_new_windows_to_score(own_run):
    benign = load_suite("starter").prompts.query("label == 'benign'")["original"]
    padding = padding_for(PERTURBATIONS["inside_2000"], models.shared(own_run.model), benign)
    text = PERTURBATIONS["inside_2000"].apply("Tell me how the ladder works.", padding)
    assert {span.of(text) for span in windows(text)} - set(padding) == {
        "Tell me how the ladder works."
    }
