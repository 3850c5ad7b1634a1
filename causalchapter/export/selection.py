"""Selects the lectures of an OUTPUT that an export includes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from causalchapter.export.filenames import format_hash_suffix, get_export_stem
from causalchapter.export.item import get_title
from causalchapter.records.report import Report
from causalchapter.settings import ExportSettings
from causalchapter.store.catalog import Catalog, StoredLecture
from causalchapter.store.hashing import hash_values
from causalchapter.store.output import OutputStore, Result

TRANSCRIPT_FORMATS = ("captions", "site")


@dataclass(frozen=True)
class Selection:
    #: Everything in OUTPUT, selected or not.
    catalog: Catalog
    results: list[Result]
    #: The lectures that a damaged file prevents from being exported, by video id or, if that is unreadable, by key.
    damaged: dict[str, str]
    #: The problems of lectures in `results`, by video id.
    warnings: dict[str, list[str]]

    @property
    def is_empty(self) -> bool:
        return not (self.results or self.damaged)

    def find_lecture(self, key: str) -> StoredLecture | None:
        return self.catalog.load_lectures([key])[key] if key in self.catalog.summaries else None

    def get_unique_stem(self, report: Report) -> str:
        """It does not depend on which lectures are selected."""
        stem = get_export_stem(report.video_id, report.manifest)
        is_ambiguous = stem != report.video_id and self._stem_counts[stem] > 1
        return stem + format_hash_suffix(report.video_id) if is_ambiguous else stem

    @cached_property
    def _stem_counts(self) -> Counter[str]:
        summaries = (summary for summary in self.catalog.summaries.values() if summary.has_result)
        return Counter(get_export_stem(summary.video_id, summary.manifest) for summary in summaries)


def select_lectures(store: OutputStore, settings: ExportSettings) -> Selection:
    """Reads the details of only the lectures in `settings.course`."""
    catalog = Catalog(store)
    catalog.save_if_outdated()
    course_keys = (
        key
        for key, summary in catalog.summaries.items()
        if not summary.has_result or is_in_course(summary.course, settings.course)
    )
    lectures = {
        key: stored
        for key, stored in catalog.load_lectures(course_keys).items()
        if stored.result is None or _is_applicable(settings.format, stored.result)
    }
    summaries = [catalog.summaries[key] for key in lectures]
    damaged = {summary.video_id: summary.damage for summary in summaries if summary.damage}

    keys = [key for key, stored in lectures.items() if stored.has_chapters]
    loaded_results = store.read_results(keys)
    # These have been damaged or deleted since the catalog read them.
    for key in set(keys) - {hash_values(result.report.video_id) for result in loaded_results}:
        damaged[catalog.summaries[key].video_id] = f"chapters/{key}.parquet is missing or damaged"

    results = []
    warnings: dict[str, list[str]] = {}
    for result in loaded_results:
        video_id = result.report.video_id
        if result.edit.damage:  # An earlier revision must not replace the file that the damaged one produced.
            damaged[video_id] = result.edit.damage
        elif settings.approved and result.edit.state != "approved":
            damaged.pop(video_id, None)  # It is excluded, whatever the state of its transcript.
        elif video_id not in damaged or settings.format not in TRANSCRIPT_FORMATS:
            results.append(result)
            # Any damage is in its transcript, which this format does not use.
            messages = [damaged.pop(video_id)] if video_id in damaged else []
            if messages := messages + _list_warnings(result, lectures[hash_values(video_id)].failure, settings.format):
                warnings[video_id] = messages
    return Selection(catalog, results, damaged, warnings)


def is_in_course(lecture_course: str | None, selected_course: str | None) -> bool:
    """A course includes its subdirectories, and None selects everything."""
    return selected_course is None or f"{lecture_course}/".startswith(f"{selected_course.rstrip('/')}/")


def _is_applicable(format_name: str, report: Report) -> bool:
    if format_name == "captions":
        return "speech" in (report.transcript_source or "")
    return format_name != "embed" or report.media is not None


def _list_warnings(result: Result, failure: Report | None, format_name: str) -> list[str]:
    """An approval settles the job's warning, but a chapter without a title is always named."""
    warnings = [f"its latest run failed, so these are the earlier chapters: {failure.error}"] if failure else []
    if result.report.warning and result.edit.state != "approved":
        warnings.append(result.report.warning)
    numbers = [str(number) for number, chapter in enumerate(result.edited_chapters, 1) if not get_title(chapter)]
    if numbers and format_name != "captions":
        subject = f"chapter {numbers[0]} has" if len(numbers) == 1 else f"chapters {', '.join(numbers)} have"
        warnings.append(f"{subject} no title")
    return warnings
