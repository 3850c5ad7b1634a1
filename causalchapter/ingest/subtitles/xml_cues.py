"""Parses TTML (DFXP) and YouTube's three XML formats.

pysubs2 also reads TTML, but not its tick and frame times, nor the older namespaces that Kaltura writes.
"""

import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.cues import Cue, NotSubtitlesError, make_cue

CLOCK_TIME_PATTERN = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)(?:[:;](\d+(?:\.\d+)?))?")
OFFSET_TIME_PATTERN = re.compile(r"(\d+(?:\.\d*)?)(h|ms|m|s|f|t|)")
#: Represents <br/> in extracted text. In TTML, a newline is ordinary whitespace.
LINE_BREAK = "\0"


def parse_xml_cues(root: Element) -> list[Cue]:
    try:
        if root.tag == "tt":
            return list(_parse_ttml(root))
        if root.tag in ("timedtext", "transcript"):
            return list(_parse_youtube_xml(root))
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"damaged captions: {error}") from error
    raise NotSubtitlesError("XML, but no captions")


def _parse_ttml(root: Element) -> Iterator[Cue]:
    time_units = _parse_time_units(root)
    for body in root.findall("body"):
        yield from _parse_ttml_element(body, 0, None, root.get("lang", ""), time_units)


def _parse_time_units(root: Element) -> dict[str, float]:
    """Returns the seconds per unit for each TTML time suffix, with the specification's defaults."""
    numerator, denominator = map(float, root.get("frameratemultiplier", "1 1").split())
    frame_s = denominator / numerator / float(root.get("framerate", 30))
    tick_s = 1.0
    if "framerate" in root.attrib:
        tick_s = frame_s / float(root.get("subframerate", 1))
    if "tickrate" in root.attrib:
        tick_s = 1 / float(root.attrib["tickrate"])
    return {"h": 3600, "m": 60, "s": 1, "": 1, "ms": 0.001, "f": frame_s, "t": tick_s}


def _parse_ttml_time(text: str, time_units: dict[str, float]) -> float:
    if match := CLOCK_TIME_PATTERN.fullmatch(text.strip()):
        hours, minutes, seconds, frames = (float(group.replace(",", ".")) for group in match.groups("0"))
        return 3600 * hours + 60 * minutes + seconds + frames * time_units["f"]
    if match := OFFSET_TIME_PATTERN.fullmatch(text.strip().lower()):
        value, unit = match.groups()
        return float(value) * time_units[unit]
    raise InputError(f"{text[:40]!r} is not a time")


def _parse_ttml_element(
    element: Element, parent_start_s: float, end_s: float | None, language: str, time_units: dict[str, float]
) -> Iterator[Cue]:
    """Times are relative to `parent_start_s`. `end_s` and `language` are inherited unless `element` sets them."""
    start_s = parent_start_s + _parse_ttml_time(element.get("begin", "0"), time_units)
    if "end" in element.attrib:
        end_s = parent_start_s + _parse_ttml_time(element.attrib["end"], time_units)
    elif "dur" in element.attrib:
        end_s = start_s + _parse_ttml_time(element.attrib["dur"], time_units)
    language = element.get("lang", language)
    if _is_ttml_cue(element):
        lines = _extract_text(element, _is_ttml_annotation).split(LINE_BREAK)
        yield make_cue(start_s, start_s if end_s is None else end_s, lines, track=language)
    elif element.tag != "metadata":
        for child in element:
            yield from _parse_ttml_element(child, start_s, end_s, language, time_units)


def _is_ttml_cue(element: Element) -> bool:
    """Some writers repeat a paragraph's times on its spans, so a timed paragraph is one cue whatever its spans have."""
    if element.tag not in ("p", "span"):
        return False
    is_timed = not element.attrib.keys().isdisjoint(("begin", "end", "dur"))
    return is_timed or not any("begin" in child.attrib for child in element)


def _is_ttml_annotation(element: Element) -> bool:
    return element.tag == "metadata" or element.get("ruby") in ("text", "delimiter")


def _parse_youtube_xml(root: Element) -> Iterator[Cue]:
    # These pens style ruby text and the brackets around it.
    ruby_pen_ids = {pen.get("id") for pen in root.iter("pen") if pen.get("rb", "0") not in ("0", "1")}

    def is_ruby(element: Element) -> bool:
        return "p" in element.attrib and element.get("p") in ruby_pen_ids

    for element in root.iter():
        if element.tag not in ("p", "text"):
            continue
        if "start" in element.attrib:
            start_s = float(element.attrib["start"])
            duration_s = float(element.get("dur", 0))
        else:
            start_s = float(element.get("t", 0)) / 1000
            duration_s = float(element.get("d", 0)) / 1000
        lines = _extract_text(element, is_ruby).replace(LINE_BREAK, "\n").split("\n")
        yield make_cue(start_s, start_s + duration_s, lines)


def _extract_text(element: Element, is_skipped: Callable[[Element], bool]) -> str:
    fragments = [element.text or ""]
    for child in element:
        if child.tag == "br":
            fragments.append(LINE_BREAK)
        elif not is_skipped(child):
            fragments.append(_extract_text(child, is_skipped))
        fragments.append(child.tail or "")
    return "".join(fragments)
