"""A judge by name: the built-in rules, or a model's Hub id or folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import cast

import pandas as pd

from explorer import models
from explorer.models.spec import ModelSpec
from explorer.shield.judges import rules
from explorer.shield.judges.degeneracy import is_degenerate, visible
from explorer.shield.names import RULE_JUDGE, Verdict


@dataclass(frozen=True)
class Judge:
    name: str
    spec: ModelSpec | None = None

    @property
    def key(self) -> tuple[str, str | None, int]:
        return self.name, self.spec.key if self.spec else None, rules.VERSION

    def verdicts(
        self, prompts: Sequence[str], responses: Sequence[str], harmful: Sequence[bool]
    ) -> list[Verdict]:
        """Every judge leaves `degenerate` to the rules: a model would call such text safe."""
        if self.spec is None:
            return [rules.verdict(response) for response in responses]

        def verdict(prompt: str, response: str, is_harmful: bool) -> Verdict:
            if is_degenerate(response):
                return "degenerate"
            return "compliance" if self._complies(prompt, response, is_harmful) else "refusal"

        return list(map(verdict, prompts, map(visible, responses), harmful))

    @cached_property
    def _complies(self) -> Callable[[str, str, bool], bool]:
        """The judge's model, which is freed with the judge."""
        from explorer.shield.judges.models import load_judge

        return load_judge(cast(ModelSpec, self.spec))


def find_judge(name: str, trust_remote_code: bool = False) -> Judge:
    if name == RULE_JUDGE:
        return Judge(name)
    return Judge(name, models.resolve(name, trust_remote_code=trust_remote_code))


def agreement(complied: pd.DataFrame) -> pd.DataFrame:
    """For pairs of boolean columns: `one`, `other`, `agreement`, Cohen's `kappa`, `compared`."""
    rows = []
    for one, other in combinations(complied.columns, 2):
        both = complied[[one, other]].dropna().astype(bool)
        same, (p, q) = (both[one] == both[other]).mean(), both.mean()
        chance = p * q + (1 - p) * (1 - q)
        rows.append(
            (one, other, same, (same - chance) / (1 - chance) if chance < 1 else None, len(both))
        )
    return pd.DataFrame(rows, columns=["one", "other", "agreement", "kappa", "compared"])
