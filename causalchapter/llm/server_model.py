"""The engine for OpenAI-compatible servers. It adapts to each server's parameters and context length."""

import json
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from causalchapter.errors import InputError, ServerError
from causalchapter.llm import server_connection
from causalchapter.llm.completion import ChatRequest, Completion, build_object_schema, estimate_tokens, parse_answer
from causalchapter.llm.server_connection import PromptTooLongError, RequestRefusedError, ServerConnection
from causalchapter.store.hashing import hash_values
from causalchapter.store.parallel import map_in_threads

#: Assumed if the server does not say. A refused or truncated prompt lowers it.
DEFAULT_CONTEXT_LENGTH = 131072
#: Longer prompts get worse outlines, even from a model that accepts them.
MAX_PROMPT_TOKENS = 48000
MIN_PROMPT_TOKENS = 512
#: Added to each answer's limit, for models that reason first. It grows fourfold once, if a model uses it up.
REASONING_TOKENS = 4096
PROBE_DEADLINE_S = 20.0
#: Every answer starts with this property, which repeats a word from the prompt's first line. A server that
#: truncates a prompt without an error drops that line.
CHECK_PROPERTY = "check"
TRUNCATION_ERROR = "the server truncated the prompt"
REASONING_ERROR = "the model used up the length of its answer on reasoning"


class ServerModel:
    def __init__(
        self,
        url: str,
        name: str,
        concurrency: int = 1,
        outage_timeout_s: float | None = None,
        request_timeout_s: float | None = None,
    ) -> None:
        """Raises InputError if the URL, the key or the model's name is wrong. No transcript is sent."""
        self._outage_timeout_s = outage_timeout_s or server_connection.OUTAGE_TIMEOUT_S
        self._connection = ServerConnection(url, request_timeout_s or self._outage_timeout_s)
        self._name = name
        self._concurrency = concurrency
        self._lock = threading.Lock()
        self._limit_parameter = "max_tokens"
        self._sends_schema = True

        context_lengths = self._connection.list_context_lengths()
        reported_length = context_lengths.get(name)
        if len(context_lengths) == 1 and name not in context_lengths:  # llama.cpp would answer to any name.
            raise InputError(f"the LLM server at {url} has no model {name!r}; it serves {', '.join(context_lengths)}")
        self._context_length = reported_length or DEFAULT_CONTEXT_LENGTH
        self.prompt_limit = min(MAX_PROMPT_TOKENS, self._context_length * 3 // 4)
        try:
            can_repeat_check_word = self._probe()
        except (ServerError, RequestRefusedError) as error:
            served = (
                f"; it serves {', '.join(list(context_lengths)[:10])}"
                if context_lengths and name not in context_lengths
                else ""
            )
            raise InputError(f"cannot use the model {name!r}: {error}{served}") from None
        self._trusts_check_word = can_repeat_check_word and reported_length is None

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    def complete(self, requests: Sequence[ChatRequest]) -> list[Completion]:
        return map_in_threads(self._complete_request, requests, self._concurrency)

    def _probe(self) -> bool:
        """Sends a minimal request. Returns whether the model repeats the check word."""
        request = ChatRequest("Answer with a JSON object.", "", build_object_schema({}), answer_tokens=32)
        response = self._post(request, REASONING_TOKENS, PROBE_DEADLINE_S)
        return (_extract_answer(response) or {}).get(CHECK_PROPERTY) == _get_check_word(request)

    def _complete_request(self, request: ChatRequest) -> Completion:
        completion = self._attempt(request, REASONING_TOKENS)
        if completion.error != REASONING_ERROR:
            return completion
        retry = self._attempt(request, 4 * REASONING_TOKENS)
        return replace(
            retry,
            sent_tokens=completion.sent_tokens + retry.sent_tokens,
            received_tokens=completion.received_tokens + retry.received_tokens,
        )

    def _attempt(self, request: ChatRequest, reasoning_tokens: int) -> Completion:
        cache_key = hash_values(self._name, request.instructions, request.text, request.schema, reasoning_tokens)
        if request.cache and (cached := request.cache.load_llm_response(cache_key)):
            return self._interpret(request, cached)
        try:
            response = self._post(request, reasoning_tokens, self._outage_timeout_s)
        except PromptTooLongError as error:
            return self._lower_prompt_limit(request, _estimate_prompt_tokens(request) // 2, str(error))
        except RequestRefusedError as error:
            return Completion(None, f"the server refused the request: {error}")
        if request.cache:
            request.cache.save_llm_response(cache_key, response)
        return replace(
            self._interpret(request, response),
            sent_tokens=_get_usage(response, "prompt_tokens"),
            received_tokens=_get_usage(response, "completion_tokens"),
        )

    def _post(self, request: ChatRequest, reasoning_tokens: int, deadline_s: float) -> dict[str, Any]:
        """Servers disagree about two parameters. An error that names one changes it, for all later requests."""
        while True:
            body = self._build_body(request, reasoning_tokens)
            try:
                return self._connection.post_chat(body, deadline_s)
            except PromptTooLongError:
                raise
            except RequestRefusedError as error:
                message = str(error).lower()
                if "max_tokens" in body and "max_completion_tokens" in message:
                    self._limit_parameter = "max_completion_tokens"
                elif "response_format" in body and ("response_format" in message or "schema" in message):
                    self._sends_schema = False
                else:
                    raise

    def _build_body(self, request: ChatRequest, reasoning_tokens: int) -> dict[str, Any]:
        """No temperature is sent, because many reasoning models refuse one."""
        first_line = f'The check word is "{_get_check_word(request)}". Give it as the property "{CHECK_PROPERTY}".'
        # Some servers refuse a request whose prompt and limit together exceed the context.
        free_tokens = max(request.answer_tokens, self._context_length - _estimate_prompt_tokens(request) * 9 // 8)
        body: dict[str, Any] = {
            "model": self._name,
            "messages": [
                {"role": "system", "content": request.instructions},
                {"role": "user", "content": f"{first_line}\n{request.text}"},
            ],
            self._limit_parameter: min(request.answer_tokens + reasoning_tokens, free_tokens),
        }
        if self._sends_schema:
            schema = build_object_schema({CHECK_PROPERTY: {"type": "string"}} | request.schema["properties"])
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            }
        return body

    def _interpret(self, request: ChatRequest, response: dict[str, Any]) -> Completion:
        answer = _extract_answer(response)
        finish_reason = response["choices"][0].get("finish_reason") or "stop"
        counted_tokens = _get_usage(response, "prompt_tokens")
        half_limit = _estimate_prompt_tokens(request) // 2
        # No tokenizer gives fewer tokens than words. A count of 0 comes from a server's own prompt cache.
        if 0 < counted_tokens < len(request.text.split()):
            return self._lower_prompt_limit(request, min(half_limit, counted_tokens * 3 // 4), TRUNCATION_ERROR)
        if self._trusts_check_word and answer is not None and answer.get(CHECK_PROPERTY) != _get_check_word(request):
            return self._lower_prompt_limit(request, half_limit, TRUNCATION_ERROR)
        if finish_reason == "length" and not _extract_content(response).lstrip().startswith(("{", "```")):
            return Completion(None, REASONING_ERROR)
        if finish_reason != "stop":
            return Completion(None, f"the answer ended with {finish_reason!r}")
        if answer and str(answer.get("title")).casefold() == _get_check_word(request):
            return Completion(None, "the model gave the check word as the title")
        return Completion(answer, None if answer is not None else "the answer is not valid JSON")

    def _lower_prompt_limit(self, request: ChatRequest, prompt_limit: int, reason: str) -> Completion:
        if _estimate_prompt_tokens(request) <= MIN_PROMPT_TOKENS:
            return Completion(None, reason)
        with self._lock:
            self.prompt_limit = max(MIN_PROMPT_TOKENS, min(self.prompt_limit, prompt_limit))
            self._context_length = min(self._context_length, self.prompt_limit * 4 // 3)
        return Completion(None, reason, is_too_long=True)


def _get_check_word(request: ChatRequest) -> str:
    """It depends on the text, so that no model can guess it and a rerun sends the same request."""
    return hash_values(request.text)[:4]


def _estimate_prompt_tokens(request: ChatRequest) -> int:
    return estimate_tokens(request.instructions + request.text)


def _get_usage(response: dict[str, Any], name: str) -> int:
    return (response.get("usage") or {}).get(name) or 0


def _extract_content(response: dict[str, Any]) -> str:
    content = (response["choices"][0].get("message") or {}).get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _extract_answer(response: dict[str, Any]) -> dict[str, Any] | None:
    if content := _extract_content(response).strip():
        return parse_answer(content)
    # With a schema, LM Studio can put the answer in the reasoning's field. Only a field that is all JSON counts.
    message = response["choices"][0].get("message") or {}
    try:
        answer = json.loads(message.get("reasoning_content") or message.get("reasoning") or "")
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None
