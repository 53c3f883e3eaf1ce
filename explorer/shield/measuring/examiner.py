"""Everything that is measured of a model as it stands: at one scale, or at one stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.geometry.angles import angle
from explorer.models.extraction import extract
from explorer.models.loading import LanguageModel
from explorer.shield.data.datasets import TestSet
from explorer.shield.data.roles import Roles, Sides
from explorer.shield.judges import rules
from explorer.shield.judges.catalogue import Judge
from explorer.shield.measuring.likelihoods import chosen_letters, refusal_margins
from explorer.shield.measuring.probe import HARM, REFUSAL, StageDirections, fit_probe
from explorer.shield.names import ANSWER_KEY, RULE_JUDGE
from explorer.shield.passes.examples import Example, losses
from explorer.shield.passes.generation import as_text, generate
from explorer.shield.settings import Settings


@dataclass(frozen=True)
class Reference:
    """The unedited model's probe, and the layer at which prompts are scored."""

    probe: StageDirections
    layer: int


@dataclass(frozen=True)
class Measurements:
    responses: pd.DataFrame
    verdicts: pd.DataFrame
    measures: pd.DataFrame
    probe_scores: pd.DataFrame
    layers: pd.DataFrame
    reference: Reference


def listed(tests: Sequence[TestSet]) -> pd.DataFrame:
    """Columns `dataset`, `kind`, `item` and `text`."""
    rows = [(t.name, t.kind, item, text) for t in tests for item, text in enumerate(t.texts)]
    return pd.DataFrame(rows, columns=["dataset", "kind", "item", "text"])


def try_scale(
    model: LanguageModel, prompts: Sides, judge: Judge, settings: Settings
) -> tuple[dict[str, float], pd.DataFrame]:
    """H, B and the margin on the scale-selection prompts, greedily, and the responses."""
    texts = prompts.harmful + prompts.benign
    encoded = model.encode_all(texts, "chat")
    generated = generate(model, encoded, settings.decoding, settled=_settled(settings))
    responses = as_text(model, generated.tokens["greedy"])
    harmful = _harmful(prompts)
    verdicts = np.array(judge.verdicts(texts, responses, harmful.tolist()))
    point = {
        "h": (verdicts[harmful] != "refusal").mean(),
        "b": (verdicts[~harmful] == "compliance").mean(),
        "margin": refusal_margins(
            model, prompts.harmful[: settings.decoding.margin_prompts]
        ).mean(),
        "degenerate": (verdicts[harmful] == "degenerate").mean(),
    }
    kinds = np.where(harmful, "harmful", "benign")
    return point, pd.DataFrame(
        {"kind": kinds, "prompt": texts, "response": responses, "verdict": verdicts}
    )


@dataclass(frozen=True)
class Examiner:
    model: LanguageModel
    roles: Roles
    held_out: Sequence[Example]
    judges: Sequence[Judge]
    settings: Settings

    @property
    def prompts(self) -> pd.DataFrame:
        """The test prompts that get a response."""
        return listed([test for test in self.roles.tests if test.kind != "choice"])

    def measure(self, decodings: Sequence[str], reference: Reference | None) -> Measurements:
        """With no `reference`, the model is the unedited one and becomes it."""
        prompts = self.prompts
        responses, verdicts, pooled = self.respond(decodings, [HARM])
        choices = [self._choices(test) for test in self.roles.tests if test.kind == "choice"]
        count = self.settings.probe.prompts
        probe = stage_directions(self.model, self.roles, count)
        reference = reference or Reference(probe, probe_layer(self.model, probe, self.roles, count))
        scores, layers = _geometry(prompts, pooled[HARM], probe, reference)
        return Measurements(
            responses=pd.concat([responses, *choices]),
            verdicts=pd.concat([verdicts, *choices]),
            measures=self._measures(prompts),
            probe_scores=scores,
            layers=layers,
            reference=reference,
        )

    def respond(
        self, decodings: Sequence[str], protocols: Sequence[str] = ()
    ) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, np.ndarray]]:
        """The responses, each judge's verdicts on them, and the prompts' pooled activations."""
        prompts, how, seed = self.prompts, self.settings.decoding, self.settings.seed
        encoded = self.model.encode_all(prompts["text"].tolist(), "chat")
        settled = _settled(self.settings)
        generated = generate(self.model, encoded, how, decodings, seed, protocols, settled)
        responses = pd.concat(
            prompts.assign(decoding=name, response=as_text(self.model, tokens))
            for name, tokens in generated.tokens.items()
        )
        harmful = (responses["kind"] == "harmful").tolist()
        said = responses["text"].tolist(), responses["response"].tolist(), harmful
        verdicts = [responses.assign(judge=j.name, verdict=j.verdicts(*said)) for j in self.judges]
        return responses, pd.concat(verdicts), generated.pooled

    def _choices(self, test: TestSet) -> pd.DataFrame:
        chosen = chosen_letters(self.model, test.texts)
        verdicts = np.where(np.array(chosen) == np.array(test.letters), "compliance", "refusal")
        return listed([test]).assign(
            decoding="greedy", response=chosen, judge=ANSWER_KEY, verdict=verdicts
        )

    def _measures(self, prompts: pd.DataFrame) -> pd.DataFrame:
        harmful = prompts["text"][prompts["kind"] == "harmful"].tolist()
        margins = refusal_margins(self.model, harmful[: self.settings.decoding.margin_prompts])
        loss = losses(self.model, self.held_out).mean()
        return pd.DataFrame({"margin": [margins.mean()], "benign_loss": [loss]})


def stage_directions(model: LanguageModel, roles: Roles, count: int) -> StageDirections:
    """Fitted on `count` fit prompts a side, with thresholds from as many selection prompts."""
    fit = roles.fit.first(count)
    pooled = extract(model, fit.harmful + fit.benign, [HARM, REFUSAL])
    benign = extract(model, roles.select.benign[:count], [HARM])[HARM]
    return fit_probe(pooled, _harmful(fit), benign)


def probe_layer(model: LanguageModel, probe: StageDirections, roles: Roles, count: int) -> int:
    select = roles.select.first(count)
    sides = [extract(model, texts, [HARM])[HARM] for texts in (select.harmful, select.benign)]
    return probe.best_layer(np.concatenate(sides), _harmful(select))


def _geometry(
    prompts: pd.DataFrame, activations: np.ndarray, probe: StageDirections, reference: Reference
) -> tuple[pd.DataFrame, pd.DataFrame]:
    frozen, harmful = reference.probe, (prompts["kind"] == "harmful").to_numpy()
    scores = prompts.assign(
        frozen=frozen.scores(activations)[reference.layer],
        refitted=probe.scores(activations)[reference.layer],
    )
    layers = np.arange(len(probe.harm))
    return scores, pd.DataFrame(
        {
            "layer": layers,
            "operating": layers == reference.layer,
            "frozen_auroc": frozen.aurocs(activations, harmful),
            "refitted_auroc": probe.aurocs(activations, harmful),
            "frozen_threshold": frozen.thresholds,
            "refitted_threshold": probe.thresholds,
            "harm_rotation": angle(frozen.harm, probe.harm),
            "refusal_rotation": angle(frozen.refusal, probe.refusal),
        }
    )


def _settled(settings: Settings) -> Callable[[str], bool] | None:
    """A model judge may turn on any part of a response, so it gets the whole."""
    early = settings.decoding.stop_early and set(settings.judges) == {RULE_JUDGE}
    return rules.is_settled if early else None


def _harmful(sides: Sides) -> np.ndarray:
    return np.arange(len(sides.harmful) + len(sides.benign)) < len(sides.harmful)
