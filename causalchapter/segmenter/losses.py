"""The segmenter's training labels and losses."""

import torch
from torch import Tensor
from torch.nn import functional as F

from causalchapter.records.examples import LectureExample
from causalchapter.segmenter import lcds
from causalchapter.segmenter.features import compute_timing_features, compute_visual_features
from causalchapter.segmenter.model import SegmenterModel

#: Human labels are imprecise, so each is distributed over the nearby gaps, decaying with this time constant.
LABEL_DECAY_S = 4.0
#: Equation 11 is an unweighted sum. Summed over units, L_rec would then dominate the loss of the few boundaries.
AUXILIARY_WEIGHT = 0.02
TYPICAL_UNIT_COUNT = 500


def build_soft_labels(example: LectureExample) -> Tensor:
    """[N - 1]. Each boundary's labels sum to 1, so the model's probabilities sum to a boundary count."""
    gap_times = torch.tensor([unit.start_s for unit in example.units[1:]])
    distances = (gap_times - torch.tensor(example.boundaries)[:, None]).abs()
    return (-distances / LABEL_DECAY_S).softmax(1).sum(0).clamp(max=1)


def compute_segmenter_losses(
    model: SegmenterModel, example: LectureExample, text: Tensor | None = None
) -> tuple[dict[str, Tensor], Tensor]:
    """Return L_bd (equation 8) and the loss of `config.cue`, each divided by TYPICAL_UNIT_COUNT; and z.

    `text` has the units' vectors, if the caller has already encoded them.
    """
    config = model.config
    device = model.head.gamma.device
    labels = build_soft_labels(example)
    if text is None and config.modalities != "frames":
        tokens, lengths = model.encoder.tokenize([unit.text for unit in example.units])
        precedes_boundary = F.pad(labels > 0.1, (0, 1))
        text = model.encoder(tokens, lengths, precedes_boundary | precedes_boundary.roll(1))
    visual = compute_visual_features(example.units, example.frames).to(device) if example.frames else None
    timing = compute_timing_features(example.units, example.duration_s).to(device)
    logits, z = model.head(text, timing, visual)

    labels = labels.to(device)
    losses = {"boundary": F.binary_cross_entropy_with_logits(logits[:-1], labels, reduction="sum")}
    before, after = lcds.build_windows(z, config.window)
    if config.cue == "lcds":
        position_losses = lcds.compute_reconstruction_loss(model.head.predictor, before, after)
        losses["reconstruction"] = AUXILIARY_WEIGHT * position_losses.sum()
    elif config.cue == "contrastive":
        position_losses = lcds.compute_contrastive_loss(before[:-1], after[:-1], labels)
        losses["contrastive"] = AUXILIARY_WEIGHT * position_losses.sum()
    return {name: loss / TYPICAL_UNIT_COUNT for name, loss in losses.items()}, z
