import re
import subprocess
import sys
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import pytest
import torch
from transformers import AutoProcessor, WhisperForConditionalGeneration

from causalchapter.ingest.media.audio import read_audio_blocks
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.speech.languages import find_best_path
from causalchapter.ingest.speech.timing import align_sentences
from causalchapter.ingest.speech.transcriber import Transcriber
from causalchapter.ingest.speech.vad import MAX_CLIP_FRAMES, extract_speech_clips, find_speech_spans
from causalchapter.ingest.speech.whisper import Whisper
from causalchapter.text.words import split_words
from support.inputs import BREAD_VIDEO, ROOT, synthesize_speech, write_audio

MODEL = "openai/whisper-tiny"


def read_clips(path):
    with open_recording(path) as recording:
        return list(extract_speech_clips(recording))


@pytest.fixture(scope="module")
def speech_samples():
    with open_recording(BREAD_VIDEO) as recording:
        return next(read_audio_blocks(recording, 10 * 16000))[None]


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber.load(MODEL)


def test_the_example_is_recognized_with_correct_times(transcriber):
    speech = transcriber(read_clips(BREAD_VIDEO))
    units = speech.units
    script = " ".join((ROOT / "examples/bread.txt").read_text().splitlines()[1::2])
    recognized_text = " ".join(unit.text for unit in units)
    assert speech.language == "en"
    matcher = SequenceMatcher(None, split_words(script.lower()), split_words(recognized_text.lower()), autojunk=False)
    assert matcher.ratio() > 0.9
    assert next(unit.start_s for unit in units if "second topic" in unit.text) == pytest.approx(39, abs=1)


@pytest.mark.lengthy
def test_batched_decoding_gives_the_tokens_that_transformers_gives_one_by_one():
    model = WhisperForConditionalGeneration.from_pretrained(MODEL)
    processor = AutoProcessor.from_pretrained(MODEL)
    batch = read_clips(BREAD_VIDEO)
    whisper = Whisper(model)
    for clip, hypothesis in zip(batch, whisper.decode(whisper.encode_clips(batch), ["en"] * len(batch)), strict=True):
        features = processor(np.frombuffer(clip.pcm, np.int16) / 32768, sampling_rate=16000).input_features
        assert hypothesis.tokens == model.generate(torch.tensor(np.array(features)), language="en")[0].tolist()


def test_an_unpunctuated_clip_is_decoded_again_after_a_punctuated_prompt(transcriber, monkeypatch):
    decode = transcriber.whisper.decode
    retry_counts = []

    def decode_first_clip_unpunctuated(encoder_states, languages, previous_ids=None):
        hypotheses = decode(encoder_states, languages, previous_ids)
        if previous_ids:
            retry_counts.append(len(hypotheses))
        else:
            text = " ".join(split_words(transcriber.tokenizer.decode(hypotheses[0].tokens).lower()))
            hypotheses[0] = replace(hypotheses[0], tokens=transcriber.tokenizer.encode(text, add_special_tokens=False))
        return hypotheses

    monkeypatch.setattr(transcriber.whisper, "decode", decode_first_clip_unpunctuated)
    units = transcriber(read_clips(BREAD_VIDEO)[:2]).units
    assert retry_counts == [1]
    assert units[0].text == "Hello, and welcome to this short lecture on the science of bread."


def test_prompts_of_different_lengths_give_the_same_tokens_in_a_batch_as_alone(transcriber, tmp_path):
    clips = read_clips(write_audio(tmp_path / "a.wav", (0, synthesize_speech(tmp_path, "We study rivers."))))
    whisper = transcriber.whisper
    encoder_states = whisper.encode_clips(clips)
    prompts = [[], transcriber.tokenizer.encode(" and then we walked down to the coast", add_special_tokens=False)]
    batch = whisper.decode(encoder_states[[0, 0]], ["en", "en"], prompts)
    for hypothesis, prompt in zip(batch, prompts, strict=True):
        [expected] = whisper.decode(encoder_states, ["en"], [prompt])
        assert hypothesis.tokens == expected.tokens
        assert hypothesis.mean_log_prob == pytest.approx(expected.mean_log_prob, abs=0.05)
        assert hypothesis.no_speech_probability == pytest.approx(expected.no_speech_probability, abs=0.05)


def test_the_vocabulary_corrects_a_spoken_term_and_inserts_no_other(transcriber, tmp_path):
    samples = synthesize_speech(tmp_path, "This method was found by Karush, and it is still in use.")
    clips = read_clips(write_audio(tmp_path / "a.wav", (0, samples)))
    plain, corrected = (
        " ".join(unit.text for unit in transcriber(clips, "en", vocabulary=terms).units)
        for terms in ([], ["Lagrange", "Karush", "<|endoftext|>"])
    )
    assert "Karush" not in plain
    assert re.fullmatch(re.escape(corrected).replace("Karush", r"\w+"), plain)
    assert "Karush" in corrected


@pytest.mark.parametrize("voice", ["de", "es"])
def test_each_language_of_a_clip_is_recognized(transcriber, tmp_path, speech_samples, voice):
    text, expected_word = {
        "de": ("Guten Morgen. Heute sprechen wir über die Geschichte der deutschen Sprache.", "heute"),
        "es": ("Buenos días a todos. Hoy vamos a hablar de los ríos y de las montañas.", "hablar"),
    }[voice]
    parts = [speech_samples[:, : 5 * 16000], np.zeros((1, 2 * 16000)), synthesize_speech(tmp_path, text, voice)]
    clips = read_clips(write_audio(tmp_path / "a.wav", (0, np.hstack(parts if voice == "es" else parts[::-1]))))
    assert len(clips) == 1
    units = transcriber(clips).units
    english_s = next(unit.start_s for unit in units if "welcome" in unit.text)
    other_s = next(unit.start_s for unit in units if expected_word in unit.text.lower())
    if voice == "es":
        assert english_s < 1 and other_s > 6.5
    else:
        assert other_s < 3 and english_s == pytest.approx(parts[2].shape[1] / 16000 + 2, abs=0.5)


def test_the_language_changes_only_on_strong_evidence():
    probabilities = np.array([[0.9, 0.1], [0.3, 0.7], [0.9, 0.1], [0.01, 0.99], [0.2, 0.8]])
    assert find_best_path(np.log(probabilities)) == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("attenuation_db", [24, 36])
def test_quiet_speech_after_loud_speech_is_detected_and_amplified(tmp_path, speech_samples, attenuation_db):
    question = synthesize_speech(tmp_path, "Why does the river slow down near the coast?")
    samples = np.hstack([speech_samples, question * 10 ** (-attenuation_db / 20), speech_samples])
    samples += np.random.default_rng(0).normal(0, 1e-4, samples.shape)
    [clip] = read_clips(write_audio(tmp_path / "a.wav", (0, samples)))
    end_s = 10 + question.shape[1] / 16000
    assert sum(max(0, min(end, end_s) - max(start, 10)) for start, end in clip.spans) > 0.85 * (end_s - 10)
    pcm = np.frombuffer(clip.pcm, np.int16) / 32768
    assert pcm[11 * 16000 : 12 * 16000].std() > pcm[: 9 * 16000].std() / 5


def test_words_that_the_detector_misses_within_speech_are_kept(tmp_path):
    text = "Below the crust lies the asthenosphere, which flows very slowly. Much earlier, Hammurabi wrote his laws."
    samples = synthesize_speech(tmp_path, text * 2, "en-gb")
    [clip] = read_clips(write_audio(tmp_path / "a.wav", (0, samples)))
    assert sum(end - start for start, end in clip.spans) > 0.92 * samples.shape[1] / 16000


def test_a_clip_ends_at_a_break(tmp_path, speech_samples):
    path = write_audio(tmp_path / "a.mkv", (0, speech_samples), (80, speech_samples))
    assert [round(clip.spans[0][0]) for clip in read_clips(path)] == [0, 80]


def test_a_gap_in_the_timestamps_is_padded(tmp_path, speech_samples):
    path = write_audio(tmp_path / "a.mkv", (0, speech_samples), (60, speech_samples))
    spans = [span for clip in read_clips(path) for span in clip.spans]
    assert min(start for start, _ in spans if start > 11) == pytest.approx(60, abs=0.5)


def test_channels_in_opposite_phase_do_not_cancel(tmp_path, speech_samples):
    path = write_audio(tmp_path / "a.wav", (0, np.concatenate([speech_samples, -speech_samples])))
    assert sum(end - start for clip in read_clips(path) for start, end in clip.spans) > 8


def test_voice_detection_leaves_no_telemetry(tmp_path):
    """With telemetry on, ONNX Runtime keeps a device id and a queue of events in the home directory."""
    script = "from causalchapter.ingest.speech.silero import load_silero; load_silero()"
    subprocess.run([sys.executable, "-c", script], env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())


def test_white_noise_has_no_speech(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, (1, 40 * 16000))
    assert read_clips(write_audio(tmp_path / "a.wav", (0, noise))) == []


def test_continuous_speech_is_split_at_the_lowest_probability():
    probabilities = np.ones(2000)
    probabilities[800] = 0.6
    spans = list(find_speech_spans(probabilities))
    assert spans[0] == (0, 800)
    assert spans[-1][1] == 2000
    assert all(end - start <= MAX_CLIP_FRAMES for start, end in spans)


def test_sentences_start_at_the_pauses():
    units = align_sentences("One two three. Four five six.", [[10, 12], [50, 53]], "en")
    assert [(unit.start_s, unit.end_s) for unit in units] == [(10, 12), (50, 53)]
