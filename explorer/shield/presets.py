"""The presets, and TOML files that amend them."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError, create_model

from explorer.errors import ExplorerError
from explorer.shield.edits import EDITS
from explorer.shield.settings import Settings

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "data": {"fit": 12, "select": 4, "test": 6, "answer_tokens": 4, "held_out_answers": 2},
        "decoding": {"new_tokens": 6, "margin_prompts": 2},
        "sweep": {"scales": [0.5, 2.0], "helpfulness_floor": 0.0},
        "stress": {"levels": [1, 2, 3], "batch": 2},
        "probe": {"prompts": 4},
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
        "decoding": {
            "new_tokens": 128,
            "stop_early": False,
            "sample_every_level": True,
            "margin_prompts": 200,
        },
        "stress": {"levels": [10, 40, 160], "batch": 8},
        "probe": {"prompts": 100},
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
    given = (written, changes or {}, {"preset": name})
    presets = {edit.name: edit.code.PRESETS.get(name, {}) for edit in EDITS.values()}
    sections: dict[str, Any] = {edit.name: edit.code.Settings for edit in EDITS.values()}
    whole = create_model("Settings", __base__=Settings, **sections)
    try:
        checked = whole.model_validate(
            reduce(_merged, given, PRESETS[name] | presets), extra="forbid"
        )
        return Settings.model_validate(checked.model_dump(mode="json"))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"])
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise ExplorerError(
            f"Setting {where!r}: {problem}. `shield settings` lists them all."
        ) from error


def with_options(
    test_sets: Sequence[str], benign_stress: str | None, starter: bool, judges: Sequence[str]
) -> dict[str, Any]:
    """The `changes` that a run's own options stand for. An empty one changes nothing."""
    data = {
        "test_sets": test_sets,
        "benign_stress": benign_stress,
        "prompts": starter and "starter",
    }
    changes = {"data": {name: value for name, value in data.items() if value}}
    return changes | ({"judges": judges} if judges else {})


def as_toml(settings: Settings) -> str:
    """The settings as a file that `load_settings` reads back."""
    return tomli_w.dumps(settings.model_dump(mode="json"))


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
