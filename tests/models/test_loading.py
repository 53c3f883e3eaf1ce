import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import peft
import pytest
import torch
import transformers

from explorer.errors import ExplorerError
from explorer.models.extraction import extract
from explorer.models.identity import resolve
from explorer.models.loading import describe, load
from explorer.models.spec import ModelSpec
from tests.tiny import ARCHITECTURES, CHAT_TEMPLATE, save_tiny, tiny_folder, tiny_model


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_shape_is_known_without_the_weights(architecture):
    shape = describe(resolve(tiny_folder(architecture)))
    assert (shape.layers, shape.dim, shape.has_chat) == (4, 32, True)


def test_new_weights_at_the_same_path_are_a_new_model(tmp_path):
    before = resolve(save_tiny(tmp_path, seed=0))
    assert resolve(save_tiny(tmp_path, seed=1)).key != before.key
    with pytest.raises(ExplorerError, match="have changed"):
        load(before)


def test_dtype_template_and_thinking_are_part_of_the_identity():
    options = [{}, {"dtype": "bfloat16"}, {"chat_template": "x"}, {"thinking": True}]
    keys = {resolve(tiny_folder(), **{"dtype": "float32"} | option).key for option in options}
    assert len(keys) == len(options)


def test_a_bfloat16_checkpoint_loads_as_asked_and_is_stored_as_float32(tmp_path):
    model = tiny_model()
    model.network.to(torch.bfloat16).save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    wide, narrow = (load(resolve(str(tmp_path), dtype=name)) for name in ("float32", "bfloat16"))
    assert (wide.network.dtype, narrow.network.dtype) == (torch.float32, torch.bfloat16)
    exact, rough = (extract(m, ["a list", "a way"], ["mp/chat"])["mp/chat"] for m in (wide, narrow))
    assert rough.dtype == np.float32
    assert np.linalg.norm(rough - exact) < 0.05 * np.linalg.norm(exact)


def test_a_base_model_takes_a_given_template():
    spec = resolve(tiny_folder(chat=False), chat_template=CHAT_TEMPLATE)
    assert describe(spec).has_chat
    assert load(spec).encode("hi", "chat") == tiny_model().encode("hi", "chat")


def test_an_adapter_is_applied_to_its_base(tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder())
    adapted = peft.get_peft_model(base, peft.LoraConfig(r=2, init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    model, ids = load(resolve(str(tmp_path))), torch.tensor([[5, 6, 7]])
    with torch.no_grad():
        torch.testing.assert_close(
            model.network(ids).logits, adapted(ids).logits, atol=1e-4, rtol=0
        )
        assert not torch.allclose(model.network(ids).logits, tiny_model().network(ids).logits)
    assert ModelSpec.from_json(model.spec.to_json()) == model.spec


def test_remote_code_needs_the_flag_and_no_stored_file_grants_it(tmp_path):
    save_tiny(tmp_path)
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit('the code ran')")
    stored = resolve(str(tmp_path)).to_json() | {"trust_remote_code": True}
    with pytest.raises(ExplorerError, match="--trust-remote-code"):
        describe(ModelSpec.from_json(stored))


def test_folders_that_hold_no_whole_model_are_named(tmp_path):
    with pytest.raises(ExplorerError, match="holds no model"):
        resolve(str(tmp_path))
    weights = tmp_path / "model.safetensors"
    save_tiny(tmp_path)
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ExplorerError, match="damaged"):
        load(resolve(str(tmp_path)))


class RefusingHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        code = {"gated": "GatedRepo", "unknown": "RepoNotFound"}.get(self.path.split("/")[2])
        self.send_response(401 if code else 403)
        self.send_header("X-Error-Code", code or "")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


def test_gated_unknown_and_unreachable_models_each_get_their_message(tmp_path):
    script = """
from explorer.errors import ExplorerError
from explorer.models.identity import resolve
for name in ("org/gated", "org/unknown", "org/refused", "not a name!"):
    try:
        resolve(name)
    except ExplorerError as error:
        print(error)
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        told = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | told)
        hub.shutdown()
    gated, unknown, refused, malformed = printed.decode().splitlines()
    assert "org/gated is gated" in gated
    assert "org/unknown is neither a folder nor a model" in unknown
    assert "org/refused could not be downloaded" in refused
    assert "neither a folder nor a model" in malformed
