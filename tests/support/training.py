"""Two labeled lectures, and a segmenter small enough to train in a test."""

from itertools import pairwise

import torch
from transformers import AutoTokenizer, BertConfig, BertModel

from causalchapter.records.chapter import Chapter
from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.config import SegmenterConfig
from causalchapter.segmenter.model import SegmenterModel
from causalchapter.segmenter.text_encoder import TextEncoder
from support.inputs import HASHING_SUBTITLES, TIDES_SUBTITLES, read_subtitles


def _make_example(subtitle_path, boundaries):
    spans = pairwise([0, *boundaries, 260])
    chapters = [Chapter(*span, title=f"Part {letter}") for letter, span in zip("ABCD", spans, strict=True)]
    return LectureExample(subtitle_path.name, read_subtitles(subtitle_path.read_bytes()).units, chapters)


LECTURE_EXAMPLES = [
    _make_example(TIDES_SUBTITLES, [64.0, 120.0, 178.0]),
    _make_example(HASHING_SUBTITLES, [67.0, 130.0, 191.0]),
]


def make_tiny_segmenter(**config):
    torch.manual_seed(0)
    bert_config = BertConfig(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoder = TextEncoder(BertModel(bert_config, add_pooling_layer=False), tokenizer)
    return SegmenterModel(SegmenterConfig(**config), encoder)
