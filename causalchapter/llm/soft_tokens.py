"""The non-text inputs of I_k (section 3.2): a chapter's frames and its temporal feature, as embeddings."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from causalchapter.llm.config import GeneratorConfig
from causalchapter.nn import ctrm
from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE, MAX_SHOT_FRAMES, FrameFeatures, Shot
from causalchapter.records.segmentation import STATE_SIZE


class Projection(nn.Module):
    """[..., input_size] to [n, hidden_size]: `token_count` rows per feature, on the scale of the LLM's embeddings."""

    def __init__(self, input_size: int, token_count: int, hidden_size: int, scale: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(input_size), nn.Linear(input_size, 512), nn.GELU(), nn.Linear(512, token_count * hidden_size)
        )
        self.gain = nn.Parameter(torch.full((hidden_size,), scale))

    def forward(self, features: Tensor) -> Tensor:
        tokens = self.layers(features.to(self.gain.device)).view(-1, len(self.gain))
        return self.gain * nn.functional.rms_norm(tokens, self.gain.shape)


class SoftTokens(nn.Module):
    def __init__(self, config: GeneratorConfig, hidden_size: int, scale: float = 1.0) -> None:
        super().__init__()
        self.config = config
        self.ctrm = None
        self.visual = None
        self.temporal = None
        if config.visual_tokens:
            if config.visual_encoder == "ctrm":
                self.ctrm = ctrm.CTRM(config.visual_tokens, config.ctrm_parts, config.ctrm_mask == "later")
            self.visual = Projection(ctrm.CTRM_WIDTH if self.ctrm else FRAME_EMBEDDING_SIZE, 1, hidden_size, scale)
            #: The mean frame embedding. CLIP embeds all slides similarly, and centering keeps their differences.
            self.centre = nn.Buffer(torch.zeros(FRAME_EMBEDDING_SIZE))
        if config.temporal_tokens:
            self.temporal = Projection(STATE_SIZE, config.temporal_tokens, hidden_size, scale)

    def fit_center(self, videos: Sequence[FrameFeatures]) -> None:
        if self.visual and videos:
            video_means = [frames.vectors.mean(0, dtype=np.float32) for frames in videos]
            self.centre.copy_(torch.from_numpy(np.mean(video_means, 0)))

    def sample_frames(self, shots: Sequence[Shot]) -> tuple[Tensor, Tensor]:
        """The centered features, [B, T, FRAME_EMBEDDING_SIZE], and a [B, T] mask that is false at padding."""
        rows = [
            shot.sample_vectors(MAX_SHOT_FRAMES) if self.ctrm else shot.pool_intervals(self.config.visual_tokens)
            for shot in shots
        ]
        frames = nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, rows)), batch_first=True)
        frame_mask = torch.arange(frames.shape[1]) < torch.tensor([[len(row)] for row in rows])
        return frames.to(self.centre.device) - self.centre, frame_mask.to(self.centre.device)

    def encode_frames(self, frames: Tensor, frame_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's state, and the soft tokens, [B, visual_tokens, hidden]."""
        assert self.visual
        states = self.ctrm(frames, frame_mask) if self.ctrm else frames
        tokens = self.visual(self.ctrm.compress_states(states, frame_mask) if self.ctrm else states)
        return states, tokens.unflatten(0, (len(frames), -1))

    def encode_shots(self, shots: Sequence[Shot]) -> Tensor:
        return self.encode_frames(*self.sample_frames(shots))[1]

    def forward(self, shot: Shot | None, segmenter_state: Tensor | None) -> Tensor | None:
        """One chapter's [tokens, hidden], or None if the model has no projection for the given inputs."""
        token_groups = []
        if self.visual and shot:
            token_groups.append(self.encode_shots([shot])[0])
        if self.temporal and segmenter_state is not None:
            token_groups.append(self.temporal(segmenter_state))
        return torch.cat(token_groups) if token_groups else None
