"""The boundary model's timing and visual features for each unit."""

import numpy as np
import torch
from torch import Tensor

from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE, FrameFeatures
from causalchapter.records.transcript import Unit
from causalchapter.segmenter.cohesion import COHESION_SCALES, compute_cosine_cohesion

TIMING_FEATURE_COUNT = 6
VISUAL_FEATURE_COUNT = FRAME_EMBEDDING_SIZE + 2 * len(COHESION_SCALES) + 1


def compute_timing_features(units: list[Unit], duration_s: float) -> Tensor:
    """[N, TIMING_FEATURE_COUNT], each scaled to about 1. The two positions saturate ten minutes from either end."""
    rows = [(unit.start_s, unit.end_s, len(unit.text.encode()), unit.resumed) for unit in units]
    starts, ends, byte_counts, is_resumed = torch.tensor(rows, dtype=torch.float32).T
    next_starts = torch.cat([starts[1:], ends[-1:]])
    log_seconds_per_byte = ((next_starts - starts).clamp(min=0.05) / byte_counts).log()

    pause = (next_starts - ends).clamp(0, 10).log1p()
    relative_slowness = (log_seconds_per_byte - log_seconds_per_byte.median()).clamp(-3, 3)
    relative_length = byte_counts.log() - byte_counts.log().median()
    next_is_resumed = 3 * is_resumed.roll(-1)
    time_from_start = next_starts.log1p().clamp(max=6.5) - 6
    time_to_end = (duration_s - next_starts).clamp(min=0).log1p().clamp(max=6.5) - 6
    return torch.stack([pause, relative_slowness, relative_length, next_is_resumed, time_from_start, time_to_end], 1)


def compute_visual_features(units: list[Unit], frames: FrameFeatures) -> Tensor:
    """E_v of equation 12, [N, VISUAL_FEATURE_COUNT]: each unit's pooled frames, and their change after the unit."""
    spans = np.array([(unit.start_s, unit.end_s) for unit in units])
    pooled = torch.from_numpy(frames.pool_spans(spans))
    distance_to_next = (torch.cat([pooled[1:], pooled[-1:]]) - pooled).norm(dim=1, keepdim=True)
    return torch.cat([5 * (pooled - pooled.mean(0)), compute_cosine_cohesion(pooled), 5 * distance_to_next], 1)
