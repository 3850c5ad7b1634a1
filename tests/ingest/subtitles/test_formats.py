import json

import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.cues import NotSubtitlesError
from causalchapter.ingest.subtitles.formats import read_cues
from causalchapter.ingest.subtitles.tracks import build_tracks
from support.formats import EXPECTED_CUES, SUBTITLE_SAMPLES, build_scc, build_srt
from support.inputs import build_webvtt, read_subtitles


def read_sentences(data):
    return [(unit.start_s, unit.end_s, unit.text) for unit in read_subtitles(data).units]


@pytest.mark.parametrize("name", SUBTITLE_SAMPLES)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r"), ("utf-16", "\r\n")])
def test_every_format_parses_to_the_same_sentences(name, encoding, line_end):
    data = SUBTITLE_SAMPLES[name].replace("\n", line_end).encode(encoding)
    assert read_sentences(data) == EXPECTED_CUES


def test_word_rows_are_joined_into_sentences_including_untimed_words():
    words = [
        {"word": "It", "start": 1, "end": 2},
        {"word": "12"},
        {"word": "is.", "start": 3, "end": 4, "speaker": "S1"},
    ]
    assert read_sentences(json.dumps(words).encode()) == [(1, 4, "It 12 is.")]


def test_row_without_end_time_extends_to_next_row_but_not_across_silence():
    rows = [{"start": 0.5, "text": "One thing."}, {"start": 2, "text": "Another."}, {"start": 60, "text": "More."}]
    (_, first_end_s, _), (_, second_end_s, _), _ = read_sentences(json.dumps(rows).encode())
    assert first_end_s == 2
    assert second_end_s < 10


def test_unbalanced_quotation_mark_in_tsv_does_not_merge_rows():
    data = b'start\tend\ttext\n0\t2000\t"To be\n2000\t4000\tor not," he said.\n'
    assert [cue.start_s for cue in read_cues(data)] == [0, 2]


ENGLISH_SENTENCES = [
    "The moon pulls on the ocean.",
    "That is why the water rises.",
    "We call this the tide.",
    "It comes twice a day.",
]
CHINESE_SENTENCES = ["月球吸引着海洋", "所以海水会上涨", "我们把这叫做潮汐", "它每天出现两次"]


def build_bilingual_ass():
    events = [
        f"Dialogue: 0,0:00:0{index}.00,0:00:0{index + 1}.00,{style},,0,0,0,,{text}"
        for style, texts in (("zh", CHINESE_SENTENCES), ("en", ENGLISH_SENTENCES))
        for index, text in enumerate(texts)
    ]
    return "\n".join(["[Script Info]", "[V4+ Styles]", "[Events]", *events])


def build_bilingual_webvtt():
    texts = [f"{chinese}\n{english}" for chinese, english in zip(CHINESE_SENTENCES, ENGLISH_SENTENCES, strict=True)]
    return build_webvtt([(index, index + 1, text) for index, text in enumerate(texts)])


@pytest.mark.parametrize("text", [build_bilingual_ass(), build_bilingual_webvtt()], ids=["styles", "lines"])
def test_bilingual_file_is_split_into_two_tracks(text):
    chinese, english = build_tracks("", read_cues(text.encode()))
    assert chinese.language == "zh"
    assert english.language == "en"
    assert [unit.text for unit in english.units] == ENGLISH_SENTENCES


@pytest.mark.parametrize(
    "text",
    [
        '{"title": "x"}',
        "<dublincore/>",
        "a,b\n1,2",
        "{broken",
        "[1, 2]",
        "time,value\n1,2",
        '[{"ts": "1700000000.1", "text": "A chat message."}]',
        '[{"time": "Monday", "body": "A comment."}]',
        json.dumps([json.loads(SUBTITLE_SAMPLES["whisper"])] * 2),
    ],
)
def test_other_file_types_raise_not_subtitles_error(text):
    with pytest.raises(NotSubtitlesError):
        read_cues(text.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUBTITLE_SAMPLES["whisper"][:-20], "damaged JSON"),
        (SUBTITLE_SAMPLES["ttml"][:-20], "damaged XML"),
        ('{"segments": ' + "[" * 100_000, "nested too deeply"),
        ("<tt >" + "<p>" * 100 + "</p>" * 100 + "</tt>", "nested more than 64 deep"),
        ('<!DOCTYPE tt [<!ENTITY a SYSTEM "other.txt">]><tt ><body><p>&a;</p></body></tt>', "declares entities"),
        ("100:00:00.000 --> 100:00:01.000\nLate", "limit of 48 hours"),
        (build_srt([(hour * 3600, hour * 3600 + 5, "Hello.") for hour in range(49)]), "limit of 48 hours"),
        (build_srt([(1, 2, "Hello."), (50 * 3600, 50 * 3600 + 1, "Goodbye.")]), "limit of 48 hours"),
        (build_srt([(0, 0, "Hello."), (0, 0, "Goodbye.")]), "the cues have no times"),
        ('[{"start": 0, "end": 0, "text": "Hello."}]', "the cues have no times"),
        ("Scenarist_SCC V1.0\n\n00:00:01:00\t94zz", "line 3: expected a timecode"),
        ("start;text\n1,500;Hello", "line 2: '1,500' may hold a decimal comma or thousands"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_or_over_limit_subtitles_raise_specific_input_error(text, message):
    with pytest.raises(InputError, match=message) as exception_info:
        read_cues(text.encode())
    assert not isinstance(exception_info.value, NotSubtitlesError)


RIVER_CUES = [(1, 5, "Today we study rivers."), (5, 9, "Slow water drops its sand."), (9, 13, "That builds a delta.")]


@pytest.mark.parametrize(
    "text",
    [build_scc(RIVER_CUES), build_scc(RIVER_CUES, "9425 9425 94ad 94ad 9470 9470 {}")],
    ids=["pop-on", "roll-up"],
)
def test_scc_is_decoded_including_its_last_caption(text):
    assert read_sentences(text.encode()) == RIVER_CUES


@pytest.mark.parametrize("quote", ['\\"', '""', '"'])
def test_whisper_cpp_csv_is_read_with_each_quote_escape(quote):
    text = f'start,end,text\n0,4000," A {quote}delta{quote}, we say."\n'
    assert read_sentences(text.encode()) == [(0, 4, 'A "delta", we say.')]


@pytest.mark.parametrize(
    ("timing", "expected_times"),
    [
        ("00:00:00,1000 --> 00:00:03,1000", (1, 4)),
        ("00:59.1000 --> 01:02.500", (60, 62.5)),
        ("00:00.1000 --> 00:03.2500", (0.1, 3.25)),
        ("00:01.000 --> 99:59:59.000", (1, 6)),
    ],
)
def test_cue_times(timing, expected_times):
    (cue,) = read_cues(f"{timing}\nHello.".encode())
    assert (cue.start_s, cue.end_s) == expected_times


@pytest.mark.parametrize("first_tick", [900_000, 2**33 - 90_000], ids=["monotonic", "rollover"])
def test_hls_segments_with_local_times_are_offset_by_their_timestamp_maps(first_tick):
    segments = [
        f"WEBVTT\nX-TIMESTAMP-MAP=LOCAL:00:00:00.000,MPEGTS:{(first_tick + index * 360_000) % 2**33}\n\n"
        f"00:01.000 --> 00:05.000\n{text}\n"
        for index, (_, _, text) in enumerate(RIVER_CUES)
    ]
    assert read_sentences("".join(segments).encode()) == RIVER_CUES


def test_edited_segment_text_takes_precedence_over_its_words():
    words = [{"word": "Tides", "start": 1, "end": 2}, {"word": "raise.", "start": 2, "end": 3}]
    document = {"segments": [{"start": 1, "end": 3, "text": "Tides rise.", "words": words}]}
    assert read_sentences(json.dumps(document).encode()) == [(1, 3, "Tides rise.")]


def test_long_rows_with_whole_second_times_are_not_read_as_milliseconds():
    rows = [{"start": start_s, "end": start_s + 120, "text": "Tides rise. " * 100} for start_s in (0, 120)]
    assert [cue.start_s for cue in read_cues(json.dumps(rows).encode())] == [0, 120]
