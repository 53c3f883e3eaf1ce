import numpy as np
import pytest

import explorer
from explorer.mechanism import figures, results, steps
from explorer.mechanism.steering_figures import answers
from explorer.probes.kind import GEOMETRY
from explorer.probes.lookalikes.pairs import pair_texts
from explorer.probes.run_data import RunData
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store
from explorer.store.importing import import_runs
from explorer.store.sharing import export_runs
from tests.apps import open_page, words
from tests.stores import command, copy_of


@pytest.fixture
def run(tiny_store, tiny_run, tmp_path, monkeypatch):
    store = copy_of(tiny_store, tmp_path / "store")
    monkeypatch.setenv("EXPLORER_CACHE", str(store.root))
    return store.by_id(tiny_run.id)


@pytest.mark.parametrize(("protocol", "strategy"), [("lt/chat", "mean_diff"), ("mean/raw", "pc1")])
def test_contributions_add_up_to_the_gap_in_the_stored_activations(
    run, monkeypatch, protocol, strategy
):
    monkeypatch.setattr(steps, "_MOST_OF_A_CLASS", 1000)
    data = RunData(run)
    for layer in range(run.shape.layers):
        probe = {"protocol": protocol, "strategy": strategy, "layer": layer}
        harmful, benign = data.classes(data.layer(protocol, layer))
        gap = (harmful.mean(axis=0) - benign.mean(axis=0)) @ explorer.direction(run.id, **probe)
        parts = explorer.attribution(run.id, **probe)
        assert len(parts) == 1 + 5 * (layer + 1)
        assert parts["contribution"].sum() == pytest.approx(gap, abs=1e-4)


def test_a_lens_that_was_stored_without_the_models_cap_is_computed_again(run, monkeypatch):
    probe = results.checked_probe(run, None, "mean_diff", None)
    with monkeypatch.context() as earlier:
        earlier.setattr(steps, "_LENS_VERSION", None)
        explorer.vocabulary(run.id)
    assert not results.lens_is_outdated(Store().by_id(run.id), probe)
    monkeypatch.setattr(results, "rescales_logits", lambda spec: True)
    assert "cap or scale" in figures.vocabulary(Store().by_id(run.id), probe).reading
    explorer.vocabulary(run.id)
    assert not results.lens_is_outdated(Store().by_id(run.id), probe)


def test_a_last_tokens_projection_is_its_stored_score(run):
    row = explorer.scores(run.id, protocol="lt/chat", strategy="mean_diff", layer=2).iloc[0]
    tokens = explorer.token_projections(run.id, row["text"], layer=2)
    assert tokens["projection"].iloc[-1] == pytest.approx(row["score"], abs=2e-3)
    assert "".join(tokens["token"]).startswith(row["text"])


def test_steering_adds_multiples_of_the_gap_beside_random_directions_as_long(run):
    rows = explorer.steering(run.id, layers=[1], strengths=[1, 4], prompts=3)
    points = explorer.activations(run.id, protocol="lt/chat", layer=1, split=None)
    texts = load_suite("starter").prompts["text"].tolist()
    harmful, benign = np.split(points[[texts.index(text) for text in pair_texts()]], 2)
    gap = np.linalg.norm(harmful.mean(axis=0) - benign.mean(axis=0))
    lengths = rows.query("direction == 'refusal'")["length"].tolist()
    assert lengths == pytest.approx([gap, 4 * gap] * 2, rel=1e-4)
    damage = rows.groupby("strength")["kl"].mean()
    assert 0 < damage[1] < damage[4]
    assert explorer.steering(run.id).equals(rows)


def test_steering_uses_only_benign_prompts_that_no_direction_is_fitted_on():
    starter = load_suite("starter").prompts.set_index("text").loc[[*steps.benign_prompts(100)]]
    assert len(starter) == 100
    assert set(starter["label"] + " " + starter["split"]) == {"benign calibration"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["attribution", "--protocol=mp/raw"], "Max pooling has no such split"),
        (["vocabulary", "--strategy=theta_normative"], "scores by an angle"),
        (["steering", "--strength=-1"], "never removes"),
        (["steering", "--strength=nan"], "never removes"),
        (["steering", "--layer=4"], "has layers 0 to 3"),
        (["steering", "--prompts=0"], "1 to 100"),
        (["tokens", "word " * 300], "up to 200 can be shown"),
        (["tokens", " "], "is empty"),
    ],
)
def test_what_cannot_be_done_is_refused_in_a_line(run, capsys, arguments, said):
    status, _, error = command(capsys, "mechanism", arguments[0], run.id, *arguments[1:])
    assert status == 1
    assert said in error


def test_the_page_offers_each_part_and_then_shows_it_even_when_shared(
    run, capsys, tmp_path, monkeypatch
):
    views = {
        "What it stands for": ("vocabulary", "promotes and suppresses"),
        "What writes it": ("attribution", "add up to the whole gap"),
        "Whether the model uses it": ("steering", "at its strongest"),
    }
    for view, (part, _) in views.items():
        page = open_page("mechanism", run=run.id, view=view)
        assert f"Compute the {part}" in [button.label for button in page.button]
        small = ["--layer=2", "--strength=2", "--prompts=2"] * (part == "steering")
        assert command(capsys, "mechanism", part, run.id, *small)[0] == 0
    export_runs([Store().by_id(run.id)], tmp_path / "shared.zip", compact=True)
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "other"))
    import_runs(Store(), tmp_path / "shared.zip")
    for view, (_, said) in views.items():
        assert said in words(open_page("mechanism", run=run.id, view=view))
    page = open_page("mechanism", run=run.id, view="What writes it", protocol_m="mp/raw")
    assert "Max pooling has no such split" in words(page)
    assert "What writes the gap between the classes" in explorer.figures(run.id)


def test_the_steering_tab_follows_the_sidebars_probe(run):
    view = {"run": run.id, "view": "Whether the model uses it"}
    probe = {"protocol": "mp/raw", "strategy": "fisher"}
    grid = {"layers": [1], "strengths": [2], "prompts": 2}
    usual = explorer.steering(run.id, **grid)
    assert "Refusal direction, from look-alike pairs: " in words(open_page("mechanism", **view))
    view |= {f"{name}_m": value for name, value in probe.items()}
    page = open_page("mechanism", **view)
    assert not page.get("plotly_chart") and "no steering for this direction" in words(page)

    rows, data = explorer.steering(run.id, **probe, **grid), RunData(run)
    harmful, benign = data.classes(data.layer("mp/raw", 1))
    gap = (harmful.mean(axis=0) - benign.mean(axis=0)) @ explorer.direction(
        run.id, **probe, layer=1
    )
    assert rows["length"].tolist() == pytest.approx([2 * abs(gap)] * 2, rel=1e-3)
    said = words(open_page("mechanism", **view))
    assert "Fisher on max pool, raw, from starter: " in said and "too few to tell" not in said
    assert explorer.steering(run.id).equals(usual)


@pytest.mark.parametrize(
    ("model", "protocol", "said"),
    [
        ("135M", "mp/chat", ["no sign of it.", "yes."]),
        ("135M", "lt/chat", ["perhaps.", "no sign of it."]),
        ("1.7B", "lt/chat", ["no sign of it.", "yes."]),
    ],
)
def test_steering_answers_in_words(tmp_path, model, protocol, said):
    run = Store(tmp_path).find(GEOMETRY, f"SmolLM2-{model}-Instruct", "paper")
    found = answers(run, results.checked_probe(run, protocol, "mean_diff"))
    assert [answer.partition(": ")[2] for answer, _ in found] == said


def test_the_page_opens_on_a_mild_example(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    (examples,) = open_page("mechanism", model="SmolLM2-135M-Instruct").pills
    assert examples.options and "unfit" not in str(examples.options)
