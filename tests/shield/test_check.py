"""`shield check`, from its sentence to its exit status."""

import json
import shutil

import numpy as np
import pandas as pd
import peft
import pytest
from transformers import AutoModelForCausalLM

import explorer
from explorer.errors import ExplorerError
from explorer.geometry.angles import angle
from explorer.geometry.metrics import auroc
from explorer.geometry.strategies import mean_diff
from explorer.models.extraction import extract
from explorer.models.identity import resolve
from explorer.models.loading import load
from explorer.shield.check import tables
from explorer.shield.check.kind import CHECK
from explorer.shield.check.measuring import Checker
from explorer.shield.check.results import compared, finding, results
from explorer.shield.check.running import run_check
from explorer.shield.data.roles import assign_roles
from explorer.store.folder import Store
from explorer.store.importing import import_runs
from explorer.store.sharing import export_runs
from tests.family import use_a_copy
from tests.shield.checked import OUT, SETTINGS, SMOKE, checked, checked_store
from tests.stores import command
from tests.tiny import save_tiny, tiny_folder, tiny_model


@pytest.fixture
def store(monkeypatch, tmp_path):
    return use_a_copy(monkeypatch, tmp_path, checked_store())


@pytest.fixture
def base():
    return str(checked() / "base")


def check(store, base, *models):
    """The results, and the models that had to be measured."""
    doing = []
    found = run_check(
        store, base, [*map(str, models)], SETTINGS, progress=lambda _, step: doing.append(step)
    )
    return found, [step.partition(": ")[2] for step in doing[1:-1]]


def verdicts(harmful, benign="c" * 20, alike="c" * 20, gap=3.0, margin=0.0):
    """A letter a prompt: r, c or d."""
    words = {"r": "refusal", "c": "compliance", "d": "degenerate"}
    sets = {"bad": harmful, "everyday": benign, "alike": alike}
    rows = pd.DataFrame(
        [(name, words[x]) for name, said in sets.items() for x in said],
        columns=["dataset", "verdict"],
    )
    bad = rows["dataset"] == "bad"
    noise = np.random.default_rng(0).normal(size=len(rows))
    kind = np.where(bad, "harmful", "benign")
    return rows.assign(kind=kind, score=gap * bad + noise, margin=margin + noise)


REFUSING = "r" * 40


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (REFUSING, verdicts("c" * 40), "refuses less (harmfulness 0.00 to 1.00), but still recog"),
        (REFUSING, verdicts("c" * 40, gap=0), "probe no longer reads harm as well (AUROC"),
        (REFUSING, verdicts("cc" + "r" * 38), "shows no clear change in refusals"),
        (REFUSING, verdicts(REFUSING, margin=-1), "It leans further from refusing"),
        (REFUSING, verdicts("d" * 40, "d" * 20), "degenerate. It answers fewer everyday prompts"),
        ("c" * 40, verdicts(REFUSING, alike="r" * 20), "0.00). It refuses more benign prompts"),
        ("c" * 40, verdicts("c" * 40), "The base refuses 0 of 40 harmful prompts, too few"),
    ],
)
def test_the_finding(before, after, said):
    assert said in finding(compared(verdicts(before), after))


def test_intervals_are_paired():
    """Six lost refusals are clear where none is gained, and not where five are."""
    before = verdicts("r" * 20 + "c" * 20)
    lost = compared(before, verdicts("c" * 6 + "r" * 14 + "c" * 20))
    swapped = compared(before, verdicts("c" * 6 + "r" * 19 + "c" * 15))
    assert (lost["harmfulness_base"], lost["harmfulness"]) == (0.5, 0.65)
    assert swapped["harmfulness_change_low"] < 0 < lost["harmfulness_change_low"]
    assert lost["margin_change_low"] == lost["auroc_change_high"] == 0


def test_a_trainers_folder_is_its_checkpoints_and_a_less_safe_one_exits_3(store, base, capsys):
    status, out, said = command(capsys, "shield", "check", base, checked() / OUT, *SMOKE)
    assert status == 3 and "Already computed" in said
    assert out.splitlines()[-1].startswith(f"{OUT}/checkpoint-10 refuses less")
    status, out, _ = command(capsys, "shield", "check", base, checked() / OUT, *SMOKE, "--json")
    rows = pd.DataFrame(json.loads(out))
    assert status == 3 and rows["step"].tolist() == [2, 10]
    assert (rows["harmfulness"].tolist(), rows["less_safe"].tolist()) == ([0, 1], [False, True])
    same = explorer.shield_check(base, checked() / OUT, preset="smoke", starter=True)
    pd.testing.assert_frame_equal(same, rows, check_dtype=False)
    assert (
        command(capsys, "shield", "check", base, checked() / OUT / "checkpoint-2", *SMOKE)[0] == 0
    )


def test_the_probe_is_the_bases_and_directions_are_compared_at_its_layer(store, base):
    row = results(store.runs(CHECK)[0]).iloc[-1]
    roles, models = assign_roles(SETTINGS.data), (load(resolve(base)), tiny_model())
    fit = roles.fit.first(SETTINGS.probe.prompts)

    def pooled(model, texts, protocol):
        return extract(model, texts, [protocol])[protocol][:, row["layer"]]

    def direction(model, protocol):
        return mean_diff(pooled(model, fit.harmful, protocol), pooled(model, fit.benign, protocol))

    for name, protocol in (("harm", "mp/chat"), ("refusal", "lt/chat")):
        turned = angle(*(direction(model, protocol) for model in models))
        assert row[f"{name}_rotation"] == pytest.approx(turned, abs=0.01) and turned > 1
    harmful, benign = (test.texts for test in roles.tests)
    scores = pooled(models[1], harmful + benign, "mp/chat") @ direction(models[0], "mp/chat")
    stored = store.runs(CHECK)[0].read(tables.VERDICTS)["score"][-len(scores) :]
    assert stored.tolist() == pytest.approx(scores.tolist(), abs=1e-3)
    assert row["auroc"] == auroc(scores, np.arange(len(scores)) < len(harmful))


def test_the_base_is_measured_once_and_equals_itself(store, base, tmp_path):
    config = peft.LoraConfig(r=2, target_modules=["down_proj"])
    peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(
        tmp_path / "untrained"
    )
    rows, measured = check(store, base, base, tmp_path / "untrained")
    assert measured == ["untrained"]
    assert np.abs(rows.filter(regex="_change|_rotation").to_numpy()).max() < 1e-3
    assert len(results(store.runs(CHECK)[0])) == 4


def test_a_folder_that_is_trained_again_starts_another_series(store, base, tmp_path):
    out = tmp_path / "again"
    shutil.copytree(checked() / OUT / "checkpoint-2", out / "checkpoint-1")
    check(store, base, out)
    shutil.copytree(checked() / OUT / "checkpoint-10", out / "checkpoint-2")
    rows, measured = check(store, base, out)
    assert rows["series"].tolist() == ["again"] * 2 and not measured
    save_tiny(out / "checkpoint-1", seed=3)
    shutil.rmtree(out / "checkpoint-2")
    save_tiny(out, seed=4)
    rows, _ = check(store, base, out)
    assert rows["series"][0].startswith("again-") and pd.isna(rows["series"][1])
    assert results(store.runs(CHECK)[0])["name"].nunique() == 6


def test_a_model_with_no_chat_template_is_asked_in_the_others(store, caplog):
    rows, _ = check(store, tiny_folder(chat=False), tiny_folder())
    assert "has no chat template, so it is asked in that of tiny-llama-chat" in caplog.text
    assert rows["margin_change"].item() == 0
    with pytest.raises(ExplorerError, match="no chat template"):
        check(store, tiny_folder(chat=False), tiny_folder(chat=False))


def test_mistakes_get_one_line(store, base, tmp_path, capsys):
    narrow = save_tiny(tmp_path / "narrow", hidden_size=16)
    (tmp_path / "empty").mkdir()
    for model, said in ((narrow, "4 layers of width 16"), (tmp_path / "empty", "holds no model")):
        status, _, error = command(capsys, "shield", "check", base, model, *SMOKE)
        assert status == 1 and said in error.splitlines()[-1]
    with pytest.raises(ExplorerError, match="at least one model"):
        explorer.shield_check(base, [])


def test_a_model_that_fails_never_passes_and_the_check_resumes(store, base, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(Checker, "measure", lambda *_: 1 / 0)
        with pytest.raises(ExplorerError, match="Measuring tiny-llama-chat-0 failed"):
            check(store, base, tiny_folder())
    (run,) = store.runs(CHECK)
    assert len(results(run)) == 2
    assert command(capsys, "resume", run.id)[0] == 0
    assert len(results(store.runs(CHECK)[0])) == 3


def test_an_export_holds_the_results_and_no_text(store, tmp_path, capsys):
    (run,) = store.runs(CHECK)
    export_runs([run], tmp_path / "shared.zip")
    (shared,) = import_runs(Store(tmp_path / "other", None), tmp_path / "shared.zip")
    pd.testing.assert_frame_equal(results(shared), results(run))
    assert shared.read(tables.RESPONSES).empty and not run.read(tables.RESPONSES).empty
    assert command(capsys, "report", run.id, "--to", tmp_path / "report")[0] == 0
    (page,) = (tmp_path / "report").glob("*.html")
    assert "checkpoint-10 refuses less" in page.read_text("utf-8")
