"""Extracts the speech from cues: each word once, without speaker labels or sound tags."""

from dataclasses import replace
from itertools import zip_longest

from causalchapter.ingest.subtitles.annotations import clean_text, remove_annotations
from causalchapter.ingest.subtitles.cues import Cue
from causalchapter.ingest.subtitles.repeats import remove_repeats
from causalchapter.ingest.subtitles.speakers import detect_speakers, split_turns
from causalchapter.records.transcript import Unit


def extract_phrases(cues: list[Cue]) -> list[Unit]:
    """Returns one phrase for each speaker turn in each cue. Times within a cue are interpolated by character count."""
    cues = remove_annotations(remove_repeats(cues))
    speakers = detect_speakers(cues)
    phrases = []
    current_speaker = ""
    for cue, next_cue in zip_longest(cues, cues[1:]):
        cue_end_s = cue.end_s
        # A cue often stays on screen while the next one is spoken.
        if next_cue is not None and cue.start_s < next_cue.start_s < cue.end_s:
            cue_end_s = next_cue.start_s
        turns = [(speaker, text) for speaker, text in split_turns(cue, speakers) if text]
        character_count = sum(len(text) for _, text in turns)
        start_s = cue.start_s
        for speaker, text in turns:
            end_s = start_s + (cue_end_s - cue.start_s) * len(text) / character_count
            phrases.append(Unit(start_s, end_s, text, resumed=bool(speaker) and speaker == current_speaker))
            start_s = end_s
            current_speaker = speaker or current_speaker
    # Zoom and Teams label every cue, so a repeated speaker does not indicate a cut.
    if sum(phrase.resumed for phrase in phrases) > len(phrases) / 5:
        return [replace(phrase, resumed=False) for phrase in phrases]
    return phrases


def remove_sound_tags(text: str) -> str:
    """Removes the annotations from `text` that has no surrounding cues, such as Whisper's output."""
    return clean_text(text, previous_text="", known_tags=set())
