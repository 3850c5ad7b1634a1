from itertools import pairwise

import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.sentences import MAX_SENTENCE_BYTES
from support.inputs import HASHING_SUBTITLES, TIDES_SUBTITLES, build_webvtt, read_subtitles


def parse_units(text):
    return read_subtitles(text.encode()).units


def parse_text(text):
    return " ".join(unit.text for unit in parse_units(text))


def build_one_second_cues(texts):
    return build_webvtt([(index, index + 1, text) for index, text in enumerate(texts)])


def test_sentences_span_cues_with_interpolated_times():
    units = parse_units(build_webvtt([(0, 4, "We begin with"), (4, 8, "sets. Then maps.")]))
    assert [(unit.start_s, unit.end_s, unit.text) for unit in units] == [
        (0, 5.5, "We begin with sets."),
        (5.5, 8, "Then maps."),
    ]


def test_ids_comments_and_markup_are_removed_and_text_after_blank_line_is_kept():
    text = (
        "WEBVTT\nKind: captions\n\nNOTE by hand\n\nintro-1\n00:01.000 --> 00:02.000 align:start\n\n"
        "<v Ada>Tom &amp; <i>Jerry</i></v>\n\nNOTE check this\nlater\n\nintro-2\n00:02.000 --> 00:04.000\n"
        "NOTE that x < y and y > 0.\n"
    )
    assert parse_text(text) == "Tom & Jerry NOTE that x < y and y > 0."


def test_srt_cue_ids_are_removed_and_spoken_numbers_are_kept():
    text = "1\n0:00:01,0 --> 0:00:02,0\nThe answer is\n42\n2\n0:00:02,0 --> 0:00:03,0\n7\n\n3\n\n"
    assert parse_text(text + "0:00:03,0 --> 0:00:04,0\n{\\an8}times\n") == "The answer is 42 7 times"


def test_roll_up_subtitles_are_deduplicated_to_first_occurrence():
    cues = [(0, 2, "we<00:01.000><c> begin</c>"), (2, 2.01, "we begin"), (2.01, 4, "we begin\nwith sets.")]
    cues += [(4, 4.01, "with sets."), (4.01, 6, "with sets.\nThen maps.")]
    assert [(unit.start_s, unit.text) for unit in parse_units(build_webvtt(cues))] == [
        (0, "we begin with sets."),
        (4.01, "Then maps."),
    ]


@pytest.mark.parametrize("overlap_word_count", [3, 99], ids=["sliding", "growing"])
def test_live_subtitles_are_deduplicated(overlap_word_count):
    words = ["so", "we", "begin", "with", "sets", "and", "then", "go", "on", "to", "maps"]
    texts = [" ".join(words[max(0, index - overlap_word_count) : index + 1]) for index in range(len(words))]
    assert parse_text(build_one_second_cues(texts)) == " ".join(words)


def test_line_spoken_twice_is_not_deduplicated():
    assert parse_text(build_webvtt([(0, 1, "No."), (1, 2, "No."), (2, 3, "Never.")])) == "No. No. Never."


def test_speaker_labels_and_sound_tags_are_removed():
    texts = [
        "[MUSIC]",
        "PROFESSOR: Remember: a[i] is first.",
        ">> Student: Why? (laughs)",
        "PROFESSOR: Habit.",
    ]
    assert parse_text(build_one_second_cues(texts)) == "Remember: a[i] is first. Why? Habit."


def test_repeated_speaker_label_sets_resumed():
    texts = ["PROFESSOR: Sets first.", *["More on sets."] * 5, "PROFESSOR: Maps next."]
    units = parse_units(build_one_second_cues(texts))
    assert [unit.text for unit in units if unit.resumed] == ["Maps next."]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_track_is_independent_of_encoding_and_line_endings(encoding):
    line = "Voilà pourquoi l'été dernier, à côté de la forêt, les élèves étaient déjà très fatigués."
    text = build_webvtt([(start_s, start_s + 5, line) for start_s in range(0, 40, 5)])
    assert read_subtitles(text.replace("\n", "\r\n").encode(encoding)) == read_subtitles(text.encode())


@pytest.mark.parametrize(
    ("text", "language"),
    [("so then we take the next step " * 200, "en"), ("我们今天来讲导数的链式法则" * 200, "zh")],
    ids=["words", "han"],
)
def test_unpunctuated_text_is_split_losslessly_into_bounded_units(text, language):
    track = read_subtitles(build_webvtt([(0, 600, text)]).encode())
    assert track.language == language
    assert max(len(unit.text.encode()) for unit in track.units) <= MAX_SENTENCE_BYTES
    assert "".join(unit.text for unit in track.units).replace(" ", "") == text.replace(" ", "")


def test_long_pause_ends_unit():
    assert len(parse_units(build_webvtt([(0, 2, "and then"), (9, 11, "something else")]))) == 2


@pytest.mark.parametrize("path", [TIDES_SUBTITLES, HASHING_SUBTITLES])
def test_examples_parse_to_complete_sentences_in_time_order(path):
    units = read_subtitles(path.read_bytes()).units
    assert all(unit.text[0].isupper() for unit in units)
    assert all(unit.text[-1] in ".?" for unit in units)
    assert all(unit.start_s < unit.end_s <= next_unit.start_s for unit, next_unit in pairwise(units))


def test_malformed_timing_error_includes_line_number():
    with pytest.raises(InputError, match="line 3: cannot read the cue times"):
        parse_units("WEBVTT\n\n00:01.000 --> soon\nHello")


def test_html_page_is_rejected():
    with pytest.raises(InputError, match="no captions"):
        parse_units("<html>404</html>")


def test_a_cue_that_lasts_until_the_end_of_a_break_ends_with_its_speech():
    cues = [(0, 900, "Let us take a break, and then"), (900, 904, "we go on.")]
    units = read_subtitles(build_webvtt(cues).encode()).units
    assert [(round(unit.start_s), round(unit.end_s)) for unit in units] == [(0, 4), (900, 904)]


@pytest.mark.parametrize(
    ("limit_name", "message"), [("MAX_SENTENCE_COUNT", "sentences"), ("MAX_TRANSCRIPT_BYTES", "MiB")]
)
def test_a_transcript_past_a_limit_is_refused(monkeypatch, limit_name, message):
    monkeypatch.setattr(f"causalchapter.ingest.subtitles.tracks.{limit_name}", 2)
    with pytest.raises(InputError, match=f"limit.*{message}|{message}.*limit"):
        read_subtitles(build_webvtt([(0, 9, "We begin. We go on. We end.")]).encode())


@pytest.mark.parametrize("item", [b"\n", b"<p/>"])
def test_a_file_with_too_many_lines_or_tags_is_refused(monkeypatch, item):
    monkeypatch.setattr("causalchapter.ingest.subtitles.formats.MAX_ITEM_COUNT", 10)
    with pytest.raises(InputError, match="limit of 10 for captions"):
        read_subtitles(b"<tt>" + item * 11 + b"</tt>")
