"""Estimates the tokens that a run would send to an LLM server."""

import random
from contextlib import suppress

from causalchapter.errors import InputError
from causalchapter.ingest.subtitle_loading import load_tracks
from causalchapter.llm.completion import estimate_tokens
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.store.filesystem import ReadableFileSystem

#: The subtitles of at most this many lectures are parsed. The rest are extrapolated from their sizes.
MAX_SAMPLE_SIZE = 30
#: Of a transcript by `estimate_tokens`, at a lecturer's usual pace.
TOKENS_PER_HOUR = 12000
#: The line numbers and the instructions add to the transcript. `estimate_tokens` is high by about the former.
TOKENS_PER_REQUEST = 400


def estimate_sent_tokens(filesystem: ReadableFileSystem, lectures: list[LectureFiles], speech_hours: float) -> int:
    """`speech_hours` is the duration of the `lectures` that have no subtitles."""
    usable = [lecture for lecture in lectures if not lecture.error]
    subtitled = [lecture for lecture in usable if lecture.subtitles]
    sample = random.Random(0).sample(subtitled, min(len(subtitled), MAX_SAMPLE_SIZE))
    sample_tokens = sum(_count_transcript_tokens(filesystem, lecture) for lecture in sample)
    subtitle_tokens = sample_tokens * _sum_sizes(subtitled) / max(1, _sum_sizes(sample))
    return round(subtitle_tokens + speech_hours * TOKENS_PER_HOUR + len(usable) * TOKENS_PER_REQUEST)


def _count_transcript_tokens(filesystem: ReadableFileSystem, lecture: LectureFiles) -> int:
    with suppress(InputError):
        for track in load_tracks(filesystem, lecture, None)[0][:1]:
            return estimate_tokens(" ".join(unit.text for unit in track.units))
    return 0


def _sum_sizes(lectures: list[LectureFiles]) -> int:
    return sum(lecture.subtitles[0].entry.size for lecture in lectures)
