"""The engine for CPUs, and for GPUs without vLLM."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from causalchapter.llm.engine import Prefix, Prompt
from causalchapter.llm.kv_cache import PACKED_ATTENTION, ForwardStep, KvCache
from causalchapter.llm.memory_plan import CPU_MEMORY_PLAN, plan_gpu_memory
from causalchapter.llm.packed_decoder import PackedDecoder
from causalchapter.nn.compilation import can_compile
from causalchapter.nn.int8_linear import enable_int8, quantize_to_int8
from causalchapter.nn.sliced_linear import enable_sliced_linear
from causalchapter.records.batching import batch_by_size

if TYPE_CHECKING:
    from peft import PeftModel


class _SlotExtension(NamedTuple):
    slot: int
    #: The tokens to append to the slot.
    ids: list[int]
    #: The number of final tokens whose logits are needed.
    output_count: int


class TransformersEngine:
    """Each prefix has a slot in the KV cache. A prompt computes only what differs from the slot's previous prompt.

    The tokens that begin every prefix are computed once. With `int8_transcripts`, a float32 model reads a chapter's
    transcript in 8-bit integers and all that follows in float32. Every prompt about the chapter then shares the same
    rounding error, so the small differences between them that CSSE measures remain.
    """

    has_structured_output = False

    def __init__(
        self,
        model: PreTrainedModel,
        adapter: "PeftModel | None" = None,
        memory_share: float = 0.85,
        step_tokens: int | None = None,
        compile_layers: bool = True,
        int8_transcripts: bool = False,
    ) -> None:
        self._has_int8_weights = int8_transcripts
        if int8_transcripts:
            _add_int8_weights(model, adapter)
        model.set_attn_implementation(PACKED_ATTENTION)
        enable_sliced_linear(model)
        self.model = model.eval()
        self.adapter = adapter
        config = model.config
        # Within its window, a sliding-window model computes full attention.
        self.context_length = getattr(config, "sliding_window", None) or config.max_position_embeddings
        plan = CPU_MEMORY_PLAN
        if model.device.type == "cuda":
            budget_bytes = memory_share * torch.cuda.get_device_properties(model.device).total_memory
            plan = plan_gpu_memory(config, model.dtype, budget_bytes - model.get_memory_footprint())
        self.step_tokens = step_tokens or plan.step_tokens
        self.max_prefixes = plan.max_prefixes
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        key_size = getattr(config, "num_key_value_heads", config.num_attention_heads) * head_size
        token_bytes = 2 * config.num_hidden_layers * key_size * model.dtype.itemsize
        self.token_capacity = plan.cache_bytes // token_bytes
        # Dynamo cannot trace the kernels of bitsandbytes without graph breaks.
        should_compile = compile_layers and not getattr(model, "is_quantized", False) and can_compile(model.device)
        self._decoder = PackedDecoder(model, should_compile)
        if should_compile:
            self._warm_up()
        self.reserve_prefixes({})

    def _warm_up(self) -> None:
        """Compiles now, outside any video's time limit. Kernels are tuned for the first token count that they see."""
        prefix = Prefix([0] * min(self.step_tokens, self.context_length))
        self.reserve_prefixes({prefix: 1}, use_adapter=True)
        self.compute_distributions([Prompt(prefix, [])], [[0, 0]])

    @torch.inference_mode()
    def reserve_prefixes(self, reserved_tokens: Mapping[Prefix, int], use_adapter: bool = False) -> None:
        if self.adapter and use_adapter:
            self.adapter.base_model.enable_adapter_layers()
        elif self.adapter:
            self.adapter.base_model.disable_adapter_layers()
        self._has_int8_transcripts = self._has_int8_weights and (use_adapter or not self.adapter)
        self._prefixes = list(reserved_tokens)
        self._cache = KvCache([len(prefix.ids) + token_count for prefix, token_count in reserved_tokens.items()])
        self._slot_by_prefix = {prefix: slot for slot, prefix in enumerate(self._prefixes)}
        common_ids = _find_common_ids(self._prefixes)
        if self._has_int8_transcripts:  # Which tokens are rounded must not depend on the other prefixes.
            del common_ids[min((prefix.soft_token_offset for prefix in self._prefixes), default=0) :]
        if common_ids and (len(self._prefixes) > 1 or self._has_int8_transcripts):
            self._extend_slots([_SlotExtension(0, common_ids, 1)])
            self._prefixes[0].computed_tokens += len(common_ids)
            self._cache.broadcast_first_slot()

    @torch.inference_mode()
    def generate(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int,
        stop_ids: Collection[int],
        schema: dict[str, Any] | None = None,
    ) -> list[list[int]]:
        extensions = [self._prepare_extension(prompt, [], 1) for prompt in prompts]
        answers: dict[int, list[int]] = {extension.slot: [] for extension in extensions}
        extensions.sort()
        while extensions:
            tokens = self._extend_slots(extensions).argmax(-1).tolist()
            unfinished = []
            for extension, token in zip(extensions, tokens, strict=True):
                answer = answers[extension.slot]
                answer.append(token)
                if token not in stop_ids and len(answer) < max_tokens:
                    unfinished.append(_SlotExtension(extension.slot, [token], 1))
            extensions = unfinished
        return list(answers.values())

    @torch.inference_mode()
    def compute_distributions(self, prompts: Sequence[Prompt], references: Sequence[list[int]]) -> list[Tensor]:
        extensions = sorted(
            self._prepare_extension(prompt, reference[:-1], len(reference))
            for prompt, reference in zip(prompts, references, strict=True)
        )
        log_probabilities = self._extend_slots(extensions).log_softmax(-1, dtype=torch.float32)
        distributions = log_probabilities.split([extension.output_count for extension in extensions])
        distributions_by_slot = dict(zip((extension.slot for extension in extensions), distributions, strict=True))
        return [distributions_by_slot[self._slot_by_prefix[prompt.prefix]] for prompt in prompts]

    def _prepare_extension(self, prompt: Prompt, answer_ids: list[int], output_count: int) -> _SlotExtension:
        """Truncates the prompt's slot to the tokens that can be reused, and returns those left to compute."""
        slot = self._slot_by_prefix[prompt.prefix]
        if self._has_int8_transcripts and prompt.prefix.transcript_tokens:
            self._prefill_in_int8(slot)
        uncached_ids = self._cache.truncate_slot(slot, prompt.ids + answer_ids, len(prompt.prefix.ids), output_count)
        prompt.prefix.computed_tokens += len(uncached_ids)
        return _SlotExtension(slot, uncached_ids, output_count)

    def _prefill_in_int8(self, slot: int) -> None:
        """Each prefix has its own forward pass, because rounding amplifies the float error of another batch shape."""
        prefix = self._prefixes[slot]
        if uncached_ids := prefix.ids[len(self._cache.cached_ids[slot]) :]:
            prefix.computed_tokens += len(uncached_ids)
            with enable_int8(), self.adapter.disable_adapter() if self.adapter else nullcontext():
                self._extend_slots([_SlotExtension(slot, uncached_ids, 1)])

    def _extend_slots(self, extensions: list[_SlotExtension]) -> Tensor:
        """Returns the concatenated logits of each extension's last `output_count` tokens."""
        logits = []
        for batch in batch_by_size(extensions, lambda extension: len(extension.ids), self.step_tokens):
            step = ForwardStep(self._cache, [(extension.slot, extension.ids) for extension in batch], self.model.device)
            embeddings = self.model.get_input_embeddings()(step.ids)
            output_spans = []
            for extension, (query_span, key_span) in zip(batch, step.spans, strict=True):
                first_position = key_span.stop - key_span.start - len(extension.ids)
                self._prefixes[extension.slot].insert_soft_tokens(embeddings[query_span], first_position)
                output_spans.append((query_span.stop, extension.output_count))
            logits.append(self._decoder.compute_logits(step, embeddings, output_spans))
        return torch.cat(logits)


def _add_int8_weights(model: PreTrainedModel, adapter: "PeftModel | None") -> None:
    """They include the adapter, and so cannot serve a prompt without it."""
    if adapter:
        adapter.merge_adapter()
    quantize_to_int8(model.get_decoder(), keep_float32=True)
    if adapter:
        adapter.unmerge_adapter()


def _find_common_ids(prefixes: list[Prefix]) -> list[int]:
    """The longest sequence that begins all `prefixes` and precedes their soft tokens."""
    sequences = [
        prefix.ids if prefix.soft_tokens is None else prefix.ids[: prefix.soft_token_offset] for prefix in prefixes
    ]
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
