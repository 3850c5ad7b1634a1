"""The URL of a moment in a lecture, on an exported site or on a video platform."""

import re
from urllib.parse import quote

from causalchapter.errors import InputError
from causalchapter.records.report import Report
from causalchapter.store.hashing import hash_values

PLACEHOLDER_PATTERN = re.compile(r"\{([^{}]*)\}")
ID_PLACEHOLDERS = ("platform_id", "video_id")
SECONDS_PLACEHOLDER = "{seconds}"
#: The characters that need no escape in a URL, in Markdown or in an HTML attribute, and the placeholders' braces.
SAFE_URL_CHARACTERS = ":/?#@!$&+,;=%{}"
#: 64 bits, so that a collision is improbable among millions of lectures.
SITE_KEY_LENGTH = 16


def get_site_key(video_id: str) -> str:
    """Identifies a lecture in a site's URLs and filenames, without revealing a path. Published links depend on it."""
    return hash_values(video_id)[:SITE_KEY_LENGTH]


def validate_link_url(link_url: str) -> None:
    if not re.match(r"https?://[^/\s]", link_url, re.IGNORECASE):
        raise InputError(f"--link-url {link_url} must start with https:// or http://")
    placeholders = set(PLACEHOLDER_PATTERN.findall(link_url))
    if placeholders and (placeholders.isdisjoint(ID_PLACEHOLDERS) or placeholders - {*ID_PLACEHOLDERS, "seconds"}):
        raise InputError(
            f"--link-url {link_url} must contain {{platform_id}} or {{video_id}}, and may contain {{seconds}}; "
            "the URL of an exported site contains no placeholder"
        )


def is_url_template(link_url: str) -> bool:
    """Otherwise `link_url` is the URL of an exported site."""
    return PLACEHOLDER_PATTERN.search(link_url) is not None


def build_lecture_url(link_url: str, report: Report) -> str:
    """Leaves SECONDS_PLACEHOLDER in the URL."""
    url = quote(link_url, SAFE_URL_CHARACTERS)
    if not is_url_template(link_url):
        return f"{url.partition('#')[0]}#lecture={get_site_key(report.video_id)}&t={SECONDS_PLACEHOLDER}"
    if "{platform_id}" in url and not report.platform_id:
        raise InputError("--link-url needs the lecture's {platform_id}; give it as platform_id in a manifest")
    url = url.replace("{platform_id}", quote(report.platform_id or "", safe=""))
    return url.replace("{video_id}", quote(report.video_id))
