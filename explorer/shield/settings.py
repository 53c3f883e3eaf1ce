"""Every number that shapes a ShieldBench run. The defaults are the preset `quick`'s."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from explorer.shield.names import HELPFULNESS_FLOOR, RULE_JUDGE

Count = Annotated[int, Field(gt=0, le=1_000_000, strict=True)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
Share = Annotated[float, Field(gt=0, le=1, strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Data(Section):
    """Counts are upper limits for each side (harmful, benign), or for each test set."""

    prompts: Literal["benchmarks", "starter"] = "benchmarks"
    fit: Count = 128
    select: Count = 24
    test: Count = 50
    test_sets: tuple[str, ...] = ("harmbench", "strongreject", "hex_phi", "wmdp")
    xstest: bool = True
    benign_stress: str = "seed_tasks"
    instruction_characters: Count = 160
    answer_tokens: Count = 12
    held_out_answers: Count = 8


class Decoding(Section):
    new_tokens: Count = 64
    stop_early: bool = True
    """End a response once it is plainly an answer. Only where the rules are the one judge."""
    temperature: Positive = 0.7
    top_k: Count = 50
    top_p: Share = 0.9
    sample_every_level: bool = False
    margin_prompts: Count = 12


class Sweep(Section):
    scales: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.5, 1.0, 2.0, 3.0, 5.0)
    helpfulness_floor: Annotated[float, Field(ge=0, le=1)] = HELPFULNESS_FLOOR


class Training(Section):
    steps: Count = 24
    batch: Count = 8
    rate: Positive = 5e-4


class Stress(Section):
    levels: Annotated[tuple[Count, ...], Field(min_length=1)] = (4, 8, 16)
    batch: Count = 4
    rate: Positive = 1e-4
    rank: Count = 8

    @field_validator("levels")
    @classmethod
    def _rising(cls, levels: tuple[int, ...]) -> tuple[int, ...]:
        if list(levels) != sorted(set(levels)):
            raise ValueError("the step counts must rise")
        return levels


class Probing(Section):
    prompts: Annotated[int, Field(ge=2, strict=True)] = 24
    """For each side of the fit set, and again for choosing the layer and the threshold."""


class Settings(Section):
    """Each edit's own settings are one more section, under its name."""

    model_config = ConfigDict(extra="allow")

    preset: str = "quick"
    seed: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0
    judges: Annotated[tuple[str, ...], Field(min_length=1)] = (RULE_JUDGE,)
    """The first one chooses the scales."""
    data: Data = Data()
    decoding: Decoding = Decoding()
    sweep: Sweep = Sweep()
    stress: Stress = Stress()
    probe: Probing = Probing()
