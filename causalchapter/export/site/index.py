"""The files that a site's lectures share: the tables of contents, the search index and the page that names them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import batched
from typing import Any

from causalchapter.export.site.assets import render_page
from causalchapter.export.site.documents import SiteLecture, summarize_lecture, to_script
from causalchapter.export.site.search_index import WEIGHT_LEVEL_COUNT, SearchIndexBuilder
from causalchapter.text.sorting import get_natural_sort_key

#: A course with more lectures has several pages of contents.
CONTENTS_PAGE_SIZE = 50
#: The list of courses names this many lectures of each.
PREVIEW_LECTURE_COUNT = 3
SEARCH_DIRECTORY = "search"
CONTENTS_DIRECTORY = "contents"


class SiteIndex:
    """Its files are named by their content, so a page never reads those of another export."""

    def __init__(self) -> None:
        self._search_index = SearchIndexBuilder()
        self._summaries_by_course: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._rows_by_key: dict[str, range] = {}
        self._courses: list[dict[str, Any]] = []
        #: The first term and the file of each shard.
        self._shards: list[tuple[str, str]] = []

    @property
    def lecture_count(self) -> int:
        return len(self._rows_by_key)

    def add_lecture(self, lecture: SiteLecture) -> None:
        self._summaries_by_course[lecture.course].append(summarize_lecture(lecture))
        self._rows_by_key[lecture.key] = self._search_index.add_lecture(lecture)

    def render_files(self) -> Iterator[tuple[str, bytes]]:
        """Yields each file's name and data. Chapters are numbered through the courses and lectures in order."""
        row_order: list[int] = []
        for course in sorted(self._summaries_by_course, key=lambda name: (not name, get_natural_sort_key(name))):
            summaries = self._summaries_by_course[course]
            summaries.sort(key=lambda summary: (get_natural_sort_key(summary["name"]), summary["key"]))
            pages = [_create_file(CONTENTS_DIRECTORY, page) for page in batched(summaries, CONTENTS_PAGE_SIZE)]
            yield from pages
            row_order += (row for summary in summaries for row in self._rows_by_key[summary["key"]])
            self._courses.append(
                {
                    "name": course,
                    "duration_s": round(sum(summary["duration_s"] for summary in summaries)),
                    "preview": [summary["name"] for summary in summaries[:PREVIEW_LECTURE_COUNT]],
                    "pages": [name for name, _ in pages],
                    "lectures": [(summary["key"], len(summary["chapters"])) for summary in summaries],
                }
            )
        for shard in self._search_index.build_shards(row_order):
            name, data = _create_file(SEARCH_DIRECTORY, list(shard.items()))
            self._shards.append((next(iter(shard)), name))
            yield name, data

    def render_page(self, title: str, version: str) -> bytes:
        """Call it after `render_files`."""
        catalog = {
            "title": title,
            "version": version,
            "page_size": CONTENTS_PAGE_SIZE,
            "weight_level_count": WEIGHT_LEVEL_COUNT,
            "courses": self._courses,
            "shards": self._shards,
        }
        return render_page(title, version, catalog)


def _create_file(directory: str, document: object) -> tuple[str, bytes]:
    data = to_script(document)
    return f"{directory}/{hashlib.sha256(data).hexdigest()[:16]}.js", data
