"""Measures the ranking of a site's search: python -m benchmarks.site_ranking DIRECTORY

DIRECTORY has `NAME.vtt` and `NAME.chapters.txt`. The site gets the labelled chapters without their titles. Each query
comes from a title, and the expected result is that title's chapter. The baseline lists the matches in course order.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from causalchapter.export.links import get_site_key
from causalchapter.export.site.assets import build_script
from causalchapter.ingest.subtitles.formats import read_cues
from causalchapter.ingest.subtitles.tracks import build_tracks
from causalchapter.records.chapter import build_chapters
from causalchapter.records.report import DONE, Report
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter.text.timestamps import parse_timestamp
from causalchapter.text.words import split_words
from causalchapter_jobs import export

SEARCH_SCRIPT_NAMES = tuple(f"export/site/page/{name}.js" for name in ("data", "terms", "search"))
#: Returns the expected chapter's rank from 1 in the results and in the baseline, or 0 if it does not match.
RANK_SCRIPT = """async queries => {
    %s
    const ranks = [];
    for (const [query, key, index] of queries) {
        const expected = catalogLectures.find(entry => entry.key === key).firstChapterNumber + index;
        const { chapterNumbers } = await searchChapters(parseQuery(query));
        ranks.push([chapterNumbers, chapterNumbers.toSorted((a, b) => a - b)].map(list => list.indexOf(expected) + 1));
    }
    return ranks;
}"""


def create_output(directory: Path, output: Path) -> list[tuple[str, str, int]]:
    """Returns each chapter's title, with its lecture's site key and its index."""
    store = OutputStore(open_filesystem(output))
    titles = []
    for number, path in enumerate(sorted(directory.rglob("*.vtt"))):
        units = build_tracks("", read_cues(path.read_bytes()))[0].units
        labels = [line.split(" ", 1) for line in path.with_suffix(".chapters.txt").read_text().splitlines()]
        chapters = build_chapters([parse_timestamp(time) for time, _ in labels], units[-1].end_s)
        store.write_result(Report(str(number), DONE), [replace(chapter, title="-") for chapter in chapters], units)
        key = get_site_key(str(number))
        titles += [(title, key, index) for index, (_, title) in enumerate(labels) if not title.startswith("<")]
    return titles


def main() -> None:
    with TemporaryDirectory() as temporary_directory, sync_playwright() as playwright:
        output, site = Path(temporary_directory, "output"), Path(temporary_directory, "site")
        titles = create_output(Path(sys.argv[1]), output)
        export(output, site, format="site")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((site / "index.html").as_uri())
        for word_count in (1, 2):
            queries = [
                [" ".join(sorted(split_words(title), key=len)[-word_count:]), key, index]
                for title, key, index in titles
            ]
            ranks = page.evaluate(RANK_SCRIPT % build_script(SEARCH_SCRIPT_NAMES), queries)
            print(f"The {word_count} longest words of {len(titles)} titles:")
            for name, column in zip(("site", "baseline"), zip(*ranks, strict=True), strict=True):
                first, top_ten, any_rank = (fmean(0 < rank <= limit for rank in column) for limit in (1, 10, 10**9))
                print(f"  {name}: first {first:.0%}, in the first ten {top_ten:.0%}, at any rank {any_rank:.0%}")


if __name__ == "__main__":
    main()
