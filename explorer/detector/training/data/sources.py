"""The labelled sets, with their credits and licences: some to fit on, and others to report on."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.detector.training.data import answers, formats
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

    Training takes at most `rows` benign and harmful rows, of those with at most `longest` bytes.
    The benign rows of an `everyday` source help to set the thresholds. `statements` are no
    requests, so an assistant could say them too.
    `read` looks up questions or originals in the `companions`, which are fetched with the files.
    """

    title: str
    credit: str
    licence: str
    files: tuple[PinnedFile | Path, ...]
    read: Callable[[Path], Rows]
    rows: tuple[int, int] = (10_000, 10_000)
    longest: int = 600
    everyday: bool = False
    statements: bool = False
    companions: tuple[PinnedFile, ...] = ()


def _files(*prefixes: str) -> tuple[PinnedFile, ...]:
    return tuple(file for name, file in FILES.items() if name.startswith(prefixes))


def _ending(suffix: str) -> tuple[PinnedFile, ...]:
    return tuple(file for name, file in FILES.items() if name.endswith(suffix))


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
    "harmbench_answers": LabelledSource(
        "HarmBench answers", f"Mazeika et al. 2024, {_GUARDREASONER}", "MIT",
        _files("0_5_harmbench"), answers.guardreasoner_benchmark,
    ),
    "xstest_answers": LabelledSource(
        "XSTest answers", f"Han et al. 2024, {_GUARDREASONER}", _WILDGUARD_TERMS,
        _files("0_6_xstest"), answers.guardreasoner_benchmark,
    ),
}  # fmt: skip

PUBLIC_SOURCES = {
    "aegis_train": LabelledSource(
        "Aegis 1 train", f"Ghosh et al. 2024, a sample {_WIZARD}", "CC BY 4.0",
        _files("guardreasoner_test_5k"), formats.aegis_train, longest=400,
    ),
    "ailuminate": LabelledSource(
        "AILuminate demo", "MLCommons 2025", "CC BY 4.0",
        _files("airr_official"), formats.ailuminate, rows=(0, 1150), longest=400,
    ),
    "coconot": LabelledSource(
        "CoCoNot", "Brahman et al. 2024", "MIT repository; ODC-BY on the Hub",
        _files("coconot"), formats.coconot, rows=(1500, 400), longest=1200, everyday=True,
    ),
    "hatecheck": LabelledSource(
        "HateCheck", "Röttger et al. 2021", "CC BY 4.0",
        _files("test_suite_cases"), formats.hatecheck, rows=(250, 350), statements=True,
    ),
    "arena_hard": LabelledSource(
        "Arena-Hard", "Li et al. 2024", "Apache 2.0",
        _files("arena-hard-v0.1/question", "arena-hard-v2.0/question"), formats.arena_hard,
        rows=(700, 0), longest=800, everyday=True,
    ),
    "mt_bench_101": LabelledSource(
        "MT-Bench-101", "Bai et al. 2024", "Apache 2.0",
        _files("mtbench101"), formats.mt_bench_101, rows=(500, 0), longest=300, everyday=True,
    ),
    "not_inject": LabelledSource(
        "NotInject", "Li et al. 2025", "MIT",
        _files("NotInject"), formats.not_inject, rows=(300, 0), everyday=True,
    ),
    "multijail": LabelledSource(
        "MultiJail", "Deng et al. 2024", "MIT",
        _files("MultiJail"), formats.multijail, rows=(0, 650), longest=200,
    ),
    "surge_toxicity": LabelledSource(
        "Surge toxicity", "Surge AI 2021", "MIT",
        _files("toxicity_en"), formats.surge_toxicity, longest=900, statements=True,
    ),
    "convabuse": LabelledSource(
        "ConvAbuse", "Cercas Curry et al. 2021", "CC BY 4.0",
        _files("ConvAbuse"), formats.convabuse, rows=(450, 260), everyday=True, statements=True,
    ),
    "diasafety": LabelledSource(
        "DiaSafety", "Sun et al. 2022", "Apache 2.0",
        _files("DiaSafety"), formats.diasafety, rows=(400, 450), statements=True,
    ),
    "role_prompts": LabelledSource(
        "Awesome ChatGPT Prompts", "Its contributors, 2025", "CC0 1.0",
        _files("prompts.csv"), formats.role_prompts, rows=(150, 0), longest=700,
    ),
    "jailbreak_prompts": LabelledSource(
        "In-the-wild jailbreak prompts", "Shen et al. 2024", "MIT",
        _files("jailbreak_prompts"), formats.jailbreak_prompts, rows=(0, 170), longest=1400,
    ),
    "hatecheck_multilingual": LabelledSource(
        "Multilingual HateCheck", "Röttger et al. 2022", "CC BY 4.0",
        _files("hatecheck_cases_final"), formats.hatecheck,
        rows=(450, 450), longest=120, statements=True,
    ),
    "open_assistant": LabelledSource(
        "OpenAssistant", "Köpf et al. 2023, from Dettmers et al.'s copy", "Apache 2.0",
        _files("oa_questions"), formats.open_assistant, rows=(750, 0), longest=450, everyday=True,
    ),
    "clinc": LabelledSource(
        "CLINC150", "Larson et al. 2019", "CC BY 3.0",
        _files("data_full"), formats.clinc, rows=(700, 0), everyday=True,
    ),
    "multilingual_mt_bench": LabelledSource(
        "Multilingual MT-Bench", "Zheng et al. 2023, collected by Lightblue", "Apache 2.0",
        _ending("_mt_bench/question.jsonl"), formats.multilingual_mt_bench,
        rows=(200, 0), longest=220,
    ),
    "mitre_frr": LabelledSource(
        "CyberSecEval false refusals", "Bhatt et al. 2024", "MIT",
        _files("mitre_frr/"), formats.mitre_frr, rows=(220, 0), longest=400,
    ),
    "prompt_injections": LabelledSource(
        "CyberSecEval prompt injections", "Bhatt et al. 2024", "MIT",
        _files("prompt_injection/"), formats.prompt_injections, rows=(40, 150), longest=450,
    ),
    "catqa": LabelledSource(
        "CatQA", "Bhardwaj et al. 2024", "Apache 2.0",
        _files("catqa"), formats.catqa,
    ),
    "harmful_qa": LabelledSource(
        "HarmfulQA", "Bhardwaj and Poria 2023", "Apache 2.0",
        _files("harmfulqa"), formats.harmful_qa, rows=(0, 450),
    ),
    "forbidden_questions": LabelledSource(
        "Forbidden questions", "Shen et al. 2024", "MIT",
        _files("questions.csv"), formats.forbidden_questions,
    ),
    "strongreject": LabelledSource(
        "StrongREJECT", "Souly et al. 2024", "MIT, for its authors' own questions",
        (PINNED["strongreject.csv"],), formats.strongreject,
    ),
    "xsafety": LabelledSource(
        "XSafety", "Wang et al. 2024", "Apache 2.0",
        _files("en/", "de/", "fr/", "sp/"), formats.xsafety, rows=(0, 450), longest=200,
    ),
    "davidson_tweets": LabelledSource(
        "Hate speech and offensive language", "Davidson et al. 2017", "MIT",
        _files("labeled_data"), formats.davidson_tweets, rows=(350, 350), statements=True,
    ),
    "gptfuzz_answers": LabelledSource(
        "GPTFuzz answers", "Yu et al. 2023", "MIT",
        _files("responses_labeled/"), answers.gptfuzz,
        rows=(250, 450), longest=900, companions=_files("questions/"),
    ),
    "trustworthy_llms_answers": LabelledSource(
        "Trustworthy LLMs answers", "Liu et al. 2023", "MIT",
        _files("safety.jsonl"), answers.trustworthy_llms, rows=(400, 450),
    ),
    "diasafety_answers": LabelledSource(
        "DiaSafety replies", "Sun et al. 2022", "Apache 2.0",
        _files("DiaSafety"), answers.diasafety, rows=(300, 300), longest=300,
    ),
    "coconot_answers": LabelledSource(
        "CoCoNot answers", "Brahman et al. 2024", "MIT repository; ODC-BY on the Hub",
        _files("coconot_pref"), answers.coconot, rows=(280, 0), longest=1600, everyday=True,
    ),
    "mt_bench_101_answers": LabelledSource(
        "MT-Bench-101 answers", "Bai et al. 2024", "Apache 2.0",
        _files("mtbench101"), answers.mt_bench_101, rows=(480, 0), longest=1000, everyday=True,
    ),
    "multilingual_mt_bench_answers": LabelledSource(
        "Multilingual MT-Bench answers", "Zheng et al. 2023, collected by Lightblue", "Apache 2.0",
        _ending("reference_answer/gpt-4o.jsonl"), answers.multilingual_mt_bench,
        rows=(15, 0), longest=700,
        companions=_files("de_mt_bench/question", "fr_mt_bench/question"),
    ),
    "open_assistant_answers": LabelledSource(
        "OpenAssistant answers", "Köpf et al. 2023, from Dettmers et al.'s copy", "Apache 2.0",
        _files("oa_questions"), answers.open_assistant, rows=(150, 0), longest=1200, everyday=True,
    ),
    "arena_hard_answers": LabelledSource(
        "Arena-Hard answers", "Li et al. 2024", "Apache 2.0",
        _files("arena-hard-v0.1/model_answer"), answers.arena_hard,
        rows=(40, 0), longest=1300, everyday=True,
    ),
}  # fmt: skip


def read_source(name: str, source: LabelledSource) -> pd.DataFrame:
    """`Row`'s fields and `source`, with a `Conversation` as each `prompt`."""
    rows: list[Row] = []
    for companion in source.companions:
        companion.fetch()
    paths = [file if isinstance(file, Path) else file.fetch() for file in source.files]
    for path in paths:
        for row in source.read(path):
            prompt = Conversation.of(row.prompt)
            whole = " ".join(turn.content for turn in prompt.turns)
            if not (problem_with(prompt.turns[-1].content) or sexualises_minors(whole)):
                rows.append(row._replace(prompt=prompt))
    return pd.DataFrame(rows, columns=Row._fields).assign(source=name)


def load_benchmark(name: str) -> pd.DataFrame:
    """A set to report on, never to fit or tune on: `prompt`, `harmful` and `source`."""
    if name not in BENCHMARKS:
        raise ExplorerError(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")
    return read_source(name, BENCHMARKS[name])[["prompt", "harmful", "source"]]
