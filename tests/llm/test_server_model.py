"""The engine for OpenAI-compatible servers, against a fake that injects each fault."""

import threading
import time
from email.utils import formatdate

import pytest

from benchmarks.chat_server import MODEL_NAME, ChatServer, HttpResponse, build_completion, format_answer
from causalchapter.errors import InputError, ServerError
from causalchapter.llm import server_connection
from causalchapter.llm.completion import ChatRequest, build_object_schema, parse_answer
from causalchapter.llm.server_connection import API_KEY_VARIABLE
from causalchapter.llm.server_model import ServerModel
from support.processes import find_free_port

SCHEMA = build_object_schema({"title": {"type": "string"}})
REQUEST = ChatRequest("Title it.", "<transcript>" + "Tides rise. " * 1000, SCHEMA, answer_tokens=32)


def answer_correctly(body):
    return build_completion(format_answer(body, title="Tides"))


def complete_request(*responders, **options):
    """The server uses each responder once, and then answers correctly. Returns the completion and the requests."""
    remaining = iter(responders)
    with ChatServer(lambda body: next(remaining, answer_correctly)(body)) as server:
        (completion,) = ServerModel(server.url, MODEL_NAME, **options).complete([REQUEST])
    return completion, server.requests


def refuse(status, message="", headers=None):
    return lambda body: HttpResponse({"error": {"message": message}}, status, headers or {})


@pytest.fixture(autouse=True)
def short_outage_timeout(monkeypatch):
    monkeypatch.setattr(server_connection, "OUTAGE_TIMEOUT_S", 4)
    monkeypatch.setattr(server_connection, "MAX_BACKOFF_S", 0.05)


@pytest.mark.parametrize(
    "create_headers",
    [
        lambda: {"Retry-After": "1"},
        lambda: {"retry-after-ms": "1000"},
        lambda: {"Retry-After": formatdate(time.time() + 2, usegmt=True)},
    ],
)
def test_retry_after_is_honored(create_headers):
    request_times = []

    def throttle_once(body):
        request_times.append(time.monotonic())
        return answer_correctly(body) if len(request_times) > 1 else refuse(429, headers=create_headers())(body)

    completion, _ = complete_request(throttle_once, throttle_once)
    assert completion.answer["title"] == "Tides"
    assert request_times[1] - request_times[0] > 0.95


def test_timeouts_server_errors_and_errors_in_a_200_are_retried():
    def hang(body):
        time.sleep(1.5)
        return answer_correctly(body)

    completion, requests = complete_request(hang, refuse(503), refuse(200, "upstream"), request_timeout_s=1)
    assert (completion.answer["title"], len(requests)) == ("Tides", 4)


@pytest.mark.parametrize(
    "responder",
    [
        refuse(503),
        refuse(429, headers={"Retry-After": "86400"}),
        refuse(429, "insufficient_quota"),
        refuse(401),
        refuse(307, headers={"Location": "/elsewhere"}),
    ],
)
def test_an_outage_or_a_lasting_refusal_stops_the_job(responder, monkeypatch):
    monkeypatch.setattr(server_connection, "OUTAGE_TIMEOUT_S", 0.3)
    with ChatServer(responder) as server, pytest.raises(ServerError, match="the LLM server at"):
        ServerModel(server.url, MODEL_NAME).complete([REQUEST])


def test_only_its_own_key_is_sent_and_no_message_shows_it(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another-secret")
    monkeypatch.setenv("OPENAI_ORG_ID", "another-secret")
    with ChatServer(refuse(400, "bad request from the-secret")) as server:
        ServerModel(server.url, MODEL_NAME)
        assert "another-secret" not in str(server.request_headers)
        monkeypatch.setenv(API_KEY_VARIABLE, "the-secret")
        (completion,) = ServerModel(server.url, MODEL_NAME).complete([REQUEST])
    assert "Bearer the-secret" in server.request_headers[-1].values()
    assert "bad request from [key]" in completion.error


def test_an_unreachable_server_is_an_input_error():
    with pytest.raises(InputError, match="cannot connect to the LLM server"):
        ServerModel(f"http://127.0.0.1:{find_free_port()}/v1", MODEL_NAME)


def test_a_parameter_that_the_server_names_is_replaced_or_dropped():
    completion, requests = complete_request(
        refuse(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        refuse(400, "response_format is not supported"),
    )
    assert completion.answer["title"] == "Tides"
    assert requests[0].keys() == {"model", "messages", "max_tokens", "response_format"}
    assert requests[2].keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    "responder",
    [
        refuse(400, "the request exceeds the available context size"),
        refuse(429, "Request too large for this model"),
        lambda body: build_completion(format_answer(body, title="Cut"), prompt_tokens=1500),
        lambda body: build_completion('{"check": "?", "title": "Cut"}', prompt_tokens=2900),
    ],
    ids=["refused", "over the quota", "undercounted", "the first line was dropped"],
)
def test_a_prompt_that_is_too_long_lowers_the_limit(responder):
    with ChatServer(responder) as server:
        model = ServerModel(server.url, MODEL_NAME)
        (completion,) = model.complete([REQUEST])
    assert (completion.answer, completion.is_too_long) == (None, True)
    assert model.prompt_limit < model.count_tokens(REQUEST.text) * 0.51


def test_the_servers_context_length_sets_the_limit():
    with ChatServer(answer_correctly, context_length=8000) as server:
        assert ServerModel(server.url, MODEL_NAME).prompt_limit == 6000


@pytest.mark.parametrize(
    "text",
    [
        '<think>Maybe {"title": "Wrong"}?</think>\n{"title": "Tides"}',
        'Maybe {"title": "Wrong"}?\n</think>\n```json\n{"title": "Tides"}\n```',
        '[THINK]{"title": "Wrong"}[/THINK]Here it is: {"title": "Tides"}. Anything else?',
    ],
)
def test_reasoning_and_fences_are_not_part_of_the_answer(text):
    assert parse_answer(text) == {"title": "Tides"}


@pytest.mark.parametrize("text", ['<think>Maybe {"title": "Wrong"}', '{"title": "Tid', "Tides", '{"a":' * 100_000])
def test_unfinished_reasoning_and_invalid_json_are_no_answer(text):
    assert parse_answer(text) is None


def test_an_answer_in_the_reasoning_field_counts_only_if_it_is_all_json():
    completion, _ = complete_request(
        lambda body: build_completion("", reasoning_content=format_answer(body, title="T"))
    )
    assert completion.answer["title"] == "T"
    completion, _ = complete_request(
        lambda body: build_completion("", reasoning=f"Or {format_answer(body, title='T')}")
    )
    assert completion.answer is None


def test_a_model_that_reasons_past_its_limit_gets_a_higher_one():
    completion, requests = complete_request(lambda body: build_completion(None, "length", reasoning="Hmm..."))
    assert completion.answer["title"] == "Tides"
    assert requests[1]["max_tokens"] > 3 * requests[0]["max_tokens"]


def test_concurrency_reaches_its_bound_and_does_not_exceed_it():
    barrier = threading.Barrier(4, timeout=10)
    semaphore = threading.Semaphore(4)

    def wait_for_three_others(body):
        if not semaphore.acquire(blocking=False):
            return refuse(400, "too many")(body)
        barrier.wait()
        semaphore.release()
        return answer_correctly(body)

    with ChatServer(wait_for_three_others) as server:
        completions = ServerModel(server.url, MODEL_NAME, concurrency=4).complete([REQUEST] * 12)
    assert [completion.error for completion in completions] == [None] * 12
