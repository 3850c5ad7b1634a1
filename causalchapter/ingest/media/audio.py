"""Decodes a recording's audio to mono samples, aligned with playback time."""

from collections.abc import Callable, Iterator
from itertools import chain

import av
import numpy as np

from causalchapter.ingest.media.container import Recording, decode_packet
from causalchapter.records.media import SAMPLE_RATE

#: A larger jump in the timestamps is a gap in the audio.
MAX_JITTER_S = 0.2
#: Channels with a higher correlation carry the same signal.
SAME_SIGNAL_CORRELATION = 0.9
#: A channel with a lower correlation is in opposite phase, and would cancel the others.
OPPOSITE_PHASE_CORRELATION = -0.5

#: Takes one channel's samples, and returns whether to use them.
type ChannelFilter = Callable[[np.ndarray], bool]


def read_audio_blocks(
    recording: Recording, block_size: int, channel_filter: ChannelFilter | None = None
) -> Iterator[np.ndarray]:
    """Yields blocks of `block_size` float samples, starting at time 0. The last block may be shorter.

    If a block's channels differ, only those that pass `channel_filter` are mixed, unless none does.
    """
    chunks: list[np.ndarray] = []
    buffered_count = 0
    for chunk in _decode_channels(recording, block_size):
        chunks.append(chunk)
        buffered_count += chunk.shape[1]
        while buffered_count >= block_size:
            samples = _concatenate_chunks(chunks)
            yield _downmix_to_mono(samples[:, :block_size], channel_filter)
            chunks = [samples[:, block_size:]]
            buffered_count -= block_size
    if buffered_count:
        yield _downmix_to_mono(_concatenate_chunks(chunks), channel_filter)


def _decode_channels(recording: Recording, silence_chunk_size: int) -> Iterator[np.ndarray]:
    """Yields [channels, samples] arrays at SAMPLE_RATE, with silence for each gap in the timestamps."""
    stream = recording.audio
    resampler = None
    resampler_format = None
    position_s = 0.0
    for packet in chain(recording.read_packets(stream), [None]):
        for frame in decode_packet(stream, packet):
            gap_s = 0 if frame.time is None else frame.time - recording.origin_s - position_s
            is_gap = gap_s > MAX_JITTER_S
            # The sample rate or channel layout may change within concatenated recordings.
            frame_format = (frame.sample_rate, frame.layout.name, frame.format.name)
            if is_gap or frame_format != resampler_format:
                yield from _resample_frame(resampler, None)
                resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE, frame_size=SAMPLE_RATE)
                resampler_format = frame_format
            if is_gap:
                yield from _generate_silence(round(gap_s * SAMPLE_RATE), silence_chunk_size)
                position_s += gap_s
            position_s += frame.samples / frame.sample_rate
            frame.pts = None
            yield from _resample_frame(resampler, frame)
    yield from _resample_frame(resampler, None)


def _generate_silence(sample_count: int, chunk_size: int) -> Iterator[np.ndarray]:
    for offset in range(0, sample_count, chunk_size):
        yield np.zeros((1, min(chunk_size, sample_count - offset)), np.float32)


def _resample_frame(resampler: av.AudioResampler | None, frame: av.AudioFrame | None) -> list[np.ndarray]:
    """A `frame` of None flushes the resampler."""
    frames = resampler.resample(frame) if resampler else []
    return [resampled.to_ndarray().reshape(resampled.samples, -1).T for resampled in frames]


def _concatenate_chunks(chunks: list[np.ndarray]) -> np.ndarray:
    """A chunk with fewer channels than the others repeats its own."""
    channel_indices = np.arange(max(map(len, chunks)))
    return np.concatenate([chunk[channel_indices % len(chunk)] for chunk in chunks], axis=1)


def _downmix_to_mono(channels: np.ndarray, channel_filter: ChannelFilter | None) -> np.ndarray:
    """Ignores the channel layout, which a multitrack recorder fills with microphones in any order."""
    channels = channels[channels.any(1)] if channels.any() else channels[:1]
    if channel_filter and np.abs(_correlate_with_loudest(channels)).min() < SAME_SIGNAL_CORRELATION:
        is_selected = list(map(channel_filter, channels))
        channels = channels[is_selected] if any(is_selected) else channels
    signs = np.where(_correlate_with_loudest(channels) < OPPOSITE_PHASE_CORRELATION, -1, 1).astype(np.float32)
    return signs @ channels / len(channels)


def _correlate_with_loudest(channels: np.ndarray) -> np.ndarray:
    if len(channels) == 1:
        return np.ones(1)
    norms = np.sqrt(np.einsum("ij,ij->i", channels, channels))
    return channels @ channels[norms.argmax()] / (norms * norms.max() + 1e-12)
