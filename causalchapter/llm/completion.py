"""The text-level interface to an LLM, which a server and a local engine both provide."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from causalchapter.store.cache import LectureCache
from causalchapter.text.reasoning import REASONING_PATTERN


@dataclass(frozen=True)
class ChatRequest:
    instructions: str
    text: str
    #: The JSON schema of the answer: an object with no optional properties.
    schema: dict[str, Any]
    #: The length that the answer needs, without any reasoning.
    answer_tokens: int
    #: Where a server's response is kept, so that it is paid for once.
    cache: LectureCache | None = None


@dataclass(frozen=True)
class Completion:
    #: None if there is no usable answer. `error` then says why.
    answer: dict[str, Any] | None
    error: str | None = None
    #: The prompt did not fit. The model's `prompt_limit` is now lower, so a shorter request may succeed.
    is_too_long: bool = False
    #: What a server counted. Both are 0 for a response from the cache.
    sent_tokens: int = 0
    received_tokens: int = 0


class ChatModel(Protocol):
    @property
    def prompt_limit(self) -> int:
        """The most tokens that a prompt may have, with room left for the answer."""

    def count_tokens(self, text: str) -> int:
        """Exact for a local model, and an estimate for a server."""

    def complete(self, requests: Sequence[ChatRequest]) -> list[Completion]: ...


def build_object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """Strict servers need closed objects, in which every property is required."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def parse_answer(text: str) -> dict[str, Any] | None:
    """The JSON object in `text`, ignoring reasoning, code fences and prose around it."""
    text = REASONING_PATTERN.sub("", text)
    if "{" not in text:
        return None
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return None


def estimate_tokens(text: str) -> int:
    """For an unknown tokenizer. It is slightly high for English, and about right for other scripts."""
    digit_count = sum(map(str.isdigit, text))
    return digit_count + (len(text.encode()) - digit_count) * 10 // 42 + 1
