"""Recognising real speech from its file with the CPU's default Whisper, beside transformers' batched pipeline."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import pipeline

from benchmarks.common import measure_seconds
from benchmarks.inputs import BREAD_VIDEO, EXAMPLES_DIRECTORY, repeat_recording
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.ingest.media.audio import read_audio_blocks
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.speech.transcriber import Transcriber
from causalchapter.ingest.speech.vad import extract_speech_clips
from causalchapter.records.media import SAMPLE_RATE, AudioClip
from causalchapter.text.words import split_words
from causalchapter_jobs.config import CPU_DEFAULTS


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    name, script = (
        CPU_DEFAULTS["speech_model"],
        " ".join((EXAMPLES_DIRECTORY / "bread.txt").read_text().splitlines()[1::2]),
    )
    transcriber = Transcriber.load(name)
    options = {"dtype": transcriber.whisper.model.dtype, "batch_size": transcriber.whisper.batch_size}
    peer = pipeline("automatic-speech-recognition", name, chunk_length_s=30, **options)

    def ours(path: Path, heard: list[str]) -> None:
        heard.append(" ".join(unit.text for unit in transcriber(_clips(path)).units))

    def theirs(path: Path, heard: list[str]) -> None:
        with open_recording(path) as recording:
            samples = np.concatenate(list(read_audio_blocks(recording, 60 * SAMPLE_RATE)))
        heard.append(peer(samples, generate_kwargs={"num_beams": 1})["text"])

    transcriber(_clips(BREAD_VIDEO)[:1])  # Warms up.
    with TemporaryDirectory() as folder:
        for times in (1, 5):
            path, heard = repeat_recording(BREAD_VIDEO, Path(folder, f"{times}.mp4"), times), list[str]()
            own, other = (measure_seconds(partial(work, path, heard)) for work in (ours, theirs))
            errors = " against ".join(f"{word_error(' '.join([script] * times), text):.1%}" for text in heard)
            yield BenchmarkResult(f"{2 * times} minutes, {name}", own, {"pipeline": other}, f"word error {errors}")
        seconds = measure_seconds(
            partial(_clips, repeat_recording(BREAD_VIDEO, Path(folder, "hour.mp4"), 31)), time.process_time
        )
        yield BenchmarkResult(
            "Decoding an hour's sound and finding the voice, CPU seconds", seconds, {"real time": 3600}
        )


def _clips(path: Path) -> list[AudioClip]:
    with open_recording(path) as recording:
        return list(extract_speech_clips(recording))


def word_error(script: str, heard: str) -> float:
    """The edit distance in words, over the script's length."""
    said, found = split_words(script.lower()), np.array(split_words(heard.lower()))
    costs = steps = np.arange(len(found) + 1)
    for count, word in enumerate(said, 1):
        direct = np.concatenate([[count], np.minimum(costs[1:] + 1, costs[:-1] + (found != word))])
        costs = np.minimum.accumulate(direct - steps) + steps
    return float(costs[-1] / len(said))
