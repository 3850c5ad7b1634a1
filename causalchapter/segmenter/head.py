"""From the units' vectors to boundary logits: fusion, the classifier and LCDS (equations 1 to 3, 12 to 14)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from causalchapter.records.segmentation import STATE_SIZE
from causalchapter.segmenter import lcds
from causalchapter.segmenter.cohesion import COHESION_FEATURE_COUNT, COHESION_SCALES
from causalchapter.segmenter.config import SegmenterConfig
from causalchapter.segmenter.features import TIMING_FEATURE_COUNT, VISUAL_FEATURE_COUNT

VISUAL_WIDTH = 32
TEXT_WIDTH = STATE_SIZE - VISUAL_WIDTH
DILATIONS = (1, 2, 4, 8, 16, 32, 1)
DROPOUT = 0.2
#: The positions whose masked windows are in memory at once.
CUE_BATCH_SIZE = 2048


class FusionLayer(nn.Module):
    """One layer of MFL: mixes both modalities of a unit with those of the two units at distance `dilation`."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(STATE_SIZE)
        self.mix = nn.Linear(3 * STATE_SIZE, STATE_SIZE)
        self.out = nn.Linear(STATE_SIZE, STATE_SIZE)

    def forward(self, z: Tensor) -> Tensor:
        # A dilated convolution, as a matrix product: cuDNN would build a new plan for every sequence length.
        padded = F.pad(self.norm(z), (0, 0, self.dilation, self.dilation))
        neighbors = torch.cat([padded[tap * self.dilation :][: len(z)] for tap in range(3)], 1)
        return z + F.dropout(self.out(F.gelu(self.mix(neighbors))), DROPOUT, self.training)


class BoundaryHead(nn.Module):
    def __init__(self, config: SegmenterConfig, text_size: int) -> None:
        super().__init__()
        self.config = config
        self.text = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(text_size - COHESION_FEATURE_COUNT, TEXT_WIDTH))
        self.cohesion = nn.Linear(COHESION_FEATURE_COUNT, TEXT_WIDTH, bias=False)
        self.timing = nn.Linear(TIMING_FEATURE_COUNT, TEXT_WIDTH, bias=False)
        # Zero-initialized, so that frames do not affect a model that was trained without them.
        self.visual = nn.Linear(VISUAL_FEATURE_COUNT, VISUAL_WIDTH, bias=False)
        nn.init.zeros_(self.visual.weight)
        self.fusion = nn.Sequential(*map(FusionLayer, DILATIONS), nn.LayerNorm(STATE_SIZE))
        # Two logits under a softmax are one logit, their difference, under a sigmoid.
        self.classifier = nn.Linear(STATE_SIZE, 1)
        nn.init.constant_(self.classifier.bias, -4.5)  # About one unit in 90 ends a chapter.
        self.predictor = lcds.DependencyPredictor(config.window, STATE_SIZE)
        self.gamma = nn.Parameter(torch.tensor(0.1))

    def fuse(self, text: Tensor | None, timing: Tensor, visual: Tensor | None) -> Tensor:
        """Equations 12 and 13: z, [N, STATE_SIZE]. A modality that is missing or disabled is zero."""
        t = self.timing(timing)
        v = timing.new_zeros(len(timing), VISUAL_WIDTH)
        if text is not None and self.config.modalities != "frames":
            t = t + self.text(text[:, :-COHESION_FEATURE_COUNT]) + self.cohesion(text[:, -COHESION_FEATURE_COUNT:])
        if visual is not None and self.config.modalities != "text":
            v = self.visual(visual)
        return self.fusion(torch.cat([v, t], 1))

    def forward(self, text: Tensor | None, timing: Tensor, visual: Tensor | None) -> tuple[Tensor, Tensor]:
        """The enhanced logit of a boundary after each unit, [N], and z."""
        z = self.fuse(text, timing, visual)
        logits = self.classifier(z)[:, 0]  # Equation 14.
        if self.config.cue in ("lcds", "similarity"):
            logits = logits + self.gamma * lcds.compute_drop_score(self._compute_cue_signal(z))
        return logits, z

    @torch.no_grad()
    def _compute_cue_signal(self, z: Tensor) -> Tensor:
        """[N]. It has no gradient, so that the boundary loss trains `gamma` and not the signal."""
        before, after = lcds.build_windows(z, self.config.window)
        if self.config.cue == "lcds":
            return torch.cat([lcds.compute_dependency(self.predictor, part) for part in before.split(CUE_BATCH_SIZE)])
        return lcds.compute_similarity(before, after)


class UntrainedHead(nn.Module):
    """Predicts boundaries from lexical cohesion alone. It has no weights, so only the code's license applies."""

    def forward(self, text: Tensor, timing: Tensor, visual: Tensor | None) -> tuple[Tensor, Tensor]:
        cohesion = text[:, -COHESION_FEATURE_COUNT:].view(len(text), 4, len(COHESION_SCALES))
        standardized_evidence = cohesion[:, 1]
        logits = 1.5 * standardized_evidence[:, 1:4].mean(1) - 5.2
        return logits, standardized_evidence
