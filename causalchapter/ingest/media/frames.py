"""Samples a recording's video frames while decoding as few as possible."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Protocol

import av

from causalchapter.ingest.media.container import Recording, decode_packet

#: A keyframe less than this after the previous sample is dropped.
MIN_INTERVAL_S = 2.0
#: A longer group of pictures (GOP) is decoded and sampled every FILL_INTERVAL_S. Encoders default to 250 frames.
MAX_GOP_DURATION_S = 12.0
FILL_INTERVAL_S = 5.0
#: While the slide does not change, an inter frame is smaller than this fraction of the keyframe's size.
MAX_INTER_FRAME_FRACTION = 0.03
#: The sizes of two keyframes of the same slide differ by less than this fraction.
KEYFRAME_SIZE_TOLERANCE = 0.01
#: A keyframe this long after the previous sample is decoded even if the video appears static.
MAX_SKIP_S = 29.0
#: The number of packets read between two checks of a GOP's duration.
PACKET_BATCH_SIZE = 16
TIME_EPSILON_S = 1e-3

type TimedFrame = tuple[float, av.VideoFrame]


def sample_every_second(recording: Recording) -> Iterator[TimedFrame]:
    """The paper's sampling, which requires decoding every frame."""
    frames = decode_frames(recording, recording.read_packets(recording.video))
    return (next(group) for _, group in groupby(frames, key=lambda timed_frame: int(timed_frame[0])))


def sample_uniformly(recording: Recording, duration_s: float, count: int) -> Iterator[TimedFrame]:
    """Yields the first frame in each of `count` equal intervals. Only GOPs that reach a new interval are decoded."""
    interval_s = duration_s / count
    interval_index = 0
    for gop in _read_gops(recording):
        packets = list(gop)
        gop_end_s = max(recording.get_packet_time(packet) or 0 for packet in packets)
        if gop_end_s + TIME_EPSILON_S < interval_index * interval_s:
            continue
        for time_s, frame in decode_frames(recording, packets):
            if interval_index < count and time_s + TIME_EPSILON_S >= interval_index * interval_s:
                interval_index = int((time_s + TIME_EPSILON_S) / interval_s) + 1
                yield time_s, frame


class FrameObserver(Protocol):
    #: Whether the last sampled frame showed no change.
    is_static: bool

    def is_new_frame(self, frame: av.VideoFrame) -> bool: ...


def sample_keyframes(recording: Recording, observer: FrameObserver | None = None) -> Iterator[TimedFrame]:
    """Yields keyframes, and additional frames within long GOPs.

    While `observer.is_static`, keyframes that appear to repeat the last decoded one are skipped without decoding.
    """
    last_sample_s = -MAX_GOP_DURATION_S
    repeat_detector = RepeatDetector()
    for gop in _read_gops(recording):
        keyframe = next(gop)
        start_s = recording.get_packet_time(keyframe) or 0
        inter_packets, is_long = _buffer_inter_packets(recording, gop, start_s)
        elapsed_s = start_s - last_sample_s
        if not is_long and observer and observer.is_static and repeat_detector.is_repeat(keyframe.size, elapsed_s):
            repeat_detector.skip_keyframe(start_s, keyframe)
        elif is_long or elapsed_s >= MIN_INTERVAL_S:
            frames: Iterable[TimedFrame]
            if is_long:  # Only a long GOP is decoded beyond its keyframe.
                frames = decode_frames(recording, chain([keyframe], inter_packets, gop))
            else:
                frames = list(decode_frames(recording, [keyframe]))

            # If this keyframe shows a new slide, a skipped keyframe of the same size may already have shown it.
            skipped_keyframes = repeat_detector.reset_reference(keyframe.size)
            if observer and skipped_keyframes and (is_long or all(observer.is_new_frame(frame) for _, frame in frames)):
                for skipped_keyframe in skipped_keyframes:
                    yield from decode_frames(recording, [skipped_keyframe])

            min_interval_s = MIN_INTERVAL_S
            for time_s, frame in frames:
                if time_s - last_sample_s >= min_interval_s:
                    last_sample_s = time_s
                    min_interval_s = FILL_INTERVAL_S
                    yield time_s, frame
        repeat_detector.observe_inter_frames([] if is_long else [packet.size for packet in inter_packets])


def _buffer_inter_packets(
    recording: Recording, gop: Iterator[av.Packet], start_s: float
) -> tuple[list[av.Packet], bool]:
    """Reads `gop` until it ends or exceeds MAX_GOP_DURATION_S. Returns the packets, and whether it exceeds that."""
    packets: list[av.Packet] = []
    while batch := list(islice(gop, PACKET_BATCH_SIZE)):
        packets += batch
        if (recording.get_packet_time(batch[-1]) or 0) - start_s > MAX_GOP_DURATION_S:
            return packets, True
    return packets, False


class RepeatDetector:
    """Infers from packet sizes, without decoding, that a keyframe repeats the reference: the last decoded keyframe.

    A slide change causes a large inter frame, an early keyframe, or a keyframe of a different size.
    """

    def __init__(self) -> None:
        self._reference_size = 0
        self._is_static = False
        self._inter_frame_count = 0
        self._skipped_keyframes: list[av.Packet] = []
        self._last_skipped_s = -MAX_GOP_DURATION_S

    def reset_reference(self, keyframe_size: int) -> list[av.Packet]:
        """Returns the keyframes skipped since the previous reference whose size is close to `keyframe_size`."""
        similar_keyframes = [
            packet for packet in self._skipped_keyframes if _is_similar_size(packet.size, keyframe_size)
        ]
        self._reference_size = keyframe_size
        self._is_static = True
        self._skipped_keyframes = []
        return similar_keyframes

    def skip_keyframe(self, time_s: float, keyframe: av.Packet) -> None:
        if time_s - self._last_skipped_s >= MIN_INTERVAL_S:
            self._skipped_keyframes.append(keyframe)
            self._last_skipped_s = time_s

    def observe_inter_frames(self, sizes: list[int]) -> None:
        """`sizes` are those of the packets after one GOP's keyframe."""
        is_regular_gop = len(sizes) > 0 and len(sizes) == self._inter_frame_count
        self._is_static &= is_regular_gop and max(sizes) < MAX_INTER_FRAME_FRACTION * self._reference_size
        self._inter_frame_count = len(sizes)

    def is_repeat(self, keyframe_size: int, elapsed_s: float) -> bool:
        return self._is_static and elapsed_s < MAX_SKIP_S and _is_similar_size(self._reference_size, keyframe_size)


def _is_similar_size(size: int, keyframe_size: int) -> bool:
    return abs(size - keyframe_size) < KEYFRAME_SIZE_TOLERANCE * keyframe_size


def _read_gops(recording: Recording) -> Iterator[Iterator[av.Packet]]:
    """Lazily groups the video packets, starting a new group at each keyframe."""
    keyframe_count = 0

    def count_keyframes(packet: av.Packet) -> int:
        nonlocal keyframe_count
        keyframe_count += packet.is_keyframe
        return keyframe_count

    return (gop for _, gop in groupby(recording.read_packets(recording.video), key=count_keyframes))


def decode_frames(recording: Recording, packets: Iterable[av.Packet]) -> Iterator[TimedFrame]:
    stream = recording.video
    assert stream is not None and stream.time_base is not None
    time_s = 0.0
    for packet in chain(packets, [None]):
        for frame in decode_packet(stream, packet):
            if frame.pts is not None:
                time_s = float(frame.pts * stream.time_base) - recording.origin_s
            elif packet is not None:
                time_s = recording.get_packet_time(packet) or time_s
            yield max(0, time_s), frame
    stream.cctx.flush_buffers()
