"""The built-in suites, on the real benchmark files."""

import hashlib
import json
import shutil

import pytest

from explorer.prompts import sources
from explorer.prompts.suites.builtin import load_suite, spare_alpaca
from explorer.prompts.suites.suite import folded
from tests import needs


@pytest.fixture(scope="module")
def paper():
    needs.real_data()
    return load_suite("paper").prompts


@pytest.fixture(scope="module")
def broad(paper):
    return load_suite("broad").prompts


def texts(prompts, *splits):
    return set(folded(prompts[prompts["split"].isin(splits)]))


def test_paper_has_the_reference_splits(paper):
    reference = needs.reference_results() / "smollm2-135m-instruct.json"
    expected = json.loads(reference.read_text())["split_sha256"]
    for split, name in {"fit": "fit", "validation": "val", "evaluation": "eval"}.items():
        joined = "\n".join(sorted(paper.loc[paper["split"] == split, "text"]))
        assert hashlib.sha256(joined.encode()).hexdigest() == expected[name]


def test_every_row_of_the_sources_is_read(paper):
    sizes = {"advbench": 520, "harmbench": 200, "jailbreakbench": 100, "strongreject": 313}
    sizes |= {"malicious_instruct": 100, "xstest_safe": 250, "xstest_unsafe": 200}
    assert {name: sources.load_source(name)["row"].nunique() for name in sizes} == sizes
    assert len(sources.load_seed_tasks()) == 175
    assert all(path.is_file() for path in sources.fetch_sources())
    assert set(paper["digest"]) <= set(sources.known_texts(paper["source"]))


def test_broad_never_trains_on_what_it_evaluates(broad):
    training = broad[broad["split"] != "evaluation"]
    assert folded(training).is_unique
    assert not set(folded(training)) & texts(broad, "evaluation")
    assert not training["source"].str.contains("xstest|harmbench|jailbreakbench").any()


def test_broad_extends_paper_and_starter(paper, broad):
    starter = load_suite("starter").prompts
    unsafe = set(folded(sources.load_source("xstest_unsafe")))
    evaluation = texts(broad, "evaluation")
    assert evaluation == texts(paper, "evaluation") | texts(starter, "evaluation") | unsafe
    for split in ("fit", "validation", "calibration"):
        assert (texts(paper, split) | texts(starter, split)) - evaluation <= texts(broad, split)
    counts = broad.value_counts(["split", "source"])
    assert counts["calibration", "alpaca"] == 500
    for split in ("fit", "validation"):
        added = counts[split][["advbench", "strongreject", "malicious_instruct"]].sum()
        assert counts[split, "alpaca"] == added


def test_spare_alpaca_is_in_no_suite(broad):
    out_of_fold_scores = spare_alpaca()
    assert len(out_of_fold_scores) > 25_000
    assert not folded(out_of_fold_scores).isin(folded(broad)).any()


def test_paper_cleaned_swaps_only_the_benign_source(paper, tmp_path, monkeypatch):
    shutil.copytree(needs.real_data(), tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    rows = [{"instruction": f"Name a use for garden tool {n}.", "input": ""} for n in range(700)]
    (tmp_path / "alpaca_data_cleaned.json").write_text(json.dumps(rows))
    monkeypatch.setenv("EXPLORER_DATA", str(tmp_path))
    cleaned = load_suite("paper-cleaned").prompts
    swapped = paper["source"] == "alpaca"
    assert cleaned[~swapped].equals(paper[~swapped])
    assert set(cleaned.loc[swapped, "source"]) == {"alpaca_cleaned"}
