"""Detects the speaker labels in a file's cues, and splits the cues into turns.

"Ann:" and "Remember:" have the same form, so a label is classified by how the whole file uses labels.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from causalchapter.ingest.subtitles.cues import Cue

#: A display name at the start of a line can be any text: Zoom puts it before a colon, and Meet in parentheses.
LEADING_LABEL_PATTERN = re.compile(
    r"(?P<name>(?:[^:：()]|\([^()]{0,40}\)){1,80})(?::(?:\s+|$)|：)|\((?P<enclosed>(?:[^()]|\([^()]{0,40}\)){1,80})\)$"
)
INLINE_LABEL_PATTERN = re.compile(
    r"(?:^|(?<=[.?!\"] )|(?<=-- ))(?P<name>[^\W\d_][\w.'’-]{0,24}(?: [\w.'’()/-]{1,24}){0,3})(?::(?:\s+|$)|：)"
)
#: Pronouns or an affiliation after a name.
NAME_SUFFIX_PATTERN = re.compile(r" ?[(\[|].*| [-–@] .*")
EMAIL_PATTERN = re.compile(r"[\w.+-]+@[\w.-]+")
NAME_PARTICLES = {"van", "von", "der", "den", "de", "del", "da", "di", "dos", "du", "la", "le", "bin", "al", "ten"}
MAX_NAME_WORDS = 6
SPEAKER_ROLES = {
    "prof", "professor", "student", "audience", "speaker", "instructor", "teacher", "moderator", "教授", "学生", "老师",
}  # fmt: skip
#: A phrase that starts with one of these words introduces speech, and is itself spoken.
DISCOURSE_WORDS = {
    "remember", "note", "notice", "recall", "example", "step", "definition", "theorem", "lemma", "proof", "corollary",
    "claim", "rule", "case", "part", "chapter", "section", "problem", "exercise", "solution", "question", "answer",
    "hint", "warning", "important", "summary", "conclusion", "result", "fact", "goal", "input", "output", "quote",
    "first", "second", "third", "one", "two", "three", "number", "next", "finally", "again", "now", "then", "today",
    "so", "and", "but", "okay", "yes", "no", "well", "look", "listen", "here", "this", "that", "the", "for", "in", "we",
}  # fmt: skip
#: If this fraction of the cues starts with a label, the file comes from a platform that labels every cue.
MIN_LABELED_FRACTION = 0.6


def detect_speakers(cues: list[Cue]) -> set[str]:
    lines = [line for cue in cues for line in cue.lines]
    inline_counts = Counter(match["name"] for line in lines for match in INLINE_LABEL_PATTERN.finditer(line))
    speakers = {label for label, count in inline_counts.items() if _is_speaker(label, count, len(cues))}
    return speakers | _detect_display_names(cues) | _detect_dialogue_names(lines)


def is_label_line(line: str) -> bool:
    """Whether `line` has the form of a label, with no speech after it."""
    return bool(LEADING_LABEL_PATTERN.fullmatch(line))


def _is_speaker(label: str, occurrence_count: int, cue_count: int) -> bool:
    """Whether the form and the frequency of `label` suffice, regardless of the other labels."""
    words = label.split()
    if words[0].rstrip(".").lower() in SPEAKER_ROLES:
        return not any(word.islower() for word in words[1:])
    if _is_discourse(label):
        return False
    if label.isupper() and (len(label) > 4 or occurrence_count > 2):
        return True
    is_full_name = len(words) > 1 and all(word[0].isupper() for word in words)
    is_frequent = occurrence_count > 2 and occurrence_count > cue_count / 20
    return (is_full_name and occurrence_count > 1) or is_frequent


def _detect_display_names(cues: list[Cue]) -> set[str]:
    """Returns the labels of a file in which most cues start with one, including speakers who have a single cue."""
    first_lines = [cue.lines[0] for cue in cues if cue.lines]
    counts = Counter(_get_label(match) for match in map(LEADING_LABEL_PATTERN.match, first_lines) if match)
    # A name such as "So Young Kim" starts with a discourse word.
    labels = {label for label in counts if not _is_discourse(label) or (_is_name(label) and _is_full_name(label))}
    labeled_count = sum(counts[label] for label in labels)
    has_recurring_label = any(counts[label] > 1 for label in labels)
    if labeled_count < MIN_LABELED_FRACTION * len(first_lines):
        return set()
    if not has_recurring_label:
        return {label for label in labels if _is_name(label) and _is_full_name(label)}
    # Meet also starts a turn on a later line of a cue.
    matches = (LEADING_LABEL_PATTERN.match(line) for cue in cues for line in cue.lines[1:])
    enclosed_names = {match["enclosed"] for match in matches if match and match["enclosed"]}
    is_fully_labeled = labeled_count >= 0.9 * len(first_lines)
    return set(filter(_is_name, enclosed_names)) | {
        label
        for label in labels
        if counts[label] > 1 or _is_name(label) or (is_fully_labeled and len(label.split()) <= 3)
    }


def _detect_dialogue_names(lines: list[str]) -> set[str]:
    """Returns the names in a file that labels only changes of speaker: the names alternate, or one opens the file."""
    names = []
    for index, line in enumerate(lines):
        match = LEADING_LABEL_PATTERN.match(line)
        if match and _is_name(label := _get_label(match)) and not _is_discourse(label):
            speech = line[match.end() :] or "".join(lines[index + 1 : index + 2])
            follows_sentence = index == 0 or not (lines[index - 1][-1].isalnum() or lines[index - 1].endswith(","))
            if follows_sentence and speech[:1].isupper():
                names.append(label)
    turns = [name for name, _ in groupby(names)]
    is_alternating = len(set(turns)) <= 0.75 * len(turns)
    opens_file = len(names) > 1 and lines[0].lstrip("(").startswith(names[0])
    return set(names if is_alternating or opens_file else filter(_has_name_marker, names))


def _get_label(match: re.Match[str]) -> str:
    return match["name"] or match["enclosed"]


def _is_discourse(label: str) -> bool:
    return label.casefold().partition(" ")[0].rstrip(",.") in DISCOURSE_WORDS


def _is_name(label: str) -> bool:
    name = NAME_SUFFIX_PATTERN.sub("", label)
    words = name.split()
    if not 0 < len(words) <= MAX_NAME_WORDS or len(name) < 2 or re.search(r'[?!"“=]|[a-z]{5}\. ', name):
        return False
    is_capitalized = all(word[0].isupper() or word.isdigit() or word in NAME_PARTICLES for word in words)
    return bool(EMAIL_PATTERN.fullmatch(name)) or (is_capitalized and name[0].isupper())


def _is_full_name(label: str) -> bool:
    return sum(word[0].isupper() for word in label.split()) > 1 or "@" in label


def _has_name_marker(label: str) -> bool:
    """Whether `label` has an honorific, pronouns or an email address."""
    return bool(re.search(r"^(?:Dr|Mr|Mrs|Ms)\. |\((?i:she|he|they)/|@", label))


def split_turns(cue: Cue, speakers: set[str]) -> Iterator[tuple[str, str]]:
    """Splits the cue's text at the labels in `speakers` into (speaker, text). The speaker is "" if none is named."""
    speaker = cue.speaker
    fragments: list[str] = []
    for line in cue.lines:
        offset = 0
        for match in _find_labels(line, speakers):
            fragments.append(line[offset : match.start()])
            yield speaker, _join_fragments(fragments)
            speaker = _get_label(match)
            fragments = []
            offset = match.end()
        fragments.append(line[offset:])
    yield speaker, _join_fragments(fragments)


def _find_labels(line: str, speakers: set[str]) -> Iterator[re.Match[str]]:
    offset = 0
    if (leading_match := LEADING_LABEL_PATTERN.match(line)) and _get_label(leading_match) in speakers:
        yield leading_match
        offset = leading_match.end()
    yield from (match for match in INLINE_LABEL_PATTERN.finditer(line, offset) if match["name"] in speakers)


def _join_fragments(fragments: list[str]) -> str:
    """Joins with spaces, and collapses runs of whitespace."""
    return " ".join(" ".join(fragments).split())
