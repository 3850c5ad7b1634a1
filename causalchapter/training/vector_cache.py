"""Stores each lecture's unit vectors, so that one set of encoder weights encodes a lecture only once."""

import hashlib

import numpy as np
import safetensors.numpy

from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.text_encoder import TextEncoder
from causalchapter.store.filesystem import FileSystem, read_if_present
from causalchapter.store.hashing import hash_values


class CachedEncoder:
    """The weights of `encoder` must not change afterwards. Workers and reruns share the entries in `cache`."""

    def __init__(self, encoder: TextEncoder, cache: FileSystem) -> None:
        self._encoder = encoder
        self._cache = cache
        digest = hashlib.sha256()
        for weight in encoder.parameters():
            if weight.requires_grad:  # The others are the embeddings, which the base model's name determines.
                digest.update(weight.detach().cpu().numpy().tobytes())
        self._encoder_id = hash_values(encoder.base.name_or_path, digest.hexdigest())

    def encode(self, example: LectureExample) -> np.ndarray:
        sentences = [unit.text for unit in example.units]
        name = f"vectors/{hash_values(self._encoder_id, sentences)}.safetensors"
        if data := read_if_present(self._cache, name):
            return safetensors.numpy.load(data)["vectors"]
        vectors = self._encoder.encode(sentences)
        self._cache.write(name, safetensors.numpy.save({"vectors": vectors}))
        return vectors
