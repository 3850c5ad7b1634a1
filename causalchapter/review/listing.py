"""The list of lectures, with those that need a person first."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from causalchapter.search.documents import ListEntry
from causalchapter.search.index import SearchIndex
from causalchapter.text.sorting import get_natural_sort_key

#: The state of a lecture that has no readable chapters.
FAILED_STATE = "failed"
#: Not a state: it selects every lecture that has a problem.
PROBLEM_FILTER = "problem"
#: The ranks below this one are problems.
UNREMARKABLE_RANK = 4
#: For the fields that the entry of a failed or damaged lecture lacks.
ENTRY_DEFAULTS = {"state": FAILED_STATE, "course": None, "error": None, "damage": None}

# Computing the keys would take most of a request's time.
_get_name_key = lru_cache(1 << 17)(get_natural_sort_key)


@dataclass(frozen=True)
class ListFilter:
    """An empty value matches every lecture."""

    course: str = ""
    state: str = ""
    order: Literal["", "name"] = ""


def normalize_entries(entries: list[ListEntry]) -> list[ListEntry]:
    """Completes the index's entries, and sorts them by name."""
    completed = (entry if "chapters" in entry else ENTRY_DEFAULTS | entry for entry in entries)
    return sorted(completed, key=lambda entry: _get_name_key(entry["id"]))


def list_courses(index: SearchIndex) -> list[str]:
    rows = index.database.fetch_rows("select distinct course from lectures where course != ''")
    return sorted((course for (course,) in rows), key=_get_name_key)


def select_course(entries: list[ListEntry], course: str) -> list[ListEntry]:
    """As in search, a course includes its subdirectories."""
    if not course:
        return entries
    return [entry for entry in entries if f"{entry['course']}/".startswith(f"{course}/") and entry["course"]]


def select_entries(entries: list[ListEntry], list_filter: ListFilter) -> list[ListEntry]:
    """`entries` are in the order of their names, which breaks ties."""
    entries = select_course(entries, list_filter.course)
    if list_filter.state == PROBLEM_FILTER:
        entries = list(filter(has_problem, entries))
    elif list_filter.state:
        entries = [entry for entry in entries if entry["state"] == list_filter.state]
    return entries if list_filter.order == "name" else sorted(entries, key=_get_sort_key)


def count_states(entries: list[ListEntry]) -> dict[str, int]:
    return {**Counter(entry["state"] for entry in entries), PROBLEM_FILTER: sum(map(has_problem, entries))}


def has_problem(entry: ListEntry) -> bool:
    return _get_rank(entry) < UNREMARKABLE_RANK


def is_pending(entry: ListEntry) -> bool:
    return entry["state"] not in ("approved", FAILED_STATE)


def _get_rank(entry: ListEntry) -> int:
    if entry["error"] or entry["damage"] or entry["state"] == FAILED_STATE:
        return 0
    if entry["state"] == "outdated":
        return 1
    if entry["state"] == "approved":
        return UNREMARKABLE_RANK + 1
    if entry["warning"]:
        return 2
    return 3 if entry["untitled_count"] or entry["flags"] else UNREMARKABLE_RANK


def _get_sort_key(entry: ListEntry) -> tuple[int, float, float]:
    """Within a rank, the most flags and missing titles for each chapter come first, and then the least confident."""
    if entry["state"] == FAILED_STATE:
        return -1, 0, 0
    problem_count = entry["untitled_count"] + len(entry["flags"])
    return _get_rank(entry), -problem_count / entry["chapters"], entry["confidence"]
