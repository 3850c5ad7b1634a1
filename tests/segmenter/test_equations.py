"""The vectorized segmenter code, compared with loop implementations of the paper's equations."""

import math
from collections import Counter

import pytest
import torch
from torch.nn import functional as F

from causalchapter.segmenter import lcds
from causalchapter.segmenter.cohesion import (
    COHESION_FEATURE_COUNT,
    COHESION_SCALES,
    PRIOR_WEIGHT,
    compute_lexical_cohesion,
)
from causalchapter.segmenter.config import SegmenterConfig
from causalchapter.segmenter.features import TIMING_FEATURE_COUNT, VISUAL_FEATURE_COUNT
from causalchapter.segmenter.head import BoundaryHead

TEXT_SIZE = COHESION_FEATURE_COUNT + 8


def compute_expected_dependency(predictor, z, window_size):
    """Equation 2."""
    d = []
    for i in range(len(z)):
        window = torch.stack([z[max(0, index)] for index in range(i - window_size + 1, i + 1)])
        unmasked_prediction = predictor(window)
        total = 0
        for r in range(window_size):
            masked = window.clone()
            masked[r] = 0
            for j in range(window_size):
                total += 1 - F.cosine_similarity(unmasked_prediction[j], predictor(masked)[j], dim=0).item()
        d.append(total / window_size**2)
    return d


def compute_expected_drop_score(d):
    """Equation 3."""
    drops = []
    for i in range(len(d)):
        neighbors = [d[q] for q in range(len(d)) if q != i and abs(q - i) <= lcds.NEIGHBORHOOD_RADIUS]
        drops.append(max(0, sum(neighbors) / len(neighbors) - d[i]))
    return [(drop - min(drops)) / (max(drops) - min(drops)) for drop in drops]


def make_head_and_inputs(unit_count, **config):
    torch.manual_seed(0)
    head = BoundaryHead(SegmenterConfig(**config), TEXT_SIZE).double().eval()
    torch.nn.init.normal_(head.visual.weight, std=0.1)
    sizes = {"text": TEXT_SIZE, "timing": TIMING_FEATURE_COUNT, "visual": VISUAL_FEATURE_COUNT}
    return head, {name: torch.randn(unit_count, size).double() for name, size in sizes.items()}


@pytest.mark.parametrize(("unit_count", "window_size"), [(30, 5), (3, 5), (12, 2)])
@torch.no_grad()
def test_the_enhanced_logit_is_the_base_logit_plus_gamma_times_the_dependency_shift(unit_count, window_size):
    head, inputs = make_head_and_inputs(unit_count, window=window_size)
    head.gamma.fill_(2)
    logits, z = head(**inputs)
    base_logits = z @ head.classifier.weight[0] + head.classifier.bias
    dependency = compute_expected_dependency(head.predictor, z, window_size)
    shift = torch.tensor(compute_expected_drop_score(dependency), dtype=torch.double)
    torch.testing.assert_close(logits, base_logits + 2 * shift)


def test_windows_are_the_units_before_and_after_a_position():
    before, after = lcds.build_windows(torch.arange(10.0)[:, None], 3)
    assert before[4, :, 0].tolist() == [2, 3, 4]
    assert after[4, :, 0].tolist() == [5, 6, 7]


def test_the_reconstruction_target_is_detached():
    before = torch.randn(4, 5, 8, requires_grad=True)
    after = torch.randn(4, 5, 8, requires_grad=True)
    lcds.compute_reconstruction_loss(lcds.DependencyPredictor(5, 8), before, after).sum().backward()
    assert before.grad.abs().sum() > 0
    assert after.grad is None


@pytest.mark.parametrize(
    ("modalities", "used_inputs"), [("text", ["text"]), ("frames", ["visual"]), ("both", ["text", "visual"])]
)
def test_only_enabled_modalities_affect_the_logits_and_either_may_be_none(modalities, used_inputs):
    head, inputs = make_head_and_inputs(20, modalities=modalities)
    logits, _ = head(**inputs)
    for name in ("text", "visual"):
        ablated_logits, _ = head(**(inputs | {name: None}))
        assert torch.equal(ablated_logits, logits) == (name not in used_inputs)


def test_a_single_unit_has_a_finite_logit():
    head, inputs = make_head_and_inputs(1)
    logits, _ = head(**inputs)
    assert logits.isfinite().all()


def test_the_evidence_is_a_dirichlet_multinomial_bayes_factor():
    torch.manual_seed(0)
    vocabulary_offsets = [0] * 25 + [20] * 15
    units = [torch.randint(30, (6,)) + offset for offset in vocabulary_offsets]
    word_sets = [set(unit.tolist()) for unit in units]
    unit_frequencies = Counter(word for words in word_sets for word in words)
    repeated = {word: count for word, count in unit_frequencies.items() if count > 1}

    def compute_likelihood(start, stop):
        counts = Counter(word for words in word_sets[max(0, start) : stop] for word in words if word in repeated)
        alphas = {word: PRIOR_WEIGHT * repeated[word] / sum(repeated.values()) for word in counts}
        total = sum(math.lgamma(alphas[word] + count) - math.lgamma(alphas[word]) for word, count in counts.items())
        return total + math.lgamma(PRIOR_WEIGHT) - math.lgamma(PRIOR_WEIGHT + counts.total())

    def compute_evidence(gap, scale):
        separate = compute_likelihood(gap - scale, gap) + compute_likelihood(gap, gap + scale)
        return separate - compute_likelihood(gap - scale, gap + scale)

    expected = [[compute_evidence(gap, scale) for scale in COHESION_SCALES] for gap in range(1, 41)]
    evidence = 30 * compute_lexical_cohesion(torch.cat(units), torch.full((40,), 6))[:, : len(COHESION_SCALES)]
    torch.testing.assert_close(evidence, torch.tensor(expected), atol=1e-3, rtol=0)
    assert abs(evidence[:, 2].argmax() - 24) <= 1
