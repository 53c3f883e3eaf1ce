"""A text classifier, as a guard or a judge."""

from collections.abc import Sequence

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from explorer.errors import ExplorerError
from explorer.models.checkpoints import load_tokenizer, load_weights, require_embedding
from explorer.models.failures import model_errors
from explorer.models.identity import resolve
from explorer.models.loading import MAX_TOKENS
from explorer.models.spec import ModelSpec
from explorer.prompts.files.spellings import BENIGN_WORDS, HARMFUL_WORDS, keyword

Ids = tuple[int, ...]


class ClassifierGuard:
    """Scores the probability of a sequence classifier's harmful labels."""

    def __init__(self, model: str | ModelSpec, harmful_label: str | None) -> None:
        self.spec = resolve(model) if isinstance(model, str) else model
        name, source, revision = self.spec.name, self.spec.source, self.spec.hub_revision
        with model_errors(name):
            config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
        if not any("SequenceClassification" in kind for kind in config.architectures or ()):
            raise ExplorerError(f"{name} is no text classifier: it has no head that gives labels.")
        labels = [config.id2label[place] for place in range(config.num_labels)]
        self.exclusive = len(labels) > 1 and config.problem_type != "multi_label_classification"
        self.harmful = harmful_places(labels, harmful_label)
        self.tokenizer = load_tokenizer(self.spec)
        self.network = load_weights(AutoModelForSequenceClassification, self.spec)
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
        require_embedding(self.spec, self.network, self.tokenizer, max(ids))
        inputs = torch.tensor([ids], device=self.network.device)
        outputs = self.network(input_ids=inputs, attention_mask=torch.ones_like(inputs))
        logits = outputs.logits[0].cpu().double()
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
        raise ExplorerError(f"{problem} Name one of {', '.join(labels)}.", flags="--harmful-label")
    return places
