"""The segmenter's result for one lecture."""

from dataclasses import dataclass

import numpy as np

from causalchapter.records.chapter import Chapter

#: The width of the segmenter's hidden state z.
STATE_SIZE = 128


@dataclass(frozen=True)
class Segmentation:
    chapters: list[Chapter]
    #: [chapters, D], of unit length: the vectors that CSSE's retrieval compares.
    features: np.ndarray
    #: [chapters, STATE_SIZE], the mean of z: the generator's temporal feature.
    states: np.ndarray
    #: For each unit, the probability that a chapter starts with it.
    scores: list[float]
