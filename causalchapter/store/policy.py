"""Decides whether a stored result is stale, and which settings a new one records."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask
from causalchapter.settings import SegmentationConfig
from causalchapter.store.hashing import hash_values
from causalchapter.store.inputs import InputLecture
from causalchapter.store.schemas import (
    BOUNDARY_KEYS,
    GRANULARITY_KEYS,
    MEDIA_KEYS,
    SHIPPED_MODEL_IDENTITIES,
    TITLE_KEYS,
)

#: Where a lecture's own setting came from: a manifest's column, or a run whose INPUT was that one file.
MANIFEST_ORIGIN = "manifest"
SINGLE_FILE_ORIGIN = "file"


class ResultPolicy(Protocol):
    """What the plan needs to know about a job."""

    def is_stale(self, lecture: InputLecture, result: Report) -> bool: ...

    def would_lose_titles(self, result: Report) -> bool: ...

    def requires_slides(self, result: Report) -> bool:
        """Whether a finished `result` that has no file in `slides/` gets one."""

    def create_task(self, lecture: InputLecture, previous: Report | None) -> LectureTask: ...

    def compute_legacy_key(self, lecture: InputLecture, result: Report) -> str:
        """The first half of the fingerprint that the first release gave the lecture under `result`'s settings."""

    def upgrade_settings(self, lecture: InputLecture, result: Report) -> str:
        """The settings of a `result` of the first release, with the keys that it did not record."""


@dataclass(frozen=True)
class ChapterPolicy:
    """A result is stale only if its input has changed, or if the user has asked for another value of a setting.

    Defaults and shipped weights change between releases, so they are never compared.
    """

    #: This run's value for each key in `store/schemas.py`, and for what else a result records.
    values: dict[str, Any]
    #: The keys that the user has set, in this run or in a remembered one.
    requested_keys: frozenset[str] = frozenset()
    #: The keys that were set for the only lecture of this run. They stay with it.
    single_file_keys: frozenset[str] = frozenset()
    #: The keys for which lectures give up their own values.
    reset_keys: frozenset[str] = frozenset()
    recompute_id: str | None = None
    shipped_identities: frozenset[str] = field(default=SHIPPED_MODEL_IDENTITIES)
    #: It applies to the lectures that are processed, and makes none stale.
    glossary: tuple[str, ...] = ()
    #: The user has asked for slide text, so it is added to the results that were made without it.
    adds_slides: bool = False

    def is_stale(self, lecture: InputLecture, result: Report) -> bool:
        stored = result.parsed_settings
        if result.input_hash != lecture.identity.get_input_hash(bool(stored.get("keep"))):
            return True
        if self.recompute_id and stored.get("recompute_id") != self.recompute_id:
            return True
        if self.values["titles"] and not stored.get("titles"):
            return True
        values, requested_keys = self._resolve_values(lecture, stored)
        return any(
            not self._is_equivalent(key, stored.get(key), values[key])
            for key in requested_keys & _list_effective_keys(lecture.files, result, stored)
        )

    def would_lose_titles(self, result: Report) -> bool:
        return not (self.values["titles"] or self.recompute_id) and bool(result.parsed_settings.get("titles"))

    def requires_slides(self, result: Report) -> bool:
        stored = result.parsed_settings
        can_read_slides = result.media and self.values["slide_text"] and self.values["frames"] != "none"
        had_slides = stored.get("slide_text") and stored.get("frames") != "none"
        return bool(can_read_slides and (self.adds_slides or had_slides))

    def create_task(self, lecture: InputLecture, previous: Report | None) -> LectureTask:
        values, _ = self._resolve_values(lecture, previous.parsed_settings if previous else {})
        unused_keys = set() if lecture.files.media else {*MEDIA_KEYS, "slide_text"}
        if not values["titles"]:
            unused_keys |= {*TITLE_KEYS, "llm_url"} - {"language"}
        settings = {key: value for key, value in values.items() if key not in unused_keys}
        if self.recompute_id:
            settings["recompute_id"] = self.recompute_id

        input_hash = lecture.identity.get_input_hash(bool(values["keep"]))
        boundary_values = [settings.get(key) for key in (*MEDIA_KEYS, *BOUNDARY_KEYS, "recompute_id")]
        report = replace(
            lecture.report,
            input_hash=input_hash,
            settings=json.dumps(settings),
            fingerprint=f"{input_hash}-{hash_values(settings)}",
        )
        return LectureTask(
            report,
            lecture.files,
            subtitle_language=values["language"],
            keep=values["keep"],
            granularity=SegmentationConfig(**{key: values[key] for key in GRANULARITY_KEYS}),
            segmentation_key=hash_values(boundary_values),
            glossary=self.glossary,
        )

    def compute_legacy_key(self, lecture: InputLecture, result: Report) -> str:
        files = lecture.files
        stored = result.parsed_settings
        uses_labels = bool(stored.get("keep"))
        entries = files.recordings + files.subtitle_entries + (files.labels if uses_labels else [])
        manifest_values = [
            files.language,
            files.slides_offset_s,
            files.manifest_chapters if uses_labels else None,
            stored.get("language", self.values["language"]) if files.has_several_languages else None,
        ]
        versions = sorted(get_legacy_version(entry.version) for entry in entries)
        boundary_settings = {key: stored[key] for key in (*MEDIA_KEYS, *BOUNDARY_KEYS) if key in stored}
        return hash_values([versions, manifest_values], boundary_settings)

    def upgrade_settings(self, lecture: InputLecture, result: Report) -> str:
        keys = ["language", "speech_model"] if lecture.files.media else ["language"]
        return json.dumps({key: self.values[key] for key in keys} | result.parsed_settings)

    def _resolve_values(self, lecture: InputLecture, stored: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
        """The values for this lecture, whose own settings override the run's; and the keys to compare."""
        values = dict(self.values)
        requested_keys = set(self.requested_keys)
        own_settings = {}
        for key, origin in stored.get("own_settings", {}).items():
            is_from_this_manifest = origin == MANIFEST_ORIGIN and lecture.report.manifest is not None
            if key in self.reset_keys or key in self.single_file_keys or is_from_this_manifest:
                requested_keys.add(key)
            elif key in GRANULARITY_KEYS:
                values[key] = stored[key]
                own_settings[key] = origin
            else:  # Models are loaded once for all lectures. The result stays, but a new one uses the run's value.
                requested_keys.discard(key)
        own_settings |= dict.fromkeys(sorted(self.single_file_keys), SINGLE_FILE_ORIGIN)
        own_settings |= dict.fromkeys(lecture.files.granularity, MANIFEST_ORIGIN)
        values |= lecture.files.granularity
        if own_settings:
            values["own_settings"] = own_settings
        return values, requested_keys | set(own_settings)

    def _is_equivalent(self, key: str, stored_value: Any, value: Any) -> bool:
        if key in ("model", "generator") and {stored_value, value} <= self.shipped_identities:
            return True
        return (stored_value or None) == (value or None)  # A result that predates a setting was made with it off.


@dataclass(frozen=True)
class CaptionPolicy:
    captioner_identity: str
    llm: str
    recompute: bool = False

    def is_stale(self, lecture: InputLecture, result: Report) -> bool:
        is_same_model = result.parsed_settings.get("captioner") == self.captioner_identity
        return self.recompute or not is_same_model or result.input_hash != lecture.identity.files_hash

    def would_lose_titles(self, result: Report) -> bool:
        return False

    def requires_slides(self, result: Report) -> bool:
        return False

    def create_task(self, lecture: InputLecture, previous: Report | None) -> LectureTask:
        report = replace(
            lecture.report,
            settings=json.dumps({"captioner": self.captioner_identity, "llm": self.llm}),
            fingerprint=f"{lecture.identity.files_hash}-{self.captioner_identity}",
        )
        return LectureTask(report, lecture.files)

    def compute_legacy_key(self, lecture: InputLecture, result: Report) -> str:
        if not lecture.files.recordings:  # The chapters of an earlier run, whose hash is defined as it was.
            return lecture.identity.files_hash
        return hash_values([get_legacy_version(entry.version) for entry in lecture.files.recordings])

    def upgrade_settings(self, lecture: InputLecture, result: Report) -> str:
        return result.settings


def get_legacy_version(version: str) -> str:
    """The first release's version of a file: its size and mtime, or its ETag."""
    return "-".join(version.split("-")[:2])


def _list_effective_keys(files: LectureFiles, result: Report, stored: dict[str, Any]) -> set[str]:
    """The keys whose values this result depends on."""
    keys = set(BOUNDARY_KEYS)
    if files.media:
        keys |= set(MEDIA_KEYS)
    if result.transcript_source == "captions":
        keys.discard("speech_model")
    if stored.get("titles"):
        keys |= set(TITLE_KEYS)
    if files.has_several_languages:
        keys.add("language")
    return keys
