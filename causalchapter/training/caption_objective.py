"""The three stages of section III-D: pre-training, fine-tuning and contrastive alignment."""

import random
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer

from causalchapter.captioning.captioner import MAX_CAPTION_TOKENS, CaptionChatFormat
from causalchapter.captioning.config import open_captioner
from causalchapter.captioning.losses import (
    AuxiliaryHeads,
    compute_causal_loss,
    compute_clip_means,
    compute_contrastive_loss,
    compute_temporal_loss,
)
from causalchapter.llm.engine import Prefix
from causalchapter.llm.loading import load_model
from causalchapter.llm.lora_model import TYPICAL_ANSWER_TOKENS, LoraModel
from causalchapter.llm.prefix_forward import PrefixForward
from causalchapter.records.examples import ClipExample
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.model_directory import CAPTIONER_HEADER, write_artifact
from causalchapter.training.caption_recipe import CaptionRecipe
from causalchapter.training.loop import Batch, ParameterGroup, group_parameters

PRETRAINING = 0
FINE_TUNING = 1
ALIGNMENT = 2
#: The name prefixes of the weights that each stage trains. Only pre-training updates the LLM.
TRAINABLE_PREFIXES = {
    PRETRAINING: ("model.", "soft_tokens."),
    FINE_TUNING: ("soft_tokens.", "heads.reader.", "heads.roles.", "heads.rank."),
    ALIGNMENT: ("soft_tokens.", "heads."),
}


class CaptionObjective:
    def __init__(self, lora_model: LoraModel, chat: CaptionChatFormat, recipe: CaptionRecipe) -> None:
        self.lora_model = lora_model
        self.chat = chat
        self.recipe = recipe
        self.embedding_table = lora_model.model.get_input_embeddings()
        self.heads = AuxiliaryHeads(self.embedding_table.weight.shape[1]).to(lora_model.model.device)
        self.weights = lora_model.get_trainable_parameters() | dict(self.heads.named_parameters("heads"))

    @classmethod
    def from_recipe(cls, recipe: CaptionRecipe, examples: Sequence[ClipExample]) -> Self:
        torch.manual_seed(recipe.seed)
        lora_model = LoraModel(load_model(recipe.config.llm, recipe.precision), recipe.config).train()
        lora_model.soft_tokens.fit_center([example.shot.frames for example in examples])
        if recipe.start:
            lora_model.load_weights(open_captioner(recipe.start))
        return cls(lora_model, CaptionChatFormat(AutoTokenizer.from_pretrained(recipe.config.llm)), recipe)

    def write_model(self, filesystem: FileSystem, metadata: dict[str, Any]) -> None:
        contents = self.lora_model.serialize_weights()
        write_artifact(filesystem, CAPTIONER_HEADER, self.recipe.config, contents, **metadata)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        settings = self.recipe.optimising
        rates_by_prefix = {
            "model.": settings.adapter_learning_rate,
            "soft_tokens.": settings.learning_rate,
            "heads.": settings.learning_rate,
        }
        return group_parameters(self.weights, rates_by_prefix)

    def get_stage(self, progress: float) -> int:
        schedule = self.recipe.staging
        if progress < schedule.pretraining:
            return PRETRAINING
        if progress < 1 - schedule.alignment:
            return FINE_TUNING
        return ALIGNMENT

    def accumulate_gradients(self, batch: Batch[ClipExample]) -> dict[str, float]:
        stage = self.get_stage(batch.progress)
        for name, weight in self.weights.items():
            weight.requires_grad_(name.startswith(TRAINABLE_PREFIXES[stage]))
        if not batch.local_indices:
            return {}
        coefficients = {
            # Equation 9 counts the caption loss twice, as L_pre and within L_fine.
            "caption": 2.0 if stage == ALIGNMENT else 1.0,
            "causal": self.recipe.staging.causal_weight,
            "temporal": self.recipe.staging.temporal_weight,
            "contrastive": 1.0,
        }
        losses = {name: clip_losses.sum() for name, clip_losses in self.compute_losses(batch, stage).items()}
        torch.autograd.backward([coefficients[name] * loss / len(batch.examples) for name, loss in losses.items()])
        return {name: loss.item() / len(batch.local_indices) for name, loss in losses.items()}

    def compute_losses(self, batch: Batch[ClipExample], stage: int) -> dict[str, Tensor]:
        """Return the losses of `stage` by name, each with one value for each of this worker's clips that has it."""
        visual_encoder = self.lora_model.soft_tokens
        rngs = [random.Random(seed) for seed in batch.seeds]
        captions = [rng.choice(example.annotation.captions) for example, rng in zip(batch.examples, rngs, strict=True)]
        local_examples = [batch.examples[index] for index in batch.local_indices]
        local_rngs = [rngs[index] for index in batch.local_indices]
        local_captions = [captions[index] for index in batch.local_indices]

        frames, frame_mask = visual_encoder.sample_frames([example.shot for example in local_examples])
        states, soft_tokens = visual_encoder.encode_frames(frames, frame_mask)
        losses = {"caption": self.compute_caption_loss(soft_tokens, local_captions)}
        if stage == PRETRAINING or not visual_encoder.ctrm:
            return losses

        clip_vectors = compute_clip_means(states, frame_mask)
        pairs_by_row = _sample_causal_pairs(local_examples, local_rngs)
        if self.recipe.staging.causal_weight and pairs_by_row:
            roles = self.heads.roles(clip_vectors[list(pairs_by_row)])
            causes = self._embed_texts([cause for cause, _ in pairs_by_row.values()])
            effects = self._embed_texts([effect for _, effect in pairs_by_row.values()])
            losses["causal"] = compute_causal_loss(roles, causes, effects)
        if self.recipe.staging.temporal_weight:
            ranks = _sample_frame_permutations(frame_mask, local_rngs).to(frames.device)
            shuffled_states = visual_encoder.ctrm(frames.take_along_dim(ranks[..., None], 1), frame_mask)
            losses["temporal"] = compute_temporal_loss(self.heads.rank(shuffled_states)[..., 0], ranks, frame_mask)
        if stage == ALIGNMENT:
            # Each worker embeds the whole batch's captions, so the negatives are those of all workers.
            video_embeddings = self.heads.video(clip_vectors)
            text_embeddings = self.heads.text(self._embed_texts(captions))
            positive_indices = torch.tensor(batch.local_indices, device=clip_vectors.device)
            losses["contrastive"] = compute_contrastive_loss(video_embeddings, text_embeddings, positive_indices)
        return losses

    def compute_caption_loss(self, soft_tokens: Tensor, captions: list[str]) -> Tensor:
        """Equation 6 for each clip, from `soft_tokens`, [B, tokens, hidden]. The instruction is computed once."""
        targets = [self._encode_target(caption) for caption in captions]
        suffix = [0] * soft_tokens.shape[1] + self.chat.request_ids
        with self.lora_model.autocast():
            prefix_forward = PrefixForward.from_prefix(self.lora_model.model, Prefix(self.chat.header_ids))
            rows = prefix_forward.compute_log_probabilities([(suffix, target) for target in targets], soft_tokens)
        clip_losses = [
            F.nll_loss(log_probabilities, torch.tensor(target, device=log_probabilities.device), reduction="sum")
            for log_probabilities, target in zip(rows, targets, strict=True)
        ]
        return torch.stack(clip_losses) / TYPICAL_ANSWER_TOKENS

    def _embed_texts(self, texts: list[str]) -> Tensor:
        """E_text, [texts, CTRM_WIDTH], from the LLM's frozen token embeddings."""
        embeddings = [self.embedding_table.weight[self._encode_target(text)].detach().float() for text in texts]
        return self.heads.encode_texts(embeddings)

    def _encode_target(self, text: str) -> list[int]:
        return self.chat.encode_target(text)[:MAX_CAPTION_TOKENS]


def _sample_causal_pairs(examples: list[ClipExample], rngs: list[random.Random]) -> dict[int, tuple[str, str]]:
    """Return one (cause, effect) pair for each example that has any, by its index in `examples`."""
    return {
        row: rng.choice(example.annotation.causes)
        for row, (example, rng) in enumerate(zip(examples, rngs, strict=True))
        if example.annotation.causes
    }


def _sample_frame_permutations(frame_mask: Tensor, rngs: list[random.Random]) -> Tensor:
    """[B, T]: a permutation of each clip's frame indices, padded with zeros."""
    frame_counts = frame_mask.sum(1).tolist()
    permutations = [
        torch.tensor(rng.sample(range(count), count)) for count, rng in zip(frame_counts, rngs, strict=True)
    ]
    return pad_sequence(permutations, batch_first=True)
