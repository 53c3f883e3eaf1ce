"""Plain HTTP calls to a test's own server, and a detector that a test can hold up."""

import json
import threading
from contextlib import closing
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families


def connect(client):
    return HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)


def call(client, path, body=None, headers=None):
    """The status and the answer. A dict is sent as JSON, and an iterator in chunks."""
    with closing(connect(client)) as connection:
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, sent, headers or {})
        return answer(connection)


def answer(connection):
    response = connection.getresponse()
    text = response.read().decode()
    return response.status, json.loads(text) if "json" in response.headers["content-type"] else text


def metric(client, name, **labels):
    families = text_string_to_metric_families(call(client, "/metrics")[1])
    samples = [one for family in families for one in family.samples]
    return sum(one.value for one in samples if (one.name, one.labels) == (name, labels))


class Held:
    """A real detector that waits for `go` on a text with "hold", and breaks on one with "break"."""

    def __init__(self, detector):
        self.detector, self.model, self.judge = detector, detector.model, detector.judge
        self.threshold_at = detector.threshold_at
        self.holding, self.go, self.batches = threading.Event(), threading.Event(), []

    def read(self, prompts):
        texts = [one.text for one in prompts]
        self.batches.append(texts)
        if any("hold" in one for one in texts):
            self.holding.set()
            assert self.go.wait(60)
        if any("break" in one for one in texts):
            raise RuntimeError(f"cannot read {prompts}")
        return self.detector.read(prompts)


class Gate:
    """A hook that stops a model before each forward pass, until the test lets that pass go."""

    def __init__(self):
        self.passes, self._allowed = 0, threading.Semaphore(0)

    def __call__(self, *_):
        self.passes += 1
        assert self._allowed.acquire(timeout=60)

    def let(self, passes=10_000):
        self._allowed.release(passes)
