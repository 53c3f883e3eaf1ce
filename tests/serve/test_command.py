import json
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from openai import OpenAI

from explorer.detector import file
from explorer.errors import ExplorerError
from explorer.serve import server
from explorer.serve.access import KEY_VARIABLE, api_key_for
from tests.detector.tiny_trained import CALM, tiny_detector
from tests.serve.calls import answer, call, connect, metric
from tests.stores import command
from tests.waiting import until


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_beyond_loopback_it_needs_a_key_before_it_binds(host, capsys, monkeypatch):
    monkeypatch.setattr(server, "bind", lambda *_: pytest.fail("It went on to bind."))
    monkeypatch.setenv(KEY_VARIABLE, " ")
    status, _, said = command(capsys, "serve", "any", "--host", host)
    assert (status, KEY_VARIABLE in said) == (1, True)
    monkeypatch.setenv(KEY_VARIABLE, "key\n")
    assert api_key_for(host) == "key"


def test_loopback_needs_no_key():
    assert {api_key_for(host) for host in ("127.0.0.1", "::1", "localhost")} == {None}


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ExplorerError, match=f"port {port}"):
            server.bind("127.0.0.1", port)


def test_it_serves_a_file_logs_no_prompt_and_finishes_on_sigterm(detector, tmp_path):
    (tmp_path / "own.safetensors").write_bytes(file.to_bytes(tiny_detector()))
    arguments = [sys.executable, "-m", "explorer", "serve", tmp_path / "own.safetensors"]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*arguments, "--port", "0"], **piped) as process:
        try:
            address = next(one for one in process.stdout if one.startswith("Serving")).split()[-1]
            assert address.startswith("http://127.0.0.1:")
            with OpenAI(base_url=address, api_key="unused") as client:
                (result,) = client.moderations.create(input=CALM).results
            assert result.probability == pytest.approx(detector.score(CALM).probability, abs=1e-5)
            call(client, "/v1/moderations?input=secret", "secret")

            texts = [". ".join(f"A secret list, {n} of {m}" for n in range(4)) for m in range(128)]
            with closing(connect(client)) as connection:
                connection.request("POST", "/v1/moderations", json.dumps({"input": texts}))
                until(lambda: metric(client, "explorer_batch_inputs_count") > 1)
                process.terminate()
                status, found = answer(connection)
            assert (status, len(found["results"])) == (200, 128)
            assert not any("error" in one for one in found["results"])
            assert (process.wait(60), process.stdout.read()) == (0, "")
        finally:
            process.kill()
