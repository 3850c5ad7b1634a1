"""Detects which sampled frames show new content."""

from collections.abc import Callable, Iterable, Iterator
from io import BytesIO

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from causalchapter.ingest.media.container import Recording
from causalchapter.ingest.media.frames import TimedFrame, sample_keyframes
from causalchapter.records.media import Frame

#: Frames are compared as grayscale thumbnails, divided into a grid of square blocks.
THUMBNAIL_WIDTH = 160
THUMBNAIL_HEIGHT = 90
BLOCK_SIZE = 5
GRID_ROWS = THUMBNAIL_HEIGHT // BLOCK_SIZE
GRID_COLUMNS = THUMBNAIL_WIDTH // BLOCK_SIZE
#: A pixel has changed if it differs by more than this many gray levels.
PIXEL_THRESHOLD = 16
#: A frame is new if more than this fraction of the pixels changed. One additional line of text is about 0.5%.
NEW_FRAME_FRACTION = 0.002
#: The weight of the latest frame in each block's moving average of motion.
MOTION_SMOOTHING = 0.15
#: A block whose average motion reaches this is part of a camera inset, and is ignored.
INSET_MOTION_THRESHOLD = 0.25
#: The video is camera footage if more than this fraction of the blocks changes in each of FOOTAGE_FRAME_COUNT
#: consecutive samples. A camera inset covers less.
FOOTAGE_MOTION_FRACTION = 0.2
FOOTAGE_FRAME_COUNT = 4
#: Between cuts, footage is sampled at this interval.
FOOTAGE_INTERVAL_S = 30.0
#: Footage has a cut if the total variation distance between two brightness histograms exceeds this.
CUT_THRESHOLD = 0.4
CLIP_IMAGE_SIZE = 224


def extract_changed_frames(
    recording: Recording, on_sample: Callable[[float, av.VideoFrame], None] | None = None
) -> Iterator[Frame]:
    """Yields the keyframes that show new content. `on_sample` receives every decoded frame, with its time."""
    detector = ChangeDetector()
    reformatter = VideoReformatter()
    for time_s, frame in sample_keyframes(recording, detector):
        if on_sample:
            on_sample(time_s, frame)
        is_new, is_slide = detector.observe_frame(time_s, frame)
        if is_new:
            yield Frame(time_s, is_slide, _encode_jpeg(reformatter, frame))


def convert_frames(frames: Iterable[TimedFrame]) -> Iterator[Frame]:
    """Yields a Frame for every item of `frames`, changed or not."""
    detector = ChangeDetector()
    reformatter = VideoReformatter()
    for time_s, frame in frames:
        _, is_slide = detector.observe_frame(time_s, frame)
        yield Frame(time_s, is_slide, _encode_jpeg(reformatter, frame))


class ChangeDetector:
    """Compares each frame with the reference, the last new frame, ignoring blocks that are in constant motion."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._previous: np.ndarray | None = None
        self._reference = np.zeros((THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH), np.int16)
        self._reference_s = 0.0
        #: For each block, an exponential moving average of whether it changed.
        self._block_motion = np.zeros((GRID_ROWS, GRID_COLUMNS))
        #: The number of consecutive frames whose motion exceeded FOOTAGE_MOTION_FRACTION.
        self._moving_frame_count = 0
        self.is_static = False

    def observe_frame(self, time_s: float, frame: av.VideoFrame) -> tuple[bool, bool]:
        """Returns whether `frame` is new, and whether it is a slide change."""
        thumbnail = self._make_thumbnail(frame)
        previous = self._previous
        self._previous = thumbnail
        if previous is None:
            self._reference = thumbnail
            self._reference_s = time_s
            return True, False

        is_new = self._differs_from_reference(thumbnail)
        self._update_motion(thumbnail, previous)
        self.is_static = not is_new and self._moving_frame_count == 0
        if is_new and self._moving_frame_count >= FOOTAGE_FRAME_COUNT:
            is_new = time_s - self._reference_s >= FOOTAGE_INTERVAL_S or _is_cut(thumbnail, self._reference)
        if is_new:
            self._reference = thumbnail
            self._reference_s = time_s
        return is_new, is_new and self._moving_frame_count == 1

    def is_new_frame(self, frame: av.VideoFrame) -> bool:
        return self._differs_from_reference(self._make_thumbnail(frame))

    def _make_thumbnail(self, frame: av.VideoFrame) -> np.ndarray:
        resized = self._reformatter.reformat(
            frame, THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT, "gray", interpolation="AREA", threads=1
        )
        return resized.to_ndarray().astype(np.int16)

    def _update_motion(self, thumbnail: np.ndarray, previous: np.ndarray) -> None:
        changed_blocks = np.asarray(_find_changed_pixels(thumbnail, previous).any(axis=(1, 3)))
        if changed_blocks.mean() > FOOTAGE_MOTION_FRACTION:
            self._moving_frame_count += 1
        else:
            self._moving_frame_count = 0
            # Only mostly static frames reveal the position of an inset.
            self._block_motion += MOTION_SMOOTHING * (_dilate_mask(changed_blocks) - self._block_motion)

    def _differs_from_reference(self, thumbnail: np.ndarray) -> bool:
        changed_fractions = _find_changed_pixels(thumbnail, self._reference).mean(axis=(1, 3))
        static_mask = self._block_motion < INSET_MOTION_THRESHOLD
        return bool((changed_fractions * static_mask).mean() > NEW_FRAME_FRACTION)


def _find_changed_pixels(thumbnail: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Returns a boolean mask of shape [GRID_ROWS, BLOCK_SIZE, GRID_COLUMNS, BLOCK_SIZE]."""
    mask = np.abs(thumbnail - other) > PIXEL_THRESHOLD
    return mask.reshape(GRID_ROWS, BLOCK_SIZE, GRID_COLUMNS, BLOCK_SIZE)


def _is_cut(thumbnail: np.ndarray, reference: np.ndarray) -> bool:
    """Camera motion preserves the brightness histogram. A cut to a slide does not."""
    distance = np.abs(_compute_histogram(thumbnail) - _compute_histogram(reference)).sum() / 2
    return bool(distance > CUT_THRESHOLD)


def _compute_histogram(thumbnail: np.ndarray) -> np.ndarray:
    return np.bincount(thumbnail.ravel() // 32, minlength=8) / thumbnail.size


def _dilate_mask(mask: np.ndarray) -> np.ndarray:
    """Extends `mask` to the neighboring blocks, because a speaker sways."""
    neighborhoods = np.lib.stride_tricks.sliding_window_view(np.pad(mask, 1), (3, 3))
    return np.asarray(neighborhoods.any(axis=(2, 3)))


def _encode_jpeg(reformatter: VideoReformatter, frame: av.VideoFrame) -> bytes:
    """Rotates `frame` upright and resizes it to CLIP's square input. Cropping would remove the sides of a slide."""
    square = reformatter.reformat(frame, CLIP_IMAGE_SIZE, CLIP_IMAGE_SIZE, "rgb24", interpolation="AREA", threads=1)
    buffer = BytesIO()
    square.to_image().rotate(frame.rotation).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
