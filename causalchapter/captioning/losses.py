"""The captioner's auxiliary losses, and the heads that are used only in training."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from causalchapter.nn.ctrm import CTRM_WIDTH

TEMPERATURE = 0.07


class AuxiliaryHeads(nn.Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.reader = nn.GRU(hidden_size, CTRM_WIDTH, batch_first=True)
        self.roles = nn.Linear(CTRM_WIDTH, 2 * CTRM_WIDTH)
        self.rank = nn.Linear(CTRM_WIDTH, 1)
        self.video = nn.Linear(CTRM_WIDTH, CTRM_WIDTH)
        self.text = nn.Linear(CTRM_WIDTH, CTRM_WIDTH)

    def encode_texts(self, texts: list[Tensor]) -> Tensor:
        """Each text's [tokens, hidden] to [texts, CTRM_WIDTH].

        The encoder is recurrent because a mean of embeddings is the same for "A, so B" and "B, so A".
        """
        embeddings = pad_sequence(texts, batch_first=True)
        states, _ = self.reader(F.rms_norm(embeddings, embeddings.shape[-1:]))
        return torch.stack([row[: len(text)].mean(0) for row, text in zip(states, texts, strict=True)])


def compute_clip_means(states: Tensor, frame_mask: Tensor) -> Tensor:
    """[B, T, D] to [B, D]: the mean over the frames in `frame_mask`, [B, T]."""
    return (states * frame_mask[..., None]).sum(1) / frame_mask.sum(1, keepdim=True)


def compute_causal_loss(roles: Tensor, causes: Tensor, effects: Tensor) -> Tensor:
    """L_causal of equation 7, [pairs]: an annotated pair must score above its reversal.

    `roles` is [pairs, 2 * D], each clip's queries for a cause and an effect. `causes` and `effects` are [pairs, D].
    """
    forward_scores = (roles * torch.cat([causes, effects], 1)).sum(1)
    reversed_scores = (roles * torch.cat([effects, causes], 1)).sum(1)
    return F.softplus(reversed_scores - forward_scores)


def compute_temporal_loss(scores: Tensor, ranks: Tensor, frame_mask: Tensor) -> Tensor:
    """L_temporal of equation 7, [B]: of any two shuffled frames, the later one must score higher. All are [B, T]."""
    is_pair = (ranks[:, :, None] < ranks[:, None]) & frame_mask[:, :, None] & frame_mask[:, None]
    losses = F.softplus(scores[:, :, None] - scores[:, None])
    return (losses * is_pair).sum((1, 2)) / is_pair.sum((1, 2)).clamp(min=1)


def compute_contrastive_loss(clips: Tensor, texts: Tensor, positive_indices: Tensor) -> Tensor:
    """Equation 8 with the cosine as sim, [clips]. `positive_indices` has each clip's row in the batch's `texts`."""
    logits = F.normalize(clips) @ F.normalize(texts).T / TEMPERATURE
    return F.cross_entropy(logits, positive_indices, reduction="none")
