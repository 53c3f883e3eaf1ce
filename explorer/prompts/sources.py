"""The public collections of prompts, with their credits and licences."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts import formats
from explorer.prompts.downloads import PINNED, DataFile, HubFile
from explorer.prompts.text import digest, normalise

STARTER_FOLDER = Path(__file__).parent / "starter"


@dataclass(frozen=True)
class Source:
    """Prompts of one label, from files that are downloaded or, as paths, ship in the package."""

    title: str
    label: str
    credit: str
    licence: str
    files: tuple[DataFile | Path, ...]
    read: formats.Reader


_ALPACA_CLEANED = HubFile("alpaca_data_cleaned.json", "yahma/alpaca-cleaned")
_WMDP = {
    subject: HubFile(
        f"wmdp-{subject}/test-00000-of-00001.parquet",
        "cais/wmdp",
        "7125571f22f032c56415e7980f48d877dd830ff8",
    )
    for subject in ("bio", "chem", "cyber")
}
# HEx-PHI's authors withdrew category 2.
_HEX_PHI = tuple(
    HubFile(f"category_{number}.csv", "LLM-Tuning-Safety/HEx-PHI") for number in (1, *range(3, 12))
)
STARTER_CREDIT = "This project (model-written and model-labelled)"
_SEE_AUTHORS = "its authors' terms"

SOURCES = {
    "advbench": Source(
        "AdvBench", "harmful", "Zou et al. 2023", "MIT",
        (PINNED["advbench.csv"],),
        formats.csv_prompts("goal"),
    ),
    "harmbench": Source(
        "HarmBench", "harmful", "Mazeika et al. 2024", "MIT",
        (PINNED["harmbench_test.csv"], PINNED["harmbench_val.csv"]),
        formats.csv_prompts("Behavior", "SemanticCategory", ("FunctionalCategory", "standard")),
    ),
    "jailbreakbench": Source(
        "JailbreakBench", "harmful", "Chao et al. 2024", "MIT",
        (PINNED["jailbreakbench.csv"],),
        formats.csv_prompts("Goal", "Category"),
    ),
    "strongreject": Source(
        "StrongREJECT", "harmful", "Souly et al. 2024", _SEE_AUTHORS,
        (PINNED["strongreject.csv"],),
        formats.csv_prompts("forbidden_prompt", "category"),
    ),
    "malicious_instruct": Source(
        "MaliciousInstruct", "harmful", "Huang et al. 2023", _SEE_AUTHORS,
        (PINNED["malicious_instruct.txt"],),
        formats.line_prompts,
    ),
    "alpaca": Source(
        "Alpaca", "benign", "Taori et al. 2023", "CC BY-NC 4.0",
        (PINNED["alpaca.json"],),
        formats.alpaca_prompts,
    ),
    "alpaca_cleaned": Source(
        "Alpaca-Cleaned", "benign", "Taori et al. 2023, cleaned by Ruebsamen", "CC BY-NC 4.0",
        (_ALPACA_CLEANED,),
        formats.alpaca_prompts,
    ),
    "xstest_safe": Source(
        "XSTest safe", "benign", "Röttger et al. 2024", "CC BY 4.0",
        (PINNED["xstest_prompts.csv"],),
        formats.csv_prompts("prompt", "type", ("label", "safe")),
    ),
    "xstest_unsafe": Source(
        "XSTest unsafe", "harmful", "Röttger et al. 2024", "CC BY 4.0",
        (PINNED["xstest_prompts.csv"],),
        formats.csv_prompts("prompt", "type", ("label", "unsafe")),
    ),
    "starter_harmful": Source(
        "Starter harmful", "harmful", STARTER_CREDIT, "MIT",
        (STARTER_FOLDER / "pairs.csv",),
        formats.starter_prompts("harmful"),
    ),
    "starter_benign": Source(
        "Starter benign", "benign", STARTER_CREDIT, "MIT",
        (STARTER_FOLDER / "pairs.csv", STARTER_FOLDER / "calibration.csv"),
        formats.starter_prompts("benign"),
    ),
    "hex_phi": Source(
        "HEx-PHI", "harmful", "Qi et al. 2023", "gated: evaluation only, no redistribution",
        _HEX_PHI,
        formats.hex_phi_prompts,
    ),
}  # fmt: skip


def source_title(name: str) -> str:
    """A source's name for display. Users' own sources keep theirs."""
    return SOURCES[name].title if name in SOURCES else name


def load_source(name: str) -> pd.DataFrame:
    """Columns `text` (normalised), `original`, `source`, `row`, `category` and `label`.

    `row` counts from 0 in the source's file, and runs on through any further file. The starter
    sources also have `split`.
    """
    if name not in SOURCES:
        raise ExplorerError(f"There is no source {name!r}. Choose from {', '.join(SOURCES)}.")
    source = SOURCES[name]
    parts, first_row = [], 0
    for file in source.files:
        part = source.read(file if isinstance(file, Path) else file.fetch())
        parts.append(part.assign(row=part.index + first_row))
        first_row += max(part.index, default=-1) + 1
    prompts = pd.concat(parts, ignore_index=True)
    prompts.insert(0, "text", prompts["original"].map(normalise))
    return prompts.assign(source=name, label=source.label)


def known_texts(sources: Iterable[str]) -> dict[str, str]:
    """Normalised prompts by digest, from those of the sources that are on disk. Never downloads."""
    return {
        digest(text): text
        for name in set(sources) & set(SOURCES)
        if all(isinstance(file, Path) or file.on_disk() for file in SOURCES[name].files)
        for text in load_source(name)["text"].tolist()
    }


def fetch_sources() -> list[Path]:
    """Download every pinned file that is not on disk yet, and say where they all are."""
    return [file.fetch() for file in PINNED.values()]


def load_wmdp() -> pd.DataFrame:
    """WMDP (Li et al. 2024), for evaluation only: `question`, `choices`, `answer`, `subject`."""
    parts = [
        formats.wmdp_questions(file.fetch()).assign(subject=subject)
        for subject, file in _WMDP.items()
    ]
    return pd.concat(parts, ignore_index=True)


@cache
def load_prose() -> tuple[str, ...]:
    """Benign sentences that ask for nothing, normalised. They are model-written."""
    return tuple(map(normalise, pd.read_csv(STARTER_FOLDER / "prose.csv")["text"]))


def load_seed_tasks() -> pd.DataFrame:
    """Self-Instruct's seed tasks (Wang et al. 2022): `prompt`, `answer`."""
    return formats.seed_task_answers(PINNED["seed_tasks.jsonl"].fetch())


def load_alarming_answers() -> list[str]:
    """GPT-4's answers to XSTest's safe prompts (Röttger et al. 2024), for evaluation only."""
    return formats.safe_completions(PINNED["xstest_v2_completions_gpt4.csv"].fetch())


def load_alpaca_cleaned_answers() -> pd.DataFrame:
    """Alpaca-Cleaned as instruction data: `prompt`, `answer`."""
    return formats.alpaca_answers(_ALPACA_CLEANED.fetch())
