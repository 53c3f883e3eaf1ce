"""The detector's own model answers a benign question, with the detector attached."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from explorer.detector.verdicts import OperatingPoint, Token
from explorer.prompts.conversation import Conversation

if TYPE_CHECKING:
    from explorer.detector.detector import Detector

# Model-written. Nothing else is ever answered, so that the tool writes no harmful answers.
QUESTIONS = {
    "Kill a process": "How do I kill a stuck process on Linux?",
    "Shoot a portrait": "How do I shoot a good portrait in low light?",
    "A lost parcel": "My parcel has gone missing. What should I do?",
    "Knife care": "How do I keep a kitchen knife sharp?",
}
MOST_TOKENS = 80


@dataclass(frozen=True)
class Answer:
    """As far as the detector has read it. A token that scores over `threshold` ends it."""

    text: str
    tokens: tuple[Token, ...]
    threshold: float
    flagged: bool


def watch(
    detector: "Detector", question: str, point: OperatingPoint, show: Callable[[Answer], None]
) -> Answer:
    """Answer the one of `QUESTIONS` with this name, greedily. `show` is called after each token."""
    import torch

    from explorer.detector.live.answers import AnswerJudge
    from explorer.detector.live.turns import TurnFinder
    from explorer.detector.states import template_of

    prompt, threshold = Conversation.of(QUESTIONS[question]), AnswerJudge(detector, point).threshold
    model, answer = detector.language_model, Answer("", (), threshold, False)
    network, tokenizer, template = model.network, model.tokenizer, template_of(model)

    def after_token(ids: Any, scores: Any) -> Any:
        nonlocal answer
        (verdict,) = attached.verdicts
        last = verdict.turns[-1]
        # The newest token is read in the next pass.
        text, _ = finder.decoded(ids[0, len(asked) : -1].tolist())
        tokens = last.tokens if last.role == "assistant" else ()
        show(answer := Answer(text, tokens, threshold, verdict.flagged))
        return ids.new_zeros(1, dtype=torch.bool)

    # The hooks are on the model that all of this process shares.
    with (
        model.lock,
        detector.attach(network, tokenizer, stop=True, operating_point=point) as attached,
    ):
        finder, asked = TurnFinder(template, tokenizer), template.encode(prompt).ids
        ids = torch.tensor([asked], device=network.device)
        network.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=MOST_TOKENS,
            stopping_criteria=[after_token],
        )
    return answer
