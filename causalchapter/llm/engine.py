"""The interface between the titling protocol and a language model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor


@dataclass(eq=False)
class Prefix:
    """The tokens that begin every prompt about one chapter, with counters of their cost."""

    ids: list[int]
    #: [n, hidden] embeddings that replace the ids from `soft_token_offset` on.
    soft_tokens: Tensor | None = None
    soft_token_offset: int = 0
    #: The number of `ids` that encode the transcript.
    transcript_tokens: int = 0
    #: The total length of the requested prompts, including the prefix each time.
    requested_tokens: int = 0
    #: The number of prompt tokens that missed the cache and were run through the model.
    computed_tokens: int = 0

    def insert_soft_tokens(self, embeddings: Tensor, start: int = 0) -> None:
        """Overwrites rows of the [T, hidden] `embeddings`, whose first row is at position `start` of the prompt."""
        first_row = self.soft_token_offset - start
        if self.soft_tokens is not None and 0 <= first_row < len(embeddings):
            embeddings[first_row : first_row + len(self.soft_tokens)] = self.soft_tokens.to(embeddings)


@dataclass(frozen=True)
class Prompt:
    prefix: Prefix
    suffix: list[int]

    @property
    def ids(self) -> list[int]:
        return self.prefix.ids + self.suffix


class Engine(Protocol):
    """Each call takes at most one prompt for each reserved prefix."""

    #: The model's maximum sequence length.
    context_length: int
    #: The number of tokens that the KV cache holds.
    token_capacity: int
    #: The maximum number of reserved prefixes. Each one's distributions take memory outside the KV cache.
    max_prefixes: int

    #: Whether `generate` can constrain an answer to a JSON schema.
    has_structured_output: bool

    def reserve_prefixes(self, reserved_tokens: Mapping[Prefix, int], use_adapter: bool = False) -> None:
        """Replaces the reserved prefixes. Prompts on the new ones run with the adapter if `use_adapter`.

        A suffix plus its completion must not exceed `reserved_tokens[prefix]`.
        """

    def generate(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int,
        stop_ids: Collection[int],
        schema: dict[str, Any] | None = None,
    ) -> list[list[int]]:
        """Greedy completions. One that ends at a token of `stop_ids` includes that token."""

    def compute_distributions(self, prompts: Sequence[Prompt], references: Sequence[list[int]]) -> list[Tensor]:
        """For each prompt, [T, V] log-probabilities: row t follows the reference's first t tokens."""
