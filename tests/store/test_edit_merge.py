import random

import pytest

from causalchapter.records.chapter import ChapterMarker
from causalchapter.store.edit_merge import MergeConflict, merge_markers
from causalchapter.store.edits import validate_markers


def parse_markers(text):
    """As in "A0 B100": a letter is a title, and a number its start."""
    return [ChapterMarker(float(word[1:]), word[0]) for word in text.split()]


BASE = parse_markers("A0 B100 C200 D300")


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        ("x0 B100 C200 D300", "A0 B100 y200 D300", "x0 B100 y200 D300"),
        ("A0 x100 C200 D300", "A0 B110 C200 D300", "A0 x110 C200 D300"),
        ("A0 C200 D300", "A0 B100 C200 y250 D300", "A0 C200 y250 D300"),
        ("A0 C210 D300", "A0 B100 y200 D300", "A0 y210 D300"),
        ("A0 x50 B100 C200 D300", "y0 B100 C200", "y0 x50 B100 C200"),
        ("A0 x110 C200 D300", "A0 B100 C200 y310", "A0 x110 C200 y310"),
        ("A0 x100 D300", "A0 x100 D300", "A0 x100 D300"),
    ],
)
def test_independent_changes_merge(mine, theirs, expected):
    for first, second in [(mine, theirs), (theirs, mine)]:
        result = merge_markers(BASE, parse_markers(first), parse_markers(second))
        assert (result.markers, result.conflicts) == (parse_markers(expected), [])


@pytest.mark.parametrize(
    ("mine", "theirs", "conflict", "expected_mine", "expected_theirs"),
    [
        ("m0 x100 C200", "A0 y100 t200 D300", ("x100", "y100"), "m0 x100 t200", "m0 y100 t200"),
        ("A0 C200 D300", "A0 y100 C200 D300", ("", "y100"), "A0 C200 D300", "A0 y100 C200 D300"),
        ("A0 x40 B100", "A0 y45 B100", ("x40", "y45"), "A0 x40 B100", "A0 y45 B100"),
        ("A0 B160 C200", "A0 B100 C150", ("B160 C200", "B100 C150"), "A0 B160 C200", "A0 B100 C150"),
    ],
    ids=["two titles", "merged and renamed", "two splits", "crossed starts"],
)
def test_a_conflict_shows_both_versions_and_either_can_win(mine, theirs, conflict, expected_mine, expected_theirs):
    for prefers_mine, expected in [(True, expected_mine), (False, expected_theirs)]:
        result = merge_markers(BASE, parse_markers(mine), parse_markers(theirs), prefers_mine)
        assert result.conflicts == [MergeConflict(*map(parse_markers, conflict))]
        assert result.markers == parse_markers(expected)


def test_any_merge_is_valid_and_an_unchanged_side_takes_the_other():
    rng = random.Random(0)

    def generate_markers():
        starts = [0, *sorted(rng.sample(range(50, 400, 50), rng.randint(0, 6)))]
        return [ChapterMarker(start_s, rng.choice([None, *"ABCD"])) for start_s in starts]

    for _ in range(500):
        base, mine, theirs = generate_markers(), generate_markers(), generate_markers()
        validate_markers(merge_markers(base, mine, theirs).markers, 400)
        for sides in [(mine, base), (base, mine), (mine, mine)]:
            result = merge_markers(base, *sides)
            assert (result.markers, result.conflicts) == (mine, [])
