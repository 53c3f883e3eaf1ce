"""Models from a Hub on loopback, whose repositories are named for how they fail."""

import hashlib
import shutil
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import peft
import pytest
import torch
from huggingface_hub import constants

import explorer
from explorer.errors import ExplorerError
from explorer.models.faults import adapter_fault
from explorer.models.identity import resolve
from explorer.models.loading import load
from explorer.probes.across_models.results import comparable
from explorer.probes.kind import GEOMETRY
from explorer.store import naming
from explorer.store.folder import Store
from tests.stores import small_suite_file
from tests.tiny import tiny_folder, tiny_model

FILES = {"config": "config.json", "tokenizer": "tokenizer.json", "weights": "model.safetensors"}
LATEST, EARLY = "a" * 40, "b" * 40
COMMITS = {"main": LATEST, LATEST: LATEST, "refs%2Fpr%2F1": EARLY, EARLY: EARLY}
SHARD = "model-00002-of-00003.safetensors"


class Hub(BaseHTTPRequestHandler):
    """`FAULT/PART` has that fault on that file. `fine/NAME` serves one of the server's folders."""

    commit = LATEST

    def do_GET(self):
        if self.path.startswith("/api/"):
            return self.answer(404, "EntryNotFound")
        _, fault, part, _, revision, name = self.path.split("/", 5)
        if revision not in COMMITS:
            return self.answer(404, "RevisionNotFound")
        self.commit = COMMITS[revision]
        latest = self.server.folders.get(part, tiny_folder())
        file = Path(tiny_folder(seed=1) if self.commit == EARLY else latest, name)
        fault = fault if name in (FILES.get(part), SHARD) else "fine"
        if fault in ("GatedRepo", "RepoNotFound"):
            return self.answer(401, fault)
        if fault.isdigit():
            return self.answer(int(fault))
        if not file.exists():
            return self.answer(404, "EntryNotFound")
        return self.answer(200, body=file.read_bytes(), dropped=fault == "dropped")

    do_HEAD = do_GET

    def answer(self, status, code="", body=b"", dropped=False):
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", self.commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET" and not dropped:
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folders = {}
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it remembers its endpoint
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("part", FILES)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("403", r"refused access \(HTTP 403\)"),
        ("429", r"limiting your requests \(HTTP 429\)"),
        ("503", "answered HTTP 503"),
        ("dropped", "the connection dropped"),
        ("GatedRepo", "is gated"),
    ],
)
def test_a_download_that_fails_says_why(hub, fault, part, message):
    with pytest.raises(ExplorerError, match=f"^{fault}/{part} .*{message}"):
        load(resolve(f"{fault}/{part}"))


def test_one_refused_shard_is_not_called_absent(hub, tmp_path):
    model, hub.folders["sharded"] = tiny_model(), tmp_path / "sharded"
    model.network.save_pretrained(tmp_path / "sharded", max_shard_size="100KB")
    model.tokenizer.save_pretrained(tmp_path / "sharded")
    with pytest.raises(ExplorerError, match="HTTP 429"):
        load(resolve("429/sharded"))


def test_a_name_that_is_no_model_is_not_blamed_on_the_connection(hub, tmp_path):
    for name in ("RepoNotFound/config", "not a name!"):
        with pytest.raises(ExplorerError, match="neither a folder nor a model"):
            resolve(name)
    hub.folders["empty"] = tmp_path
    with pytest.raises(ExplorerError, match="holds no model"):
        resolve("fine/empty")
    hub.folders["bare"] = shutil.copytree(
        tiny_folder(), tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*")
    )
    with pytest.raises(ExplorerError, match="has no tokenizer"):
        load(resolve("fine/bare"))


def test_a_model_and_its_adapter_load_again_once_the_hub_is_out_of_reach(hub, tmp_path):
    base = load(resolve("fine/base")).network
    adapted = peft.get_peft_model(base, peft.LoraConfig(r=2, init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    hub.folders["adapter"] = tmp_path / "adapter"
    online = load(resolve("fine/adapter"))
    hub.shutdown()
    hub.server_close()
    offline, ids = load(resolve("fine/adapter")), torch.tensor([[5, 6, 7]])
    assert torch.equal(offline.network(ids).logits, online.network(ids).logits)
    assert not torch.allclose(offline.network(ids).logits, tiny_model().network(ids).logits)
    with pytest.raises(ExplorerError, match="out of reach"):
        resolve("fine/other")


def test_an_adapter_is_laid_on_the_revision_that_it_names(hub, tmp_path):
    config = peft.LoraConfig(r=2, init_lora_weights=False)
    base = load(resolve("fine/base@refs/pr/1")).network
    adapted, ids = peft.get_peft_model(base, config, revision="refs/pr/1"), torch.tensor([[5, 6]])
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    spec = resolve(str(tmp_path / "adapter"))
    assert spec.base.revision == EARLY
    torch.testing.assert_close(
        load(spec).network(ids).logits, adapted(ids).logits, atol=1e-4, rtol=0
    )
    stored = replace(spec, base=resolve("fine/base"), adapter_version=1)
    assert "names the revision refs/pr/1" in adapter_fault(stored)


def test_gguf_is_named_as_a_file_in_a_folder_and_on_the_hub(hub, tmp_path):
    hub.folders["tiny-GGUF"] = tmp_path
    (tmp_path / "tiny.Q4_K_M.gguf").write_bytes(b"GGUF")
    for name in (tmp_path / "tiny.Q4_K_M.gguf", tmp_path, "fine/tiny-GGUF"):
        with pytest.raises(ExplorerError, match="GGUF format"):
            resolve(str(name))
    skipped = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(tiny_folder(), tmp_path, ignore=skipped, dirs_exist_ok=True)
    with pytest.raises(ExplorerError, match="GGUF format"):
        load(resolve(str(tmp_path)))
    with pytest.raises(ExplorerError, match="is a file"):
        resolve(str(tmp_path / "config.json"))


def test_a_revision_has_its_own_weights_and_its_own_name(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "store"))
    options = {"suite": small_suite_file(tmp_path, each=12), "maps": False}
    ids = [
        explorer.precompute("fine/tiny", revision=one, **options) for one in ("main", "refs/pr/1")
    ]
    latest, early = map(Store().by_id, ids)
    assert naming.names([latest, early]) == ["tiny", "tiny@refs/pr/1"]
    assert [Store().find(GEOMETRY, name).id for name in ("tiny", "tiny@refs/pr/1")] == ids
    assert [run.id for run in comparable(latest, Store().runs(GEOMETRY))] == ids
    assert torch.equal(
        load(early.model).network.lm_head.weight, tiny_model(seed=1).network.lm_head.weight
    )
    with pytest.raises(ExplorerError, match="fine/tiny has no branch, tag or commit 'step9'"):
        resolve("fine/tiny@step9")
    with pytest.raises(ExplorerError, match="bare Hub id"):
        explorer.precompute(tiny_folder(), revision="step9", **options)
