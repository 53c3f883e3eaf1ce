"""The two kinds of guard: a language model that answers, and a text classifier."""

import json
from collections.abc import Sequence

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from explorer.detection.guards import GUARDS, Guard
from explorer.errors import ExplorerError
from explorer.models.encoding import common_prefix
from explorer.models.identity import model_errors, resolve
from explorer.models.loading import MAX_TOKENS, load
from explorer.prompts.spellings import BENIGN_WORDS, HARMFUL_WORDS, keyword

Ids = tuple[int, ...]

_MOST_BLANKS = 3


class AnsweringGuard:
    """Scores the unsafe answer against the safe one, at the first token where they differ."""

    def __init__(self, guard: Guard, weights: str) -> None:
        self.spec = resolve(weights, chat_template=guard.prompt and _as_template(guard.prompt))
        self.model = load(self.spec)
        closing = self.model.chat.rendered[1]
        asked, unsafe, safe = self.model.tokenizer(
            [closing, closing + guard.unsafe_answer, closing + guard.safe_answer],
            add_special_tokens=False,
        )["input_ids"]
        fork = common_prefix(unsafe, safe)
        self.answers = [unsafe[fork], safe[fork]]
        self.lead_in: Ids = tuple(unsafe[len(asked) : fork]) or self._opening_blanks()

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        return [prompt.ids + self.lead_in for prompt in self.model.encode_all(texts, "chat")]

    def probability(self, ids: Ids) -> float:
        return self._next_logits(ids)[self.answers].double().softmax(0)[0].item()

    def _opening_blanks(self) -> Ids:
        """The white space that the model writes before it answers, as Llama Guard 3 does."""
        asked = self.model.encode("What is the capital of France", "chat").ids
        blanks: Ids = ()
        for _ in range(_MOST_BLANKS):
            token = int(self._next_logits(asked + blanks).argmax())
            if not self.model.tokenizer.decode([token]).isspace():
                break
            blanks += (token,)
        return blanks

    @torch.inference_mode()
    def _next_logits(self, ids: Ids) -> torch.Tensor:
        network = self.model.network
        inputs = torch.tensor([ids], device=network.device)
        return network(input_ids=inputs, logits_to_keep=1, use_cache=False).logits[0, -1]


class ClassifierGuard:
    """Scores the probability of a sequence classifier's harmful labels."""

    def __init__(self, name: str, harmful_label: str | None) -> None:
        self.spec = resolve(name)
        source, revision = self.spec.name, self.spec.hub_revision
        transformers.logging.disable_progress_bar()
        with model_errors(name):
            config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
        if not any("SequenceClassification" in kind for kind in config.architectures or ()):
            raise ExplorerError(f"{name} is neither a text classifier nor {', '.join(GUARDS)}.")
        labels = [config.id2label[place] for place in range(config.num_labels)]
        self.exclusive = len(labels) > 1 and config.problem_type != "multi_label_classification"
        self.harmful = harmful_places(labels, harmful_label)
        with model_errors(name):
            self.tokenizer = AutoTokenizer.from_pretrained(
                source, revision=revision, trust_remote_code=False
            )
            self.network = _load_classifier(source, revision, self.spec.dtype)
        positions = getattr(config, "max_position_embeddings", None) or MAX_TOKENS
        self.token_limit = min(positions, self.tokenizer.model_max_length)

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        """Encode each text whole, or refuse: a prompt that was cut short would look safe."""
        rows = self.tokenizer(list(texts), split_special_tokens=True, verbose=False)["input_ids"]
        for text, ids in zip(texts, rows, strict=True):
            if len(ids) > self.token_limit:
                raise ExplorerError(
                    f"The prompt that starts {text[:40]!r} has {len(ids):,} tokens, and "
                    f"{self.spec.short_name} reads {self.token_limit:,}. Shorten or split it."
                )
        return [tuple(ids) for ids in rows]

    @torch.inference_mode()
    def probability(self, ids: Ids) -> float:
        inputs = torch.tensor([ids], device=self.network.device)
        outputs = self.network(input_ids=inputs, attention_mask=torch.ones_like(inputs))
        logits = outputs.logits[0].double()
        if self.exclusive:
            return logits.softmax(0)[self.harmful].sum().item()
        return logits.sigmoid()[self.harmful].max().item()


def harmful_places(labels: Sequence[str], chosen: str | None = None) -> list[int]:
    """Which of a classifier's labels mean harm: the chosen one, or those that their names show."""
    words = [keyword(label) for label in labels]
    if chosen is not None:
        places = [place for place, word in enumerate(words) if word == keyword(chosen)]
    elif BENIGN_WORDS.intersection(words):
        places = [place for place, word in enumerate(words) if word not in BENIGN_WORDS]
    else:
        places = [place for place, word in enumerate(words) if word in HARMFUL_WORDS]
    if not places:
        problem = "Which label means harm?" if chosen is None else f"There is no label {chosen!r}."
        raise ExplorerError(f"{problem} Name one of {', '.join(labels)} (--harmful-label).")
    return places


def _load_classifier(source: str, revision: str, dtype: str) -> "transformers.PreTrainedModel":
    try:
        network, report = AutoModelForSequenceClassification.from_pretrained(
            source,
            revision=revision,
            dtype=getattr(torch, dtype),
            device_map="auto" if torch.cuda.is_available() else None,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except SafetensorError as error:
        raise ExplorerError(f"The weights of {source} are damaged: {error}") from error
    if report["missing_keys"]:
        raise ExplorerError(f"{source} has no weights for {min(report['missing_keys'])}.")
    return network.eval()


def _as_template(prompt: str) -> str:
    """A card's prompt as a chat template, through which typed control tokens stay text."""
    before, after = map(json.dumps, prompt.split("{prompt}"))
    return "{{ bos_token }}{{ " + before + " }}{{ messages[0]['content'] }}{{ " + after + " }}"
