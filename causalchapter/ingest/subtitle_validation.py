"""Validates subtitles against the recording's duration, and against speech recognized in a few samples of it."""

from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise

from causalchapter.records.transcript import Track, Unit
from causalchapter.text.words import split_words

#: Recognized words are searched for in the subtitles this far before and after their time.
SEARCH_RADIUS_S = 45.0
#: Matching subtitles contain most of the confidently recognized bigrams; unrelated ones contain under a tenth.
MIN_MATCH_FRACTION = 0.15
#: With fewer recognized bigrams, the comparison is inconclusive.
MIN_BIGRAM_COUNT = 20
#: An interval without subtitles is a gap if it lasts this long, or a third of the recording (at least 20 s).
MIN_GAP_S = 180.0


def remove_timecode_offset(track: Track, duration_s: float) -> Track:
    """Broadcast timecode starts at a whole hour, usually 01:00:00 or 10:00:00."""
    offset_s = track.units[0].start_s // 3600 * 3600
    exceeds_recording = track.end_s > duration_s + 600
    fits_without_offset = track.end_s - offset_s <= duration_s + 5
    if not (offset_s and exceeds_recording and fits_without_offset):
        return track
    units = [replace(unit, start_s=unit.start_s - offset_s, end_s=unit.end_s - offset_s) for unit in track.units]
    return replace(track, units=units, end_s=track.end_s - offset_s)


def find_gaps(track: Track, duration_s: float) -> list[tuple[float, float]]:
    """Returns the (start_s, end_s) of the long intervals without subtitles, longest first."""
    units = [unit for unit in track.units if unit.start_s < duration_s]
    gap_starts = [0.0, *(unit.end_s for unit in units)]
    gap_ends = [*(unit.start_s for unit in units), duration_s]
    min_gap_s = min(MIN_GAP_S, max(20, duration_s / 3))
    gaps = [
        (start_s, end_s) for start_s, end_s in zip(gap_starts, gap_ends, strict=True) if end_s - start_s >= min_gap_s
    ]
    return sorted(gaps, key=lambda gap: gap[1] - gap[0], reverse=True)


def select_sample_times(track: Track, duration_s: float) -> list[float]:
    """Returns up to two times that the subtitles cover, and one in each of their two longest gaps."""
    starts = [unit.start_s for unit in track.units if unit.start_s < duration_s] or [0.0]
    if starts[-1] - starts[0] > 180:
        # The opening and the closing often have music.
        covered_times = {starts[len(starts) // 3], starts[2 * len(starts) // 3]}
    else:
        covered_times = {starts[0]}
    gap_times = {start_s + (end_s - start_s) / 3 for start_s, end_s in find_gaps(track, duration_s)[:2]}
    return sorted(round(time_s, 1) for time_s in covered_times | gap_times)


def select_units_in_gaps(units: list[Unit], track: Track, duration_s: float) -> list[Unit]:
    """Returns the `units` whose midpoint is in a gap of `track`."""
    gaps = find_gaps(track, duration_s)
    return [unit for unit in units if any(start_s < (unit.start_s + unit.end_s) / 2 < end_s for start_s, end_s in gaps)]


def has_enough_words(units: list[Unit]) -> bool:
    return sum(len(_extract_bigrams([unit])) for unit in units) >= MIN_BIGRAM_COUNT


def is_consistent_with_speech(track: Track, recognized: list[Unit], duration_s: float) -> bool | None:
    """Returns None if too few words were recognized outside the gaps of `track`."""
    units_in_gaps = select_units_in_gaps(recognized, track, duration_s)
    covered_units = [unit for unit in recognized if unit not in units_in_gaps]
    if not has_enough_words(covered_units):
        return None
    match_count = 0
    bigram_count = 0
    for unit in covered_units:
        subtitle_bigrams = set(_extract_bigrams(_select_nearby_units(track, unit)))
        recognized_bigrams = _extract_bigrams([unit])
        match_count += sum(bigram in subtitle_bigrams for bigram in recognized_bigrams)
        bigram_count += len(recognized_bigrams)
    return match_count >= MIN_MATCH_FRACTION * bigram_count


def _select_nearby_units(track: Track, recognized: Unit) -> list[Unit]:
    start_index = bisect_left(track.units, recognized.start_s - SEARCH_RADIUS_S, key=lambda unit: unit.start_s)
    end_index = bisect_left(track.units, recognized.end_s + SEARCH_RADIUS_S, key=lambda unit: unit.start_s)
    return track.units[max(0, start_index - 1) : end_index]


def _extract_bigrams(units: list[Unit]) -> list[tuple[str, str]]:
    text = " ".join(unit.text for unit in units)
    return list(pairwise(split_words(text.casefold())))
