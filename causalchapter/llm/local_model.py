"""A local engine behind the text-level interface, so that it can write outlines as a server does."""

from collections.abc import Sequence
from functools import cache, partial

from transformers import PreTrainedTokenizerFast

from causalchapter.llm.chat import ChatFormat
from causalchapter.llm.completion import ChatRequest, Completion, parse_answer
from causalchapter.llm.engine import Engine, Prefix, Prompt
from causalchapter.records.batching import batch_by_size

#: The context that is used for an outline, if the model and the memory allow it.
MAX_CONTEXT_LENGTH = 16384


class LocalModel:
    def __init__(self, engine: Engine, tokenizer: PreTrainedTokenizerFast) -> None:
        self._engine = engine
        self._tokenizer = tokenizer
        self._get_chat = cache(partial(ChatFormat, tokenizer))

    @property
    def prompt_limit(self) -> int:
        return self._get_context_length() * 3 // 4

    def count_tokens(self, text: str) -> int:
        return len(self._get_chat("").encode(text))

    def complete(self, requests: Sequence[ChatRequest]) -> list[Completion]:
        """The requests must share their instructions and their schema."""
        if not requests:
            return []
        chat = self._get_chat(requests[0].instructions)
        schema = requests[0].schema
        # Without a grammar, the answer is begun for the model. That also keeps it from reasoning first.
        opener = "" if self._engine.has_structured_output else f'{{"{schema["required"][0]}":'
        suffix = chat.encode_request("", opener)
        prompts = [Prompt(Prefix(chat.header_ids + chat.encode(request.text)), suffix) for request in requests]
        max_tokens = min(max(request.answer_tokens for request in requests), self._get_context_length() // 5)
        reserved_tokens = len(suffix) + max_tokens

        def get_length(prompt: Prompt) -> int:
            return len(prompt.prefix.ids) + reserved_tokens

        answers = {}
        fitting_prompts = [prompt for prompt in prompts if get_length(prompt) <= self._get_context_length()]
        for batch in batch_by_size(fitting_prompts, get_length, self._engine.token_capacity):
            self._engine.reserve_prefixes({prompt.prefix: reserved_tokens for prompt in batch})
            outputs = self._engine.generate(batch, max_tokens, chat.end_of_turn_ids, schema)
            for prompt, ids in zip(batch, outputs, strict=True):
                answers[prompt.prefix] = parse_answer(opener + self._tokenizer.decode(ids, skip_special_tokens=True))
        self._engine.reserve_prefixes({})
        return [_create_completion(prompt.prefix, answers) for prompt in prompts]

    def _get_context_length(self) -> int:
        return min(MAX_CONTEXT_LENGTH, self._engine.context_length, self._engine.token_capacity)


def _create_completion(prefix: Prefix, answers: dict[Prefix, dict[str, object] | None]) -> Completion:
    if prefix not in answers:
        return Completion(None, "the prompt exceeds the model's context")
    return Completion(answers[prefix], None if answers[prefix] is not None else "the answer is not valid JSON")
