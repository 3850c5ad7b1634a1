"""Cuts the lectures of an OUTPUT into short, labelled videos, as the shipped segmenter's training data has them.

    python -m benchmarks.excerpts OUTPUT DIRECTORY

Each excerpt starts and ends at a boundary, and becomes `ID.vtt` and `ID.chapters.txt` in DIRECTORY.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import pysubs2

from causalchapter.records.chapter import Chapter
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter.text.timestamps import format_hms

EXCERPT_RANGE_S = (700, 1400)
#: A shorter remainder of the lecture joins the last excerpt.
MIN_REMAINDER_S = 480
MIN_CHAPTER_COUNT = 3


def iterate_excerpts(chapters: list[Chapter], rng: random.Random) -> Iterator[list[Chapter]]:
    while chapters:
        target_end_s = chapters[0].start_s + rng.uniform(*EXCERPT_RANGE_S)
        _, count = min((abs(chapter.end_s - target_end_s), count) for count, chapter in enumerate(chapters, 1))
        if chapters[-1].end_s - chapters[count - 1].end_s < MIN_REMAINDER_S:
            count = len(chapters)
        if count >= MIN_CHAPTER_COUNT:
            yield chapters[:count]
        chapters = chapters[count:]


def write_excerpts(output_uri: str, directory: Path) -> None:
    store = OutputStore(open_filesystem(output_uri))
    destination = open_filesystem(directory)
    rng = random.Random(0)
    for video_id, all_chapters in store.read_predicted_chapters().items():
        units = store.read_transcript(video_id)
        for index, chapters in enumerate(iterate_excerpts(all_chapters, rng)):
            start_s, end_s = chapters[0].start_s, chapters[-1].end_s
            subtitles = pysubs2.SSAFile()
            subtitles.events = [
                pysubs2.SSAEvent(round(1000 * unit.start_s), round(1000 * min(unit.end_s, end_s)), unit.text)
                for unit in units
                if start_s <= unit.start_s < end_s
            ]
            subtitles.shift(s=-start_s)
            labels = (f"{format_hms(chapter.start_s - start_s)} {chapter.title}\n" for chapter in chapters)
            destination.write(f"{video_id}-{index}.vtt", subtitles.to_string("vtt").encode())
            destination.write(f"{video_id}-{index}.chapters.txt", "".join(labels).encode())


if __name__ == "__main__":
    write_excerpts(sys.argv[1], Path(sys.argv[2]))
