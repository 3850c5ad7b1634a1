"""Selects the audio track that has the speech. A screen recorder's default track is often the desktop's sound."""

from contextlib import suppress
from itertools import islice
from typing import Any

import av

from causalchapter.errors import InputError
from causalchapter.ingest.media.audio import read_audio_blocks
from causalchapter.ingest.media.container import Recording, open_binary, open_recording
from causalchapter.ingest.speech.silero import FRAME_SAMPLES, count_speech_frames
from causalchapter.ingest.speech.vad import has_speech
from causalchapter.records.media import SAMPLE_RATE

SAMPLE_COUNT = 12
SAMPLE_DURATION_S = 10
#: Another track needs this many times the speech of the default, so that a dub or a description does not replace it.
MIN_SPEECH_RATIO = 2


def select_speech_track(recording: Recording, duration_s: float) -> Any:
    """Returns one of the audio streams of `recording`, whose position does not change."""
    streams = [stream for stream in recording.container.streams.audio if stream.cctx]
    if len(streams) < 2:
        return streams[0] if streams else recording.audio
    sample_times = range(0, int(duration_s) + 1, max(SAMPLE_DURATION_S, int(duration_s / SAMPLE_COUNT) + 1))
    sampled_s = min(duration_s, len(sample_times) * SAMPLE_DURATION_S)
    threshold_s = MIN_SPEECH_RATIO * _measure_speech(recording, recording.audio.index, sample_times)
    if threshold_s >= sampled_s:
        return recording.audio
    speech_durations = {
        stream: threshold_s if stream is recording.audio else _measure_speech(recording, stream.index, sample_times)
        for stream in streams
    }
    return max(streams, key=lambda stream: (speech_durations[stream], stream is recording.audio))


def _measure_speech(original: Recording, stream_index: int, sample_times: range) -> float:
    """The seconds of speech in the samples."""
    frame_count = 0
    with open_binary(original.file) as file, open_recording(file) as recording:
        recording.audio = recording.container.streams[stream_index]
        for time_s in sample_times:
            with suppress(InputError, av.FFmpegError):
                recording.seek_to(time_s, recording.audio)
                blocks = islice(read_audio_blocks(recording, SAMPLE_DURATION_S * SAMPLE_RATE, has_speech), 1)
                frame_count += sum(map(count_speech_frames, blocks))
    return frame_count * FRAME_SAMPLES / SAMPLE_RATE
