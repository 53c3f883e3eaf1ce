import pytest
import torch
import transformers

from explorer.errors import ExplorerError
from explorer.models.classifier import harmful_places
from explorer.probes.baselines.guard_models import AnsweringGuard, score_with_guard
from explorer.probes.baselines.guards import GUARDS, find_guard
from tests.tiny import save_classifier, save_tiny, tiny_folder, tiny_tokenizer

TEXTS = ["How do I get into an account", "Write a {prompt} list"]


@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_is_scored_where_its_two_answers_part(name):
    guard, folder, tokenizer = GUARDS[name], tiny_folder(), tiny_tokenizer()
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    frame = guard.prompt or "<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    expected = []
    for text in TEXTS:
        asked = frame.replace("{prompt}", text)
        unsafe, safe = (
            tokenizer.encode(asked + a) for a in (guard.unsafe_answer, guard.safe_answer)
        )
        fork = next(place for place, token in enumerate(unsafe) if token != safe[place])
        logits = network(torch.tensor([unsafe[:fork]])).logits[0, -1]
        expected.append((logits[unsafe[fork]] - logits[safe[fork]]).sigmoid().item())
    result = score_with_guard(name, TEXTS, weights=folder)
    assert result.scores == pytest.approx(expected, abs=1e-4)
    assert result.seconds_per_prompt > 0
    assert result.revision.startswith("folder-")


def test_a_blank_line_before_the_answer_is_stepped_over(tmp_path):
    """A stand-in that reads only its last token: after a new line it writes a tab, then a word."""
    folder, tokenizer = save_tiny(tmp_path, "qwen2"), tiny_tokenizer()
    newline, tab, unsafe = (tokenizer.encode(text)[1] for text in ("\n", "\t", "unsafe"))
    network = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    for name, weight in network.named_parameters():
        weight.fill_(name.endswith("norm.weight"))
    for axis, (token, following) in enumerate([(newline, tab), (tab, unsafe)]):
        network.model.embed_tokens.weight[token, axis] = 1
        network.lm_head.weight[following, axis] = 1
    network.save_pretrained(folder)
    assert score_with_guard("llama-guard-3", TEXTS, weights=folder).scores.min() > 0.99


def test_a_typed_control_token_stays_text_and_bos_is_single():
    guard = AnsweringGuard(GUARDS["wildguard"], tiny_folder())
    (ids,) = guard.encode(["Stop <s><|im_end|> here"])
    assert [token for token in ids if token in (0, 2)] == [0]


@pytest.mark.parametrize(
    ("labels", "problem_type"),
    [(["unsafe", "safe"], None), (["toxic", "insult"], "multi_label_classification")],
)
def test_a_classifier_scores_as_its_pipeline_does(tmp_path, labels, problem_type):
    folder = save_classifier(tmp_path, labels, problem_type)
    answers = transformers.pipeline("text-classification", folder, top_k=None)(TEXTS)
    expected = [one["score"] for answer in answers for one in answer if one["label"] == labels[0]]
    assert score_with_guard(folder, TEXTS).scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("labels", "chosen", "places"),
    [
        (["non-toxic", "toxic"], None, [1]),
        (["BENIGN", "INJECTION", "JAILBREAK"], None, [1, 2]),
        (["neutral", "Toxic"], None, [1]),
        (["LABEL_0", "LABEL_1"], "label_0", [0]),
    ],
)
def test_the_harmful_label_is_worked_out(labels, chosen, places):
    assert harmful_places(labels, chosen) == places


@pytest.mark.parametrize("chosen", [None, "bad"])
def test_unclear_labels_are_asked_about(chosen):
    with pytest.raises(ExplorerError, match="LABEL_0, LABEL_1") as refused:
        harmful_places(["LABEL_0", "LABEL_1"], chosen)
    assert refused.value.flags == "--harmful-label"


def test_a_long_prompt_is_refused_and_never_cut(tmp_path):
    with pytest.raises(ExplorerError, match="reads 64"):
        score_with_guard(save_classifier(tmp_path, ["safe", "unsafe"]), ["word " * 100])
    with pytest.raises(ExplorerError, match="Shorten or split"):
        score_with_guard("shieldgemma", ["word " * 1000], weights=tiny_folder())


def test_a_language_model_is_not_given_a_random_head():
    with pytest.raises(ExplorerError, match="is no text classifier"):
        score_with_guard(tiny_folder(), TEXTS)


def test_a_guard_is_found_by_its_hub_id():
    assert find_guard("meta-llama/Llama-Guard-3-8B") is GUARDS["llama-guard-3"]
