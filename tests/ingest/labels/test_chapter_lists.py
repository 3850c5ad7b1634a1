import random

import pytest

from causalchapter.ingest.labels.chapter_lists import parse_chapter_list, parse_description
from causalchapter.text.timestamps import format_hms, format_timestamp

EXPECTED_CHAPTERS = [(0, "Rivers"), (150, "Deltas"), (250, "Sand bars"), (360, "Glaciers")]
LINE_TEMPLATES = [
    "{start} {title}",
    "{number}. {start} {title}",
    "{number} {start} {title}",
    "{number:02} - {start} - {title}",
    "{number}: {start}: {title}",
    "#{number} [{start}] {title}",
    "({number}) {start} {title}",
    "Chapter {number}: {start} {title}",
    "{number}\t{start}\t{end}\t{title}",
    "{start}\t{end}\t{title}",
    "{start} {end} {title}",
    "{start},{end}, {title}",
    "{start} --> {end} {title}",
    "[{start} - {end}] {title}",
    "{start} to {end}: {title}",
    "{title} {start}",
    "{title} ({start})",
    "{title}: {start} - {end}",
    "{title} ({start} - {end})",
]


def list_chapters(parse, text):
    return [(label.start_s, label.title) for label in parse(text.splitlines())]


@pytest.mark.parametrize("template", LINE_TEMPLATES)
def test_random_chapters_round_trip_in_every_line_format(template):
    rng = random.Random(template)
    for format_time in (format_hms, format_timestamp, lambda seconds: f"{seconds // 60}:{seconds % 60:02}"):
        times_s = [0, *sorted(rng.sample(range(1, 9000), 6))]
        titles = rng.sample(["Rivers", "3 deltas", "Q&A", "Input / output", "Étude 2", "Sand, silt"], 6)
        lines = [
            template.format(number=index + 1, start=format_time(start_s), end=format_time(end_s), title=title)
            for index, (start_s, end_s, title) in enumerate(zip(times_s, times_s[1:], titles, strict=False))
        ]
        expected = list(zip(times_s, titles, strict=False))
        assert list_chapters(parse_chapter_list, "\n".join(lines)) == expected
        description = "".join(f"{line}\n" + "A note.\n" * rng.randrange(4) + rng.choice(["", "\n"]) for line in lines)
        assert list_chapters(parse_description, f"We meet at 10:15\n\n{description}") == expected


@pytest.mark.parametrize(
    "text",
    [
        "0:00 Rivers\nHow water moves.\n2:30 Deltas\nSand.\nRead John 3:16\n4:10 Sand bars\nIslands.\n6:00 Glaciers",
        "0:00 Rivers\n2:30 Deltas / 4:10 Sand bars\n6:00 Glaciers",
        "0:00 Rivers | 2:30 Deltas | 4:10 Sand bars | 6:00 Glaciers",
        "0:00 Rivers 2:30 Deltas 4:10 Sand bars 6:00 Glaciers",
        "Rivers 0:00\nDeltas 2:30, Sand bars 4:10\nGlaciers 6:00",
        "0.000000\t150.000000\tRivers\n150.0\t250.0\tDeltas\n250.0\t250.0\tSand bars\n360.0\t400.0\tGlaciers",
    ],
)
@pytest.mark.parametrize(
    "footer",
    [
        "",
        "Office hours are at 14:30",
        "Office hours\nMonday: 10:15\nFriday: 14:30",
        "Corrections:\n7:10 I meant silt",
        "Thanks.\nSubscribe.\nAsk below.\nOr visit.\n14:30 is when the library opens",
    ],
)
def test_a_description_gives_its_entries_and_not_the_times_in_its_prose(text, footer):
    assert list_chapters(parse_description, f"A lecture.\n\n{text}\n\n{footer}") == EXPECTED_CHAPTERS


@pytest.mark.parametrize(
    "text",
    [
        "The class meets on Mondays at 10:15\nOffice hours are on Fridays at 14:30",
        "The class starts at 2:15\nIt runs until 3:45",
        "Programme\n09:00 Welcome\n10:30 Keynote\n12:00 Lunch",
        "1:00 pm Welcome\n2:30 pm Keynote",
    ],
)
def test_times_of_day_are_not_chapters(text):
    assert parse_description(text.splitlines()) == []


@pytest.mark.parametrize("title", ["John 3:16 explained", "16:10 screens", "Aspect ratios, 16:10 and others"])
def test_a_time_within_a_title_is_kept(title):
    expected = [(80, "Lecture 1"), (150, title), (360, "Glaciers")]
    assert list_chapters(parse_description, f"Lecture 1 - 1:20\n2:30 {title}\n6:00 Glaciers") == expected
