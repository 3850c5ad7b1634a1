"""The lectures of one run's INPUT, identified by their content."""

from dataclasses import dataclass

from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.report import FAILED, PENDING, Report
from causalchapter.records.stages import LectureTask
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.identity import FileHashes, LectureIdentity, identify_lectures


@dataclass(frozen=True)
class InputScope:
    """The part of the storage that a scan covered."""

    filesystem: ReadableFileSystem
    #: The name of the manifest in `filesystem` that listed the lectures.
    manifest: str | None = None
    #: Every file whose name starts with this was listed, so a lecture that is absent has been removed.
    #: None for a manifest or a single file.
    complete_prefix: str | None = None


@dataclass(frozen=True)
class InputLecture:
    files: LectureFiles
    identity: LectureIdentity
    #: The columns that follow from the files' names and sizes. Its status is FAILED if they cannot be used.
    report: Report


def identify_inputs(scope: InputScope, lectures: list[LectureFiles], known_hashes: FileHashes) -> list[InputLecture]:
    identities = identify_lectures(scope.filesystem, lectures, known_hashes)
    return [
        InputLecture(files, identity, _create_report(scope, files, identity))
        for files, identity in zip(lectures, identities, strict=True)
    ]


def create_default_tasks(scope: InputScope, lectures: list[LectureFiles]) -> list[LectureTask]:
    """For a command that only reads the lectures, and has no stored results to compare them with."""
    return [LectureTask(lecture.report, lecture.files) for lecture in identify_inputs(scope, lectures, {})]


def _create_report(scope: InputScope, files: LectureFiles, identity: LectureIdentity) -> Report:
    return Report(
        files.video_id,
        status=FAILED if files.error else PENDING,
        error=files.error,
        course=files.course,
        platform_id=files.platform_id,
        source=scope.filesystem.uri,
        manifest=scope.manifest,
        media=files.media.name if files.media else None,
        slides=files.slides.name if files.slides else None,
        slides_offset_s=files.slides_offset_s,
        captions=files.subtitles[0].entry.name if files.subtitles and not files.media else None,
        input_bytes=files.input_bytes,
        content_id=identity.content_id,
        input_hash=identity.files_hash,
    )
