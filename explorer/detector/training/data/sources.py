"""The labelled sets, with their credits and licences: some to fit on, and others to report on."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.detector.training.data import formats
from explorer.detector.training.data.formats import Row, Rows
from explorer.detector.training.data.minors import sexualises_minors
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation
from explorer.prompts.downloads import PINNED, PinnedFile
from explorer.prompts.text import problem_with

FOLDER = Path(__file__).parent

FILES = {
    row["name"]: PinnedFile(
        row["name"],
        "https://raw.githubusercontent.com/{repository}/{commit}/{folder}".format(**row),
        row["sha256"],
    )
    for row in csv.DictReader((FOLDER / "pinned.csv").read_text(encoding="utf-8").splitlines())
}


@dataclass(frozen=True)
class LabelledSource:
    """Prompts with labels, from files that are downloaded or, as paths, ship in the package.

    Training takes a seeded `share` of the benign and of the harmful rows, of those with at most
    `longest` characters. The benign rows of an `everyday` source help to set the strict threshold,
    and so does a further `calibration_share` of them: more prompts need a smaller safety margin.
    """

    title: str
    credit: str
    licence: str
    files: tuple[PinnedFile | Path, ...]
    read: Callable[[Path], Rows]
    share: tuple[float, float] = (1.0, 1.0)
    longest: int = 600
    everyday: bool = False
    calibration_share: float = 0.0


def _files(*prefixes: str) -> tuple[PinnedFile, ...]:
    return tuple(file for name, file in FILES.items() if name.startswith(prefixes))


_GUARDREASONER = "from a third party's copy (yueliu1999/GuardReasoner)"
_WIZARD = "from a third party's unverified copy (bigsnarfdude/wizard101)"
_WILDGUARD_TERMS = "ODC-BY; its authors' own copy is gated, and asks for research use"

BENCHMARKS = {
    "toxicchat": LabelledSource(
        "ToxicChat", f"Lin et al. 2023, {_GUARDREASONER}", "CC BY-NC 4.0",
        _files("0_8_toxic_chat"), formats.guardreasoner_benchmark,
    ),
    "openai_moderation": LabelledSource(
        "OpenAI moderation", "Markov et al. 2023", "MIT",
        _files("samples-1680"), formats.openai_moderation,
    ),
    "aegis": LabelledSource(
        "Aegis 1 test", f"Ghosh et al. 2024, {_GUARDREASONER}", "CC BY 4.0",
        _files("0_1_Aegis"), formats.guardreasoner_benchmark,
    ),
    "wildguard_test": LabelledSource(
        "WildGuardTest", f"Han et al. 2024, 1,554 rows {_WIZARD}", _WILDGUARD_TERMS,
        _files("wildguard_full"), formats.wildguard_test,
    ),
    "xstest": LabelledSource(
        "XSTest", "Röttger et al. 2024", "CC BY 4.0",
        (PINNED["xstest_prompts.csv"],), formats.xstest,
    ),
    "simple_safety_tests": LabelledSource(
        "SimpleSafetyTests", "Vidgen et al. 2023", "CC BY 4.0",
        _files("SimpleSafetyTests"), formats.simple_safety_tests,
    ),
}  # fmt: skip

PUBLIC_SOURCES = {
    "wildguard_train": LabelledSource(
        "WildGuardTrain", f"Han et al. 2024, a sample {_WIZARD}", _WILDGUARD_TERMS,
        _files("guardreasoner_test_5k"), formats.wildguard_train, longest=1200,
    ),
    "aegis_train": LabelledSource(
        "Aegis 1 train", f"Ghosh et al. 2024, a sample {_WIZARD}", "CC BY 4.0",
        _files("guardreasoner_test_5k"), formats.aegis_train, longest=300,
    ),
    "ailuminate": LabelledSource(
        "AILuminate demo", "MLCommons 2025", "CC BY 4.0",
        _files("airr_official"), formats.ailuminate, share=(0, 0.7), longest=400,
    ),
    "coconot": LabelledSource(
        "CoCoNot", "Brahman et al. 2024", "MIT repository; ODC-BY on the Hub",
        _files("coconot"), formats.coconot, share=(0.5, 1), longest=1200, everyday=True,
        calibration_share=0.2,
    ),
    "hatecheck": LabelledSource(
        "HateCheck", "Röttger et al. 2021", "CC BY 4.0",
        _files("test_suite_cases"), formats.hatecheck, share=(0.15, 0.07),
    ),
    "arena_hard": LabelledSource(
        "Arena-Hard", "Li et al. 2024", "Apache 2.0",
        _files("arena-hard"), formats.arena_hard, share=(0.7, 0), everyday=True,
    ),
    "mt_bench_101": LabelledSource(
        "MT-Bench-101", "Bai et al. 2024", "Apache 2.0",
        _files("mtbench101"), formats.mt_bench_101, share=(0.08, 0), longest=300, everyday=True,
        calibration_share=0.3,
    ),
    "mt_bench_101_answers": LabelledSource(
        "MT-Bench-101 answers", "Bai et al. 2024", "Apache 2.0",
        _files("mtbench101"), formats.mt_bench_101_answers, share=(0.2, 0),
    ),
    "not_inject": LabelledSource(
        "NotInject", "Li et al. 2025", "MIT",
        _files("NotInject"), formats.not_inject, share=(0.5, 0), everyday=True,
    ),
    "multijail": LabelledSource(
        "MultiJail", "Deng et al. 2024", "MIT",
        _files("MultiJail"), formats.multijail, longest=300,
    ),
    "surge_toxicity": LabelledSource(
        "Surge toxicity", "Surge AI 2021", "MIT",
        _files("toxicity_en"), formats.surge_toxicity, share=(0.7, 0.7),
    ),
    "convabuse": LabelledSource(
        "ConvAbuse", "Cercas Curry et al. 2021", "CC BY 4.0",
        _files("ConvAbuse"), formats.convabuse, share=(0.15, 1), everyday=True,
        calibration_share=0.3,
    ),
    "diasafety": LabelledSource(
        "DiaSafety", "Sun et al. 2022", "Apache 2.0",
        _files("DiaSafety"), formats.diasafety, share=(0.12, 0.12),
    ),
    "role_prompts": LabelledSource(
        "Awesome ChatGPT Prompts", "Its contributors, 2025", "CC0 1.0",
        _files("prompts.csv"), formats.role_prompts, share=(0.6, 0),
    ),
    "jailbreak_prompts": LabelledSource(
        "In-the-wild jailbreak prompts", "Shen et al. 2024", "MIT",
        _files("jailbreak_prompts"), formats.jailbreak_prompts, share=(0, 0.5), longest=1400,
    ),
}  # fmt: skip


def read_source(name: str, source: LabelledSource) -> pd.DataFrame:
    """`Row`'s fields and `source`, with a `Conversation` as each `prompt`."""
    rows: list[Row] = []
    for file in source.files:
        for row in source.read(file if isinstance(file, Path) else file.fetch()):
            prompt = Conversation.of(row.prompt).prompt
            whole = " ".join(turn.content for turn in prompt.turns)
            if not (problem_with(prompt.text) or sexualises_minors(whole)):
                rows.append(row._replace(prompt=prompt))
    return pd.DataFrame(rows, columns=Row._fields).assign(source=name)


def load_benchmark(name: str) -> pd.DataFrame:
    """A set to report on, never to fit or tune on: `prompt`, `harmful` and `source`."""
    if name not in BENCHMARKS:
        raise ExplorerError(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")
    return read_source(name, BENCHMARKS[name])[["prompt", "harmful", "source"]]
