"""Several continuations of one prefix in training. The prefix is computed once, and gradients flow back into it."""

from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate

import torch
from torch import Tensor
from transformers import PreTrainedModel

from causalchapter.llm.engine import Prefix
from causalchapter.llm.kv_cache import PACKED_ATTENTION, compute_causal_attention, compute_packed_logits


class PrefixForward:
    """One forward pass over sequences packed end to end, each of which continues the first sequence of `parent`.

    Gradient checkpointing disables transformers' own caches. This cache never modifies a tensor, so a recomputed
    layer gets the same keys and values as in the first pass.
    """

    def __init__(self, model: PreTrainedModel, sequences: Sequence[list[int]], parent: "PrefixForward | None") -> None:
        self.model = model
        self.lengths = [len(ids) for ids in sequences]
        self._parent_cache: dict[int, tuple[Tensor, Tensor]] = parent._cache if parent else {}
        #: Each layer's keys and values, up to the end of the first sequence.
        self._cache: dict[int, tuple[Tensor, Tensor]] = {}
        start = parent.end_position if parent else 0
        self.end_position: int = start + self.lengths[0]
        self._ids = torch.tensor([token for ids in sequences for token in ids], device=model.device)
        self._positions = torch.cat([torch.arange(start, start + length) for length in self.lengths]).to(model.device)

    @classmethod
    def from_prefix(cls, model: PreTrainedModel, prefix: Prefix) -> "PrefixForward":
        model.set_attn_implementation(PACKED_ATTENTION)
        root = cls(model, [prefix.ids], None)
        root.compute_logits([1], [prefix])
        return root

    def compute_logits(self, output_counts: Sequence[int], prefixes: Sequence[Prefix] = ()) -> tuple[Tensor, ...]:
        """Runs the pass. For each sequence, returns the [output count, V] logits of its last tokens.

        `prefixes` supply the soft tokens of the sequences, in order.
        """
        embeddings = self.model.get_input_embeddings()(self._ids).detach()  # The embedding table is frozen.
        ends = list(accumulate(self.lengths))
        for prefix, start in zip(prefixes, [0, *ends], strict=False):
            prefix.insert_soft_tokens(embeddings[start:])
        output_spans = zip(ends, output_counts, strict=True)
        logits = compute_packed_logits(self.model, self, embeddings, self._positions, output_spans)
        return logits.float().split(list(output_counts))

    def attend(self, layer_index: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """Query [T, H, D], key and value [T, G, D], to [T, H, D]."""
        parent_keys, parent_values = self._parent_cache.get(layer_index, (key[:0], value[:0]))
        sequences = zip(*(tensor.split(self.lengths) for tensor in (query, key, value)), strict=True)
        outputs = []
        for queries, new_keys, new_values in sequences:
            keys = torch.cat([parent_keys, new_keys])
            values = torch.cat([parent_values, new_values])
            self._cache.setdefault(layer_index, (keys, values))
            outputs.append(compute_causal_attention(queries, keys, values, scale))
        return torch.cat(outputs)

    def compute_log_probabilities(
        self, pairs: Sequence[tuple[list[int], list[int]]], soft_tokens: Iterable[Tensor] = ()
    ) -> list[Tensor]:
        """For each (suffix, answer) that continues this sequence, the [answer, V] distributions along the answer.

        `soft_tokens` replace the first tokens of each suffix.
        """
        branches = PrefixForward(self.model, [suffix + answer[:-1] for suffix, answer in pairs], self)
        prefixes = [Prefix([], tokens) for tokens in soft_tokens]
        branch_logits = branches.compute_logits([len(answer) for _, answer in pairs], prefixes)
        return [logits.log_softmax(-1) for logits in branch_logits]

    @torch.no_grad()
    def generate_greedy(self, suffix: list[int], max_tokens: int, stop_ids: Collection[int]) -> list[int]:
        branch = self
        answer: list[int] = []
        while len(answer) < max_tokens and not (answer and answer[-1] in stop_ids):
            branch = PrefixForward(self.model, [answer[-1:] or suffix], branch)
            answer.append(int(branch.compute_logits([1])[0].argmax()))
        return answer
