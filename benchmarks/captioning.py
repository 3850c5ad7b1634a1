"""Compares `caption` with its stages in a plain loop, on rendered clips and with a briefly trained captioner."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.ctrm import embed_clips, fit_captioner
from benchmarks.events import write_clips
from benchmarks.job import compare_job_with_loop
from benchmarks.loop import run_caption_loop
from benchmarks.result import BenchmarkResults
from causalchapter_jobs import caption


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as scratch_directory:
        directory = Path(scratch_directory)
        small_manifest = write_clips(directory / "small", {"train": (10, 1)})
        large_manifest = write_clips(directory / "large", {"train": (10, 10)})
        model_directory = directory / "model"
        with torch.inference_mode(False):
            # 25 epochs are enough for the captioner to learn to end its captions.
            examples = embed_clips(small_manifest)
            fit_captioner(examples, model_directory, epochs=25, adapter_learning_rate=1e-3, pretraining=1, alignment=0)
        for manifest in (small_manifest, large_manifest):
            yield compare_job_with_loop("clips", caption, run_caption_loop, manifest, model=model_directory)
