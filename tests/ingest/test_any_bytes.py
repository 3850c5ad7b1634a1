"""Seeded fuzz tests: every parser returns a result or raises InputError. pytest's timeout catches a hang."""

import json
import os
from contextlib import suppress
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalchapter.errors import InputError
from causalchapter.ingest.archive.benchmark_datasets import BenchmarkFileSystem
from causalchapter.ingest.archive.grouping import LectureGrouper
from causalchapter.ingest.archive.manifest import read_manifest
from causalchapter.ingest.archive.packages import read_packaged_lectures
from causalchapter.ingest.labels import formats
from causalchapter.ingest.labels.reader import PARSERS
from causalchapter.ingest.media import frames
from causalchapter.ingest.media.audio import read_audio_blocks
from causalchapter.ingest.media.container import open_recording
from causalchapter.records.lecture_files import FileEntry
from causalchapter.text.decoding import decode_lines
from support.formats import SUBTITLE_SAMPLES
from support.inputs import BREAD_VIDEO, read_subtitles

EXAMPLE_COUNT = int(os.environ.get("EXAMPLES", 40))
FUZZ_SETTINGS = settings(max_examples=EXAMPLE_COUNT, derandomize=True, deadline=None, database=None)
TOKENS = [
    b"",
    b"-",
    b"9" * 400,
    b"1e999",
    b"NaN",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"\n",
    b"\\ud800",
    b"0",
    b":",
    b",",
    b"<",
]
#: Lists of (relative_offset, deleted_length, replacement).
MUTATIONS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(TOKENS) | st.binary(max_size=8)), max_size=3
)
LABEL_SAMPLES = {
    ".chapters.txt": "0:00 A\n1:00 B",
    ".chapters.vtt": SUBTITLE_SAMPLES["vtt"],
    ".ffmetadata": "[CHAPTER]\nTIMEBASE=1/10\nSTART=10\ntitle=A",
    ".info.json": json.dumps({"chapters": [{"start_time": 1.5, "title": "A"}]}),
    ".description": "Hello\n0:00 A\n1:00 B",
}
MANIFEST_SAMPLES = {
    "m.csv": 'id,media,slides_offset_s,language,chapters\n1,a.mp4,2.5,de,"0:00 A"',
    "m.jsonl": json.dumps({"id": 1, "captions": ["a.vtt"], "language": "de", "chapters": [{"start_s": 10}]}),
    "ucs.xml": "<Session><Video><Start>PT5S</Start><File>a.mp4</File></Video></Session>",
}
FILENAME_PARTS = [
    "a",
    "/",
    ".",
    "-",
    "_",
    " ",
    "(",
    "en",
    "de",
    "slides",
    "camera",
    ".mp4",
    ".m4a",
    ".vtt",
    ".json",
    "chapters",
]


def apply_mutations(data, mutations):
    for relative_offset, deleted_length, replacement in mutations:
        offset = int(relative_offset * len(data))
        data = data[:offset] + replacement + data[offset + deleted_length :]
    return data


@pytest.mark.parametrize("name", SUBTITLE_SAMPLES)
@FUZZ_SETTINGS
@given(MUTATIONS)
def test_mutated_subtitles_yield_valid_units_or_input_error(name, mutations):
    data = apply_mutations(SUBTITLE_SAMPLES[name].encode(), mutations)
    with suppress(InputError):
        for unit in read_subtitles(data).units:
            assert unit.text.encode()  # A lone surrogate would raise UnicodeEncodeError.
            assert 0 <= unit.start_s <= unit.end_s <= 49 * 3600


@pytest.mark.parametrize("token", ["<", "[", "{\\", "(", "1:", " ", "a", "A: ", '"', "0:00 ", "<v ", "<rt>", "-", "."])
def test_subtitle_parsing_terminates_on_a_long_repetition_of_one_token(token):
    for prefix in ("", "start\ttext\n1\t", "0:01 --> 0:02\n"):
        data = (prefix + token * 30_000).encode()
        with suppress(InputError):
            assert all(unit.text for unit in read_subtitles(data).units)


@pytest.mark.parametrize("suffix", LABEL_SAMPLES)
@FUZZ_SETTINGS
@given(MUTATIONS)
def test_mutated_labels_yield_valid_markers_or_input_error(suffix, mutations):
    data = apply_mutations(LABEL_SAMPLES[suffix].encode(), mutations)
    with suppress(InputError):
        markers = PARSERS[suffix](decode_lines(data))
        formats.validate_labels(markers)
        for marker in markers:
            assert marker.start_s >= 0
            assert not marker.title or marker.title.encode()


@pytest.mark.parametrize("name", MANIFEST_SAMPLES)
@FUZZ_SETTINGS
@given(MUTATIONS)
def test_mutated_manifests_yield_valid_ids_or_input_error(name, mutations):
    data = apply_mutations(MANIFEST_SAMPLES[name].encode(), mutations)
    filesystem = BenchmarkFileSystem("", {name: data, "a.mp4": b""})
    entries = list(filesystem.list())
    with suppress(InputError):
        if name == "ucs.xml":
            lectures = read_packaged_lectures(filesystem, entries).values()
        else:
            lectures = read_manifest(filesystem, entries[0]) or []
        assert all(lecture.video_id.encode() for lecture in lectures)


@FUZZ_SETTINGS
@given(st.sets(st.lists(st.sampled_from(FILENAME_PARTS), min_size=1, max_size=6).map("".join), max_size=8))
def test_every_file_is_used_once_or_skipped_unless_grouping_fails(names):
    grouper = LectureGrouper(FileEntry(name, 1, "") for name in names)
    used_names = [
        entry.name
        for lecture in grouper.lectures
        for entry in (*lecture.recordings, *lecture.labels, *lecture.subtitle_entries)
    ]
    assert len(used_names) == len(set(used_names))
    if not any(lecture.error for lecture in grouper.lectures):
        assert {*used_names, *grouper.skip_reasons} == names


@FUZZ_SETTINGS
@given(MUTATIONS, st.booleans())
def test_a_mutated_recording_decodes_or_raises_input_error(mutations, mutate_only_index):
    data = BREAD_VIDEO.read_bytes()
    start_offset = data.rindex(b"moov") if mutate_only_index else 0
    # Overwriting keeps the MP4's box sizes and sample offsets valid.
    overwrites = [(relative_offset, len(replacement), replacement) for relative_offset, _, replacement in mutations]
    mutated_data = data[:start_offset] + apply_mutations(data[start_offset:], overwrites)
    with suppress(InputError), open_recording(BytesIO(mutated_data)) as recording:
        if recording.audio:
            first_block = next(read_audio_blocks(recording, 16000), None)
            assert first_block is None or len(first_block) > 0
        if recording.video:
            assert all(time_s >= 0 for time_s, _ in frames.sample_keyframes(recording))
        assert recording.measure_duration() > 0
