"""Each `$` line of a walk-through is run by a shell, and must print what the page shows."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from docs.reference import FOLDER
from explorer import settings
from tests import needs
from tests.tiny import tiny_folder

PAGES = ("explore-a-model.md", "guard-a-chat-service.md", "test-a-safety-edit.md")
_BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# What a model computes here and now differs a little between machines.
_COMPUTED = ("harm-explorer score", "curl", "python")


def words(text, exact):
    """With a space at each end, so that only whole words match."""
    text = text if exact else re.sub(r"-?\d+\.\d+(e-\d+)?", "#", text)
    return f" {' '.join(text.split())} "


@pytest.mark.parametrize("page", PAGES)
def test_a_walk_through_prints_what_it_shows(page, tmp_path):
    needs.real_model()
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        text = (FOLDER / page).read_text("utf-8").replace("8000", str(free.getsockname()[1]))
    told = {
        "EXPLORER_CACHE": str(tmp_path / "store"),
        "PYTHONPATH": str(settings.APP_FOLDER),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        # The long runs take a tiny model, so their output is not compared.
        "MODEL": tiny_folder(),
    }
    shell = {"shell": True, "cwd": tmp_path, "env": os.environ | told, "text": True}
    servers, compared = [], 0
    try:
        for kind, block in _BLOCK.findall(text):
            if kind == "python":
                (tmp_path / block.split()[1]).write_text(block)
                continue
            for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, *shown = step.splitlines()
                if command.endswith("&"):
                    server = subprocess.Popen(
                        f"exec {command[:-1]}", stderr=subprocess.PIPE, **shell
                    )
                    servers.append(server)
                    assert any(line.startswith("Serving") for line in server.stderr)
                elif not command.startswith("MODEL="):
                    done = subprocess.run(
                        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **shell
                    )
                    assert done.returncode == 0, done.stdout
                    exact = not command.startswith(_COMPUTED)
                    for line in shown * ("$MODEL" not in command):
                        assert line == "..." or words(line, exact) in words(done.stdout, exact)
                        compared += 1
    finally:
        for server in servers:
            server.send_signal(signal.SIGTERM)
            server.communicate()
    assert compared > 5
