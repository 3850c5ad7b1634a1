"""Encoding and segmenting one lecture's transcript."""

import random
from statistics import median

import torch
from transformers import BertConfig, BertModel

from benchmarks.common import build_word_tokenizer, generate_sentences, measure_seconds
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.records.transcript import Unit
from causalchapter.segmenter.config import SegmenterConfig
from causalchapter.segmenter.head import BoundaryHead
from causalchapter.segmenter.segmenter import Segmenter
from causalchapter.segmenter.text_encoder import TextEncoder
from causalchapter.settings import SegmentationConfig

VOCABULARY_SIZE = 30000
SENTENCE_S = 6.0


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    config = SegmenterConfig()
    shape = {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
    base_model = BertModel(BertConfig(vocab_size=VOCABULARY_SIZE, num_hidden_layers=config.layers, **shape), False)
    encoder = TextEncoder(base_model, build_word_tokenizer(VOCABULARY_SIZE)).to(device).eval()
    segmenter = Segmenter(BoundaryHead(config, encoder.size), config, SegmentationConfig())
    rng = random.Random(0)

    def measure_lecture(token_count: int) -> float:
        sentences = generate_sentences(round(token_count * rng.uniform(0.95, 1.05)), VOCABULARY_SIZE, rng)
        units = [Unit(index * SENTENCE_S, (index + 1) * SENTENCE_S, text) for index, text in enumerate(sentences)]
        return measure_seconds(lambda: segmenter(units, encoder.encode(sentences), None, units[-1].end_s))

    for token_count in (400,) if tiny else (9_700, 97_000):
        seconds = median(measure_lecture(token_count) for _ in range(9 if device.type == "cuda" else 3))
        yield BenchmarkResult(f"Encoding and segmenting {token_count:,} tokens", seconds)
