"""Maps an edit's times from one version of a recording to another, by the words that both transcripts have."""

from bisect import bisect_left
from collections import Counter
from statistics import median
from typing import NamedTuple

from causalchapter.records.chapter import ChapterMarker
from causalchapter.records.transcript import Transcript, Unit
from causalchapter.text.words import split_words

NGRAM_SIZE = 3
#: Two transcripts are versions of one lecture, and a chapter survives, if this fraction of its n-grams is shared.
MIN_SHARED_FRACTION = 0.25
#: Without any speech to compare, the shorter duration must be this fraction of the longer.
MIN_DURATION_RATIO = 0.8
#: A marker's offset is the median of this many anchors after it.
ANCHORS_PER_MARKER = 5
#: If a chapter's first anchor comes this long after its first words, its opening was cut.
MAX_ANCHOR_DELAY_S = 10.0
#: A marker at a sentence's start moves to a sentence's start that is at most this far from its estimate.
SNAP_S = 2.0


class Anchor(NamedTuple):
    """The times of an n-gram that occurs once in each transcript."""

    old_s: float
    new_s: float


def align_markers(markers: list[ChapterMarker], old: Transcript, new: Transcript) -> list[ChapterMarker]:
    """The markers on the timeline of `new`, without those whose chapters were cut. Empty for another lecture."""
    old_times = _index_unique_ngrams(old.units)
    new_times = _index_unique_ngrams(new.units)
    if not (old_times or new_times):
        is_similar = min(old.duration_s, new.duration_s) >= MIN_DURATION_RATIO * max(old.duration_s, new.duration_s)
        return markers if is_similar else []
    anchors = sorted(Anchor(old_times[ngram], new_times[ngram]) for ngram in old_times.keys() & new_times.keys())
    if not anchors or len(anchors) < MIN_SHARED_FRACTION * min(len(old_times), len(new_times)):
        return []

    sorted_times = sorted(old_times.values())
    ends = [*(marker.start_s for marker in markers[1:]), float("inf")]
    aligned = []
    for marker, end_s in zip(markers, ends, strict=True):
        chapter_times = sorted_times[bisect_left(sorted_times, marker.start_s) : bisect_left(sorted_times, end_s)]
        first_index = bisect_left(anchors, (marker.start_s,))
        chapter_anchors = anchors[first_index : bisect_left(anchors, (end_s,))]
        if not chapter_times:  # Nothing is said in it, so it moves with the speech before it.
            start_s = _shift_time(marker.start_s, [anchors[max(0, first_index - 1)]], old, new)
        elif len(chapter_anchors) < min(MIN_SHARED_FRACTION * len(chapter_times), 2 * ANCHORS_PER_MARKER):
            continue
        elif chapter_anchors[0].old_s - chapter_times[0] > MAX_ANCHOR_DELAY_S:
            start_s = max(unit.start_s for unit in new.units if unit.start_s <= chapter_anchors[0].new_s)
        else:
            start_s = _shift_time(marker.start_s, chapter_anchors[:ANCHORS_PER_MARKER], old, new)
        aligned.append(ChapterMarker(round(max(0.0, start_s), 3), marker.title))
    return sorted(aligned, key=lambda marker: marker.start_s)


def _index_unique_ngrams(units: list[Unit]) -> dict[tuple[str, ...], float]:
    """The time of each n-gram that occurs once. A sentence's words are spread evenly over it."""
    words = []
    times = []
    for unit in units:
        unit_words = split_words(unit.text.casefold())
        words += unit_words
        times += [
            unit.start_s + (unit.end_s - unit.start_s) * index / len(unit_words) for index in range(len(unit_words))
        ]
    ngrams = [tuple(words[index : index + NGRAM_SIZE]) for index in range(len(words) - NGRAM_SIZE + 1)]
    counts = Counter(ngrams)
    return {ngram: time_s for ngram, time_s in zip(ngrams, times, strict=False) if counts[ngram] == 1}


def _shift_time(time_s: float, anchors: list[Anchor], old: Transcript, new: Transcript) -> float:
    estimate_s = time_s + median(anchor.new_s - anchor.old_s for anchor in anchors)
    nearest_s = min((unit.start_s for unit in new.units), key=lambda start_s: abs(start_s - estimate_s))
    starts_sentence = any(abs(unit.start_s - time_s) < 0.01 for unit in old.units)
    return nearest_s if starts_sentence and abs(nearest_s - estimate_s) <= SNAP_S else estimate_s
