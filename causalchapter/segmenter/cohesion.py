"""Lexical cohesion: the similarity of the words before a position to those after it.

These features are counts within one video, so they are independent of language and subject.
Position i is the gap after unit i.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

#: The number of units that are compared on each side of a gap.
COHESION_SCALES = (3, 8, 16, 32, 64)
COHESION_FEATURE_COUNT = 4 * len(COHESION_SCALES)
HASH_BUCKET_COUNT = 2048
#: The Dirichlet prior's weight, in tokens. A larger one keeps a chapter's word distribution closer to the video's.
PRIOR_WEIGHT = 1500.0
#: A gap's depth is its cosine minus the mean cosine of the gaps within this radius.
DEPTH_RADIUS = 20


def compute_lexical_cohesion(tokens: Tensor, lengths: Tensor) -> Tensor:
    """[T] `tokens`, in units of [N] `lengths`, to [N, COHESION_FEATURE_COUNT]. Linear in T."""
    unit_count = len(lengths)
    unit_indices = torch.repeat_interleave(lengths, output_size=len(tokens))
    keys = (tokens * unit_count + unit_indices).unique()  # One per (word, unit), sorted by word and then by unit.
    _, word_indices, units_per_word = (keys // unit_count).unique_consecutive(return_inverse=True, return_counts=True)
    unit_frequencies = units_per_word[word_indices]

    # TF-IDF with signed feature hashing, so that the width is independent of the vocabulary size.
    signs = 1 - 2 * (word_indices // HASH_BUCKET_COUNT % 2)
    weights = torch.log((unit_count + 1) / unit_frequencies) * signs
    tf_idf = weights.new_zeros(unit_count, HASH_BUCKET_COUNT)
    tf_idf.index_put_((keys % unit_count, word_indices % HASH_BUCKET_COUNT), weights, accumulate=True)

    is_repeated = unit_frequencies > 1
    evidence = _compute_evidence(keys[is_repeated], unit_frequencies[is_repeated], unit_count)
    return torch.cat([evidence / 30, _standardize_columns(evidence), compute_cosine_cohesion(tf_idf)], 1)


def compute_cosine_cohesion(vectors: Tensor) -> Tensor:
    """[N, D] to [N, 2 * scales]: the cosine across each gap, and its depth relative to the neighboring gaps."""
    unit_count = len(vectors)
    prefix_sums = F.pad((vectors - vectors.mean(0)).cumsum(0), (0, 0, 1, 0))
    gaps = torch.arange(1, unit_count + 1, device=vectors.device)
    cosines_by_scale = []
    for scale in COHESION_SCALES:
        before = prefix_sums[1:] - prefix_sums[(gaps - scale).clamp(min=0)]
        after = prefix_sums[(gaps + scale).clamp(max=unit_count)] - prefix_sums[1:]
        cosines_by_scale.append(F.cosine_similarity(before, after))
    cosines = torch.stack(cosines_by_scale)
    local_means = F.avg_pool1d(
        cosines[:, None], kernel_size=2 * DEPTH_RADIUS + 1, stride=1, padding=DEPTH_RADIUS, count_include_pad=False
    )
    depths = cosines - local_means[:, 0]
    return torch.cat([3 * cosines.T, _standardize_columns(depths.T)], 1)


def _compute_evidence(keys: Tensor, unit_frequencies: Tensor, unit_count: int) -> Tensor:
    """[N, scales]: the log Bayes factor of two word distributions, one on each side of a gap, against one."""
    likelihoods = _compute_span_likelihoods(keys, unit_frequencies, unit_count)
    gaps = torch.arange(1, unit_count + 1, device=keys.device)[:, None]
    scales = torch.tensor(COHESION_SCALES, device=keys.device)
    starts = (gaps - scales).clamp(min=0)
    before = likelihoods[starts, gaps - starts]
    after = likelihoods[gaps, scales]
    joined = likelihoods[starts, gaps - starts + scales]
    return before + after - joined


def _compute_span_likelihoods(keys: Tensor, unit_frequencies: Tensor, unit_count: int) -> Tensor:
    """Entry [i, n] is the Dirichlet-multinomial log-likelihood of n units from unit i, relative to the whole video's.

    Each word is predicted from its count in the preceding units of the span, so the result is a cumulative sum.
    """
    device = keys.device
    unit_indices = keys % unit_count
    offsets = torch.arange(2 * COHESION_SCALES[-1], device=device)
    first_key_indices = torch.searchsorted(keys, keys[:, None] - torch.minimum(offsets, unit_indices[:, None]))
    preceding_counts = torch.arange(len(keys), device=device)[:, None] - first_key_indices  # [keys, offsets]
    prior_counts = PRIOR_WEIGHT * unit_frequencies[:, None] / max(1, len(keys))
    key_gains = torch.log1p(preceding_counts / prior_counts)
    unit_gains = key_gains.new_zeros(unit_count + len(offsets), len(offsets)).index_add_(0, unit_indices, key_gains)

    span_units = torch.arange(unit_count + 1, device=device)[:, None] + offsets
    word_counts = torch.bincount(unit_indices, minlength=len(unit_gains))[span_units].cumsum(1).double()
    log_normalizers = (
        torch.lgamma(word_counts + PRIOR_WEIGHT) - math.lgamma(PRIOR_WEIGHT) - word_counts * math.log(PRIOR_WEIGHT)
    )
    return F.pad(unit_gains[span_units, offsets].cumsum(1) - log_normalizers.float(), (1, 0))


def _standardize_columns(columns: Tensor) -> Tensor:
    return (columns - columns.mean(0)) / (columns.std(0, correction=0) + 1e-4)
