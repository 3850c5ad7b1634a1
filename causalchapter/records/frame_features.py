"""The embeddings of a video's frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

FRAME_MODEL = "timm/vit_base_patch32_clip_224.openai"
FRAME_EMBEDDING_SIZE = 512
#: The maximum number of frames that CTRM receives for a clip or a chapter.
MAX_SHOT_FRAMES = 16


@dataclass(frozen=True)
class FrameFeatures:
    #: [F], ascending. Each frame represents the interval until the next frame.
    times_s: np.ndarray
    #: [F], whether the frame is a slide change.
    is_slide: np.ndarray
    #: [F, FRAME_EMBEDDING_SIZE], of unit length.
    vectors: np.ndarray

    def find_frame_ranges(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For [N, 2] start and end times, returns the [N] start and exclusive stop indices of the visible frames."""
        start_indices = (self.times_s.searchsorted(spans[:, 0], "right") - 1).clip(min=0)
        stop_indices = self.times_s.searchsorted(spans[:, 1], "left")
        return start_indices, np.maximum(stop_indices, start_indices + 1)

    def pool_spans(self, spans: np.ndarray) -> np.ndarray:
        """[N, 2] start and end times to [N, FRAME_EMBEDDING_SIZE]: the mean of the frames visible in each span."""
        frame_ranges = zip(*self.find_frame_ranges(spans), strict=True)
        return np.stack([self.vectors[start:stop].mean(0, np.float32) for start, stop in frame_ranges])

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(vars(self))

    @classmethod
    def from_bytes(cls, data: bytes | None) -> Self | None:
        return cls(**safetensors.numpy.load(data)) if data else None


@dataclass(frozen=True)
class Shot:
    """A clip, or a chapter of a video."""

    frames: FrameFeatures
    start_s: float
    end_s: float

    def pool_intervals(self, count: int) -> np.ndarray:
        """[count, FRAME_EMBEDDING_SIZE]: the mean embedding of each of `count` equal intervals."""
        edges = np.linspace(self.start_s, self.end_s, count + 1)
        return self.frames.pool_spans(np.stack([edges[:-1], edges[1:]], 1))

    def sample_vectors(self, max_count: int) -> np.ndarray:
        """Returns the visible frames' vectors in order or, above `max_count`, the means of that many intervals."""
        (start,), (stop,) = self.frames.find_frame_ranges(np.array([[self.start_s, self.end_s]]))
        if stop - start > max_count:
            return self.pool_intervals(max_count)
        return self.frames.vectors[start:stop].astype(np.float32)
