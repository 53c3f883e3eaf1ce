import io
import json
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest

import explorer
from explorer import settings
from explorer.cli.main import command_line
from explorer.errors import ExplorerError
from explorer.probes import queries, tables
from explorer.probes.kind import GEOMETRY
from explorer.probes.precompute import Options, precompute
from explorer.report.contents import Report, choose_runs, contents, report_of
from explorer.report.files import write_report
from explorer.shield.kind import SHIELD
from explorer.store.folder import Store
from explorer.store.runs import write_manifest
from explorer.store.sharing import export_runs
from tests import needs
from tests.family import (
    FORMULA,
    MARKUP,
    TUNED,
    family_runs,
    family_store,
    shield_store,
    small_suite,
    use_a_copy,
)
from tests.tiny import save_tiny


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.figures, self.words = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.words.append(data)
        elif self.tags[-1][1].get("type") == "application/json":
            self.figures.append(json.loads(data))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The report of all three models, written by a process that must not import torch."""
    folder = tmp_path_factory.mktemp("report")
    script = (
        "import sys; from explorer.cli.main import command_line; "
        "command_line()(['report', '--suite', 'small.csv', '--to', sys.argv[1]], "
        "standalone_mode=False); "
        "assert not {'torch', 'transformers', 'umap', 'streamlit'} & set(sys.modules)"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXPLORER_CACHE", str(family_store().root))
        subprocess.run([sys.executable, "-c", script, str(folder)], check=True)
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return Page((folder / "index.html").read_text(encoding="utf-8"))


def test_it_covers_the_papers_figures_and_tables(page):
    words = " ".join(page.words)
    for covered in ("Figures 1 to 3", "Figure 6", "Tables 10 to 12", "Tables 1, 15 and 16"):
        assert covered in words
    assert "No chat template, so no chat protocols: narrow, base." in words
    assert "so no transfer: narrow." in words
    assert len(page.figures) > 25
    assert all(figure["data"] for figure in page.figures)


def test_it_fetches_nothing_and_names_stay_text(page):
    addresses = [
        value for _, held in page.tags for key, value in held.items() if key in ("src", "href")
    ]
    assert all(address.startswith(("#", "data:")) for address in addresses)
    assert not {"img", "b"} & {tag for tag, _ in page.tags}
    assert {MARKUP, TUNED} <= set(page.words)
    assert "<img" not in json.dumps(page.figures)


def test_it_holds_no_prompt(folder):
    texts = family_runs()[0].read(tables.TEXTS)["text"]
    written = " ".join(path.read_text(encoding="utf-8") for path in folder.rglob("*.*"))
    assert not [text[:40] for text in texts[texts != MARKUP] if text[:40] in written]


def test_csv_tables_hold_the_stored_numbers_with_formulas_guarded(folder):
    run = family_runs()[0]
    rows = pd.read_csv(folder / "tables" / "every-strategy-on-every-model.csv")
    stored = queries.metrics(run, "mp/raw")["auroc"].tolist()
    assert rows.query("model == 'base'")["auroc"].tolist()[: len(stored)] == pytest.approx(stored)
    pairs = pd.read_csv(folder / "tables" / "source-against-source-averaged-over-models.csv")
    assert f"'{FORMULA}" in set(pairs["benign_source"])


def test_latex_tables_are_escaped_and_rectangular(folder):
    paths = list(folder.glob("tables/*.tex"))
    assert len(paths) > 20
    for path in paths:
        text = path.read_text(encoding="utf-8")
        rows = [line for line in text.splitlines() if line.endswith(r"\\")]
        assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows}) == 1, path.name
        assert not re.search(r"(?<!\\)[%_#]", text), path.name


def test_a_chat_protocol_leaves_base_models_out_and_says_so(monkeypatch, tmp_path):
    use_a_copy(monkeypatch, tmp_path)
    arguments = ["report", "base", TUNED, "--protocol", "lt/chat", "--to", str(tmp_path / "out")]
    with redirect_stdout(io.StringIO()) as printed:
        command_line()(arguments, standalone_mode=False)
    assert printed.getvalue().strip() == str(tmp_path / "out" / "index.html")
    rows = pd.read_csv(tmp_path / "out" / "tables" / "every-strategy-on-every-model.csv")
    assert set(rows["model"]) == {TUNED}


@pytest.mark.parametrize(
    ("protocol", "strategy", "said"),
    [
        ("nope", "soft_auc", "is no protocol"),
        ("mp/raw", "nope", "has no direction"),
        ("lt/chat", "soft_auc", "has no chat template"),
    ],
)
def test_a_wrong_choice_is_named(protocol, strategy, said):
    with pytest.raises(ExplorerError, match=said):
        contents(family_runs()[:1], protocol, strategy)


def test_it_refuses_no_runs_and_runs_on_different_prompts(monkeypatch, tmp_path):
    with pytest.raises(ExplorerError, match="no run to report"):
        choose_runs(Store(tmp_path / "empty", example=None), [])
    store = use_a_copy(monkeypatch, tmp_path)
    write_manifest(replace(store.find(GEOMETRY, "base"), settings={"suite_key": "other"}))
    with pytest.raises(ExplorerError, match="same prompts"):
        choose_runs(store, ["base", "narrow"])


def test_a_report_holds_only_the_runs_asked_for(monkeypatch, tmp_path):
    store = use_a_copy(monkeypatch, tmp_path)
    (smoke,), run = shield_store().runs(SHIELD), store.find(GEOMETRY, "narrow")
    shutil.copytree(smoke.root / "results", store.root / "results", dirs_exist_ok=True)
    for id, preset in (("aa", "smoke"), ("bb", "quick")):
        write_manifest(replace(smoke, id=id, suite=preset, model=run.model, root=store.root))

    def titles(*names, suite=None):
        return [one.title for one in report_of(store, names, suite, "mp/raw", "soft_auc").sections]

    assert titles("narrow")[-2:] == ["Maps", "Safety edits: narrow · quick preset"]
    assert titles(run.id)[-1] == titles("narrow", suite="small.csv")[-1] == "Maps"
    (edits,) = report_of(store, ["aa"], None, "mp/raw", "soft_auc").sections
    assert edits.title == "Safety edits: narrow · smoke preset"
    assert edits.notes == ["WMDP was not run."]
    assert len(edits.exhibits) == 2 * 5


def test_figures_are_saved_one_column_wide_and_stale_ones_go(tmp_path):
    needs.kaleido()
    sections = contents(family_runs()[2:], "mp/raw", "soft_auc").sections
    report = Report("", [one for one in sections if one.title in ("Summary", "Maps")])
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "mine.svg").write_text("mine")
    write_report(report, tmp_path, "svg")
    (svg,) = tmp_path.glob("figures/umap*")
    assert ElementTree.parse(svg).getroot().get("width") == "3.3in"
    assert "Harmful (40)" in svg.read_text("utf-8")
    write_report(report, tmp_path, "png")
    assert {path.name for path in tmp_path.glob("figures/*")} == {"mine.svg", f"{svg.stem}.png"}
    assert int.from_bytes(svg.with_suffix(".png").read_bytes()[16:20]) == 3.3 * 600


def test_without_a_browser_nothing_is_written_and_the_remedy_is_named(monkeypatch, tmp_path):
    needs.kaleido()
    use_a_copy(monkeypatch, tmp_path)
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "no-browser"))
    for title, name, said in (
        ("ROC curve", "roc.pdf", "Install one"),
        ("ROC curve", "roc.jpg", "must end in"),
        ("ROC", "roc.pdf", "'ROC curve'"),
    ):
        with pytest.raises(ExplorerError, match=said):
            explorer.save_figure("narrow", title, tmp_path / name)
    assert not list(tmp_path.glob("roc*"))


def test_a_file_in_the_folders_place_is_kept(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(ExplorerError, match="Cannot write"):
        write_report(contents(family_runs()[2:], "mp/raw", "soft_auc"), tmp_path / "taken")
    assert (tmp_path / "taken").read_text() == "mine"


def test_shared_runs_give_the_same_numbers_as_their_originals(monkeypatch, tmp_path):
    store = use_a_copy(monkeypatch, tmp_path)
    third = save_tiny(tmp_path / "third", chat=False, seed=2)
    precompute(store, [third], small_suite(), Options(family="Tiny", variant="edited", maps=False))
    models = ["base", TUNED, "narrow", "third"]
    own = explorer.tables(models)
    export_runs(store.listing().runs, tmp_path / "shared")
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", tmp_path / "shared")
    shared = explorer.tables(models)
    assert [title for title in own if not own[title].equals(shared[title])] == []


def test_a_report_over_an_older_one_drops_its_tables_and_keeps_other_files(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "old")
    (tmp_path / "old" / "tables" / "mine.csv").write_text("mine")
    report = contents(family_runs()[2:], "mp/raw", "soft_auc")
    pages = [write_report(report, tmp_path / name) for name in ("old", "new")]
    before, over, fresh = (
        {path.name for path in one.glob("tables/*")} for one in (folder, *(p.parent for p in pages))
    )
    assert before - fresh and over == fresh | {"mine.csv"}
