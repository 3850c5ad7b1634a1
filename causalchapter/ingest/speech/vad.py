"""Detects the speech in a recording, and packs it into clips for Whisper."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from causalchapter.ingest.media.audio import read_audio_blocks
from causalchapter.ingest.media.container import Recording
from causalchapter.ingest.speech.silero import FRAME_SAMPLES, SPEECH_THRESHOLD, SpeechScorer, count_speech_frames
from causalchapter.records.media import SAMPLE_RATE, AudioClip, Interval

BLOCK_FRAMES = 1024
MAX_CLIP_FRAMES = 920
#: One minute.
MAX_CLIP_PAUSE_FRAMES = 1875
MIN_SPEECH_FRAMES = 6
MIN_PAUSE_FRAMES = 4
PADDING_FRAMES = 5
#: Speech is a run of frames above SILENCE_THRESHOLD, of which at least one is above SPEECH_THRESHOLD.
SILENCE_THRESHOLD = 0.35

#: The speech between two pauses: the index of its first frame, and its [frames, FRAME_SAMPLES] samples.
type Segment = tuple[int, np.ndarray]


def has_speech(samples: np.ndarray) -> bool:
    return count_speech_frames(samples) >= MIN_SPEECH_FRAMES


def extract_speech_clips(
    recording: Recording, offset_s: float = 0, max_blocks: int | None = None
) -> Iterator[AudioClip]:
    """Reads the whole recording, or its first `max_blocks` blocks of 33 s. `offset_s` is added to the times."""
    for segments in _pack_segments(_iterate_speech_segments(recording, max_blocks)):
        frame_spans = np.array([[start, start + len(frames)] for start, frames in segments])
        spans_s = (frame_spans * FRAME_SAMPLES / SAMPLE_RATE + offset_s).clip(min=0)
        samples = np.concatenate([frames for _, frames in segments])
        pcm = (samples.clip(-1, 1) * 32767).astype(np.int16).tobytes()
        yield AudioClip(spans_s.tolist(), pcm)


def _pack_segments(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    """A clip ends at a long pause, so that no sentence spans a break."""
    clip: list[Segment] = []
    frame_count = end = 0
    for start, frames in segments:
        if clip and (frame_count + len(frames) > MAX_CLIP_FRAMES or start - end > MAX_CLIP_PAUSE_FRAMES):
            yield clip
            clip, frame_count = [], 0
        clip.append((start, frames))
        frame_count += len(frames)
        end = start + len(frames)
    if clip:
        yield clip


def detect_speech(recording: Recording, start_s: float, end_s: float) -> list[Interval]:
    """The spans of speech from the current position, which is `start_s`, until at least `end_s`."""
    frame_s = FRAME_SAMPLES / SAMPLE_RATE
    segments = _iterate_speech_segments(recording, math.ceil(max(0, end_s - start_s) / frame_s / BLOCK_FRAMES))
    return [(start_s + index * frame_s, start_s + (index + len(frames)) * frame_s) for index, frames in segments]


def _iterate_speech_segments(recording: Recording, max_blocks: int | None) -> Iterator[Segment]:
    frames = np.zeros((0, FRAME_SAMPLES), np.float32)
    probabilities = np.zeros(0, np.float32)
    buffer_offset = 0
    for block_frames, block_probabilities in _iterate_scored_blocks(recording, max_blocks):
        frames = np.concatenate([frames, block_frames])
        probabilities = np.concatenate([probabilities, block_probabilities])
        # A span that ends near the end of the buffer may continue in the next block, if there is one.
        margin = MIN_PAUSE_FRAMES + 2 * PADDING_FRAMES if len(block_probabilities) else -1
        end_limit = len(probabilities) - margin
        consumed_count = max(0, end_limit)
        for start, end in find_speech_spans(probabilities):
            if end >= end_limit:
                consumed_count = min(consumed_count, start)
                break
            yield buffer_offset + start, frames[start:end]
        frames = frames[consumed_count:]
        probabilities = probabilities[consumed_count:]
        buffer_offset += consumed_count


def _iterate_scored_blocks(recording: Recording, max_blocks: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of frames, with each frame's speech probability. An empty block marks the end."""
    blocks = read_audio_blocks(recording, BLOCK_FRAMES * FRAME_SAMPLES, has_speech)
    yield from map(SpeechScorer().score_block, islice(blocks, max_blocks))
    yield np.zeros((0, FRAME_SAMPLES), np.float32), np.zeros(0, np.float32)


def find_speech_spans(probabilities: np.ndarray) -> Iterator[tuple[int, int]]:
    """The padded (start, end) frame indices of the speech. No span is longer than MAX_CLIP_FRAMES."""
    runs = _find_speech_runs(probabilities)
    for index, (start, end) in enumerate(runs):
        # Padding extends at most to the middle of a pause.
        min_start = (runs[index - 1][1] + start) // 2 if index else 0
        max_end = (end + runs[index + 1][0]) // 2 if index + 1 < len(runs) else len(probabilities)
        start = max(start - PADDING_FRAMES, min_start)
        end = min(end + PADDING_FRAMES, max_end)
        while end - start > MAX_CLIP_FRAMES:
            search_start = start + MAX_CLIP_FRAMES // 2
            split_index = search_start + int(probabilities[search_start : start + MAX_CLIP_FRAMES].argmin())
            yield start, split_index
            start = split_index
        yield start, end


def _find_speech_runs(probabilities: np.ndarray) -> list[list[int]]:
    """The unpadded [start, end] frame indices of the speech, merged across pauses shorter than MIN_PAUSE_FRAMES."""
    transitions = np.flatnonzero(np.diff(probabilities > SILENCE_THRESHOLD, prepend=False, append=False))
    runs: list[list[int]] = []
    for start, end in transitions.reshape(-1, 2).tolist():
        if runs and start - runs[-1][1] < MIN_PAUSE_FRAMES:
            runs[-1][1] = end
        else:
            runs.append([start, end])
    return [
        [start, end]
        for start, end in runs
        if end - start >= MIN_SPEECH_FRAMES and probabilities[start:end].max() > SPEECH_THRESHOLD
    ]
