"""Local Dependency Shift (section 3.3), and the two cues that the paper compares it with (table 3).

Position i is the gap after unit i.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

#: N(i) of equation 3 holds this many positions on either side of i. The paper does not specify it.
NEIGHBORHOOD_RADIUS = 10


def build_windows(z: Tensor, window_size: int) -> tuple[Tensor, Tensor]:
    """[N, D] to A and B, each [N, W, D]. Indices outside the video are clamped to its first or last unit."""
    padded = torch.cat([z[:1].expand(window_size - 1, -1), z, z[-1:].expand(window_size, -1)])
    windows = padded.unfold(0, 2 * window_size, 1).mT  # A view, so no unit is copied for each window.
    return windows[:, :window_size], windows[:, window_size:]


class DependencyPredictor(nn.Sequential):
    """R_phi: [..., W, D] to [..., W, D]."""

    def __init__(self, window_size: int, state_size: int) -> None:
        super().__init__(
            nn.Flatten(-2),
            nn.Linear(window_size * state_size, state_size),
            nn.GELU(),
            nn.Linear(state_size, window_size * state_size),
            nn.Unflatten(-1, (window_size, state_size)),
        )


def compute_dependency(predictor: nn.Module, before: Tensor) -> Tensor:
    """Equation 2: [N, W, D] to d, [N]. The unmasked window and its W masked copies form one batch."""
    window_size = before.shape[1]
    masks = 1 - F.pad(torch.eye(window_size, device=before.device), (0, 0, 1, 0))  # [1 + W, W]
    predicted = predictor(before[:, None] * masks[..., None])  # [N, 1 + W, W, D]
    return (1 - F.cosine_similarity(predicted[:, :1], predicted[:, 1:], dim=-1)).mean((1, 2))


def compute_drop_score(signal: Tensor) -> Tensor:
    """Equation 3: [N] to [N] in 0..1, how far `signal` falls below the mean of its neighbors."""
    signal_and_ones = torch.stack([signal, torch.ones_like(signal)])
    padded = F.pad(signal_and_ones, (NEIGHBORHOOD_RADIUS, NEIGHBORHOOD_RADIUS))
    neighborhoods = padded.unfold(1, 2 * NEIGHBORHOOD_RADIUS + 1, 1)
    neighbor_sums, neighbor_counts = neighborhoods.sum(2) - signal_and_ones
    drop = (neighbor_sums / neighbor_counts.clamp(min=1) - signal).clamp(min=0)
    return (drop - drop.min()) / (drop.max() - drop.min()).clamp(min=1e-12)


def compute_reconstruction_loss(predictor: nn.Module, before: Tensor, after: Tensor) -> Tensor:
    """L_rec for each position, [N]. The target is detached, or every z would collapse onto one point."""
    return (1 - F.cosine_similarity(predictor(before), after.detach(), dim=-1)).mean(1)


def compute_similarity(before: Tensor, after: Tensor) -> Tensor:
    """The paper's "Sim. Drop" signal, [N]: the cosine of the two windows' means."""
    return F.cosine_similarity(before.mean(1), after.mean(1), dim=-1)


def compute_contrastive_loss(before: Tensor, after: Tensor, labels: Tensor) -> Tensor:
    """The paper's "CL Loss", [N]: maximizes window similarity within a chapter, and minimizes it at a boundary.

    The boundaries are weighted to have the same total weight as all other positions.
    """
    cosine = compute_similarity(before, after)
    boundary_weight = (1 - labels).sum() / labels.sum().clamp(min=1)
    return (1 - labels) * (1 - cosine) + boundary_weight * labels * cosine.clamp(min=0)
