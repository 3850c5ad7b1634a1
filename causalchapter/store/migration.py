"""Gives the results of the first release a content id, when a run finds their files."""

from collections import defaultdict
from dataclasses import replace

from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask
from causalchapter.settings import IngestConfig
from causalchapter.store.cache import CACHE_DIRECTORY, LectureCache
from causalchapter.store.catalog import StoredLecture
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.hashing import hash_values
from causalchapter.store.inputs import InputLecture
from causalchapter.store.policy import ResultPolicy, get_legacy_version
from causalchapter.store.state_files import STATE_DIRECTORY


def identify_legacy_results(
    catalog: dict[str, StoredLecture], lectures: list[InputLecture], policy: ResultPolicy
) -> dict[str, StoredLecture]:
    """The `catalog`, with a content id in each result that lacked one and whose files are among `lectures`."""
    lectures_by_size = defaultdict(list)
    for lecture in lectures:
        lectures_by_size[lecture.report.input_bytes].append(lecture)
    lectures_by_id = {lecture.report.video_id: lecture for lecture in lectures}

    identified = dict(catalog)
    for key, stored in catalog.items():
        if stored.result and stored.result.content_id is None:
            namesake = lectures_by_id.get(stored.result.video_id)
            result = _identify_result(stored.result, namesake, lectures_by_size[stored.result.input_bytes], policy)
            identified[key] = replace(stored, result=result)
    return identified


def migrate_cache(filesystem: FileSystem, legacy: Report, task: LectureTask) -> None:
    """Moves the probe, the frames and the recognized speech from the `legacy` result's directory to the task's."""
    filesystem.delete(f"{STATE_DIRECTORY}/{hash_values(legacy.video_id)}.{legacy.fingerprint}")  # Its commit marker.
    stored = legacy.parsed_settings
    config = IngestConfig(frames=stored.get("frames", "key"), speech_model=stored.get("speech_model"))
    cache = LectureCache(filesystem, task, config)
    versions = [get_legacy_version(entry.version) for entry in task.files.recordings]
    speech_hash = hash_values(versions, task.files.slides_offset_s, [config.speech_model, task.files.language, None])
    probe_hash = hash_values(versions, task.files.slides_offset_s, [])
    new_names = {
        f"probe-{probe_hash}": cache.get_probe_name(),
        f"speech-{speech_hash}": cache.get_speech_name(None),
        "frames-": cache.get_frames_name(),  # The directory holds only the latest.
    }

    directory = f"{CACHE_DIRECTORY}/{hash_values(legacy.video_id)}"
    for entry in list(filesystem.list(directory)):
        for prefix, new_name in new_names.items():
            if entry.name.startswith(f"{directory}/{prefix}"):
                filesystem.write(new_name, filesystem.read(entry.name))
    filesystem.delete_directory(directory)


def _identify_result(
    result: Report, namesake: InputLecture | None, same_size: list[InputLecture], policy: ResultPolicy
) -> Report:
    legacy_key = result.fingerprint.partition("-")[0]
    if namesake and policy.compute_legacy_key(namesake, result) == legacy_key:
        return _upgrade_result(result, namesake, policy, is_unchanged=True)
    for lecture in same_size:
        if policy.compute_legacy_key(lecture, result) == legacy_key:
            return _upgrade_result(result, lecture, policy, is_unchanged=True)

    # The files were copied or touched before this run, so only their size is left to compare. That identifies a
    # recording, but it does not show that subtitles are unchanged.
    if namesake in same_size:
        same_size = [namesake]
    if len(same_size) == 1 and result.input_bytes and (same_size[0] is namesake or result.media):
        is_unchanged = not same_size[0].files.subtitles and result.captions in (None, result.media)
        return _upgrade_result(result, same_size[0], policy, is_unchanged)
    return result


def _upgrade_result(result: Report, lecture: InputLecture, policy: ResultPolicy, is_unchanged: bool) -> Report:
    input_hash = lecture.identity.get_input_hash(bool(result.parsed_settings.get("keep")))
    return replace(
        result,
        content_id=lecture.identity.content_id,
        input_hash=input_hash if is_unchanged else None,
        manifest=lecture.report.manifest,
        settings=policy.upgrade_settings(lecture, result),
    )
