import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from causalchapter.nn.text_embedder import TextEmbedder
from causalchapter.records.chapter import EXISTING
from causalchapter.settings import EngineConfig, TitlingConfig
from causalchapter.titling import csse
from causalchapter.titling.loading import load_titler
from support.inputs import HASHING_SUBTITLES, TIDES_SUBTITLES, make_titling_input

pytestmark = pytest.mark.usefixtures("skip_title_validation")

TITLE_TOKENS = 6


def run_titler(llm, token_capacity=None):
    settings = TitlingConfig(llm=str(llm), transcript_tokens=512, title_tokens=TITLE_TOKENS, top_k=2)
    titler = load_titler(settings, EngineConfig(dtype="float32"))
    titler.engine.token_capacity = token_capacity or titler.engine.token_capacity
    lectures = [make_titling_input(TIDES_SUBTITLES, 4), make_titling_input(HASHING_SUBTITLES, 3)]
    titler(lectures)
    return lectures, titler


def collect_results(lectures):
    chapters = [chapter for lecture in lectures for chapter in lecture.chapters]
    return {
        "titles": [[chapter.draft_title, chapter.title] for chapter in chapters],
        "selected": [link.chapter for chapter in chapters for link in chapter.builds_on],
        "supports": [link.support for chapter in chapters for link in chapter.builds_on],
    }


def assert_same_results(actual, expected, tolerance):
    assert actual["titles"] == expected["titles"]
    assert actual["selected"] == expected["selected"]
    assert actual["supports"] == pytest.approx(expected["supports"], abs=tolerance)
    assert min(expected["supports"]) > 100 * tolerance


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
@torch.no_grad()
def test_both_passes_and_csse_follow_the_equations(tiny_llms, architecture):
    """The expected values come from whole prompts, run one at a time on an unmodified model without a cache."""
    (lecture, _), titler = run_titler(tiny_llms[architecture])
    model = AutoModelForCausalLM.from_pretrained(tiny_llms[architecture])
    prompts = titler.prompts

    def compute_distribution(ids):
        return model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].double().softmax(-1)

    def generate_greedy(ids):
        answer = []
        while len(answer) < TITLE_TOKENS and not (answer and answer[-1] in prompts.chat.stop_ids):
            answer.append(int(compute_distribution(ids + answer).argmax()))
        return answer

    def compute_mean_divergence(full_ids, ablated_ids, reference):
        divergences = []
        for t in range(len(reference)):
            p = compute_distribution(full_ids + reference[:t])
            q = compute_distribution(ablated_ids + reference[:t])
            divergences.append(float((p * (p / q).log()).sum()))
        return np.mean(divergences)

    for k, chapter in enumerate(lecture.chapters):
        prefix = prompts.build_prefix(lecture, k, 512).ids
        draft = prompts.decode_title(generate_greedy(prefix + prompts.build_first_pass(lecture.language)))

        def build_prompt(context_indices, prefix=prefix, k=k, draft=draft):
            return prefix + prompts.build_second_pass(lecture, k, list(context_indices), draft)

        full_ids = build_prompt(range(k))
        reference = generate_greedy(full_ids)
        ablated_prompts = [build_prompt(i for i in range(k) if i != j) for j in range(k)]
        supports = [compute_mean_divergence(full_ids, ablated_ids, reference) for ablated_ids in ablated_prompts]
        top_indices = sorted(range(k), key=supports.__getitem__, reverse=True)[:2]

        if k:
            decoy_ids = prefix + prompts.build_decoy_pass(lecture, k, range(k))
            baseline = compute_mean_divergence(decoy_ids, ablated_prompts[-1], reference)
            assert chapter.chance_support == pytest.approx(baseline, abs=1e-5)
        assert chapter.draft_title == draft
        assert [link.chapter for link in chapter.builds_on] == top_indices
        expected_supports = [supports[j] for j in top_indices]
        assert [link.support for link in chapter.builds_on] == pytest.approx(expected_supports, abs=1e-5)
        assert chapter.title_source == "second_pass"
        assert chapter.title == prompts.decode_title(generate_greedy(build_prompt(sorted(top_indices))))


def test_a_small_cache_changes_the_batches_but_not_the_results(tiny_llms):
    large_cache_lectures, _ = run_titler(tiny_llms["llama"])
    small_cache_lectures, _ = run_titler(tiny_llms["llama"], token_capacity=600)
    assert large_cache_lectures[0].batch_videos == 2
    assert small_cache_lectures[0].batch_videos == 1
    assert_same_results(collect_results(small_cache_lectures), collect_results(large_cache_lectures), 1e-5)


def test_computed_tokens_equal_the_model_inputs_and_at_most_a_third_of_the_requested_tokens(tiny_llms):
    _, titler = run_titler(tiny_llms["llama"])
    lecture = make_titling_input(TIDES_SUBTITLES, 4)
    input_counts = []
    all_answers = []
    generate = titler.engine.generate

    def record_answers(*arguments):
        answers = generate(*arguments)
        all_answers.extend(answers)
        return answers

    embedding_layer = titler.engine.model.get_input_embeddings()
    embedding_layer.register_forward_hook(lambda _, inputs, __: input_counts.append(inputs[0].numel()))
    titler.engine.generate = record_answers
    titler([lecture])
    assert lecture.tokens_computed == sum(input_counts) - sum(len(answer) - 1 for answer in all_answers)
    assert lecture.transcript_tokens < lecture.tokens_computed <= lecture.tokens_requested / 3


@pytest.mark.parametrize("method", ["previous", "similarity", "llm", "embedding", "overlap", "none"])
@torch.no_grad()
def test_each_baseline_method_ranks_by_its_definition(tiny_llms, method):
    method_settings = {"support" if method in ("embedding", "overlap") else "context": method}
    settings = TitlingConfig(
        llm=str(tiny_llms["llama"]), transcript_tokens=64, title_tokens=TITLE_TOKENS, top_k=2, **method_settings
    )
    titler = load_titler(settings, EngineConfig(dtype="float32"))
    lecture = make_titling_input(TIDES_SUBTITLES, 4)
    lecture.features[3] = lecture.features[0]
    titler([lecture])
    model = AutoModelForCausalLM.from_pretrained(tiny_llms["llama"])
    prompts = titler.prompts
    prefix = prompts.build_prefix(lecture, 3, 64).ids

    def generate_output(omitted_index):
        context_indices = [j for j in range(3) if j != omitted_index]
        ids = torch.tensor([prefix + prompts.build_second_pass(lecture, 3, context_indices)])
        options = {"max_new_tokens": TITLE_TOKENS, "do_sample": False, "eos_token_id": list(prompts.chat.stop_ids)}
        return model.generate(ids, **options)[0, ids.shape[1] :].tolist()

    links = {link.chapter: link.support for link in lecture.chapters[3].builds_on}
    if method == "llm":
        digit_ids = [prompts.chat.encode(str(digit))[0] for digit in range(10)]
        rows = [
            model(torch.tensor([prefix + prompts.build_relevance_request(lecture, 3, j)])).logits[0, -1]
            for j in range(3)
        ]
        scores = [float(row[digit_ids].softmax(0) @ torch.arange(10.0)) / 9 for row in rows]
    elif method == "embedding":
        titles = [prompts.chat.decode_answer(generate_output(j)) for j in (0, 1, 2, None)]
        *ablated_vectors, full_vector = TextEmbedder.load()(titles)
        scores = [1 - float(full_vector @ vector) for vector in ablated_vectors]
    elif method == "overlap":
        scores = [csse.compute_overlap_distance(generate_output(None), generate_output(j)) for j in range(3)]
        assert csse.compute_overlap_distance([1, 2, 2], [2, 3, 4]) == pytest.approx(2 / 3)
    else:
        assert list(links) == {"previous": [2, 1], "similarity": [0, 2], "none": []}[method]
        assert lecture.chapters[3].title_source == ("draft" if method == "none" else "second_pass")
        return
    assert list(links.values()) == pytest.approx(sorted(scores, reverse=True)[:2], abs=1e-4)
    assert links == pytest.approx({j: scores[j] for j in links}, abs=1e-4)


def test_existing_titles_stay_and_are_shown_to_both_passes(tiny_llms):
    settings = TitlingConfig(
        llm=str(tiny_llms["llama"]), transcript_tokens=64, example_titles=["In Our Style"], temporal=False
    )
    titler = load_titler(settings, EngineConfig())
    lecture = make_titling_input(TIDES_SUBTITLES, 2)
    lecture.update_chapter(0, title="Ours " * 500, title_source=EXISTING)
    tokenizer = AutoTokenizer.from_pretrained(tiny_llms["llama"])
    generate = titler.engine.generate
    prompt_texts = []

    def record_prompt(prompts, *arguments):
        prompt_texts.append(tokenizer.decode(prompts[0].ids))
        return generate(prompts, *arguments)

    titler.engine.generate = record_prompt
    titler([lecture])
    assert lecture.chapters[0].title == "Ours " * 500
    assert lecture.chapters[0].draft_title is None
    assert '- "In Our Style"\n- "Ours Ours' in prompt_texts[0]
    assert 'Earlier chapters:\n- "Ours Ours' in prompt_texts[1]
    assert "0:02:00" not in prompt_texts[0]


def test_candidates_are_the_nearest_and_the_most_similar():
    assert csse.select_candidates(np.array([0.9, 0.1, 0.8, 0.2, 0.0, 0.0]), 4) == [0, 2, 4, 5]
    assert csse.select_candidates(np.zeros(2), 10) == [0, 1]
    features = np.array([[1, 0], [0, 1], [0, 1], [0, 1.0]])
    similarity = csse.compute_similarities(features, [0, 10, 20, 30], ["Maps", "Set theory", "Maps", "Set theory II"])
    assert similarity.argsort().tolist() == [0, 2, 1]
