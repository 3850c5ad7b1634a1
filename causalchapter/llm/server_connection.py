"""HTTP requests to an OpenAI-compatible server: the key, retries, and the meaning of its errors."""

import os
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import openai
import tenacity

from causalchapter.errors import InputError, ServerError

API_KEY_VARIABLE = "CAUSALCHAPTER_LLM_API_KEY"
#: After this long without a response, the server counts as down.
OUTAGE_TIMEOUT_S = 600.0
MAX_BACKOFF_S = 30.0
#: Where a model's entry in `/models` gives its context length: vLLM, OpenRouter, LiteLLM, LM Studio and llama.cpp.
CONTEXT_LENGTH_KEYS = ("max_model_len", "context_length", "max_input_tokens", "loaded_context_length", "n_ctx")
TOO_LONG_PATTERN = re.compile(
    r"context[ _](?:size|length|window)|too (?:long|large)|maximum (?:context|number of tokens)", re.I
)
RETRY_DELAY_PATTERN = re.compile(r"retryDelay['\"]: ['\"](\d+)")


class RequestRefusedError(Exception):
    """The server is up, and refuses this request."""


class PromptTooLongError(RequestRefusedError):
    pass


class ServerConnection:
    def __init__(self, url: str, request_timeout_s: float) -> None:
        self.url = url
        self._api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._api_key or "none",  # Otherwise the client would send OPENAI_API_KEY to this server.
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
            timeout=openai.Timeout(request_timeout_s, connect=10),
            max_retries=0,
            # A redirect would take the transcript to a host that the user did not name.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        #: No request starts before this time. One `Retry-After` pauses all threads.
        self._resume_time = 0.0

    def list_context_lengths(self) -> dict[str, int | None]:
        """By model. Empty if the server does not list its models."""
        try:
            entries = self._client.get("/models", cast_to=object, options={"timeout": 30})["data"]  # type: ignore[index]
            return {entry["id"]: _find_context_length(entry) for entry in entries}
        except (openai.APIStatusError, LookupError, TypeError):
            return {}
        except openai.APIConnectionError as error:
            raise InputError(f"cannot connect to the LLM server at {self.url}: {error.__cause__ or error}") from None

    def post_chat(self, body: dict[str, Any], deadline_s: float) -> dict[str, Any]:
        """Retries for up to `deadline_s`. Raises RequestRefusedError, or ServerError if no request could succeed."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            wait=self._compute_wait,
            stop=tenacity.stop_before_delay(deadline_s),
            reraise=True,
        )
        try:
            return retrying(self._post_once, body)
        except openai.APIError as error:
            raise self._convert_error(error) from None  # The cause holds the request, and so the key.

    def _post_once(self, body: dict[str, Any]) -> dict[str, Any]:
        time.sleep(max(0, self._resume_time - time.monotonic()))
        response = self._client.chat.completions.with_raw_response.create(**body).http_response
        with suppress(ValueError):
            completion = response.json()
            if isinstance(completion, dict) and completion.get("choices"):
                return completion
        # Gateways put errors in a response with status 200.
        raise openai.APIError("not a chat completion", response.request, body=response.text)

    def _compute_wait(self, state: tenacity.RetryCallState) -> float:
        assert state.outcome
        requested_s = _parse_retry_delay(state.outcome.exception())
        if requested_s is None:
            return tenacity.wait_exponential_jitter(multiplier=0.5, max=MAX_BACKOFF_S)(state)
        self._resume_time = max(self._resume_time, time.monotonic() + min(requested_s, OUTAGE_TIMEOUT_S))
        return requested_s

    def _convert_error(self, error: openai.APIError) -> Exception:
        message = _format_error(error)
        message = (message.replace(self._api_key, "[key]") if self._api_key else message)[:300]
        status = getattr(error, "status_code", None)
        if status in (401, 403) and not self._api_key:
            return ServerError(f"the LLM server at {self.url} needs a key, and {API_KEY_VARIABLE} is not set")
        if status in (401, 403):
            return ServerError(f"the LLM server at {self.url} refused the key in {API_KEY_VARIABLE} (status {status})")
        if _is_too_long(error):
            return PromptTooLongError(message)
        if status in (400, 422):
            return RequestRefusedError(message)
        return ServerError(f"the LLM server at {self.url} is unavailable: {message}")


def _format_error(error: openai.APIError) -> str:
    """The whole body, on one line. The client's own message omits an error's code and details."""
    summary = f"status {error.status_code}" if isinstance(error, openai.APIStatusError) else error.message
    return " ".join(f"{summary} {error.body or ''}".split())


def _is_too_long(error: openai.APIError) -> bool:
    """A 429 can mean that too: a request above the quota for a whole minute would never succeed."""
    status = getattr(error, "status_code", None)
    return status == 413 or (status is not None and bool(TOO_LONG_PATTERN.search(_format_error(error))))


def _is_transient(error: BaseException) -> bool:
    if not isinstance(error, openai.APIError) or _is_too_long(error) or "insufficient_quota" in _format_error(error):
        return False
    status = getattr(error, "status_code", None)
    return status is None or status in (408, 409, 429) or status >= 500


def _parse_retry_delay(error: BaseException | None) -> float | None:
    if not isinstance(error, openai.APIStatusError):
        return None
    headers = error.response.headers
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    match = RETRY_DELAY_PATTERN.search(_format_error(error))  # Gemini gives it in the body.
    return float(match[1]) if match else None


def _find_context_length(entry: dict[str, Any]) -> int | None:
    values = entry | (entry.get("meta") or {})
    return next((values[key] for key in CONTEXT_LENGTH_KEYS if isinstance(values.get(key), int)), None)
