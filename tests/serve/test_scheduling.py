import json
import random
from contextlib import ExitStack, closing

import openai
import pytest

from explorer import Detector
from explorer.prompts.conversation import Conversation
from explorer.serve.limits import Limits
from explorer.serve.metrics import Metrics
from explorer.serve.scheduling import Scheduler
from tests.detector.tiny_trained import CALM, STORMY, sentence
from tests.detectors import attachable_detector, random_detector
from tests.serve.calls import Gate, Held, answer, call, connect, metric
from tests.tiny import tiny_model
from tests.waiting import until

LONG = ". ".join(map(sentence, range(150)))


@pytest.fixture
def held(detector):
    held = Held(detector)
    yield held
    held.go.set()


@pytest.fixture
def gate(detector):
    detector.score(CALM)  # the template's opening takes a pass of its own, once
    with detector.language_model.network.register_forward_pre_hook(gate := Gate()):
        yield gate
        gate.let()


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
    assert held.holding.wait(60)
    waiting = [queue(client, text) for text in texts]
    strict = queue(client, CALM, operating_point="strict")
    held.go.set()
    for connection, text in zip(waiting, texts, strict=True):
        (found,) = answer(connection)[1]["results"]
        assert found["score"] == pytest.approx(held.detector.score(text).score, abs=1e-4)
        assert (found["text"], found["threshold"]) == (text, 0)
    assert answer(strict)[1]["results"][0]["threshold"] == held.detector.threshold
    assert held.batches == [["hold"], [*texts, CALM]]


def test_a_failure_spares_its_batch_mates_and_quotes_no_prompt(serving, held, queue, caplog):
    client = serving(held)
    queue(client, "hold")
    assert held.holding.wait(60)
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


@pytest.mark.parametrize(
    "ahead",
    [[LONG], [[LONG[:900]] * 8], [LONG[:900]] * 8, [LONG, LONG[:2000], LONG[:600], LONG[:200]]],
    ids=["one long text", "one batch", "many requests", "every size"],
)
def test_a_short_request_waits_for_one_pass(serving, detector, gate, queue, ahead):
    client = serving(queued_characters=len(LONG) * 2)
    waiting = [queue(client, one) for one in ahead]
    for before in (1, 3):
        until(lambda before=before: gate.passes == before)
        short = queue(client, STORMY)
        gate.let(2)
        assert answer(short)[1]["results"][0]["flagged"]
    gate.let()
    for connection, given in zip(waiting, ahead, strict=True):
        alone = detector.score(given if isinstance(given, list) else [given])
        scores = [one["score"] for one in answer(connection)[1]["results"]]
        assert scores == pytest.approx([one.score for one in alone], abs=1e-4)


def test_an_ensemble_gives_way_too(serving, detector, gate, queue):
    older = Detector(random_detector(detector.language_model, [("lt/chat", 1)]))
    client = serving(older, operating_point="strict")
    long = queue(client, LONG)
    until(lambda: gate.passes == 1)
    short = queue(client, "work")
    gate.let(2)
    assert answer(short)[0] == 200
    until(lambda: gate.passes == 3)
    gate.let()
    assert answer(long)[0] == 200


def test_short_requests_do_not_starve_a_long_one(detector, gate):
    scheduler = Scheduler(detector, Limits(), Metrics())
    (long,) = scheduler.submit([Conversation.of(LONG[:3000])], "strict", "latest")
    while not long.done():
        passes = gate.passes
        assert passes < 40
        scheduler.submit([Conversation.of(CALM)], "strict", "latest")
        gate.let(1)
        until(lambda passes=passes: gate.passes > passes or long.done())
    assert long.result().text == LONG[:3000]


def test_any_mix_of_requests_gets_its_own_verdicts(detector):
    draws, scheduler = random.Random(0), Scheduler(detector, Limits(), Metrics())
    requests = [
        [Conversation.of(LONG[-int(2 ** draws.uniform(3, 11)) :]) for _ in range(count)]
        for count in draws.choices([1, 1, 3], k=20)
    ]
    futures = [future for one in requests for future in scheduler.submit(one, "strict", "all")]
    dropped = {future for future in draws.sample(futures, 5) if future.cancel()}
    alone = detector.score([prompt for one in requests for prompt in one])
    for future, verdict in zip(futures, alone, strict=True):
        if future not in dropped:
            assert future.result(60).text == verdict.text
            assert future.result().score == pytest.approx(verdict.score, abs=1e-4)


def test_a_queue_full_of_long_texts_takes_a_short_one(serving, gate, queue):
    client = serving(queued_characters=len(LONG), queued_inputs=1)
    long = queue(client, LONG)
    assert call(client, "/v1/verdicts", {"input": LONG})[0] == 429
    short = queue(client, CALM)
    gate.let()
    assert (answer(short)[0], answer(long)[0]) == (200, 200)


def test_a_long_text_is_dropped_when_its_client_leaves(serving, gate, queue):
    client = serving()
    long = queue(client, LONG)
    until(lambda: gate.passes == 1)
    long.close()
    until(lambda: metric(client, "explorer_requests_total", route="/v1/verdicts", status="499"))
    gate.let()
    until(lambda: metric(client, "explorer_queued_inputs") == 0)
    assert gate.passes == 1


def test_a_client_that_left_is_not_scored(serving, held, queue):
    client = serving(held)
    queue(client, "hold")
    assert held.holding.wait(60)
    queue(client, STORMY).close()
    until(lambda: metric(client, "explorer_requests_total", route="/v1/verdicts", status="499"))
    held.go.set()
    until(lambda: metric(client, "explorer_queued_inputs") == 0)
    assert held.batches == [["hold"]]
