"""Selects the sampled frames that are worth OCR: the last state of each slide, and no camera footage."""

from dataclasses import dataclass
from typing import Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.lib.stride_tricks import sliding_window_view

#: Frames are compared as grayscale thumbnails, divided into a grid of square blocks.
THUMBNAIL_WIDTH = 320
THUMBNAIL_HEIGHT = 180
BLOCK_SIZE = 10
#: A pixel has changed, or is foreground, if it differs by more than this many gray levels.
PIXEL_THRESHOLD = 24
#: Changes of up to this many pixels, such as a pointer, are ignored. A short word of body text has about 100.
MAX_IGNORED_PIXELS = 30
#: The weight of the latest frame in each block's moving average of motion, and the average of a camera inset.
MOTION_SMOOTHING = 0.2
INSET_MOTION_THRESHOLD = 0.3
#: A camera's picture may fill half of the frame, beside the slides.
MAX_INSET_FRACTION = 0.6
#: Bars around the picture are at most this bright.
MAX_BAR_LEVEL = 12
#: A slide has one gray level on this fraction of its pixels. Uneven light and noise prevent that in footage.
MIN_UNIFORM_FRACTION = 0.3
#: Or, with a gradient or a photograph as its background, this fraction of its pixels is equal in two samples.
MIN_EQUAL_FRACTION = 0.8
#: A single sample that is replaced within this time is transient: it shows a scroll, an animation or motion.
MAX_TRANSIENT_S = 12.0
#: Two frames show the same scene if this fraction of the first one's edges remains.
MIN_RETAINED_EDGE_FRACTION = 0.6
#: A person in front of a dark board covers, and uncovers, at least this fraction of the frame between two samples.
MIN_OCCLUDED_FRACTION = 0.004


class Sample:
    def __init__(self, frame: av.VideoFrame, thumbnail: np.ndarray, points: np.ndarray) -> None:
        self.frame = frame
        #: Averages of pixels, which show what has changed.
        self.thumbnail = thumbnail
        #: Single pixels, which keep a camera's noise.
        self.points = points
        is_lit = thumbnail > MAX_BAR_LEVEL
        self.picture_slices = (_find_extent(is_lit.max(axis=1)), _find_extent(is_lit.max(axis=0)))
        picture = points[self.picture_slices]
        level_counts = np.convolve(np.bincount(picture.ravel(), minlength=256), np.ones(3), "same")
        self.background_level = int(level_counts.argmax())
        self.is_uniform = bool(level_counts.max() >= MIN_UNIFORM_FRACTION * picture.size)
        is_background = np.abs(points - self.background_level) <= 1
        self.background_blocks = _average_blocks(is_background) >= MIN_UNIFORM_FRACTION
        self.foreground = np.abs(thumbnail - self.background_level) > PIXEL_THRESHOLD
        self.edges = np.abs(np.diff(thumbnail, append=thumbnail[:, -1:])) > PIXEL_THRESHOLD

    def find_changes(self, other: Self) -> np.ndarray:
        return np.abs(self.thumbnail - other.thumbnail) > PIXEL_THRESHOLD

    def has_equal_picture(self, other: Self) -> bool:
        return bool((self.points == other.points)[self.picture_slices].mean() >= MIN_EQUAL_FRACTION)


@dataclass
class Still:
    """An interval in which the picture does not change, or only builds up."""

    start_s: float
    end_s: float
    #: The first and the last sample of its final state, and the time at which that state began.
    reference: Sample
    latest: Sample
    reference_s: float
    #: The number of its samples that look rendered by a computer, and not filmed.
    rendered_count: int
    sample_count: int = 1
    occlusion_count: int = 0

    @property
    def is_transient(self) -> bool:
        return self.latest is self.reference and self.end_s - self.reference_s <= MAX_TRANSIENT_S

    @property
    def is_rendered(self) -> bool:
        return 2 * self.rendered_count >= self.sample_count

    @property
    def is_slide(self) -> bool:
        has_person = self.occlusion_count >= max(2, self.sample_count / 3)
        return self.is_rendered and not has_person and bool(self.latest.edges.sum() > MAX_IGNORED_PIXELS)


class StillTracker:
    def __init__(self) -> None:
        self._area_reformatter = VideoReformatter()
        self._point_reformatter = VideoReformatter()
        self._still: Still | None = None
        #: For each block, an exponential moving average of whether it changed.
        self._block_motion = np.zeros((THUMBNAIL_HEIGHT // BLOCK_SIZE, THUMBNAIL_WIDTH // BLOCK_SIZE))

    def observe_frame(self, time_s: float, frame: av.VideoFrame) -> Still | None:
        """Returns the still that `frame` ends, if there is one and it shows a slide."""
        sample = Sample(
            frame,
            _make_thumbnail(self._area_reformatter, frame, "AREA"),
            _make_thumbnail(self._point_reformatter, frame, "POINT"),
        )
        if self._still:
            self._still.end_s = time_s
            if self._extend_still(self._still, sample):
                return None
        finished = self.finish(time_s)
        self._still = Still(time_s, time_s, sample, sample, time_s, int(sample.is_uniform))
        return finished

    def finish(self, end_s: float) -> Still | None:
        """Returns the last still, if it shows a slide."""
        still, self._still = self._still, None
        if still is None or not still.is_slide:
            return None
        still.end_s = end_s
        return still

    def _extend_still(self, still: Still, sample: Sample) -> bool:
        """Returns False, and leaves `still` unchanged, if `sample` starts another one."""
        if sample.is_uniform and not still.is_rendered:
            self._block_motion.fill(0)  # The motion in footage says nothing about the position of an inset.
            return False
        previous = still.latest
        is_outside_inset = (self._block_motion < INSET_MOTION_THRESHOLD).repeat(BLOCK_SIZE, 0).repeat(BLOCK_SIZE, 1)
        motion = sample.find_changes(previous)
        edges = previous.edges & is_outside_inset
        is_same_scene = (edges & ~motion).sum() >= MIN_RETAINED_EDGE_FRACTION * edges.sum()
        # Text that changes on the slide's background is no inset, even if it changes in every sample.
        is_slide_area = previous.background_blocks & sample.background_blocks
        moving_blocks = _dilate_blocks((_average_blocks(motion) > 0) & ~is_slide_area)
        if is_same_scene and moving_blocks.mean() <= MAX_INSET_FRACTION:
            self._block_motion += MOTION_SMOOTHING * (moving_blocks - self._block_motion)

        changes = sample.find_changes(still.reference) & is_outside_inset
        if changes.sum() > MAX_IGNORED_PIXELS:
            is_build_up = still.is_slide and (changes & still.reference.foreground).sum() <= MAX_IGNORED_PIXELS
            is_moving = still.is_transient and is_same_scene and not _has_new_heading(previous, sample, changes)
            if not (is_build_up or is_moving):
                return False
            still.reference = sample
            still.reference_s = still.end_s
        still.latest = sample
        still.rendered_count += sample.is_uniform or sample.has_equal_picture(previous)
        still.sample_count += 1
        still.occlusion_count += _is_occlusion(previous, sample, motion)
        return True


def _has_new_heading(previous: Sample, sample: Sample, changes: np.ndarray) -> bool:
    """Whether edges have changed in the top quarter of the frame, by as little as one digit."""
    changed_edges = changes & (previous.edges | sample.edges)
    return bool(changed_edges[: THUMBNAIL_HEIGHT // 4].sum() > MAX_IGNORED_PIXELS / 3)


def _is_occlusion(previous: Sample, sample: Sample, motion: np.ndarray) -> bool:
    """Whether something moved across a dark background. A camera inset is opaque, so it never reveals that."""
    covered_fraction = (motion & ~previous.foreground).mean()
    uncovered_fraction = (motion & ~sample.foreground).mean()
    return bool(
        sample.background_level < 128
        and min(covered_fraction, uncovered_fraction) >= MIN_OCCLUDED_FRACTION
        and covered_fraction + uncovered_fraction > motion.mean() / 2
    )


def _make_thumbnail(reformatter: VideoReformatter, frame: av.VideoFrame, interpolation: str) -> np.ndarray:
    resized = reformatter.reformat(
        frame, THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT, "gray", interpolation=interpolation, threads=1
    )
    return resized.to_ndarray().astype(np.int16)


def _find_extent(mask: np.ndarray) -> slice:
    """The shortest slice that contains every true element, or all elements if there is none."""
    return slice(int(mask.argmax()), len(mask) - int(mask[::-1].argmax()))


def _average_blocks(pixel_mask: np.ndarray) -> np.ndarray:
    """The fraction of each block's pixels that are in `pixel_mask`."""
    return pixel_mask.reshape(-1, BLOCK_SIZE, THUMBNAIL_WIDTH // BLOCK_SIZE, BLOCK_SIZE).mean(axis=(1, 3))


def _dilate_blocks(blocks: np.ndarray) -> np.ndarray:
    """Extends the mask `blocks` to their neighbors, because a speaker sways."""
    return np.asarray(sliding_window_view(np.pad(blocks, 1), (3, 3)).any(axis=(2, 3)))
