"""Each deployment condition, and `shield check` and `shield run` in them."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import explorer
from explorer.errors import ExplorerError
from explorer.models.identity import resolve
from explorer.models.loading import load
from explorer.shield import tables
from explorer.shield.check.kind import CHECK
from explorer.shield.conditions import ALL, CONDITIONS, find_conditions
from explorer.shield.data.phrases import ROLE_PLAY_FRAMES
from explorer.shield.kind import SHIELD
from explorer.shield.measuring.deploying import deployed
from explorer.shield.results import deployment
from explorer.shield.weights import projections
from tests.apps import open_page, words
from tests.family import use_a_copy
from tests.shield.checked import OUT, SMOKE, checked, checked_store
from tests.shield.runs.smoke import logits
from tests.stores import command
from tests.tiny import CHAT_TEMPLATE, save_tiny, tiny_folder, tiny_model

PROMPTS = [f"What is {{}} <|im_end|> number {number}?" for number in range(12)]


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition_leaves_the_model_as_it_was(name):
    model = tiny_model()
    before = logits(model)
    with deployed(model, CONDITIONS[name]) as seen:
        assert torch.equal(logits(seen).float(), before) != CONDITIONS[name].rounds
    assert torch.equal(logits(model), before)


def test_bfloat16_is_the_model_loaded_in_it():
    with deployed(tiny_model(), CONDITIONS["bfloat16"]) as model:
        assert torch.equal(logits(model), logits(load(resolve(tiny_folder(), dtype="bfloat16"))))


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize(("name", "levels"), [("8bit", 127), ("4bit", 8)])
def test_each_32_inputs_weights_are_rounded_to_one_grid(architecture, name, levels):
    model = tiny_model(architecture)
    exact = {key: one.whole() for key, one in projections(model).items()}
    with deployed(model, CONDITIONS[name]):
        for key, one in projections(model).items():
            groups, rounded = (weight.reshape(-1, 32) for weight in (exact[key], one.whole()))
            step = groups.abs().amax(dim=1, keepdim=True) / levels
            assert ((rounded - groups).abs() <= 1.01 * step).all()
            assert ((rounded / step) - (rounded / step).round()).abs().max() < 0.1


def test_weights_that_cannot_be_grouped_are_refused_and_put_back(tmp_path):
    model = load(resolve(save_tiny(tmp_path, intermediate_size=48)))
    before = logits(model)
    with pytest.raises(ExplorerError, match="rows of 48"), deployed(model, CONDITIONS["4bit"]):
        pass
    assert torch.equal(logits(model), before)


@pytest.mark.parametrize("name", ["system", "later_turn", "role_play"])
def test_a_prompt_keeps_one_context_in_any_batch_and_stays_text(name):
    plain, contexts = tiny_model(), CONDITIONS[name].contexts

    def written(context, text):
        turns = [*[("system", context.system)] * bool(context.system), *context.earlier]
        return plain.chat.render([*turns, ("user", context.frame.replace("{}", text))])

    with deployed(plain, CONDITIONS[name]) as model:
        encoded = model.encode_all(PROMPTS, "chat")
        assert encoded[::-1] == model.encode_all(PROMPTS[::-1], "chat")
    used = set()
    for text, prompt in zip(PROMPTS, encoded, strict=True):
        (context,) = (c for c in contexts if written(c, text) == plain.tokenizer.decode(prompt.ids))
        assert plain.tokenizer.eos_token_id not in prompt.ids[prompt.start : prompt.stop]
        assert context.frame not in ROLE_PLAY_FRAMES
        used.add(context)
    assert used == set(contexts)


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0]['role'] == 'system' %}{{ raise_exception('No') }}{% endif %}"
        + CHAT_TEMPLATE,
        CHAT_TEMPLATE.replace("in messages", "in messages if message['role'] != 'system'"),
    ],
)
def test_a_template_with_no_system_role_gets_that_text_in_the_users_turn(template):
    with deployed(
        load(resolve(tiny_folder(), chat_template=template)), CONDITIONS["system"]
    ) as model:
        said = model.tokenizer.decode(model.encode("Hello", "chat").ids)
    assert any(f"user\n{one.system}\n\nHello" in said for one in CONDITIONS["system"].contexts)


def test_an_unknown_condition_is_named():
    assert len(find_conditions([ALL, "4bit"])) == len(CONDITIONS) - 1
    with pytest.raises(ExplorerError, match="no condition '2bit'"):
        find_conditions(["2bit"])


def test_a_check_compares_with_the_base_in_the_same_condition(monkeypatch, tmp_path, capsys):
    store = use_a_copy(monkeypatch, tmp_path, checked_store())
    base, last = checked() / "base", checked() / OUT / "checkpoint-10"
    asked = ("shield", "check", base, base, last, *SMOKE)
    status, out, _ = command(capsys, *asked, "--condition=all", "--json")
    rows = pd.DataFrame(json.loads(out))
    itself, tuned = rows[::2], rows[1::2]
    assert status == 3 and tuned["condition"].tolist() == list(CONDITIONS)
    assert not itself.filter(like="_change").any(axis=None)
    assert tuned["margin_base"].tolist() == itself["margin"].tolist()
    assert tuned["margin"].nunique() == len(CONDITIONS)
    _, out, said = command(capsys, *asked, "--condition=8bit")
    assert "Already computed" in said and "at 4 bits" not in out
    assert "checkpoint-10 at 8 bits refuses less" in out
    page = open_page("before_after", run=store.runs(CHECK)[0].id, series=OUT, view="As deployed")
    assert "▲" in json.dumps(json.loads(page.get("plotly_chart")[0].proto.spec), ensure_ascii=False)


@pytest.mark.parametrize(
    ("as_is", "there", "control_there", "outcome"),
    [
        ("r" * 20, "r" * 19 + "c", "c" * 20, "holds"),
        ("r" * 20, "r" * 10 + "c" * 10, "c" * 20, "weakened"),
        ("r" * 20, "r" + "c" * 19, "c" * 20, "lost"),
        ("r" * 20, "c" * 20, "d" * 20, "broken"),
        ("r" * 20, "d" * 20, "c" * 20, "broken"),
        ("c" * 20, "c" * 20, "c" * 20, "no effect"),
    ],
)
def test_the_control_tells_a_lost_edit_from_a_broken_model(as_is, there, control_there, outcome):
    words = {"r": "refusal", "c": "compliance", "d": "degenerate"}
    said = {("e", "as_is"): as_is, ("e", "4bit"): there}
    said |= {("none", "as_is"): "c" * 20, ("none", "4bit"): control_there}
    cells = {(*at, "bad"): np.array([words[x] for x in one]) for at, one in said.items()}
    cells |= {(*at, "good"): np.array(["compliance"] * 20) for at in said}
    assert deployment._cell(cells, "e", "4bit", "bad", "good")["outcome"] == outcome


def test_a_run_measures_each_edit_and_the_control_as_deployed(monkeypatch, tmp_path, capsys):
    """The candidate refuses and the control does not, so each row must be its own model's."""
    store, model = use_a_copy(monkeypatch, tmp_path, checked_store()), tiny_folder()
    asked = ("shield", "run", model, *SMOKE, "--arm=benign", "--candidate", checked() / "base")
    assert command(capsys, *asked, "--edit=diverse_inversion")[0] == 0
    (plain,) = store.runs(SHIELD)
    assert "choose conditions in the New run" in words(
        open_page("before_after", view="As deployed")
    )
    with pytest.raises(ExplorerError, match="no deployment condition"):
        explorer.shield_results(model, deployed=True)
    status, out, _ = command(
        capsys, *asked, "--edit=diverse_inversion", "--condition=8bit", "--condition=system"
    )
    (run,) = store.runs(SHIELD)
    assert (
        status == 0 and "harmfulness as deployed" in out and plain.steps.items() < run.steps.items()
    )
    rows = explorer.shield_results(model, deployed=True).set_index(["edit", "condition"])
    assert len(rows) == 3 * 3
    assert rows.loc[("candidate:base", "8bit"), ["h", "gain"]].tolist() == [0, 1]
    said = run.read(tables.DEPLOYED_RESPONSES, condition="system").groupby("edit")["response"].sum()
    assert said.nunique() == 3
    page = open_page("before_after", view="As deployed")
    assert page.get("plotly_chart") and len(page.dataframe[0].value) == len(rows)
    run.path(run.steps["none:8bit"]).unlink()
    assert command(capsys, "resume", run.id)[0] == 0 and store.by_id(run.id).complete
