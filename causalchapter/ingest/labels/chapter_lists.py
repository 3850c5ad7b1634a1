"""Parses lists of times and titles: whole files of them, and the list within a video's description."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from causalchapter.errors import InputError
from causalchapter.ingest.labels.label import Label, make_label
from causalchapter.text.timestamps import TIMESTAMP_PATTERN, parse_timestamp

SEPARATOR_PATTERN = r"[-–—:|•*·,;]"
TITLE_PADDING = "-–—:|•*· \t"
TIME_PATTERN = rf"[\[(]?(?P<time>{TIMESTAMP_PATTERN})(?![\d:]?\d)[\])]?"
END_TIME_PATTERN = rf"\s*(?:[-–—~→,\t]|--?>|to)\s*[\[(]?{TIMESTAMP_PATTERN}[\])]?"
TITLE_PATTERN = rf"\.?(?:\s*{SEPARATOR_PATTERN}(?=\s|\D|$))?\s*(?P<title>.*)"
#: "2 - ", "#2 " and "Part 2: ". Unless a title follows the time, this text is itself the title.
ORDINAL_PATTERN = r"\W{0,3}(?:[^\W\d]+\.? )?\d{1,3}(?:\.\d+)?[^\w(\[]{0,3}\s(?=.*[^\W\d])"
#: "1. 0:00 - 4:10 Title" and "(0:00) Title".
TIME_FIRST_PATTERN = re.compile(
    rf"(?:[^\w\[(]{{0,6}}|\d+[.)]\s*|{ORDINAL_PATTERN}){TIME_PATTERN}(?:{END_TIME_PATTERN})?{TITLE_PATTERN}"
)
#: "Title - 0:00".
TIME_LAST_PATTERN = re.compile(rf"(?P<title>.*\S)\s+{TIME_PATTERN}")
#: Audacity's labels: the start and the end in seconds, and the title.
SECONDS_PATTERN = re.compile(r"(?P<time>\d{1,7}[.,]\d+)\t\d+[.,]\d+(?:\t|$)(?P<title>.*)")
#: The positions at which a line with several entries may be split, in order of preference, and the fewest entries that
#: each must give. Whitespace alone needs 3, because a title such as "John 3:16 explained" would give 2.
ENTRY_SPLITS = (
    (re.compile(rf"(?:\s[-–—]\s|[/|•·,;\t]+)\s?(?=[\[(]?{TIMESTAMP_PATTERN})"), 2),
    (re.compile(r"(?<=:\d\d)[\])]?\s?[/|•·,;]\s"), 2),
    (re.compile(rf"\s(?=[\[(]?{TIMESTAMP_PATTERN})"), 3),
)
#: "10:15 am", "10:15-11:45 CET", and a sentence that ends with "at 10:15".
TIME_OF_DAY_PATTERN = re.compile(
    r":\d\d ?(?:[ap]\.m\.|(?:[ap]m|[AP]M|Uhr|UTC|GMT|CES?T|[ECMP][SD]T)\b)"
    r"|\b(?:at|from|until|till|to|by|um|à|las) \d\d?:\d\d$"
)
#: YouTube reads the timed lines below this heading as corrections.
CORRECTIONS_HEADING_PATTERN = re.compile(r"\s*corrections?:\s*", re.IGNORECASE)
#: 07:00 to 24:00, when hours and minutes are parsed as minutes and seconds.
DAYTIME_RANGE_S = (7 * 60, 24 * 60)
MAX_LINE_LENGTH = 1000


@dataclass(frozen=True)
class _TimedLine:
    label: Label
    text: str
    index: int
    is_time_first: bool

    @property
    def is_delimited(self) -> bool:
        """False if only a space precedes a final time, as in a sentence."""
        return self.is_time_first or not re.search(rf"\w {TIMESTAMP_PATTERN}$", self.text)

    @property
    def has_time_of_day(self) -> bool:
        return bool(TIME_OF_DAY_PATTERN.search(self.text))


def parse_chapter_list(lines: list[str]) -> list[Label]:
    """Parses one `H:MM:SS Title` per line. A heading may precede the list."""
    timed_lines: list[_TimedLine] = []
    for index, line in enumerate(lines):
        if timed_line := _parse_line(line, index):
            timed_lines.append(timed_line)
        elif any(map(str.isalnum, line)) and not line.startswith("#"):
            is_heading = not timed_lines and not line.strip()[0].isdigit()
            if not is_heading:
                raise InputError(f"line {index + 1}: expected 'H:MM:SS Title', found {line.strip()[:80]!r}")
    if not timed_lines:
        raise InputError("line 1: no chapters; expected lines of 'H:MM:SS Title'")
    return _extract_labels(timed_lines)


def parse_description(lines: list[str]) -> list[Label]:
    """Returns the longest list of chapters in free text, preferring one that starts at 0:00."""
    timed_lines = [timed_line for index, line in enumerate(lines) if (timed_line := _parse_line(line, index))]
    # A note that ends with a time, such as "Read John 3:16", is no entry of a list whose times are delimited.
    delimited_lines = [line for line in timed_lines if line.is_delimited]
    is_mostly_delimited = 2 * len(delimited_lines) > len(timed_lines)
    runs = [] if is_mostly_delimited else list(_split_runs(timed_lines, lines))
    runs += _split_runs(delimited_lines, lines)
    candidates = [_extract_labels(run) for run in runs if not _is_schedule(run)]
    chapter_lists = [labels for labels in candidates if len(labels) > 1]
    return max(chapter_lists, key=lambda labels: (labels[0].start_s == 0, len(labels)), default=[])


def _parse_line(line: str, index: int) -> _TimedLine | None:
    text = re.sub(r"\s+", lambda match: "\t" if "\t" in match[0] else " ", line.strip()[:MAX_LINE_LENGTH])
    if match := TIME_FIRST_PATTERN.fullmatch(text) or SECONDS_PATTERN.fullmatch(text):
        title = match["title"]
    elif match := TIME_LAST_PATTERN.fullmatch(text):
        title = match["title"].strip(TITLE_PADDING)
    else:
        return None
    label = make_label(parse_timestamp(match["time"]), title, f"line {index + 1}")
    return _TimedLine(label, text, index, is_time_first=match.re is not TIME_LAST_PATTERN)


def _split_runs(timed_lines: list[_TimedLine], lines: list[str]) -> Iterator[list[_TimedLine]]:
    """Yields the groups of `timed_lines` that form one list. Any number of notes may follow an entry."""
    run = timed_lines[:1]
    max_note_count = 0
    for line_index, (previous, line) in enumerate(pairwise(timed_lines), 1):
        gap = lines[previous.index + 1 : line.index]
        note_count = sum(bool(text.strip()) for text in gap)
        is_last = line_index + 1 == len(timed_lines) or timed_lines[line_index + 1].label.start_s < line.label.start_s
        # In a new paragraph, a line continues the list only if it resembles the entries so far.
        is_new_paragraph = bool(gap) and not gap[0].strip()
        has_other_style = (line.is_time_first, line.is_delimited) != (previous.is_time_first, previous.is_delimited)
        is_dissimilar = (
            (line.has_time_of_day and not previous.has_time_of_day)
            or (has_other_style and note_count > 0)
            or (is_last and note_count > max_note_count + 1)
        )
        if (
            line.label.start_s == 0
            or (note_count > 0 and line.label.start_s <= previous.label.start_s)
            or (is_new_paragraph and is_dissimilar)
            or any(map(CORRECTIONS_HEADING_PATTERN.fullmatch, gap))
        ):
            yield run
            run = []
            max_note_count = note_count = 0
        run.append(line)
        max_note_count = max(max_note_count, note_count)
    if run:
        yield run


def _is_schedule(run: list[_TimedLine]) -> bool:
    """Whether the times are times of day. A list that starts at 0:00 never is."""
    if run[0].label.start_s == 0:
        return False
    earliest_s, latest_s = DAYTIME_RANGE_S
    is_daytime = all(earliest_s <= line.label.start_s <= latest_s for line in run)
    return is_daytime or 2 * sum(line.has_time_of_day for line in run) >= len(run)


def _extract_labels(timed_lines: list[_TimedLine]) -> list[Label]:
    next_starts_s = [line.label.start_s for line in timed_lines[1:]] + [math.inf]
    labels = [
        label
        for line, next_start_s in zip(timed_lines, next_starts_s, strict=True)
        for label in _split_entries(line, next_start_s)
    ]
    return _remove_end_times(labels)


def _split_entries(line: _TimedLine, next_start_s: float) -> list[Label]:
    """A later time in `line` starts another entry if it has a title and keeps the list in order."""
    for pattern, min_entry_count in ENTRY_SPLITS:
        parts = pattern.split(line.text)
        if len(parts) >= min_entry_count:
            labels = [entry.label for part in parts if (entry := _parse_line(part, line.index)) and entry.label.title]
            starts_s = [label.start_s for label in labels] + [next_start_s]
            if len(labels) == len(parts) and all(earlier < later for earlier, later in pairwise(starts_s)):
                return labels
    return [line.label]


def _remove_end_times(labels: list[Label]) -> list[Label]:
    """If every title starts or ends with a second time, each entry is a range, which starts at the earlier time."""
    entries = [entry for label in labels if (entry := _parse_line(label.title or "", 0))]
    if len(labels) < 2 or len(entries) < len(labels):
        return labels
    ranges = [sorted((label.start_s, entry.label.start_s)) for label, entry in zip(labels, entries, strict=True)]
    if any(end_s > next_start_s for (_, end_s), (next_start_s, _) in pairwise(ranges)):
        return labels
    return [
        replace(label, start_s=start_s, title=entry.label.title)
        for label, entry, (start_s, _) in zip(labels, entries, ranges, strict=True)
    ]
