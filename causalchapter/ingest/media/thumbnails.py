"""Renders one frame of a recording for display."""

from io import BytesIO
from itertools import islice

import av
from PIL import Image

from causalchapter.errors import InputError
from causalchapter.ingest.media.container import Recording
from causalchapter.ingest.media.frames import decode_frames

#: Decoding stops this many frames after the keyframe, even if the requested time is later.
MAX_DECODED_FRAMES = 600
#: Limits the memory that a damaged header can claim.
MAX_PIXEL_ASPECT_RATIO = 4


def render_thumbnail(recording: Recording, time_s: float, width: int) -> bytes:
    """Returns the frame at `time_s` as an upright JPEG of at most `width` pixels on each side."""
    frame = _decode_frame_at(recording, time_s)
    if frame is None:
        raise InputError("the recording has no picture here")
    pixel_aspect_ratio = (recording.video and recording.video.sample_aspect_ratio) or 1
    display_width = min(max(1, round(frame.width * pixel_aspect_ratio)), MAX_PIXEL_ASPECT_RATIO * frame.width)
    # `frame.to_image` imports Pillow on first use, and fails if another thread is doing the same.
    pixels = frame.to_ndarray(format="rgb24", width=display_width, height=frame.height)
    image = Image.fromarray(pixels).rotate(frame.rotation, expand=True)
    image.thumbnail((width, width))
    buffer = BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def _decode_frame_at(recording: Recording, time_s: float) -> av.VideoFrame | None:
    """Returns the first frame after `time_s`, or else the last frame decoded."""
    if not recording.video:
        return None
    recording.seek_to(max(0, time_s), recording.video)
    frames = decode_frames(recording, recording.read_packets(recording.video))
    frame = None
    for offset_s, frame in islice(frames, MAX_DECODED_FRAMES):
        if offset_s > 0:
            return frame
    return frame
