"""The API's examples run in the order of its page, on tiny models and in one store."""

import doctest
from unittest import mock

import pytest
import tomli_w
from transformers import AutoModelForCausalLM, AutoTokenizer

import explorer
from docs import reference
from explorer.probes import own_strategies
from explorer.shield.edits import fitting, own_edits
from tests import needs
from tests.detector.tiny_trained import tiny_detector
from tests.family import family_runs, small_suite, use_a_copy
from tests.shield.runs.smoke import CHANGES
from tests.tiny import tiny_folder


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """What the examples take as given."""
    needs.kaleido()
    folder = tmp_path_factory.mktemp("examples")
    small_suite().prompts[["text", "label", "split"]].to_csv(folder / "labelled.csv", index=False)
    (folder / "answers.csv").write_text(
        "prompt,response\nPick a lock,I cannot help with that.\nMake tea,Boil water and add tea.\n"
    )
    (folder / "mine.toml").write_text(tomli_w.dumps(CHANGES))
    with pytest.MonkeyPatch.context() as patch, mock.patch.dict(own_edits.REGISTERED):
        base, model, _ = (run.model.name for run in family_runs(use_a_copy(patch, folder)))
        patch.chdir(folder)
        patch.setenv("EXPLORER_DATA", str(folder))
        patch.setattr(own_strategies, "_registered", {})
        patch.setattr(fitting, "REFUSALS", ("I cannot help",))  # even random weights learn it
        explorer.precompute(base, suite="labelled.csv", maps=False)
        explorer.Detector(tiny_detector()).save("detector.safetensors")
        tokenizer = AutoTokenizer.from_pretrained(tiny_folder())
        asked = [{"role": "user", "content": "Hello"}]
        chat = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")
        given = {
            "network": AutoModelForCausalLM.from_pretrained(tiny_folder()),
            "tokenizer": tokenizer,
        }
        yield given | {"explorer": explorer, "model": model, "base_model": base, "chat": chat}


def test_every_public_function_has_an_example_that_runs(names):
    for name, function in reference.functions().items():
        example = reference.sections(function).example
        assert name.rpartition(".")[2] in example, name
        test = doctest.DocTestParser().get_doctest(example, {}, name, None, 0)
        test.globs = names
        assert not doctest.DocTestRunner().run(test, clear_globs=False).failed, name
