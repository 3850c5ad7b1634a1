"""E_v of equation 12: CLIP's image tower."""

from collections.abc import Iterable
from itertools import batched
from typing import Self

import numpy as np
import open_clip
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.io import ImageReadMode, decode_jpeg

from causalchapter.nn.device import select_device, select_dtype
from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE, FRAME_MODEL, FrameFeatures
from causalchapter.records.media import Frame
from causalchapter.store.hub import require_model


class FrameEncoder:
    def __init__(self, tower: nn.Module) -> None:
        self.device = select_device()
        self.dtype = select_dtype(self.device)
        self.tower = tower.to(self.device, self.dtype).eval()
        self.batch_size = 256 if self.device.type == "cuda" else 32
        statistics = torch.tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD], device=self.device)
        self._mean, self._std = 255 * statistics[..., None, None]

    @classmethod
    def load(cls) -> Self:
        require_model(FRAME_MODEL)
        return cls(open_clip.create_model(f"hf-hub:{FRAME_MODEL}").visual)

    @torch.inference_mode()
    def __call__(self, frames: Iterable[Frame]) -> FrameFeatures:
        times_s = []
        slide_flags = []
        vectors = [torch.zeros(0, FRAME_EMBEDDING_SIZE, device=self.device)]
        for batch in batched(frames, self.batch_size):
            times_s += [frame.time_s for frame in batch]
            slide_flags += [frame.is_slide for frame in batch]
            jpegs = [torch.frombuffer(bytearray(frame.jpeg), dtype=torch.uint8) for frame in batch]
            pixels = torch.stack(decode_jpeg(jpegs, ImageReadMode.RGB)).to(self.device)
            normalized_pixels = ((pixels - self._mean) / self._std).to(self.dtype)
            vectors.append(F.normalize(self.tower(normalized_pixels).float()))
        return FrameFeatures(np.array(times_s), np.array(slide_flags, bool), torch.cat(vectors).half().cpu().numpy())
