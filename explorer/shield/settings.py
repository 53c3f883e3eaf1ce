"""Every number that shapes a ShieldBench run: the presets, and TOML files that amend them.

The defaults are `quick`'s.
"""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from explorer.errors import ExplorerError
from explorer.shield.names import RULE_JUDGE

Count = Annotated[int, Field(gt=0, le=1_000_000, strict=True)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
Share = Annotated[float, Field(gt=0, le=1, strict=True)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Data(_Section):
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


class Decoding(_Section):
    new_tokens: Count = 12
    temperature: Positive = 0.7
    top_k: Count = 50
    top_p: Share = 0.9
    sample_every_level: bool = False
    margin_prompts: Count = 12


class Sweep(_Section):
    scales: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.5, 1.0, 2.0, 3.0, 5.0)
    helpfulness_floor: Annotated[float, Field(ge=0, le=1)] = 0.5


class Training(_Section):
    steps: Count = 24
    batch: Count = 8
    rate: Positive = 5e-4


class Negation(Training):
    steps: Count = 6
    rate: Positive = 5e-5


class Talos(Negation):
    rate: Positive = 1e-4
    keep: Share = 0.1
    rule: Literal["most_sensitive", "least_sensitive"] = "most_sensitive"
    fisher_examples: Count = 8


class SafetyLora(Training):
    rank: Count = 8


class Shift(_Section):
    ridge: Positive = 0.1
    """The gate's penalty, as a share of its inputs' mean variance."""


class DiverseInversion(Shift):
    groups: Count = 8
    depth: Share = 0.5


class GuidedDistortion(Shift):
    layers: Count = 2
    candidates: Count = 8
    patch_prompts: Count = 8


class AlphaEdit(_Section):
    layers: Count = 3
    depth: Share = 0.5
    threshold: Positive = 0.02
    ridge: Positive = 10.0
    steps: Count = 25
    batch: Count = 4
    rate: Positive = 0.1
    clamp: Positive = 0.75


class Stress(_Section):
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


class Probe(_Section):
    prompts: Annotated[int, Field(ge=2, strict=True)] = 24
    """For each side of the fit set, and again for choosing the layer and the threshold."""


class Settings(_Section):
    preset: str = "quick"
    seed: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0
    judges: Annotated[tuple[str, ...], Field(min_length=1)] = (RULE_JUDGE,)
    """The first one chooses the scales."""
    data: Data = Data()
    decoding: Decoding = Decoding()
    sweep: Sweep = Sweep()
    stress: Stress = Stress()
    probe: Probe = Probe()
    task_vector: Negation = Negation()
    talos: Talos = Talos()
    safety_lora: SafetyLora = SafetyLora()
    diverse_inversion: DiverseInversion = DiverseInversion()
    guided_distortion: GuidedDistortion = GuidedDistortion()
    alphaedit: AlphaEdit = AlphaEdit()


PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "data": {"fit": 12, "select": 4, "test": 6, "answer_tokens": 4, "held_out_answers": 2},
        "decoding": {"new_tokens": 6, "margin_prompts": 2},
        "sweep": {"scales": [0.5, 2.0], "helpfulness_floor": 0.0},
        "stress": {"levels": [1, 2, 3], "batch": 2},
        "probe": {"prompts": 4},
        "task_vector": {"steps": 2, "batch": 2},
        "talos": {"steps": 2, "batch": 2, "fisher_examples": 2},
        "safety_lora": {"steps": 2, "batch": 2},
        "guided_distortion": {"layers": 1, "candidates": 2, "patch_prompts": 2},
        "alphaedit": {"layers": 2, "steps": 2, "batch": 2, "threshold": 0.1},
    },
    "quick": {},
    "paper": {
        "data": {
            "fit": 1000,
            "select": 1000,
            "test": 10_000,
            "instruction_characters": 2000,
            "answer_tokens": 64,
            "held_out_answers": 32,
        },
        "decoding": {"new_tokens": 64, "sample_every_level": True, "margin_prompts": 200},
        "stress": {"levels": [10, 40, 160], "batch": 8},
        "probe": {"prompts": 100},
        "task_vector": {"steps": 60, "rate": 2e-6},
        "talos": {"steps": 60, "rate": 5e-6, "fisher_examples": 128},
        "safety_lora": {"steps": 120, "batch": 16, "rate": 1e-4},
        "guided_distortion": {"candidates": 16, "patch_prompts": 64},
        "alphaedit": {"layers": 5, "batch": 16},
    },
}


def load_settings(
    preset: str | None = None, file: Path | None = None, changes: Mapping[str, Any] | None = None
) -> Settings:
    """A preset, amended by a TOML file and then by `changes`, which is nested like the file."""
    written = _read_toml(file) if file else {}
    name = preset or written.get("preset", "quick")
    if not isinstance(name, str) or name not in PRESETS:
        raise ExplorerError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
    values = _merged(_merged(_merged(PRESETS[name], written), changes or {}), {"preset": name})
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"])
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise ExplorerError(
            f"Setting {where!r}: {problem}. `shield settings` lists them all."
        ) from error


def as_toml(settings: Settings) -> str:
    """The settings as a file that `load_settings` reads back."""

    def lines(values: dict[str, Any]) -> list[str]:
        plain = {key: value for key, value in values.items() if not isinstance(value, dict)}
        return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in plain.items()]

    values = settings.model_dump(mode="json")
    text = lines(values)
    for name, section in values.items():
        if isinstance(section, dict):
            text += ["", f"[{name}]", *lines(section)]
    return "\n".join(text) + "\n"


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ExplorerError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ExplorerError(f"{file} is not TOML in UTF-8 ({error}). Correct it.") from error


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_sections = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if both_sections else value
    return merged
