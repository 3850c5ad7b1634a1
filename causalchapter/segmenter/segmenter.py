"""The segmentation stage: from a video's unit vectors to its chapters."""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from causalchapter.nn.device import select_device
from causalchapter.records.chapter import Chapter, build_chapters
from causalchapter.records.frame_features import FrameFeatures
from causalchapter.records.segmentation import Segmentation
from causalchapter.records.transcript import Unit, get_chapter_slices
from causalchapter.segmenter.cohesion import COHESION_FEATURE_COUNT
from causalchapter.segmenter.config import SEGMENTER_WEIGHTS_FILE, SegmenterConfig, open_segmenter
from causalchapter.segmenter.decoding import ChapterStart, find_resumptions, select_starts, snap_to_slides
from causalchapter.segmenter.features import compute_timing_features, compute_visual_features
from causalchapter.segmenter.head import BoundaryHead, UntrainedHead
from causalchapter.settings import SegmentationConfig

#: The minimum chapter length of a video without speech, unless `chapters_per_hour` is set.
MIN_SILENT_CHAPTER_S = 120.0
#: The score of the first sentence after a break. It outweighs any sum of probabilities nearby.
RESUMPTION_SCORE = 100.0


class Segmenter:
    def __init__(self, head: nn.Module, config: SegmenterConfig, settings: SegmentationConfig) -> None:
        self.device = select_device()
        self.head = head.to(self.device).eval()
        self.config = config
        self.settings = settings

    @classmethod
    def load(cls, model: str | None, settings: SegmentationConfig) -> Self:
        artifact = open_segmenter(model)
        weights = artifact.load_tensors(SEGMENTER_WEIGHTS_FILE, "head.")
        if not weights:
            return cls(UntrainedHead(), artifact.config, settings)
        text_size = weights["text.1.weight"].shape[1] + COHESION_FEATURE_COUNT
        head = BoundaryHead(artifact.config, text_size)
        head.load_state_dict(weights)
        return cls(head, artifact.config, settings)

    @torch.inference_mode()
    def __call__(
        self,
        units: list[Unit],
        vectors: np.ndarray,
        frames: FrameFeatures | None,
        duration_s: float,
        fixed_chapters: list[Chapter] | None = None,
    ) -> Segmentation:
        """Predict the chapters, unless there are `fixed_chapters`, and compute each one's features and state."""
        text = torch.tensor(vectors, device=self.device).float()
        visual = compute_visual_features(units, frames).to(self.device) if frames else None
        timing = compute_timing_features(units, duration_s).to(self.device)
        logits, z = self.head(text, timing, visual)
        probabilities = logits[:-1].sigmoid().cpu().numpy()
        if _is_unpunctuated(units):
            probabilities = np.minimum(1, self.config.unpunctuated_gain * probabilities)
        chapters = fixed_chapters or self._decode_chapters(units, probabilities, frames, duration_s)

        feature_groups = [text[:, :-COHESION_FEATURE_COUNT], z]
        if visual is not None:
            feature_groups.append(visual)
        centered_groups = (group - group.mean(0) for group in feature_groups)
        normalized_groups = (F.normalize(group, out=group) for group in centered_groups)
        features = torch.cat([compute_chapter_means(group, units, chapters) for group in normalized_groups], 1).cpu()
        states = compute_chapter_means(z, units, chapters).cpu()
        boundary_scores = [0.0, *probabilities.astype(float).round(4).tolist()]
        return Segmentation(chapters, F.normalize(features).numpy(), states.numpy(), boundary_scores)

    def _decode_chapters(
        self, units: list[Unit], probabilities: np.ndarray, frames: FrameFeatures | None, duration_s: float
    ) -> list[Chapter]:
        times = np.array([unit.start_s for unit in units])
        scores = np.concatenate([[0], probabilities])
        scores[find_resumptions(units)] = RESUMPTION_SCORE
        first_index = 0 if scores[0] else 1
        starts = select_starts(times[first_index:], scores[first_index:], duration_s, self.settings, self.config)
        if frames:
            starts = snap_to_slides(starts, frames.times_s[frames.is_slide], self.settings.min_length)
        return _convert_to_chapters(starts, duration_s)

    def segment_by_slides(self, frames: FrameFeatures | None, duration_s: float) -> list[Chapter]:
        """For a video without speech: start chapters at the slides that differ most from the preceding frame."""
        if frames is None:
            return build_chapters([0.0], duration_s)
        is_slide = frames.is_slide[1:]
        slide_times = frames.times_s[1:][is_slide]
        vectors = frames.vectors.astype(np.float32)
        distances = np.linalg.norm(np.diff(vectors, axis=0), axis=1)[is_slide]
        distances /= distances.max(initial=1e-6)

        min_length = self.settings.min_length
        if not self.settings.chapters_per_hour:
            min_length = max(min_length, min(MIN_SILENT_CHAPTER_S, duration_s / 8))
        settings = replace(self.settings, min_length=min_length)
        starts = select_starts(slide_times, distances, duration_s, settings, SegmenterConfig())
        return _convert_to_chapters(starts, duration_s)


def _is_unpunctuated(units: list[Unit]) -> bool:
    """Whether most units lack an ASCII sentence end, as in automatic captions and in Chinese."""
    return 2 * sum(unit.text.rstrip("\"”')").endswith((".", "?", "!")) for unit in units) < len(units)


def _convert_to_chapters(starts: list[ChapterStart], duration_s: float) -> list[Chapter]:
    chapters = build_chapters([start.time_s for start in starts], duration_s)
    return [replace(chapter, confidence=start.confidence) for chapter, start in zip(chapters, starts, strict=True)]


def compute_chapter_means(vectors: Tensor, units: list[Unit], chapters: list[Chapter]) -> Tensor:
    """[N, D] to [chapters, D]. The row of a chapter without units is zero."""
    spans = get_chapter_slices(units, [chapter.start_s for chapter in chapters])
    unit_counts = torch.tensor([span.stop - span.start for span in spans], device=vectors.device)
    chapter_indices = torch.repeat_interleave(unit_counts, output_size=len(vectors))
    sums = vectors.new_zeros(len(chapters), vectors.shape[1]).index_add(0, chapter_indices, vectors)
    return sums / unit_counts.clamp(min=1)[:, None]
