"""The Causal-Temporal Reasoning Module (section III-B). `frame_mask` is [B, T], and false at padding."""

import torch
from torch import Tensor, nn

from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE

CTRM_WIDTH = 256
HEAD_COUNT = 4
LAYER_COUNT = 2


class CausalDynamicsEncoder(nn.Module):
    def __init__(self, masks_future: bool) -> None:
        super().__init__()
        self.masks_future = masks_future
        self.query, self.key, self.value = (nn.Linear(CTRM_WIDTH, CTRM_WIDTH, bias=False) for _ in range(3))
        # Equation 3 has no residual. With equal query and key weights, a frame initially attends to itself instead of
        # averaging all frames.
        nn.init.orthogonal_(self.value.weight)
        nn.init.orthogonal_(self.query.weight)
        self.key.weight.data.copy_(self.query.weight)

    def compute_attention(self, frames: Tensor, frame_mask: Tensor) -> Tensor:
        """A_c of equation 2, [B, T, T]."""
        scores = self.query(frames) @ self.key(frames).mT / CTRM_WIDTH**0.5
        visible = frame_mask[:, None].expand_as(scores)
        if self.masks_future:
            visible = visible.tril()
        return scores.masked_fill(~visible, -torch.inf).softmax(-1)

    def forward(self, frames: Tensor, frame_mask: Tensor) -> Tensor:
        """H_c of equation 3, [B, T, CTRM_WIDTH]."""
        return self.compute_attention(frames, frame_mask) @ self.value(frames)


class TemporalRelationalLearner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                CTRM_WIDTH, HEAD_COUNT, 2 * CTRM_WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(LAYER_COUNT)
        )

    def forward(self, causal_states: Tensor, frame_mask: Tensor) -> Tensor:
        """H_t of equation 4, [B, T, CTRM_WIDTH]."""
        states = causal_states + encode_positions(frame_mask)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~frame_mask)
        return states


def encode_positions(frame_mask: Tensor) -> Tensor:
    """P, [B, T, CTRM_WIDTH]: sinusoids of each frame's relative position, which is independent of the clip's length."""
    relative_positions = (frame_mask.cumsum(1) - 0.5) / frame_mask.sum(1, keepdim=True)
    angles = (
        relative_positions[..., None] * torch.pi * torch.logspace(-1, 3, CTRM_WIDTH // 2, 2, device=frame_mask.device)
    )
    return torch.cat([angles.sin(), angles.cos()], -1)


class CTRM(nn.Module):
    def __init__(self, token_count: int, parts: str, masks_future: bool) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.LayerNorm(FRAME_EMBEDDING_SIZE), nn.Linear(FRAME_EMBEDDING_SIZE, CTRM_WIDTH), nn.LayerNorm(CTRM_WIDTH)
        )
        self.cde = CausalDynamicsEncoder(masks_future) if parts in ("both", "cde") else None
        self.trl = TemporalRelationalLearner() if parts in ("both", "trl") else None
        self.queries = nn.Parameter(torch.randn(1, token_count, CTRM_WIDTH))
        self.pool = nn.MultiheadAttention(CTRM_WIDTH, HEAD_COUNT, batch_first=True)

    def forward(self, frames: Tensor, frame_mask: Tensor) -> Tensor:
        """[B, T, FRAME_EMBEDDING_SIZE] to H_t."""
        states = self.embed(frames)
        for module in (self.cde, self.trl):
            if module is not None:
                states = module(states, frame_mask)
        return states

    def compress_states(self, states: Tensor, frame_mask: Tensor) -> Tensor:
        """H_t to [B, token_count, CTRM_WIDTH], by attention pooling with learned queries."""
        queries = self.queries.expand(len(states), -1, -1)
        return self.pool(queries, states, states, key_padding_mask=~frame_mask, need_weights=False)[0]
