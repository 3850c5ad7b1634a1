"""Compares embedding a lecture's JPEG frames with CLIP's image tower alone (the floor)."""

from functools import partial

import open_clip
import torch
from torchvision.io import encode_jpeg

from benchmarks.common import measure_seconds
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.nn.frame_encoder import FrameEncoder
from causalchapter.records.media import Frame


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    encoder = FrameEncoder(open_clip.create_model("ViT-B-32").visual)
    block_colors = torch.randint(256, (3, 28, 28), dtype=torch.uint8)
    pixels = block_colors.repeat_interleave(8, 1).repeat_interleave(8, 2)
    frame = Frame(0, True, encode_jpeg(pixels).numpy().tobytes())
    encoder([frame])  # Warms up.
    max_frame_count = 3600 if device.type == "cuda" else 600
    for frame_count in (2,) if tiny else (60, max_frame_count):
        batches = torch.zeros(frame_count, 3, 224, 224, device=device, dtype=encoder.dtype).split(encoder.batch_size)
        tower_seconds = measure_seconds(partial(list, map(encoder.tower, batches)))
        seconds = measure_seconds(partial(encoder, [frame] * frame_count))
        yield BenchmarkResult(f"{frame_count:,} pictures", seconds, {"floor": tower_seconds})
