"""Seeded property tests: sentences and their times survive every format and every kind of noise."""

import json
import random
from contextlib import suppress
from functools import partial

import pytest

from causalchapter.errors import InputError
from causalchapter.text.timestamps import format_timestamp
from support.formats import JSON_BUILDERS, build_scc, build_srt, split_word_cues
from support.inputs import build_webvtt, read_subtitles

SEEDS = range(5)
SUBJECTS = ["Rivers", "Glaciers", "Tides", "Storms", "Waves", "Floods", "Winds", "Streams"]
VERBS = ["carry", "move", "drop", "shape"]
OBJECTS = ["the sand", "the stones", "our coast", "that valley"]


def generate_cues(seed):
    generator = random.Random(seed)
    cues = []
    end_s = 0
    for subject in generator.sample(SUBJECTS, len(SUBJECTS)):
        start_s = end_s + generator.choice([0, 0, 1, 60])
        end_s = start_s + 4
        cues.append((start_s, end_s, f"{subject} {generator.choice(VERBS)} {generator.choice(OBJECTS)}."))
    return cues


def build_highlighted_srt(cues, template, gap_s):
    """WhisperX shows the plain line for `gap_s` after each word. stable-ts leaves no gap."""
    highlighted_cues = []
    for cue in cues:
        words = cue[2].split()
        for index, (start_s, end_s, word) in enumerate(split_word_cues([cue])):
            text = " ".join([*words[:index], template.format(word), *words[index + 1 :]])
            highlighted_cues.append((start_s, end_s - gap_s, f"[SPEAKER_00]: {text}"))
            if gap_s:
                highlighted_cues.append((end_s - gap_s, end_s, f"[SPEAKER_00]: {cue[2]}"))
    return build_srt(highlighted_cues)


def build_concatenated_segments(cues):
    header = "WEBVTT\nX-TIMESTAMP-MAP=MPEGTS:181083,LOCAL:00:00:00.000"
    return "\n".join(build_webvtt(cues[index : index + 3]).replace("WEBVTT", header) for index in range(0, 8, 2))


def build_split_cues(cues, first_part_s):
    parts = []
    for index, (start_s, end_s, text) in enumerate(cues):
        split_s = start_s + first_part_s
        parts += [(start_s, end_s, text)] if index % 3 else [(start_s, split_s, text), (split_s, end_s, text)]
    return build_webvtt(parts)


def split_token_cues(cues):
    token_cues = []
    for start_s, end_s, word in split_word_cues(cues):
        middle_s = (start_s + end_s) / 2
        is_split = len(word) > 4
        token_cues += (
            [(start_s, middle_s, f" {word[:3]}"), (middle_s, end_s, word[3:])]
            if is_split
            else [(start_s, end_s, f" {word}")]
        )
    return token_cues


def build_console_output(cues):
    return "".join(
        f"[{format_timestamp(start_s)} --> {format_timestamp(end_s)}]  {text}\n" for start_s, end_s, text in cues
    )


def build_labeled_srt(cues, template):
    names = ["Lee, Ann", "Lee, Ann", "bob"]
    return build_srt(
        [
            (start_s, end_s, template.format(name=names[index % 3], text=text))
            for index, (start_s, end_s, text) in enumerate(cues)
        ]
    )


WRITERS = {
    "whisperx": partial(build_highlighted_srt, template="<u>{}</u>", gap_s=0.1),
    "stable-ts": partial(build_highlighted_srt, template='<font color="#00ff00">{}</font>', gap_s=0),
    "hls-concatenated": build_concatenated_segments,
    "hls-halves": partial(build_split_cues, first_part_s=2),
    "hls-uneven": partial(build_split_cues, first_part_s=3.7),
    "tokens-srt": lambda cues: build_srt(split_token_cues(cues)),
    "tokens-console": lambda cues: build_console_output(split_token_cues(cues)),
    "zoom": partial(build_labeled_srt, template="{name}: {text}"),
    "meet": partial(build_labeled_srt, template="({name})\n{text}"),
    "diarized": partial(build_labeled_srt, template="(speaker 0) {text} [Applause]"),
    "scc": build_scc,
} | {name: lambda cues, build=build: json.dumps(build(cues)) for name, build in JSON_BUILDERS.items()}


@pytest.mark.parametrize("name", WRITERS)
def test_sentences_and_start_times_survive_a_round_trip(name):
    for seed in SEEDS:
        cues = generate_cues(seed)
        units = read_subtitles(WRITERS[name](cues).encode()).units
        assert [(unit.start_s, unit.text) for unit in units] == [(start_s, text) for start_s, _, text in cues]


@pytest.mark.parametrize("name", WRITERS)
def test_mutated_file_yields_valid_units_or_input_error(name):
    generator = random.Random(name)
    text = WRITERS[name](generate_cues(0)[:3])
    for _ in range(15):
        offset = generator.randrange(len(text))
        token = generator.choice(["", "9" * 400, "1e999", "null", "[", "(", ":", '"', "\n", " ", "-"])
        with suppress(InputError):
            units = read_subtitles((text[:offset] + token + text[offset + generator.randrange(6) :]).encode()).units
            assert all(unit.text and 0 <= unit.start_s <= unit.end_s for unit in units)
