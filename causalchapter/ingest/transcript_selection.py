"""Selects a lecture's transcript: subtitles in the spoken language if they match the recording, else its speech."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from causalchapter.errors import InputError
from causalchapter.ingest import subtitle_validation as validation
from causalchapter.ingest.hallucinations import remove_hallucinations
from causalchapter.ingest.subtitles.tracks import check_transcript_size
from causalchapter.records.media import MediaProbe
from causalchapter.records.stages import LectureTask
from causalchapter.records.transcript import Speech, Track, Transcript, Unit
from causalchapter.text.language import get_primary_subtag
from causalchapter.text.timestamps import format_hms

NO_SPEECH_SAMPLE = Speech([], None)


@dataclass(frozen=True)
class TranscriptionRequest:
    """The speech that must be recognized first: a clip at each of `sample_times`, or all of it if that is None."""

    sample_times: list[float] | None = None


#: Takes a request's `sample_times`, and returns the speech if it has been recognized already.
SpeechLookup = Callable[[list[float] | None], Speech | None]


def select_subtitles(task: LectureTask, tracks: list[Track]) -> Transcript:
    """For a lecture that has no recording."""
    end_times = [track.end_s for track in tracks]
    if min(end_times) < 0.8 * max(end_times) - 30:
        names = " and ".join(_list_names(tracks))
        raise InputError(f"{names} would share one id, but differ in length; rename one, or use a manifest")
    track, warnings = _select_language(task, tracks, None)
    return _create_transcript(track, track.units, track.end_s, warnings)


def resolve_transcript(
    task: LectureTask, tracks: list[Track], probe: MediaProbe, validate_subtitles: bool, find_speech: SpeechLookup
) -> Transcript | TranscriptionRequest:
    """For a lecture that has a recording. The caller repeats the call once it has fulfilled a request."""
    duration_s = probe.duration_s
    tracks = _sort_by_language(task, tracks)
    sample: Speech | None = NO_SPEECH_SAMPLE
    if tracks and probe.sound is not None and validate_subtitles:
        sample_times = validation.select_sample_times(tracks[0], duration_s)
        sample = find_speech(sample_times)
    if sample is None:
        return TranscriptionRequest(sample_times)

    track = None
    warnings: list[str] = []
    if consistent_tracks := _filter_by_speech(tracks, sample, duration_s):
        track, warnings = _select_language(task, consistent_tracks, sample.language)
        is_complete = not validation.has_enough_words(validation.select_units_in_gaps(sample.units, track, duration_s))
        warnings += _check_coverage(track, duration_s) if is_complete else []
        if validate_subtitles:
            track, removal_warnings = remove_hallucinations(track, probe, has_speech=bool(sample.units))
            warnings += removal_warnings
        if is_complete:
            return _create_transcript(track, track.units, duration_s, warnings)

    speech = find_speech(None)
    if speech is None:
        return TranscriptionRequest()
    check_transcript_size(speech.units)
    if track:
        units = track.units + validation.select_units_in_gaps(speech.units, track, duration_s)
        check_transcript_size(units)
        warnings.append(f"{track.name} covers only part of the speech; the rest was recognised")
        transcript = _create_transcript(track, sorted(units, key=lambda unit: unit.start_s), duration_s, warnings)
        return replace(transcript, source="captions and speech")
    if tracks:
        names = " and ".join(_list_names(tracks))
        warnings.append(f"{names}: not what is said in the recording, so its speech was recognised instead")
    return Transcript(speech.units, duration_s, speech.language, "speech" if speech.units else None, None, warnings)


def _sort_by_language(task: LectureTask, tracks: list[Track]) -> list[Track]:
    return sorted(tracks, key=lambda track: track.language != task.files.language)


def _filter_by_speech(tracks: list[Track], sample: Speech, duration_s: float) -> list[Track]:
    """The tracks that `sample` confirms or, failing that, those that it does not contradict."""
    verdicts = [(track, validation.is_consistent_with_speech(track, sample.units, duration_s)) for track in tracks]
    confirmed = [track for track, verdict in verdicts if verdict]
    return confirmed or [track for track, verdict in verdicts if verdict is None]


def _select_language(task: LectureTask, tracks: list[Track], spoken_language: str | None) -> tuple[Track, list[str]]:
    """Returns the track, and any warning."""
    untagged_names = {file.entry.name for file in task.files.subtitles if not file.language_tag}
    preferences: list[Callable[[Track], bool]] = [
        lambda track: track.language == task.files.language,
        lambda track: track.language == spoken_language,
        lambda track: track.name in untagged_names,  # A translation's filename would name its language.
        lambda track: track.language == get_primary_subtag(task.subtitle_language),
    ]
    for is_preferred in preferences:
        tracks = list(filter(is_preferred, tracks)) or tracks
    if len({track.language for track in tracks}) == 1:
        return tracks[0], []

    names = _list_names(tracks)
    if len(names) > 1:
        raise InputError(f"cannot tell which of {' and '.join(names)} is no translation; choose with --language")
    track = min(tracks, key=lambda track: track.language != "en")
    return track, [f"{track.name} holds several languages; {track.language} was read, or choose with --language"]


def _create_transcript(track: Track, units: list[Unit], duration_s: float, warnings: list[str]) -> Transcript:
    units_in_range = [unit for unit in units if unit.start_s <= duration_s]
    if not (units_in_range and duration_s):
        raise InputError(f"{track.name}: starts at {format_hms(units[0].start_s)}, when the lecture has ended")
    return Transcript(units_in_range, duration_s, track.language, "captions", track.name, warnings)


def _check_coverage(track: Track, duration_s: float) -> list[str]:
    """Returns a warning if the subtitles are much longer than the recording, or leave much of it uncovered."""
    end_s = track.units[-1].end_s
    uncovered_s = sum(gap_end - gap_start for gap_start, gap_end in validation.find_gaps(track, duration_s))
    if end_s > 1.1 * duration_s + 30:
        return [f"the captions end at {format_hms(end_s)}, the recording at {format_hms(duration_s)}"]
    if uncovered_s > duration_s / 4:
        return [f"the captions cover only {format_hms(duration_s - uncovered_s)} of {format_hms(duration_s)}"]
    return []


def _list_names(tracks: list[Track]) -> list[str]:
    return sorted({track.name for track in tracks})
