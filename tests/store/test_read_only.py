"""A filled store whose permissions forbid writing, as on a shared or mounted disk."""

import json
import os
import subprocess
import sys

import pytest

from explorer.store.folder import Store
from explorer.store.sharing import export_runs
from tests.stores import command, copy_of

# Root ignores permissions, so there the child first gives up every capability (Linux's capset).
BOUND_BY_PERMISSIONS = """
import contextlib, ctypes, io, json, os, sys
if os.geteuid() == 0:
    header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, none) == 0
from explorer.cli.main import main

found = {}
for name, arguments in json.load(sys.stdin).items():
    sys.argv[1:], out, err = arguments, io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as ended:
            found[name] = ended.code or 0, out.getvalue(), err.getvalue()
print(json.dumps(found))
"""
READS = {
    "runs": "runs --json",
    "results": "results {model} --all-layers --json",
    "angles": "angles {model} --json",
    "compare": "compare {model} mp/raw:fisher lt/chat:soft_auc:1 --json",
    "stored refit": "refit {model} --json",
    "sql": "sql {sql} --json",
    "score": "score {model} Hello --json",
}
WRITES = {
    "precompute": "precompute {model} --suite starter",
    "refit": "refit {model} --layer 1 --remove lt/raw",
    "shield": "shield run {model} --preset smoke --starter",
    "import": "import {shared}",
    "prune": "prune",
    "delete": "delete {run} --yes",
}
SQL = "SELECT count(*) AS n, max(vector[1]) AS top FROM activations WHERE layer = 2"


def bound_by_permissions(store, commands):
    """Each command's status, output and messages."""
    child = subprocess.run(
        [sys.executable, "-c", BOUND_BY_PERMISSIONS],
        input=json.dumps(commands),
        env=os.environ | {"EXPLORER_CACHE": str(store.root)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(child.stdout)


def contents(store):
    return {path: path.is_file() and path.read_bytes() for path in store.root.rglob("*")}


@pytest.fixture
def store(tiny_store, tiny_run, tmp_path, monkeypatch):
    copy = copy_of(tiny_store, tmp_path / "store")
    monkeypatch.setenv("EXPLORER_CACHE", str(copy.root))
    paths = [copy.root, *copy.root.rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    yield copy
    for path in paths:
        path.chmod(0o755)


def test_it_is_browsed_and_exported_and_refuses_each_write(store, tiny_run, tmp_path, capsys):
    export_runs([tiny_run], tmp_path / "shared")
    names = {"model": tiny_run.model.name, "run": tiny_run.id, "shared": tmp_path / "shared"}
    commands = {
        name: [word.format(sql=SQL, **names) for word in line.split()]
        for name, line in (READS | WRITES).items()
    }
    commands["export"] = ["export", tiny_run.id, "--to", str(tmp_path / "out")]
    before = contents(store)
    found = bound_by_permissions(store, commands)

    assert contents(store) == before
    for name in READS:
        status, out, err = found[name]
        assert status == 0, err
        expected = command(capsys, *commands[name])[1]
        assert json.loads(out) == [pytest.approx(row) for row in expected] != []
    for name in WRITES:
        status, _, err = found[name]
        assert status == 1, name
        assert err.splitlines()[-1].startswith(f"Error: Cannot write to {store.root}: Permission")
    assert Store(tmp_path / "out", None).by_id(tiny_run.id).complete


def test_a_file_that_may_not_be_read_is_not_called_damaged(store, tiny_run):
    path = store.by_id(tiny_run.id).path(tiny_run.steps["mp/raw:fisher"])
    path.chmod(0)
    found = bound_by_permissions(store, {"results": ["results", tiny_run.model.name]})
    assert found["results"][2].splitlines()[-1].startswith(f"Error: Cannot read {path}")
