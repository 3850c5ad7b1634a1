import json
from dataclasses import replace

import numpy as np
import pytest

from causalchapter.errors import InputError
from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE, FrameFeatures
from causalchapter.records.transcript import Unit
from causalchapter.segmenter import text_encoder
from causalchapter.segmenter.config import SegmenterConfig, open_segmenter
from causalchapter.segmenter.decoding import ChapterStart, select_starts, snap_to_slides
from causalchapter.segmenter.head import UntrainedHead
from causalchapter.segmenter.segmenter import Segmenter
from causalchapter.segmenter.text_encoder import TextEncoder
from causalchapter.settings import SegmentationConfig
from causalchapter.store.model_directory import SEGMENTER_HEADER, SHIPPED_DIRECTORY
from support.inputs import HASHING_SUBTITLES, TIDES_SUBTITLES, read_subtitles


def select_start_times(probabilities_by_time, duration_s=3600, **settings):
    """There is a gap every 5 s, with probability 0 unless it is in `probabilities_by_time`."""
    times = np.arange(5.0, duration_s, 5)
    probabilities = np.array([probabilities_by_time.get(time, 0.0) for time in times])
    config = SegmenterConfig(short_threshold=0.1)
    starts = select_starts(times, probabilities, duration_s, SegmentationConfig(**settings), config)
    return [start.time_s for start in starts]


def test_adjacent_probabilities_sum_to_one_boundary():
    assert select_start_times({595: 0.1, 600: 0.15, 605: 0.1, 2000: 0.15}) == [0, 600]


def test_a_peak_near_a_higher_peak_is_penalized():
    assert select_start_times({600: 0.9, 680: 0.3, 2000: 0.3}) == [0, 600, 2000]


def test_a_short_video_uses_short_threshold():
    assert select_start_times({300: 0.15}, duration_s=900) == [0, 300]


def test_no_chapter_is_shorter_than_min_length():
    assert select_start_times({50: 0.9, 600: 0.9, 700: 0.8, 3550: 0.9}, min_length=120) == [0, 600]


def test_chapters_per_hour_sets_the_chapter_count():
    assert select_start_times({600: 0.9, 1200: 0.8, 1800: 0.7}, chapters_per_hour=3) == [0, 600, 1200]
    assert len(select_start_times({600: 0.9}, chapters_per_hour=20)) == 20


def test_a_boundary_snaps_only_backward_and_respects_min_length():
    starts = [ChapterStart(time_s, confidence=1) for time_s in (0, 100, 200, 231)]
    snapped = snap_to_slides(starts, slide_times=np.array([97, 203, 227]), min_length=30)
    assert [start.time_s for start in snapped] == [0, 97, 200, 231]


@pytest.mark.parametrize("model", [None, "untrained"])
def test_concatenated_lectures_have_a_boundary_at_the_join(model):
    first = read_subtitles(TIDES_SUBTITLES.read_bytes())
    second = read_subtitles(HASHING_SUBTITLES.read_bytes())
    join_s = first.end_s
    units = first.units + [Unit(unit.start_s + join_s, unit.end_s + join_s, unit.text) for unit in second.units]
    encoder = TextEncoder.load(model)
    segmenter = Segmenter.load(model, SegmentationConfig())

    segmentation = segmenter(units, encoder.encode([unit.text for unit in units]), None, units[-1].end_s)
    assert min(abs(chapter.start_s - join_s) for chapter in segmentation.chapters) < 15
    norms = np.linalg.norm(segmentation.features, axis=1)
    assert norms == pytest.approx(np.ones(len(segmentation.chapters)), abs=1e-4)

    (only_chapter,) = segmenter(units[:1], encoder.encode([units[0].text]), None, 9.0).chapters
    assert (only_chapter.start_s, only_chapter.end_s) == (0, 9)


def test_without_speech_ten_slides_in_a_minute_give_one_boundary():
    times = np.array([0, *range(600, 660, 6), 1500.0])
    frames = FrameFeatures(times, times > 0, np.eye(len(times), FRAME_EMBEDDING_SIZE))
    chapters = Segmenter.load("untrained", SegmentationConfig()).segment_by_slides(frames, 2000)
    assert len(chapters) == 3
    assert chapters[2].start_s == 1500


def test_the_gain_applies_only_to_text_without_sentence_ends():
    units = read_subtitles(TIDES_SUBTITLES.read_bytes()).units
    unpunctuated_units = [replace(unit, text=unit.text.strip(".?!")) for unit in units]
    vectors = TextEncoder.load("untrained").encode([unit.text for unit in units])

    def compute_total_score(units, gain):
        segmenter = Segmenter(UntrainedHead(), SegmenterConfig(unpunctuated_gain=gain), SegmentationConfig())
        return sum(segmenter(units, vectors, None, units[-1].end_s).scores)

    assert compute_total_score(units, 2) == compute_total_score(units, 1)
    assert compute_total_score(unpunctuated_units, 2) == pytest.approx(2 * compute_total_score(units, 1), rel=0.01)


def test_a_newer_format_version_is_rejected(tmp_path):
    header = json.loads((SHIPPED_DIRECTORY / SEGMENTER_HEADER).read_text())
    assert header["licence"] == "CC-BY-NC-SA-4.0"
    (tmp_path / SEGMENTER_HEADER).write_text(json.dumps({**header, "format_version": 99}))
    with pytest.raises(InputError, match="newer CausalChapter"):
        open_segmenter(str(tmp_path))


@pytest.mark.parametrize(("first_delayed_index", "delay_s"), [(0, 720), (14, 900), (5, 300)])
def test_a_chapter_starts_where_speech_begins_after_a_long_silence(first_delayed_index, delay_s):
    units = read_subtitles(TIDES_SUBTITLES.read_bytes()).units
    units[first_delayed_index:] = [
        Unit(unit.start_s + delay_s, unit.end_s + delay_s, unit.text) for unit in units[first_delayed_index:]
    ]
    vectors = TextEncoder.load("untrained").encode([unit.text for unit in units])
    segmentation = Segmenter.load("untrained", SegmentationConfig())(units, vectors, None, units[-1].end_s)
    assert units[first_delayed_index].start_s in [chapter.start_s for chapter in segmentation.chapters]


def test_a_transcript_that_is_encoded_in_parts_has_a_vector_for_each_unit(monkeypatch):
    sentences = [unit.text for unit in read_subtitles(TIDES_SUBTITLES.read_bytes()).units]
    encoder = TextEncoder.load("untrained")
    expected = encoder.encode(sentences)
    monkeypatch.setattr(text_encoder, "PART_BYTES", 1000)
    assert np.array_equal(encoder.encode(sentences), expected)  # The margins cover so short a transcript.
