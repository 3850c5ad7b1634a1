"""The title generator in training: its losses on one chapter."""

import random
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoTokenizer, PreTrainedModel

from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig
from causalchapter.llm.loading import load_model
from causalchapter.llm.lora_model import TYPICAL_ANSWER_TOKENS, LoraModel
from causalchapter.llm.prefix_forward import PrefixForward
from causalchapter.settings import PrecisionConfig, TitlingConfig
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.prompts import PromptBuilder
from causalchapter.titling.titler import compute_prompt_overhead

#: The fraction of training examples whose first pass shows other titles of the lecture, as inference may.
EXAMPLE_TITLES_FRACTION = 0.15
#: With longer transcripts, gradient checkpointing recomputes the activations in the backward pass.
CHECKPOINT_TOKENS = 2048


class TitleGenerator(LoraModel):
    def __init__(self, model: PreTrainedModel, prompts: PromptBuilder, config: GeneratorConfig) -> None:
        if config.transcript_tokens > CHECKPOINT_TOKENS:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        super().__init__(model, config)
        self.prompts = prompts

    @classmethod
    def load(cls, config: GeneratorConfig, precision: PrecisionConfig) -> Self:
        model = load_model(config.llm, precision)
        if config.transcript_tokens + compute_prompt_overhead(TitlingConfig()) > model.config.max_position_embeddings:
            raise InputError(f"{config.llm}'s context length would cut off the titles; lower --transcript-tokens")
        prompts = PromptBuilder(AutoTokenizer.from_pretrained(config.llm), tuned_languages=config.languages)
        return cls(model, prompts, config)

    def forward_prefix(self, lecture: TitlingInput, index: int, token_limit: int) -> PrefixForward:
        """The forward pass over I_k, which is built as in inference."""
        soft_tokens = self.soft_tokens(lecture.get_shot(index), lecture.get_state(index))
        prefix = self.prompts.build_prefix(lecture, index, token_limit, self.config.temporal, soft_tokens)
        return PrefixForward.from_prefix(self.model, prefix)

    def compute_losses(
        self, lecture: TitlingInput, index: int, token_limit: int, rng: random.Random
    ) -> dict[str, Tensor]:
        """L_gen of equation 9 over both passes, and L_time of equation 10, for one chapter with its reference title.

        The second pass gets the model's own draft, and a sample of the earlier reference titles as R_k.
        """
        chapter = lecture.chapters[index]
        if not chapter.title:
            raise InputError("a batch has no target left: its chapter has no title")
        prompts = self.prompts
        settings = TitlingConfig()
        titled_indices = [j for j, other in enumerate(lecture.chapters) if other.title and j != index]
        example_indices = _sample_indices(titled_indices, 3, rng) if rng.random() < EXAMPLE_TITLES_FRACTION else []
        candidate_indices = [j for j in titled_indices if j < index][-settings.candidates :]
        context_indices = _sample_indices(candidate_indices, settings.top_k, rng)
        first_suffix = prompts.build_first_pass(
            lecture.language, [lecture.chapters[j].title or "" for j in example_indices]
        )
        title_ids = prompts.chat.encode_target(chapter.title)
        time_ids = prompts.encode_time_span(chapter) if self.config.temporal else []

        with self.autocast():
            prefix_forward = self.forward_prefix(lecture, index, token_limit)
            draft_ids = prefix_forward.generate_greedy(first_suffix, settings.title_tokens, prompts.chat.stop_ids)
            draft = prompts.decode_title(draft_ids)
            second_suffix = prompts.build_second_pass(lecture, index, context_indices, draft)
            pairs = [(first_suffix, title_ids + time_ids), (second_suffix, title_ids)]
            first_distributions, second_distributions = prefix_forward.compute_log_probabilities(pairs)
        first_losses = _compute_token_losses(first_distributions, title_ids + time_ids)
        second_losses = _compute_token_losses(second_distributions, title_ids)
        losses = {"generation": (first_losses[: len(title_ids)].sum() + second_losses.sum()) / 2}
        if time_ids:
            losses["timestamp"] = first_losses[len(title_ids) :].sum()
        return losses


def _compute_token_losses(log_probabilities: Tensor, target_ids: list[int]) -> Tensor:
    """[T, V] to [T]."""
    targets = torch.tensor(target_ids, device=log_probabilities.device)
    return F.nll_loss(log_probabilities, targets, reduction="none") / TYPICAL_ANSWER_TOKENS


def _sample_indices(indices: Sequence[int], max_count: int, rng: random.Random) -> list[int]:
    sample_size = min(len(indices), rng.randint(1, 2 * max_count), max_count)
    return sorted(rng.sample(indices, sample_size))
