"""Splits recognized text into timed sentences, using the pauses from voice activity detection."""

from itertools import pairwise

import numpy as np

from causalchapter.ingest.subtitles.cleaning import remove_sound_tags
from causalchapter.ingest.subtitles.sentences import split_sentences
from causalchapter.records.transcript import Unit

#: A sentence whose estimated start is within this distance of a pause starts at that pause.
MAX_SNAP_DISTANCE_S = 1.5


def align_sentences(text: str, spans: list[list[float]], language: str) -> list[Unit]:
    """Distributes `text` evenly over the speech `spans`, and then snaps sentence starts to the pauses."""
    text = " ".join(remove_sound_tags(text).split())
    if not any(map(str.isalnum, text)):
        return []
    span_starts, span_ends = np.array(spans).T
    span_offsets = np.concatenate([[0], np.cumsum(span_ends - span_starts)])  # In speech time, which excludes pauses.
    sentences = split_sentences([Unit(0, float(span_offsets[-1]), text)], language)

    sentence_starts = [0.0]
    for sentence in sentences[1:]:
        pause = span_offsets[np.abs(span_offsets - sentence.start_s).argmin()]
        is_near = abs(pause - sentence.start_s) <= MAX_SNAP_DISTANCE_S
        should_snap = is_near and sentence_starts[-1] < pause < span_offsets[-1]
        sentence_starts.append(pause if should_snap else max(sentence_starts[-1], sentence.start_s))

    def convert_to_media_time(speech_time_s: float, span_index: int) -> float:
        span_index = min(max(span_index, 0), len(spans) - 1)
        return round(float(span_starts[span_index] + speech_time_s - span_offsets[span_index]), 3)

    units = []
    for sentence, (start, end) in zip(sentences, pairwise([*sentence_starts, span_offsets[-1]]), strict=True):
        start_s = convert_to_media_time(start, int(span_offsets.searchsorted(start, "right")) - 1)
        end_s = convert_to_media_time(end, int(span_offsets.searchsorted(end, "left")) - 1)
        units.append(Unit(start_s, max(start_s, end_s), sentence.text))
    return units
