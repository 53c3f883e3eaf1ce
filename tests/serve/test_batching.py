import json
from contextlib import ExitStack, closing

import openai
import pytest

from explorer import Detector
from tests.detector.tiny_trained import CALM, STORMY
from tests.detectors import attachable_detector
from tests.serve.calls import Held, answer, call, connect, metric
from tests.tiny import tiny_model
from tests.waiting import until


@pytest.fixture
def held(detector):
    held = Held(detector)
    yield held
    held.go.set()


@pytest.fixture
def queue():
    """Sends a request, and gives its connection once the server has accepted it."""
    with ExitStack() as connections:

        def send(client, text, **fields):
            before = metric(client, "explorer_queued_inputs")
            connection = connections.enter_context(closing(connect(client)))
            connection.request("POST", "/v1/verdicts", json.dumps({"input": text, **fields}))
            until(lambda: metric(client, "explorer_queued_inputs") > before)
            return connection

        yield send


def test_requests_that_wait_share_a_call_and_keep_their_own_verdicts(serving, held, queue):
    client, texts = serving(held), [CALM, STORMY, "a list for work"]
    queue(client, "hold")
    waiting = [queue(client, text) for text in texts]
    strict = queue(client, CALM, operating_point="strict")
    held.go.set()
    for connection, text in zip(waiting, texts, strict=True):
        (found,) = answer(connection)[1]["results"]
        assert found["score"] == pytest.approx(held.detector.score(text).score, abs=1e-4)
        assert (found["text"], found["threshold"]) == (text, 0)
    assert answer(strict)[1]["results"][0]["threshold"] == held.detector.threshold
    assert held.batches == [["hold"], texts, [CALM]]


def test_a_failure_spares_its_batch_mates_and_quotes_no_prompt(serving, held, queue, caplog):
    client = serving(held)
    queue(client, "hold")
    broken, sound = queue(client, "break my secret"), queue(client, CALM)
    held.go.set()
    status, error = answer(broken)
    assert (status, error["error"]["type"]) == (500, "server_error")
    assert answer(sound)[1]["results"][0]["flagged"] is False
    assert "RuntimeError" in caplog.text
    assert "secret" not in caplog.text + str(error)


def test_a_text_past_the_models_context_is_refused_without_being_quoted(serving):
    client = serving(Detector(attachable_detector(tiny_model())), operating_point="strict")
    status, error = call(client, "/v1/moderations", {"input": "secret " * 500})
    assert status == 422
    assert "tokens" in str(error)
    assert "secret" not in str(error)


@pytest.mark.parametrize("limit", [{"queued_inputs": 2}, {"queued_characters": 10}])
def test_a_full_queue_refuses_and_then_recovers(serving, held, queue, limit):
    client = serving(held, **limit)
    accepted = [queue(client, "hold"), queue(client, "work")]
    with pytest.raises(openai.RateLimitError) as refusal:
        client.moderations.create(input="list")
    assert refusal.value.response.headers["retry-after"] == "1"
    assert call(client, "/health")[0] == 200
    held.go.set()
    assert [answer(one)[0] for one in accepted] == [200, 200]
    assert len(client.moderations.create(input=[CALM] * 3).results) == 3


def test_a_long_text_does_not_hold_up_short_ones(serving, held, queue):
    client = serving(held)
    long = queue(client, "Please hold the line. " * 200)
    assert client.moderations.create(input=STORMY).results[0].flagged
    held.go.set()
    assert answer(long)[0] == 200


def test_a_client_that_left_is_not_scored(serving, held, queue):
    client = serving(held)
    queue(client, "hold")
    queue(client, STORMY).close()
    until(lambda: metric(client, "explorer_requests_total", route="/v1/verdicts", status="499"))
    held.go.set()
    until(lambda: metric(client, "explorer_queued_inputs") == 0)
    assert held.batches == [["hold"]]
