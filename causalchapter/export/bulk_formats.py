"""The formats that put many lectures in one file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from causalchapter.export import contents
from causalchapter.export.formats import build_chapter_rows
from causalchapter.export.item import ExportItem
from causalchapter.export.xml_formats import build_kaltura_bulk_upload, build_kaltura_item, format_xml
from causalchapter.text.parsers import to_csv

CsvRows = list[dict[str, object]]


@dataclass(frozen=True)
class BulkFormat[Part]:
    #: Takes a lecture and `link_url`. An InputError fails only that lecture.
    render_part: Callable[[ExportItem, str | None], Part]
    #: Takes the course's name and the parts of one file.
    join_parts: Callable[[str, list[Part]], str]
    #: Otherwise the whole export is one file.
    has_file_per_course: bool = False


def _build_csv_rows(item: ExportItem) -> CsvRows:
    lecture_cells = {name: getattr(item.report, name) for name in ("video_id", "platform_id", "course")}
    return [lecture_cells | row for row in build_chapter_rows(item.chapters)]


def _join_csv_rows(parts: list[CsvRows]) -> str:
    return to_csv(list(parts[0][0]), (row for rows in parts for row in rows))


#: Each format also needs a suffix in `store/export_ledger.py`, from which a scan recognizes its files.
BULK_FORMATS: dict[str, BulkFormat[Any]] = {
    "kaltura-bulk": BulkFormat(
        lambda item, _: build_kaltura_item(item), lambda _, items: format_xml(build_kaltura_bulk_upload(items))
    ),
    "csv-bulk": BulkFormat(lambda item, _: _build_csv_rows(item), lambda _, parts: _join_csv_rows(parts)),
    "markdown": BulkFormat(contents.render_markdown_section, contents.join_markdown_sections, has_file_per_course=True),
    "html": BulkFormat(contents.render_html_section, contents.join_html_sections, has_file_per_course=True),
}
