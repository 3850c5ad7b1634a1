"""The cost of CTRM as the titler's visual encoder. The LLM gets the same number of tokens with either encoder."""

import random
from copy import deepcopy
from functools import partial
from statistics import median

import numpy as np
import torch

from benchmarks.common import measure_seconds
from benchmarks.result import BenchmarkResult, BenchmarkResults
from benchmarks.titling import LANGUAGE, Workload
from causalchapter.llm.config import GeneratorConfig
from causalchapter.llm.soft_tokens import SoftTokens
from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE, FrameFeatures
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.titler import AdapterState


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    workload = Workload(device, tiny)
    lectures = workload.generate_lectures(workload.preset.lecture_counts[-1], random.Random(0))
    for lecture in lectures:
        times_s = np.arange(0, lecture.chapters[-1].end_s, 20)
        vectors = torch.randn(len(times_s), FRAME_EMBEDDING_SIZE).half().numpy()
        lecture.frames = FrameFeatures(times_s, times_s > 0, vectors)
    pooled_seconds, _ = measure_encoder(workload, lectures, "pooled")
    seconds, soft_token_seconds = measure_encoder(workload, lectures, "ctrm")
    note = f"its soft tokens take {soft_token_seconds:.2g} s, or {soft_token_seconds / seconds:.1%}"
    yield BenchmarkResult(
        f"Titling a lecture with CTRM, {workload.model_name}", seconds, {"pooled": pooled_seconds}, note
    )


def measure_encoder(workload: Workload, lectures: list[TitlingInput], visual_encoder: str) -> tuple[float, float]:
    """The seconds per lecture for titling, and for computing the soft tokens alone."""
    config = GeneratorConfig(
        llm="", transcript_tokens=0, languages=[LANGUAGE.code], visual_tokens=4, visual_encoder=visual_encoder
    )
    titler = workload.build_titler()
    soft_tokens = SoftTokens(config, workload.model.config.hidden_size).eval()
    titler.adapter_state = AdapterState(config, soft_tokens)
    soft_token_seconds = 0.0
    for lecture in lectures:
        for index in range(len(lecture.chapters)):
            encode_chapter = partial(soft_tokens, lecture.get_shot(index), lecture.get_state(index))
            soft_token_seconds += median(measure_seconds(encode_chapter) for _ in range(3))
    titling_seconds = measure_seconds(partial(titler, deepcopy(lectures)))
    return titling_seconds / len(lectures), soft_token_seconds / len(lectures)
