"""Compares our Whisper with transformers' batched pipeline, on clips of noise.

Random weights never produce the end token, so both decode CLIP_TOKENS per clip, which is typical of 30 s of a lecture.
"""

from copy import deepcopy
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import torch
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration, pipeline

from benchmarks.common import build_word_tokenizer, measure_seconds
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.ingest.speech.whisper import Hypothesis, Whisper
from causalchapter.nn.device import select_dtype
from causalchapter.records.media import SAMPLE_RATE, AudioClip

CLIP_TOKENS = 100
VOCABULARY_SIZE = 51866
END_TOKEN_ID = 50257


@dataclass(frozen=True)
class WhisperPreset:
    width: int
    head_count: int
    encoder_layers: int
    decoder_layers: int
    mel_bins: int
    #: The length of the recording, for each measurement.
    recording_minutes: tuple[int, ...]


WHISPER_PRESETS = {
    "large-v3-turbo": WhisperPreset(1280, 20, 32, 4, 128, (10, 60)),
    "base": WhisperPreset(512, 8, 6, 6, 80, (4,)),
    "tiny shape": WhisperPreset(32, 2, 1, 1, 80, (1,)),
}


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    full_size_name = "large-v3-turbo" if device.type == "cuda" else "base"
    model_name = "tiny shape" if tiny else full_size_name
    preset = WHISPER_PRESETS[model_name]
    model = build_random_model(preset, device)
    whisper = Whisper(deepcopy(model))
    baseline = pipeline(
        "automatic-speech-recognition",
        model,
        tokenizer=build_word_tokenizer(100),
        feature_extractor=WhisperFeatureExtractor(feature_size=preset.mel_bins),
        device=device,
        batch_size=whisper.batch_size,
    )
    baseline.postprocess = lambda outputs, **_: outputs  # The tokenizer cannot decode Whisper's token ids.

    def measure_recording(minutes: int) -> BenchmarkResult:
        noise = np.random.default_rng(0).integers(-3000, 3000, (2 * minutes, 30 * SAMPLE_RATE), np.int16)
        clips = [AudioClip([[0, 30]], row.tobytes()) for row in noise]
        waveforms = list(noise.astype(np.float32) / 32768)
        options = {"max_new_tokens": CLIP_TOKENS, "num_beams": 1}
        baseline_outputs: list[Any] = []
        hypotheses: list[Hypothesis] = []

        def transcribe_batches() -> None:
            for batch in batched(clips, whisper.batch_size):
                hypotheses.extend(whisper.decode(whisper.encode_clips(batch), ["en"] * len(batch), None, CLIP_TOKENS))

        baseline_seconds = measure_seconds(
            lambda: baseline_outputs.extend(baseline(waveforms, generate_kwargs=options))
        )
        seconds = measure_seconds(transcribe_batches)
        expected = [output[0]["tokens"][0, -CLIP_TOKENS:].tolist() for output in baseline_outputs]
        same_count = sum(hypothesis.tokens == tokens for hypothesis, tokens in zip(hypotheses, expected, strict=True))
        note = f"the same tokens in {same_count} of {len(clips)} clips"
        return BenchmarkResult(
            f"{minutes} minutes, Whisper {model_name}", seconds, {"pipeline": baseline_seconds}, note
        )

    # A GPU warms up on every length, because it captures a graph for each batch size.
    warm_up_minutes = preset.recording_minutes if device.type == "cuda" else (1,)
    for minutes in warm_up_minutes:
        measure_recording(minutes)
    yield from map(measure_recording, preset.recording_minutes)


def build_random_model(preset: WhisperPreset, device: torch.device) -> WhisperForConditionalGeneration:
    config = WhisperConfig(
        vocab_size=VOCABULARY_SIZE,
        d_model=preset.width,
        num_mel_bins=preset.mel_bins,
        encoder_layers=preset.encoder_layers,
        encoder_attention_heads=preset.head_count,
        encoder_ffn_dim=4 * preset.width,
        decoder_layers=preset.decoder_layers,
        decoder_attention_heads=preset.head_count,
        decoder_ffn_dim=4 * preset.width,
        eos_token_id=END_TOKEN_ID,
        decoder_start_token_id=END_TOKEN_ID + 1,
    )
    with device:
        model = WhisperForConditionalGeneration(config).to(select_dtype(device))
    model.generation_config.no_timestamps_token_id = 50364
    model.generation_config.suppress_tokens = list(range(END_TOKEN_ID, VOCABULARY_SIZE))
    return model
