"""The paper's table 11(b): titling with a limit on the number of chapters in a batch."""

import random
from copy import deepcopy
from functools import partial

import torch

from benchmarks.common import measure_seconds
from benchmarks.result import BenchmarkResult, BenchmarkResults
from benchmarks.titling import Workload


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    workload = Workload(device, tiny)
    titler = workload.build_titler()
    lectures = workload.generate_lectures(2, random.Random(1))
    baseline_seconds: dict[str, float] = {}
    for batch_size in (1, 2, 4, 8):
        titler.max_batch_chapters = batch_size
        seconds = measure_seconds(partial(titler, deepcopy(lectures))) / len(lectures)
        yield BenchmarkResult(
            f"A lecture, {batch_size} chapters at once, {workload.model_name}", seconds, baseline_seconds
        )
        if batch_size == 1:
            baseline_seconds = {"one at a time": seconds}
