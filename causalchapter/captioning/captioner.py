"""Equations 1 and 5: a caption for each shot, on any engine."""

from collections.abc import Sequence
from typing import Self

import torch
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from causalchapter.captioning.config import open_captioner
from causalchapter.llm.chat import ChatFormat
from causalchapter.llm.engine import Engine, Prefix, Prompt
from causalchapter.llm.loading import load_engine, load_soft_tokens
from causalchapter.llm.soft_tokens import SoftTokens
from causalchapter.records.batching import batch_by_size
from causalchapter.records.frame_features import Shot
from causalchapter.settings import EngineConfig

MAX_CAPTION_TOKENS = 64
#: The token budget for the chat markup, the instruction and the soft tokens.
MAX_PROMPT_TOKENS = 192
CONTEXT_LENGTH = MAX_PROMPT_TOKENS + MAX_CAPTION_TOKENS


class CaptionChatFormat(ChatFormat):
    """A prompt is `header_ids`, a clip's soft tokens, and `request_ids`."""

    def __init__(self, tokenizer: PreTrainedTokenizerFast) -> None:
        super().__init__(tokenizer, "Say what happens in the video, in order, and why.")
        self.request_ids = self.encode_request("", '"')


class Captioner:
    def __init__(self, engine: Engine, chat: CaptionChatFormat, soft_tokens: SoftTokens) -> None:
        self.engine = engine
        self.chat = chat
        self.soft_tokens = soft_tokens

    @classmethod
    def load(cls, model: str, engine_config: EngineConfig) -> Self:
        artifact = open_captioner(model)
        engine = load_engine(artifact.config.llm, engine_config, CONTEXT_LENGTH, artifact)
        chat = CaptionChatFormat(AutoTokenizer.from_pretrained(artifact.config.llm))
        return cls(engine, chat, load_soft_tokens(artifact))

    @torch.no_grad()
    def __call__(self, shots: Sequence[Shot]) -> list[str]:
        header_ids = self.chat.header_ids
        reserved_tokens = len(self.chat.request_ids) + MAX_CAPTION_TOKENS
        captions: list[str] = []
        for batch in batch_by_size(shots, lambda _: CONTEXT_LENGTH, self.engine.token_capacity):
            prefixes = [
                Prefix(header_ids + [0] * len(shot_tokens), shot_tokens, len(header_ids))
                for shot_tokens in self.soft_tokens.encode_shots(batch)
            ]
            self.engine.reserve_prefixes(dict.fromkeys(prefixes, reserved_tokens), use_adapter=True)
            prompts = [Prompt(prefix, self.chat.request_ids) for prefix in prefixes]
            completions = self.engine.generate(prompts, MAX_CAPTION_TOKENS, self.chat.stop_ids)
            captions += map(self.chat.decode_answer, completions)
        return captions
