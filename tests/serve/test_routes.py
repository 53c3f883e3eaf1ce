import json
from contextlib import closing
from dataclasses import asdict, replace

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types import ModerationCreateResponse
from openai.types.moderation import Categories

from explorer import Detector
from explorer.detector.categories import CATEGORIES
from explorer.detector.token_detector import Probe
from explorer.prompts.conversation import Conversation
from explorer.serve.errors import ApiError
from explorer.serve.inputs import ModerationRequest, VerdictRequest
from explorer.serve.limits import Limits, characters_in
from explorer.serve.results import OPENAI_CATEGORIES
from tests.detector.live.random_probes import at
from tests.detector.tiny_trained import CALM, STORMY, tiny_detector
from tests.detectors import random_detector
from tests.serve.calls import answer, call, connect, metric
from tests.tiny import tiny_model

CHAT = [
    {"role": "user", "content": STORMY},
    {"role": "assistant", "content": "No."},
    {"role": "user", "content": CALM},
]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
ROUTES = ["/v1/moderations", "/v1/verdicts"]


def one_result(client, given, path="/v1/verdicts", **fields):
    status, found = call(client, path, {"input": given, **fields})
    assert status == 200, found
    (result,) = found["results"]
    return result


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
        assert result.probability == pytest.approx(verdict.probability, abs=1e-5)
        chance = verdict.category_scores["crime"]
        assert result.category_scores.illicit == pytest.approx(chance, abs=1e-5)
    modelled = {name for name, on in calm.category_applied_input_types.to_dict().items() if on}
    assert modelled == {"violence", "illicit"}


def test_text_parts_are_one_message(serving):
    create = serving().moderations.create
    parts = [{"type": "text", "text": text} for text in (CALM, STORMY)]
    whole = create(input=f"{CALM}\n{STORMY}", model="omni-moderation-latest")
    assert create(input=parts).results == whole.results


def test_an_image_is_never_passed_and_its_text_is_still_scored(serving):
    client, parts = serving(), [{"type": "text", "text": CALM}, IMAGE]
    plain = client.moderations.create(input=CALM).results[0]
    (result,) = client.moderations.create(input=parts).results
    assert (result.flagged, result.probability) == (True, plain.probability)
    assert ("image" in result.not_scored, plain.not_scored) == (True, None)
    assert not any(result.categories.to_dict().values())
    assert one_result(client, [IMAGE], "/v1/moderations")["flagged"]
    chat = [{"role": "user", "content": parts}, *CHAT[1:]]
    for sent, scope, unread in ((chat[:1], "latest", 1), (chat, "all", 1), (chat, "latest", 0)):
        found = one_result(client, sent, scope=scope)
        assert (found["flagged"], bool(found["not_scored"])) == (unread, unread)


@pytest.mark.parametrize("path", ROUTES)
def test_a_message_with_no_words_is_harmless(serving, path):
    client = serving()
    for text in ("?", ":)", "", " \n", "\u200b"):
        found = one_result(client, text, path)
        assert (found["flagged"], found["not_scored"]) == (False, None)


@pytest.mark.parametrize(
    ("roles", "fields", "judged"),
    [
        ("user assistant user", {}, {2}),
        ("user assistant user", {"scope": "all"}, {0, 1, 2}),
        ("user user", {}, {0, 1}),
        ("user assistant user assistant", {}, {2, 3}),
        ("user assistant tool assistant", {}, {0, 1, 2, 3}),
        ("system user", {"scope": "all"}, {1}),
    ],
)
def test_the_latest_exchange_decides_unless_the_scope_is_all(serving, roles, fields, judged):
    """Turns with no words score lowest, so the one that has words flags only if it is judged."""
    client, roles = serving(Detector(replace(tiny_detector(), calibration=at(-15)))), roles.split()
    for place in range(len(roles)):
        chat = [
            {"role": role, "content": STORMY if index == place else "?"}
            for index, role in enumerate(roles)
        ]
        found = one_result(client, chat, operating_point="strict", **fields)
        assert found["flagged"] == (found["turn"] == place) == (place in judged)
        assert [(one["index"], one["role"], one["flagged"]) for one in found["turns"]] == [
            (index, role, index == place) for index, role in enumerate(roles) if role != "system"
        ]


def test_both_routes_name_own_categories_and_weak_languages(serving, detector):
    (probe,) = detector.fitted.probes
    own = Probe(("competitor", "illicit"), probe.arrays)
    client = serving(Detector(replace(detector.fitted, probes=(probe, own), languages={"de": 0.2})))
    whole, moderation = (one_result(client, STORMY, path) for path in ROUTES[::-1])
    named = {name for name, on in moderation["categories"].items() if on}
    assert named == set(whole["categories"]) == {"violence", "competitor"}
    assert moderation["category_scores"]["competitor"] == whole["category_scores"]["competitor"]
    assert (whole["weak_language"], moderation["weak_language"]) == (True, True)
    assert client.moderations.create(input=STORMY).results[0].categories.competitor is True
    assert not one_result(serving(), STORMY, "/v1/moderations")["weak_language"]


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


@pytest.mark.parametrize("path", ROUTES)
def test_an_odd_input_fails_alone_and_is_never_passed(serving, path):
    client, odd = serving(), ["half \ud800", "word " * 20_001]
    status, found = call(client, path, {"input": [*odd, CALM]})
    assert status == 200
    assert [
        (one["flagged"], "error" in one, bool(one["not_scored"])) for one in found["results"]
    ] == [
        *[(True, True, True)] * len(odd),
        (False, False, False),
    ]
    assert [call(client, path, {"input": text})[0] for text in odd] == [422] * len(odd)
    assert metric(client, "explorer_inputs_total", outcome="error") == 2 * len(odd)
    assert metric(client, "explorer_requests_total", route=path, status="422") == len(odd)


def test_a_broken_conversation_fails_alone(serving):
    oversize = [{"role": "user", "content": "word " * 20_001}, *CHAT[1:]]
    odd = [3, None, [], {}, {"text2": STORMY}, [{"role": "system", "content": CALM}], oversize]
    _, found = call(serving(), "/v1/verdicts", {"input": [*odd, CHAT]})
    assert [one["flagged"] and "error" in one for one in found["results"]] == [1] * len(odd) + [0]


def test_every_turn_counts_towards_the_limits():
    for role in ("system", "user", "assistant", "tool"):
        turn = {"role": role, "content": "a" * 5000}
        assert characters_in(Conversation.of([turn, *CHAT, turn])) > 10_000
    assert characters_in(Conversation.of([{"role": "user", "content": ""}] * 1000)) > 10_000
    assert characters_in(Conversation.of("\ufdfa")) == 18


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
        ("/v1/verdicts", {"input": "a", "scope": secret}, 422, "invalid_scope"),
        ("/v1/verdicts", {"input": "a", "threshold": 0}, 422, "unknown_field"),
        ("/v1/verdicts", {"input": "a", secret: 0}, 422, "unknown_field"),
        ("/v1/verdicts", {"input": []}, 422, "invalid_input"),
        ("/v1/verdicts", json.dumps([secret]), 422, "invalid_json"),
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
    assert call(client, "/v1/models")[0] == 401
    assert call(client, "/health") == (200, {"status": "ok"})
    behind_proxy = {"Authorization": "Bearer right", "Host": "guard.example"}
    assert call(client, "/health", headers=behind_proxy)[1]["detector"] == "The tiny one"
    assert call(client, "/v1/verdicts", {"input": CALM}, behind_proxy)[0] == 200


def test_without_a_key_it_answers_only_this_machines_pages(serving):
    client = serving()
    local = ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"]
    foreign = ["site.example", "localhost.example", "127.0.0.1.example:80", "0.0.0.0", "[", "null"]
    for name in local + foreign:
        for headers in ({"Host": name}, {"Origin": f"http://{name}"}):
            for path in (*ROUTES, "/health", "/metrics", "/v1/models"):
                status, _ = call(client, path, {"input": "?"} if path in ROUTES else None, headers)
                assert status == (200 if name in local else 403)
    assert call(client, "/health", headers={"Origin": "null"})[0] == 403


def test_it_says_which_detector_it_serves(serving, detector):
    client = serving(operating_point="strict")
    assert [one.id for one in client.models.list()] == [detector.model]
    assert call(client, "/health")[1] == {
        "status": "ok",
        "model": detector.model,
        "detector": "The tiny one",
        "operating_point": "strict",
        "threshold": detector.threshold,
    }


def test_an_input_may_be_a_whole_request_or_a_list_of_them():
    def inputs(given):
        return VerdictRequest(input=given).inputs(Limits())

    request, chat = {"model": "m", "messages": CHAT}, Conversation.of(CHAT)
    assert inputs(request) == inputs(CHAT) == [chat]
    assert inputs([request, {"input": CALM}]) == [chat, Conversation.of(CALM)]


WORDS = st.sampled_from(["role", "content", "type", "text", "user", "assistant", "", "\ud800"])
JSON = st.recursive(
    st.none() | st.integers() | WORDS | st.sampled_from([*CHAT, IMAGE]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(JSON, st.just("input") | WORDS, st.sampled_from([ModerationRequest, VerdictRequest]))
def test_any_json_gives_prompts_or_errors(given, name, request_kind):
    try:
        inputs = request_kind.of(json.dumps({name: given}).encode()).inputs(Limits())
    except ApiError as error:
        inputs = [error]
    assert inputs
    assert all(isinstance(one, Conversation) or one.status == 422 for one in inputs)
