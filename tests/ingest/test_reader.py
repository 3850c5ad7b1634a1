"""Reads irregular recordings and unreliable subtitles with the real decoders and Whisper."""

from dataclasses import replace
from fractions import Fraction
from io import BytesIO

import av
import numpy as np
import pytest
from PIL import Image

from causalchapter.errors import InputError
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.media.audio import read_audio_blocks
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.reader import LectureReader
from causalchapter.ingest.speech.transcriber import Transcriber
from causalchapter.records.stages import UntranscribedLecture
from causalchapter.settings import IngestConfig
from causalchapter.store.cache import FRAME_CODEC, LectureCache
from causalchapter.store.inputs import create_default_tasks
from causalchapter.store.locations import open_filesystem
from support.inputs import (
    BREAD_VIDEO,
    ROOT,
    TIDES_SUBTITLES,
    build_webvtt,
    make_slide,
    synthesize_german_speech,
    write_audio,
    write_video,
)

SAMPLE_RATE = 16000
SPEECH_DURATION_S = 115
SENTENCES = " ".join((ROOT / "examples/bread.txt").read_text().splitlines()[1::2]).split(". ")
#: The speech of BREAD_VIDEO, as (start_s, end_s, text) at equal intervals.
ENGLISH_CUES = [
    (index * SPEECH_DURATION_S / len(SENTENCES), (index + 1) * SPEECH_DURATION_S / len(SENTENCES), f"{text}.")
    for index, text in enumerate(SENTENCES)
]
GERMAN_SENTENCE = "Wir beginnen heute mit dem Mehl, und dann sprechen wir über die Hefe."
GERMAN_CUES = [(start_s, end_s, GERMAN_SENTENCE) for start_s, end_s, _ in ENGLISH_CUES]


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber.load("openai/whisper-tiny")


@pytest.fixture(scope="module")
def speech_samples():
    with open_recording(BREAD_VIDEO) as recording:
        return next(read_audio_blocks(recording, 120 * SAMPLE_RATE))[None]


@pytest.fixture
def read_lecture(tmp_path, tmp_path_factory, transcriber):
    output = open_filesystem(tmp_path_factory.mktemp("cache"))

    def read_lecture(keep="", **cues_by_language):
        """Returns the only lecture in `tmp_path`, and its extracted frames."""
        for language, cues in cues_by_language.items():
            (tmp_path / f"a.{language}.vtt").write_text(build_webvtt(cues))
        archive = scan_archive(tmp_path)
        (task,) = create_default_tasks(archive.scope, archive.lectures)
        reader = LectureReader(replace(task, keep=keep), archive.filesystem, output, IngestConfig())
        lecture = reader.read_lecture()
        if isinstance(lecture, UntranscribedLecture):
            lecture = reader.transcribe_lecture(lecture, transcriber)
        cache = LectureCache(output, task, IngestConfig())
        return lecture, list(cache.read_chunks(FRAME_CODEC, lecture.visuals.chunk_names))

    return read_lecture


def test_subtitles_in_the_spoken_language_are_selected_despite_wrong_tags(read_lecture, tmp_path, speech_samples):
    write_audio(tmp_path / "a.wav", (0, speech_samples))
    lecture, _ = read_lecture(en=GERMAN_CUES, de=ENGLISH_CUES)
    assert lecture.transcript.subtitle_filename == "a.de.vtt"
    assert lecture.transcript.language == "en"
    assert lecture.transcript.warnings == []


def test_several_subtitle_languages_without_a_recording_are_rejected(read_lecture):
    with pytest.raises(InputError, match="choose with --language"):
        read_lecture(en=ENGLISH_CUES, de=GERMAN_CUES)
    with pytest.raises(InputError, match="would share one id, but differ in length"):
        read_lecture(de=ENGLISH_CUES[:4])


def test_mismatched_subtitles_fall_back_to_speech_recognition(read_lecture, tmp_path, speech_samples):
    write_audio(tmp_path / "a.wav", (0, speech_samples[:, : 30 * SAMPLE_RATE]))
    (tmp_path / "a.vtt").write_bytes(TIDES_SUBTITLES.read_bytes())
    lecture, _ = read_lecture()
    assert lecture.transcript.source == "speech"
    assert "not what is said" in lecture.transcript.warnings[0]
    assert "bread" in lecture.transcript.units[0].text


@pytest.mark.lengthy
def test_truncated_subtitles_are_completed_by_speech_recognition(read_lecture, tmp_path, speech_samples):
    write_audio(tmp_path / "a.wav", (0, speech_samples))
    lecture, _ = read_lecture(en=ENGLISH_CUES[:9])
    assert lecture.transcript.source == "captions and speech"
    assert "only part" in lecture.transcript.warnings[0]
    assert lecture.transcript.units[0].text == ENGLISH_CUES[0][2]
    assert "listening" in lecture.transcript.units[-1].text


def test_a_broadcast_timecode_offset_is_removed(read_lecture, tmp_path):
    write_video(tmp_path / "a.mp4", lambda time_s: make_slide(0), 120)
    offset_s = 10 * 3600
    lecture, _ = read_lecture(
        en=[(offset_s + start_s, offset_s + end_s, text) for start_s, end_s, text in ENGLISH_CUES]
    )
    assert lecture.transcript.units[0].start_s == 0
    assert lecture.transcript.warnings == []


def test_corrupt_subtitles_fall_back_to_the_next_file(read_lecture, tmp_path):
    (tmp_path / "a.en.srt").write_bytes(TIDES_SUBTITLES.read_bytes())
    (tmp_path / "a.en.vtt").write_text("<html>404</html>")
    lecture, _ = read_lecture()
    assert lecture.transcript.subtitle_filename == "a.en.srt"
    assert lecture.transcript.warnings[0].startswith("a.en.vtt:")


def test_leading_silence_changes_neither_detected_language_nor_timestamps(read_lecture, tmp_path):
    silence = np.zeros((1, 45 * SAMPLE_RATE))
    write_audio(tmp_path / "a.wav", (0, np.hstack([silence, synthesize_german_speech(tmp_path.parent)])))
    lecture, _ = read_lecture()
    assert lecture.transcript.language == "de"
    assert lecture.transcript.units[0].start_s == pytest.approx(45, abs=1)


def test_noise_after_speech_adds_no_units(read_lecture, tmp_path, speech_samples):
    noise = np.random.default_rng(0).normal(0, 0.05, (1, 600 * SAMPLE_RATE))
    write_audio(tmp_path / "a.wav", (0, np.hstack([speech_samples[:, : 25 * SAMPLE_RATE], noise])))
    lecture, _ = read_lecture()
    assert lecture.transcript.duration_s == 625
    assert 20 < lecture.transcript.units[-1].end_s < 27


def test_a_separate_slide_stream_is_offset_to_the_presenter_timeline(read_lecture, tmp_path, speech_samples):
    write_audio(tmp_path / "voice.wav", (0, speech_samples[:, : 25 * SAMPLE_RATE]))
    write_video(tmp_path / "screen.mp4", lambda time_s: make_slide(int(time_s // 10)), 20)
    (tmp_path / "ucs.xml").write_text(
        "<Session>"
        "<Video><File>voice.wav</File><Start>PT0S</Start><Type>Audio</Type></Video>"
        "<Video><File>screen.mp4</File><Start>PT4S</Start><Type>Secondary</Type></Video>"
        "</Session>"
    )
    lecture, frames = read_lecture()
    assert lecture.transcript.units
    assert [frame.time_s for frame in frames] == [4, 14]


def test_recordings_paired_by_name_are_rejected_if_their_durations_differ(read_lecture, tmp_path):
    (tmp_path / "Unit 1 Presentation.mp4").write_bytes(BREAD_VIDEO.read_bytes())
    write_video(tmp_path / "Unit 1.mp4", lambda time_s: make_slide(0), 80)
    with pytest.raises(InputError, match="hardly one lecture"):
        read_lecture()


def test_cover_art_yields_no_frames(read_lecture, tmp_path):
    with av.open(tmp_path / "a.flac", "w") as container:
        audio_stream = container.add_stream("flac", SAMPLE_RATE, layout="mono")
        cover_stream = container.add_stream("png", width=320, height=180)
        cover_stream.cctx.pix_fmt = "rgb24"
        cover_stream.disposition = av.stream.Disposition.attached_pic
        cover_frame = av.VideoFrame.from_ndarray(make_slide(0), "rgb24")
        container.mux([*cover_stream.encode(cover_frame), *cover_stream.encode()])
        audio_frame = av.AudioFrame.from_ndarray(np.zeros((1, 3 * SAMPLE_RATE), np.int16), "s16", "mono")
        audio_frame.sample_rate = SAMPLE_RATE
        container.mux([*audio_stream.encode(audio_frame), *audio_stream.encode()])
    with av.open(tmp_path / "a.flac") as container:
        assert container.streams.video
    lecture, frames = read_lecture()
    assert lecture.transcript.duration_s == 3
    assert lecture.transcript.units == []
    assert frames == []


def test_a_variable_rate_webm_without_a_declared_duration_is_timed_by_its_packets(read_lecture, tmp_path):
    with av.open(tmp_path / "a.webm", "w", options={"live": "1"}) as container:
        stream = container.add_stream("libvpx", 10, {"g": "1"}, width=320, height=180)
        for pts in [0, 1, 2, 200, 201, 610]:
            frame = av.VideoFrame.from_ndarray(make_slide(pts // 100), "rgb24")
            frame.pts = pts
            frame.time_base = Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with av.open(tmp_path / "a.webm") as container:
        assert not container.duration
    lecture, frames = read_lecture()
    assert lecture.transcript.duration_s == pytest.approx(61, abs=0.2)
    assert [frame.time_s for frame in frames] == [0, 20, 61]


def test_the_display_matrix_rotates_frames(read_lecture, tmp_path):
    source_pixels = np.zeros((180, 320, 3), np.uint8)
    source_pixels[:, :160] = 255
    path = write_video(tmp_path / "a.mp4", lambda time_s: source_pixels, 3)
    data = bytearray(path.read_bytes())
    matrix_offset = data.index(b"tkhd") + 44
    # A rotation by 90 degrees clockwise, as a phone in portrait orientation writes it.
    data[matrix_offset : matrix_offset + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    path.write_bytes(data)
    _, frames = read_lecture()
    pixels = np.asarray(Image.open(BytesIO(frames[0].jpeg)))
    assert pixels[:100].mean() > 240
    assert pixels[-100:].mean() < 15


def test_embedded_subtitles_become_the_transcript(read_lecture, tmp_path):
    subtitle_path = tmp_path.parent / "embedded.vtt"
    subtitle_path.write_text(build_webvtt(ENGLISH_CUES[:2]))
    with av.open(BREAD_VIDEO) as video, av.open(subtitle_path) as subtitles, av.open(tmp_path / "a.mkv", "w") as output:
        input_streams = [video.streams.video[0], subtitles.streams[0]]
        output_streams = {stream: output.add_stream_from_template(stream) for stream in input_streams}
        packets = [packet for stream in input_streams for packet in stream.container.demux(stream) if packet.size]
        for packet in packets:
            packet.stream = output_streams[packet.stream]
            output.mux(packet)
    lecture, _ = read_lecture()
    assert [unit.text for unit in lecture.transcript.units] == [text for *_, text in ENGLISH_CUES[:2]]
    assert lecture.transcript.subtitle_filename == "a.mkv"
    assert "cover only" in lecture.transcript.warnings[0]


@pytest.mark.parametrize(
    ("keep", "expected_starts", "expected_titles"),
    [("", [], []), ("times", [0, 30, 70], [None, None, None]), ("all", [0, 30, 70], [None, "Yeast", None])],
)
def test_keep_selects_what_is_read_of_existing_chapters(read_lecture, tmp_path, keep, expected_starts, expected_titles):
    (tmp_path / "a.chapters.txt").write_text("0:30 Yeast\n1:10")
    lecture, _ = read_lecture(keep, en=ENGLISH_CUES)
    assert [chapter.title for chapter in lecture.fixed_chapters] == expected_titles
    assert [chapter.start_s for chapter in lecture.fixed_chapters] == expected_starts
