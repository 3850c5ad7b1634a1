"""Removes the subtitles that a speech recognizer hallucinated during silence, noise or music.

Such text is repetitive or sparse. Only where the text is like that is the audio scanned for speech, so most
recordings are not decoded, and real subtitles survive a dead microphone.
"""

from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise

from causalchapter.records.media import Interval, MediaProbe
from causalchapter.records.transcript import Track, Unit
from causalchapter.text.timestamps import format_hms
from causalchapter.text.words import split_words

WINDOW_S = 60.0
#: Speech of 140 words a minute has about two distinct bigrams a second.
MAX_BIGRAMS_PER_SECOND = 1.5
#: A shorter interval without speech may be due to subtitles that are out of sync.
MIN_SPEECHLESS_S = 30.0
#: Intervals are merged across shorter gaps, which would save little decoding.
MIN_SCAN_GAP_S = 70.0
#: A real sentence may start this long after voice detection has ended.
TOLERANCE_S = 1.0


def select_scan_intervals(tracks: list[Track], duration_s: float) -> list[Interval]:
    """The sorted, disjoint intervals in which the text may be hallucinated. Translations are assumed to share them."""
    units = [unit for track in tracks[:1] for unit in track.units if unit.start_s < duration_s]
    intervals: list[Interval] = []
    start_s = units[0].start_s if units else duration_s
    while units and start_s < units[-1].end_s:
        window = _select_units(units, start_s, start_s + WINDOW_S)
        if window and _is_repetitive_or_sparse(window):
            scan_start_s = max(0, window[0].start_s - WINDOW_S / 2)
            if intervals and scan_start_s - intervals[-1][1] < MIN_SCAN_GAP_S:
                scan_start_s, _ = intervals.pop()
            intervals.append((scan_start_s, min(duration_s, start_s + 1.5 * WINDOW_S)))
        start_s += WINDOW_S / 2
    return intervals


def find_speechless_intervals(scanned: Interval, speech_spans: list[Interval]) -> list[Interval]:
    """The long gaps between the sorted `speech_spans`, within `scanned`."""
    start_s, end_s = scanned
    gaps = pairwise([(start_s, start_s), *(span for span in speech_spans if span[0] < end_s), (end_s, end_s)])
    return [(before[1], after[0]) for before, after in gaps if after[0] - before[1] >= MIN_SPEECHLESS_S]


def remove_hallucinations(track: Track, probe: MediaProbe, has_speech: bool) -> tuple[Track, list[str]]:
    """Returns the track, and any warning. If a recording has no speech at all, it is the audio that is at fault."""
    if not has_speech and probe.speechless_intervals == probe.scanned_intervals:
        return track, []
    runs = [_select_units(track.units, start_s + TOLERANCE_S, end_s) for start_s, end_s in probe.speechless_intervals]
    # A sentence that ends after the interval has speech.
    runs = [
        [unit for unit in run if min(unit.end_s, probe.duration_s) <= end_s + TOLERANCE_S]
        for run, (_, end_s) in zip(runs, probe.speechless_intervals, strict=True)
    ]
    runs = [run for run in runs if run and _is_repetitive_or_sparse(run)]
    removed_units = {unit for run in runs for unit in run}
    units = [unit for unit in track.units if unit not in removed_units]
    if not (removed_units and units):
        return track, []
    times = ", ".join(f"{format_hms(run[0].start_s)} to {format_hms(run[-1].end_s)}" for run in runs)
    return replace(track, units=units), [f"{track.name} has text where nobody speaks, which was left out: {times}"]


def _select_units(units: list[Unit], start_s: float, end_s: float) -> list[Unit]:
    """The `units` that start in the interval."""
    start_index, end_index = (bisect_left(units, time_s, key=lambda unit: unit.start_s) for time_s in (start_s, end_s))
    return units[start_index:end_index]


def _is_repetitive_or_sparse(units: list[Unit]) -> bool:
    bigrams = set(pairwise(split_words(" ".join(unit.text for unit in units).casefold())))
    return len(bigrams) < MAX_BIGRAMS_PER_SECOND * (units[-1].end_s - units[0].start_s)
