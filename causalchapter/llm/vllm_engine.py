"""The engine for GPUs. vLLM's own prefix cache shares the transcripts."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causalchapter.llm.engine import Prefix, Prompt
from causalchapter.nn.device import select_device

os.environ["VLLM_NO_USAGE_STATS"] = "1"
# An engine uses one GPU, so it needs only the loopback interface. It runs in this process, so that CSSE's
# distributions, 10 MB per request, are not copied through a socket.
os.environ["VLLM_HOST_IP"] = "127.0.0.1"
os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")

from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest
from vllm.sampling_params import StructuredOutputsParams

#: The ranks that vLLM's LoRA kernels support.
SUPPORTED_LORA_RANKS = (8, 16, 32, 64, 128, 256)


class VllmEngine:
    def __init__(self, name: str, adapter_directory: str | None = None, rank: int = 0, **options: Any) -> None:
        self._lora_request = LoRARequest("titles", 1, adapter_directory) if adapter_directory else None
        self._uses_adapter = False
        max_rank = min(supported for supported in SUPPORTED_LORA_RANKS if supported >= rank)
        lora_options = {"enable_lora": True, "max_lora_rank": max_rank}
        defaults = {
            **(lora_options if adapter_directory else {}),
            "enable_prefix_caching": True,
            "max_logprobs": -1,
            "logprobs_mode": "raw_logits",
            "generation_config": "vllm",  # A model's config may add a repetition penalty, which is not greedy.
            "skip_tokenizer_init": True,
        }
        self.llm = LLM(name, **{**defaults, **options})
        if adapter_directory:  # Load and pin the adapter now, so that the caller can delete the directory.
            self.llm.llm_engine.add_lora(self._lora_request)
            self.llm.llm_engine.pin_lora(1)
        config = self.llm.llm_engine.vllm_config
        self.context_length = config.model_config.max_model_len
        self.has_structured_output = not config.model_config.skip_tokenizer_init
        self.max_prefixes = config.scheduler_config.max_num_seqs
        self._device = select_device()
        self._hidden_size = config.model_config.get_hidden_size()
        self._dtype = config.model_config.dtype
        self._vocabulary_ids = np.arange(config.model_config.get_vocab_size(), dtype=np.int32)
        # Each suffix leaves blocks in the cache. The margin keeps them from evicting a prefix that is still needed.
        self.token_capacity = int(0.7 * config.cache_config.num_gpu_blocks * config.cache_config.block_size)

    def reserve_prefixes(self, reserved_tokens: Mapping[Prefix, int], use_adapter: bool = False) -> None:
        """vLLM evicts the least recently used blocks, so prefixes that fit `token_capacity` stay cached."""
        self._uses_adapter = use_adapter

    def generate(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int,
        stop_ids: Collection[int],
        schema: dict[str, Any] | None = None,
    ) -> list[list[int]]:
        grammar = StructuredOutputsParams(json=schema, disable_any_whitespace=True) if schema else None
        params = SamplingParams(
            temperature=0,
            max_tokens=max_tokens,
            stop_token_ids=list(stop_ids),
            detokenize=False,
            structured_outputs=grammar,
        )
        outputs = self._run_requests(prompts, [prompt.ids for prompt in prompts], params)
        return [list(output.outputs[0].token_ids) for output in outputs]

    def compute_distributions(self, prompts: Sequence[Prompt], references: Sequence[list[int]]) -> list[Tensor]:
        pairs = [(prompt.ids, reference) for prompt, reference in zip(prompts, references, strict=True)]
        params = [
            SamplingParams(
                temperature=0,
                max_tokens=1,
                detokenize=False,
                prompt_logprob_token_ids=np.tile(self._vocabulary_ids, (len(reference), 1)),
                prompt_logprob_start=len(ids) - 1,
                skip_reading_prefix_cache=False,  # By default, scoring computes the whole prompt again.
            )
            for ids, reference in pairs
        ]
        outputs = self._run_requests(prompts, [ids + reference for ids, reference in pairs], params)
        # On the GPU, the softmax and the divergences that follow are asynchronous, and take microseconds.
        logits = (torch.as_tensor(output.prompt_token_id_logprobs, device=self._device) for output in outputs)
        return [rows.log_softmax(-1) for rows in logits]

    def _run_requests(self, prompts: Sequence[Prompt], sequences: list[list[int]], params: Any) -> list[Any]:
        requests = [self._build_request(prompt.prefix, ids) for prompt, ids in zip(prompts, sequences, strict=True)]
        outputs = self.llm.generate(
            requests, params, lora_request=self._lora_request if self._uses_adapter else None, use_tqdm=False
        )
        for prompt, ids, output in zip(prompts, sequences, outputs, strict=True):
            prompt.prefix.computed_tokens += len(ids) - output.num_cached_tokens
        return outputs

    def _build_request(self, prefix: Prefix, ids: list[int]) -> dict[str, Any]:
        if prefix.soft_tokens is None:
            return {"prompt_token_ids": ids}
        # The prefix cache hashes every row, so the rows of ordinary tokens must be zeros.
        embeddings = torch.zeros(len(ids), self._hidden_size, dtype=self._dtype)
        prefix.insert_soft_tokens(embeddings)
        soft_count = len(prefix.soft_tokens)
        is_token_id = [True] * len(ids)
        is_token_id[prefix.soft_token_offset : prefix.soft_token_offset + soft_count] = [False] * soft_count
        return {"prompt_token_ids": ids, "prompt_embeds": embeddings, "prompt_is_token_ids": is_token_id}
