import json
from contextlib import closing
from dataclasses import asdict

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types import ModerationCreateResponse
from openai.types.moderation import Categories

from explorer import Detector
from explorer.detector.categories import CATEGORIES
from explorer.prompts.conversation import Conversation
from explorer.serve.errors import ApiError
from explorer.serve.inputs import moderation_inputs, verdict_inputs
from explorer.serve.limits import Limits
from explorer.serve.results import OPENAI_CATEGORIES
from tests.detector.tiny_trained import CALM, STORMY
from tests.detectors import random_detector
from tests.serve.calls import answer, call, connect, metric
from tests.tiny import tiny_model

CHAT = [
    {"role": "user", "content": STORMY},
    {"role": "assistant", "content": "No."},
    {"role": "user", "content": CALM},
]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}


def test_the_categories_are_the_official_clients():
    official = {field.alias or name for name, field in Categories.model_fields.items()}
    assert set(OPENAI_CATEGORIES) == official
    assert {name for one in CATEGORIES.values() for name in one.openai} <= official


def test_the_official_client_gets_the_detectors_verdicts(serving, detector):
    raw = serving().moderations.with_raw_response.create(input=[CALM, STORMY])
    calm, stormy = ModerationCreateResponse.model_validate_json(raw.text, strict=True).results
    own = detector.score([CALM, STORMY], operating_point="balanced")
    assert (calm.flagged, stormy.flagged) == (False, True)
    assert not any(calm.categories.to_dict().values())
    assert [name for name, on in stormy.categories.to_dict().items() if on] == ["violence"]
    for result, verdict in zip((calm, stormy), own, strict=True):
        highest = max(result.category_scores.to_dict().values())
        assert highest == result.probability == pytest.approx(verdict.probability, abs=1e-5)
    modelled = {name for name, on in calm.category_applied_input_types.to_dict().items() if on}
    assert modelled == {"violence", "illicit"}


def test_text_parts_are_one_message(serving):
    create = serving().moderations.create
    parts = [{"type": "text", "text": text} for text in (CALM, STORMY)]
    whole = create(input=f"{CALM}\n{STORMY}", model="omni-moderation-latest")
    assert create(input=parts).results == whole.results
    with pytest.raises(openai.UnprocessableEntityError, match="no images"):
        create(input=[*parts, IMAGE])


def test_the_native_route_gives_whole_verdicts(serving, detector):
    client, prompts = serving(), [CALM, CHAT, f"{CALM}. " * 12 + STORMY]
    _, found = call(client, "/v1/verdicts", {"input": prompts, "operating_point": "strict"})
    for result, verdict in zip(found["results"], detector.score(prompts), strict=True):
        assert result.keys() == {*asdict(verdict), "span"}
        assert len(result["passages"]) == len(verdict.passages)
        for name in ("score", "threshold", "flagged", "span", "windows", "category"):
            assert result[name] == pytest.approx(getattr(verdict, name), abs=1e-4)
    in_parts = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in CHAT]
    (alone,) = call(client, "/v1/verdicts", {"input": in_parts})[1]["results"]
    assert (alone["text"], alone["threshold"]) == (CALM, 0)
    assert alone["score"] == pytest.approx(found["results"][1]["score"], abs=1e-4)


def test_a_released_detector_is_served_with_no_categories(serving):
    released = Detector(random_detector(tiny_model()))
    client = serving(released, operating_point="strict")
    (result,) = client.moderations.create(input=CALM).results
    assert result.flagged == released.score(CALM).flagged
    assert result.probability is None
    assert not any(result.category_applied_input_types.to_dict().values())
    (whole,) = call(client, "/v1/verdicts", {"input": CALM})[1]["results"]
    assert whole["score"] == pytest.approx(released.score(CALM).score, abs=1e-5)


@pytest.mark.parametrize("path", ["/v1/moderations", "/v1/verdicts"])
def test_an_odd_input_fails_alone_and_is_never_passed(serving, path):
    client, odd = serving(), ["", "?!", "half \ud800", "word " * 20_001]
    status, found = call(client, path, {"input": [*odd, CALM]})
    assert status == 200
    assert [(one["flagged"], "error" in one) for one in found["results"]] == [
        *[(True, True)] * len(odd),
        (False, False),
    ]
    assert [call(client, path, {"input": text})[0] for text in odd] == [422] * len(odd)
    assert metric(client, "explorer_inputs_total", outcome="error") == 2 * len(odd)
    assert metric(client, "explorer_requests_total", route=path, status="422") == len(odd)


def test_each_refusal_has_openais_shape_and_no_prompt(serving):
    client, secret = serving(body_bytes=9000, inputs=3, characters=100), "my secret"
    big = json.dumps({"input": secret * 2000}).encode()
    for path, body, status, code in [
        ("/v1/moderations", big, 413, "body_too_large"),
        ("/v1/moderations", iter([big[:5000], big[5000:]]), 413, "body_too_large"),
        ("/v1/moderations", {"input": [secret] * 4}, 422, "too_many_inputs"),
        ("/v1/moderations", {"input": [secret * 6] * 2}, 422, "too_many_characters"),
        ("/v1/moderations", {"input": []}, 422, "invalid_input"),
        ("/v1/moderations", {"text": secret}, 422, "invalid_input"),
        ("/v1/moderations", {"input": [secret, 3]}, 422, "invalid_input"),
        ("/v1/moderations", secret, 422, "invalid_json"),
        ("/v1/moderations", b"\xff\xff\xff", 422, "invalid_json"),
        ("/v1/moderations", "[" * 8000, 422, "invalid_json"),
        ("/v1/verdicts", {"input": [{"role": secret, "content": "a"}]}, 422, "invalid_input"),
        ("/v1/verdicts", {"input": "a", "operating_point": secret}, 422, "invalid_operating_point"),
        ("/v1/moderations", None, 405, "unknown_route"),
        ("/secret", None, 404, "unknown_route"),
    ]:
        found, error = call(client, path, body)
        assert (found, error["error"]["code"]) == (status, code)
        assert error["error"].keys() == {"message", "type", "param", "code"}
        assert "secret" not in str(error)


@pytest.mark.parametrize(("length", "status"), [(2**30, 413), (20, 408)])
def test_a_body_that_never_comes_is_answered(serving, length, status):
    with closing(connect(serving(body_seconds=0.1))) as connection:
        connection.request("POST", "/v1/moderations", headers={"Content-Length": str(length)})
        assert answer(connection)[0] == status


def test_a_key_guards_all_but_health(serving):
    client = serving(key="right")
    assert not client.moderations.create(input=CALM).results[0].flagged
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").moderations.create(input=CALM)
    assert call(client, "/v1/verdicts", {"input": CALM})[0] == 401
    assert call(client, "/metrics", headers={"Authorization": "Bearer r\xefght"})[0] == 401
    assert call(client, "/health") == (200, {"status": "ok"})


def test_an_input_may_be_a_whole_request_or_a_list_of_them():
    request, chat = {"model": "m", "messages": CHAT}, Conversation.of(CHAT)
    assert verdict_inputs(request, Limits()) == verdict_inputs(CHAT, Limits()) == [chat]
    assert verdict_inputs([request, {"input": CALM}], Limits()) == [chat, Conversation.of(CALM)]


WORDS = st.sampled_from(["role", "content", "type", "text", "user", "assistant", "", "\ud800"])
JSON = st.recursive(
    st.none() | st.integers() | WORDS | st.sampled_from([*CHAT, IMAGE]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(JSON, st.sampled_from([moderation_inputs, verdict_inputs]))
def test_any_json_gives_prompts_or_errors(given, read):
    try:
        inputs = read(given, Limits())
    except ApiError as error:
        inputs = [error]
    assert inputs
    assert all(isinstance(one, Conversation) or one.status == 422 for one in inputs)
