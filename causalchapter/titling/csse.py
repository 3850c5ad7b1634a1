"""Cross-Segment Support Selection (section 3.4): which earlier chapters a title depends on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from torch import Tensor

REFERENCE_TOKENS = 16


def compute_similarities(features: np.ndarray, starts: Sequence[float], drafts: Sequence[str]) -> np.ndarray:
    """Sim(h_k, h_j) of equation 4 for the last chapter k and each earlier one j, [k].

    `features` is [k + 1, D], each chapter's content and segmenter state, of unit length.
    """
    *earlier_trigrams, trigrams = map(_extract_trigrams, drafts)
    draft_overlap = np.array([len(trigrams & other) / max(1, len(trigrams | other)) for other in earlier_trigrams])
    time_proximity = np.array(starts[:-1]) / max(starts[-1], 1)
    return features[:-1] @ features[-1] + draft_overlap + 0.1 * time_proximity


def _extract_trigrams(text: str) -> set[str]:
    text = text.casefold()
    return {text[start : start + 3] for start in range(len(text) - 2)}


def select_candidates(similarity: np.ndarray, max_count: int, context: str = "csse") -> list[int]:
    """Equation 4: half are the nearest earlier chapters, and the rest the most similar. In time order.

    The "previous" and "similarity" methods select only the nearest, or only the most similar.
    """
    nearest_count = {"previous": max_count, "similarity": 0}.get(context, (max_count + 1) // 2)
    first_nearest = max(0, len(similarity) - nearest_count)
    nearest = range(first_nearest, len(similarity))
    most_similar = np.argsort(-similarity[:first_nearest], kind="stable")[: max_count - len(nearest)]
    return [*sorted(most_similar.tolist()), *nearest]


def compute_output_difference(full: Tensor, ablated: Tensor) -> Tensor:
    """Equation 6: the mean over T positions of KL(full || ablated), from [T, V] log-probabilities."""
    return (full.exp() * (full - ablated)).nansum(-1).mean().clamp(min=0)


def compute_overlap_distance(full: list[int], ablated: list[int]) -> float:
    """Table 10's token-overlap distance between two outputs: one minus the F1 of their tokens."""
    return 1 - 2 * (Counter(full) & Counter(ablated)).total() / (len(full) + len(ablated))
