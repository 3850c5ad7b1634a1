"""A course's table of contents, as Markdown or as an HTML fragment to paste into a learning platform."""

import html
import re
from dataclasses import dataclass

from causalchapter.export.item import ExportItem
from causalchapter.export.links import SECONDS_PLACEHOLDER, build_lecture_url
from causalchapter.text.timestamps import format_hms

#: Every dialect of Markdown has a backslash escape for these.
MARKDOWN_BACKSLASH_PATTERN = re.compile(r"[\\`*_\[\]#{}]")
#: Older dialects, such as Moodle's, have none for these, so they become character references.
MARKDOWN_REFERENCE_TABLE = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;", "|": "&#124;", "$": "&#36;"}
)


@dataclass(frozen=True)
class ContentsEntry:
    time: str
    title: str
    url: str | None


def render_markdown_section(item: ExportItem, link_url: str | None) -> str:
    lines = [f"## {_escape_markdown(item.name)}\n"]
    for entry in _list_entries(item, link_url):
        title = _escape_markdown(entry.title)
        lines.append(f"- {entry.time} [{title}]({entry.url})" if entry.url else f"- {entry.time} {title}")
    return "\n".join(lines) + "\n"


def join_markdown_sections(course_name: str, sections: list[str]) -> str:
    return "\n".join([f"# {_escape_markdown(course_name)}\n", *sections])


def render_html_section(item: ExportItem, link_url: str | None) -> str:
    lines = [f"<h3>{_escape_html(item.name)}</h3>", "<ul>"]
    for entry in _list_entries(item, link_url):
        title = _escape_html(entry.title)
        content = f'<a href="{_escape_html(entry.url)}">{title}</a>' if entry.url else title
        lines.append(f"  <li>{entry.time} {content}</li>")
    return "\n".join([*lines, "</ul>\n"])


def join_html_sections(course_name: str, sections: list[str]) -> str:
    """It starts at `h2`, because the platform's page has the `h1`."""
    return "".join([f"<h2>{_escape_html(course_name)}</h2>\n", *sections])


def _list_entries(item: ExportItem, link_url: str | None) -> list[ContentsEntry]:
    url = link_url and build_lecture_url(link_url, item.report)
    return [
        ContentsEntry(
            format_hms(cue.start_s).removeprefix("0:"),
            cue.text,
            url and url.replace(SECONDS_PLACEHOLDER, str(int(cue.start_s))),
        )
        for cue in item.chapter_cues
    ]


def _escape_markdown(text: str) -> str:
    return MARKDOWN_BACKSLASH_PATTERN.sub(r"\\\g<0>", text).translate(MARKDOWN_REFERENCE_TABLE)


def _escape_html(text: str) -> str:
    """The result is ASCII, because a fragment cannot declare its encoding."""
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()
