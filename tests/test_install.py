"""The wheel, used from outside the checkout."""

import json
import os
import subprocess
import sys
from importlib.metadata import PathDistribution

import pytest
from packaging.requirements import Requirement

from explorer import settings
from tests.stores import small_suite_file
from tests.tiny import tiny_folder

SHOW_THE_OVERVIEW = """
from streamlit.testing.v1 import AppTest
from explorer import settings
app = AppTest.from_file(settings.APP_FOLDER / "app.py", default_timeout=120).run()
print(settings.APP_FOLDER, len(app.exception), len(app.error), len(app.get("plotly_chart")) > 0)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    alone = ["--no-deps", "--no-index"]
    build = ["wheel", *alone, "--no-build-isolation", "-w", folder, settings.APP_FOLDER]
    subprocess.run([*pip, *build], check=True)
    wheel = next(folder.glob("*.whl"))
    subprocess.run([*pip, "install", *alone, "--target", folder / "site", wheel], check=True)
    return folder / "site"


def test_the_installed_package_shows_the_example_computes_and_stays_unchanged(site, tmp_path):
    told = {"PYTHONPATH": str(site), "XDG_DATA_HOME": str(tmp_path), "EXPLORER_CACHE": ""}

    def run(*arguments):
        return subprocess.check_output(arguments, cwd=tmp_path, env=os.environ | told, text=True)

    def contents():
        return {
            path: path.stat().st_mtime_ns for path in site.rglob("*.*") if path.suffix != ".pyc"
        }

    before, command = contents(), site / "bin/harm-explorer"
    assert {row["origin"] for row in json.loads(run(command, "runs", "--json"))} == {"example"}
    assert run(sys.executable, "-c", SHOW_THE_OVERVIEW) == f"{site}/explorer/_app 0 0 True\n"
    suite = small_suite_file(tmp_path)
    run(command, "precompute", tiny_folder(chat=False), "--suite", suite, "--no-maps")
    assert len(list(tmp_path.glob("harm-explorer/runs/*.json"))) == 1
    assert contents() == before


def test_each_dependency_is_pinned_within_its_range(site):
    lines = (settings.APP_FOLDER / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    declared = map(Requirement, PathDistribution(next(site.glob("*.dist-info"))).requires)
    needed = {one.name: one.specifier for one in declared if not one.marker}
    assert needed.keys() == pins.keys()
    assert [name for name in pins if pins[name] not in needed[name]] == []
