import pytest
import torch
from transformers import AutoModelForCausalLM

from causalchapter.metrics.judge import TitleJudge
from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.metrics.titles import score_titles
from causalchapter.records.chapter import Chapter


def make_chapters(titles):
    return [Chapter(index, index + 1, title=title) for index, title in enumerate(titles)]


@torch.no_grad()
def test_the_score_is_the_mean_expected_digit_and_a_missing_title_scores_zero(tiny_llms):
    judge = TitleJudge(str(tiny_llms["llama"]))
    recorded_prompts = []
    compute_distributions = judge.engine.compute_distributions

    def record_prompts(prompts, continuations):
        recorded_prompts.extend(prompts)
        return compute_distributions(prompts, continuations)

    judge.engine.compute_distributions = record_prompts
    pair = EvaluationPair("a", predicted=make_chapters(["Sea", "Tax", None]), reference=make_chapters(["A", "B", "C"]))
    score = score_titles([pair], seed=0, use_java=False, judge=judge)["judged_by_time"]

    model = AutoModelForCausalLM.from_pretrained(tiny_llms["llama"], dtype=judge.engine.model.dtype)
    digit_ids = [judge.chat.encode(str(digit))[0] for digit in range(10)]
    digit_probabilities = [
        model(torch.tensor([prompt.ids])).logits[0, -1, digit_ids].float().softmax(0) for prompt in recorded_prompts[:2]
    ]
    rating_sum = float(sum(digit_probabilities) @ torch.arange(10.0)) / 9
    assert score.value == pytest.approx(100 * rating_sum / 3, abs=0.3)
    assert recorded_prompts[0].suffix[:8] == judge.chat.encode('Reference: "A"\nCandidate: "Sea"')[:8]
