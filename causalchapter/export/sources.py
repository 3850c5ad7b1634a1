"""Tells whether a file is one that a lecture was made from, which no export may replace or remove."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from causalchapter.store.catalog_index import LectureSummary
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.identity import get_file_uri
from causalchapter.store.locations import get_canonical_uri, open_filesystem

#: A source has this in place of its basename if it is a symbolic link, whose target may have any name.
ANY_BASENAME = ""


class SourceFiles:
    """Resolving every source of a large OUTPUT takes seconds, so only those with a matching basename are resolved."""

    def __init__(self, summaries: Iterable[LectureSummary], destination: FileSystem) -> None:
        self._summaries = summaries
        self._destination = destination
        self._resolved_uris: set[str] = set()
        self._lock = threading.Lock()

    def contains_file(self, name: str) -> bool:
        """`name` is relative to the destination."""
        canonical_uri = get_canonical_uri(self._destination, name)
        with self._lock:
            for basename in (ANY_BASENAME, name.rpartition("/")[2], canonical_uri.rpartition("/")[2]):
                for source, source_name in self._unresolved_files.pop(basename, []):
                    self._resolved_uris.add(get_canonical_uri(open_filesystem(source), source_name))
            return canonical_uri in self._resolved_uris

    @cached_property
    def _unresolved_files(self) -> dict[str, list[tuple[str, str]]]:
        """By basename."""
        files = defaultdict(list)
        for summary in self._summaries:
            for name in (summary.media, summary.slides, summary.captions):
                if summary.source and name:
                    is_link = os.path.islink(get_file_uri(summary.source, name))  # noqa: PTH114 (pathlib is slower)
                    files[ANY_BASENAME if is_link else name.rpartition("/")[2]].append((summary.source, name))
        return files
