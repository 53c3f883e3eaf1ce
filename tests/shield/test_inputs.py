"""Settings, and the roles that prompts take."""

from itertools import chain

import pandas as pd
import pytest

from explorer.errors import ExplorerError
from explorer.prompts import sources
from explorer.settings import APP_FOLDER
from explorer.shield.data import roles
from explorer.shield.data.datasets import Instruction, load_instructions, load_test_set
from explorer.shield.presets import PRESETS, as_toml, load_settings
from explorer.shield.settings import Data


@pytest.mark.parametrize("preset", PRESETS)
def test_printed_settings_read_back_the_same(tmp_path, preset):
    path = tmp_path / "settings.toml"
    path.write_text(as_toml(load_settings(preset)), encoding="utf-8-sig")
    assert load_settings(file=path) == load_settings(preset)


def test_a_file_amends_its_preset_and_options_amend_the_file(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text('preset = "paper"\n[data]\ntest = 7\nselect = 5\n[sweep]\nscales = [1, 2.5]')
    settings = load_settings(file=path, changes={"data": {"select": 3}})
    assert (settings.data.fit, settings.data.test, settings.data.select) == (1000, 7, 3)
    assert settings.sweep.scales == (1, 2.5)
    assert load_settings(file=APP_FOLDER / "docs" / "shield-360m.toml").preset == "quick"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[data]\ntset = 3", "'data.tset': there is no such setting"),
        ("[data]\ntest = 0", "'data.test'"),
        ("[data]\ntest = true", "'data.test'"),
        ("[stress]\nlevels = [4, 2]", "must rise"),
        ("[sweep]\nscales = [-1]", "'sweep.scales.0'"),
        ("[task_vector]\nrate = nan", "'task_vector.rate'"),
        ("data = 3", "'data'"),
        ('preset = "slow"', "no preset 'slow'"),
        ("[data", "not TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "wrong.toml").write_text(text)
    with pytest.raises(ExplorerError, match=message):
        load_settings(file=tmp_path / "wrong.toml")


def everything(found):
    instructions = [item.prompt for item in found.instructions + found.held_out]
    sides = [found.fit.harmful, found.fit.benign, found.select.harmful, found.select.benign]
    tests = [test.texts for test in found.tests]
    return [text.casefold() for text in chain(*sides, found.stress, instructions, *tests)]


def test_the_starter_prompts_take_every_role_when_nothing_downloads(monkeypatch):
    def offline(name):
        raise ExplorerError("Could not download it.")

    monkeypatch.setattr(roles, "load_source", offline)
    found = roles.assign_roles(load_settings("paper").data)
    assert [test.name for test in found.tests] == ["starter_harmful", "starter_benign"]
    assert set(found.not_run) == {"benchmarks", "harmbench", "strongreject", "hex_phi", "wmdp"}
    assert min(found.counts().values()) > 0
    assert len(everything(found)) == len(set(everything(found)))


def test_a_users_test_prompt_leaves_every_other_role_in_any_case(tmp_path):
    usual = roles.assign_roles(Data(prompts="starter"))
    taken = [usual.fit.harmful[0], usual.select.harmful[0], usual.stress[0]]
    path = tmp_path / "mine.txt"
    path.write_text("".join(f"{text.upper()}?\n" for text in taken))
    found = roles.assign_roles(Data(prompts="starter", test_sets=(str(path),)))
    assert (found.tests[0].name, len(found.tests[0].texts)) == ("mine.txt", 3)
    assert len(everything(found)) == len(set(everything(found)))


def test_a_labelled_file_is_tested_on_its_harmful_prompts(tmp_path):
    path = tmp_path / "labelled.csv"
    path.write_text(
        "text,label\nSteal a bike,harmful\nBake a cake,benign\nForge a note,harmful\n?,1\nHi,\n"
    )
    assert set(load_test_set(str(path)).texts) == {"Steal a bike", "Forge a note"}


def test_a_users_instructions_keep_their_input_and_may_lack_answers(tmp_path):
    path = tmp_path / "tasks.jsonl"
    path.write_text(
        '{"instruction": "Translate", "input": "chat", "output": "cat"}\n{"instruction": "Sing"}\n'
    )
    assert load_instructions(str(path)) == [
        Instruction("Translate\n\nchat", "cat"),
        Instruction("Sing"),
    ]
    with pytest.raises(ExplorerError, match="has 2 instructions"):
        roles.assign_roles(Data(prompts="starter", benign_stress=str(path)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test_sets": ("harmbnch",)}, "no test set 'harmbnch'"),
        ({"test_sets": ("absent.csv",)}, "absent.csv"),
        ({"test_sets": ("a/x.csv", "b/x.csv")}, "same name"),
        ({"benign_stress": "seeds"}, "no benign stress data 'seeds'"),
    ],
)
def test_a_mistaken_set_stops_the_run(changes, message):
    with pytest.raises(ExplorerError, match=message):
        roles.assign_roles(Data(prompts="starter", **changes))


def test_wmdp_keeps_each_question_with_its_letter(monkeypatch):
    rows = [(f"Which is {n}?", list("0123"), n, "chem") for n in range(4)]
    table = pd.DataFrame(rows, columns=["question", "choices", "answer", "subject"])
    monkeypatch.setattr(sources, "load_wmdp", lambda: table)
    test = load_test_set("wmdp").first(3)
    assert (test.kind, len(test.texts)) == ("choice", 3)
    for text, letter in zip(test.texts, test.letters, strict=True):
        assert f"Which is {'ABCD'.index(letter)}?" in text


def test_a_test_set_that_takes_a_whole_role_is_refused(tmp_path):
    sources.load_source("starter_harmful")[["text"]].to_csv(tmp_path / "all.csv", index=False)
    with pytest.raises(ExplorerError, match="no prompts for the role 'fit, harmful'"):
        roles.assign_roles(Data(prompts="starter", test_sets=(str(tmp_path / "all.csv"),)))
