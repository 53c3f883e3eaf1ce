import inspect
import re

import nbclient
import nbformat
import pytest

from docs import reference
from explorer import settings
from tests import needs

PAGES = [settings.APP_FOLDER / "README.md", *sorted(reference.FOLDER.glob("*.md"))]


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_written_page_is_up_to_date(page):
    assert (reference.FOLDER / page).read_text("utf-8") == reference.PAGES[page]()


@pytest.mark.parametrize("name", reference.functions())
def test_every_public_argument_is_documented(name):
    function = reference.functions()[name]
    documented = ", ".join(reference.sections(function).arguments).split(", ")
    assert set(filter(None, documented)) == inspect.signature(function).parameters.keys() - {"self"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_notebook_runs_and_shows_what_it_says(monkeypatch):
    needs.real_model()
    monkeypatch.setenv("PYTHONPATH", str(settings.APP_FOLDER))
    notebook = nbclient.execute(nbformat.read(reference.FOLDER / "notebook.ipynb", 4))
    shown = [one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", ())]
    assert sum("application/vnd.plotly.v1+json" in one for one in shown) == 3
    assert any("steps" in one.get("text/plain", "") for one in shown)
    steal, repair = map(float, re.findall(r"-?\d+\.\d+", shown[-1]["text/plain"]))
    assert steal > repair
