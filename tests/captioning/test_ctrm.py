"""The CTRM paper's equations, each compared with a direct implementation."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from causalchapter.captioning import losses
from causalchapter.captioning.captioner import Captioner
from causalchapter.nn.ctrm import CTRM, CTRM_WIDTH, CausalDynamicsEncoder, TemporalRelationalLearner, encode_positions
from causalchapter.records.examples import ClipAnnotation, ClipExample
from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE, MAX_SHOT_FRAMES, FrameFeatures, Shot
from causalchapter.settings import EngineConfig, TrainSettings
from causalchapter.store.locations import open_filesystem
from causalchapter.training.caption_objective import ALIGNMENT, FINE_TUNING, PRETRAINING, CaptionObjective
from causalchapter.training.caption_recipe import make_caption_recipe
from causalchapter.training.loop import Batch, Trainer

FRAME_MASK = torch.tensor([[True, True, True, True, True], [True, True, True, False, False]])
TOLERANCES = {"atol": 1e-4, "rtol": 1e-3}


def make_noise(*shape):
    """The seed is the sum of `shape`, so equal shapes give equal tensors."""
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)))


def make_shot(frame_count):
    vectors = make_noise(frame_count, FRAME_EMBEDDING_SIZE).numpy()
    frames = FrameFeatures(np.arange(float(frame_count)), np.ones(frame_count, bool), vectors)
    return Shot(frames, 0, frame_count)


def make_clip(frame_count, cause, effect, has_causal_pair=True):
    causal_pairs = [(cause, effect)] if has_causal_pair else []
    annotation = ClipAnnotation([f"{cause}, so {effect}"], causal_pairs)
    return ClipExample(str(frame_count), make_shot(frame_count), annotation)


CLIPS = [
    make_clip(1, "rain falls", "it is wet"),
    make_clip(4, "rain falls", "a dog barks"),
    make_clip(6, "it is wet", "rain falls", has_causal_pair=False),
    make_clip(40, "it is wet", "a dog barks"),
]


def make_objective(llm, **overrides):
    settings = TrainSettings(llm=str(llm), dtype="float32", rank=4, batch_lectures=4, **overrides)
    return CaptionObjective.from_recipe(make_caption_recipe(settings, None, ""), CLIPS)


def make_batch(local_indices=range(4), progress=0.99):
    return Batch(CLIPS, [10, 11, 12, 13], local_indices, progress)


def compute_gradients(objective, *batches):
    for weight in objective.weights.values():
        weight.grad = None
    for batch in batches:
        objective.accumulate_gradients(batch)
    return {name: weight.grad for name, weight in objective.weights.items() if weight.grad is not None}


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_cde_matches_equations_2_and_3(is_causal):
    cde = CausalDynamicsEncoder(is_causal)
    frames = make_noise(2, 5, CTRM_WIDTH) / 4
    states = cde(frames, FRAME_MASK)
    for clip_index, frame_count in enumerate((5, 3)):
        q, k, v = (frames[clip_index] @ layer.weight.T for layer in (cde.query, cde.key, cde.value))
        for i in range(frame_count):
            key_count = i + 1 if is_causal else frame_count
            weights = [torch.exp(q[i] @ k[j] / math.sqrt(CTRM_WIDTH)) for j in range(key_count)]
            expected = sum(weight * v[j] for j, weight in enumerate(weights)) / sum(weights)
            torch.testing.assert_close(states[clip_index, i], expected)


def test_the_trl_matches_equation_4():
    trl = TemporalRelationalLearner()
    causal_states = make_noise(2, 5, CTRM_WIDTH)
    first_layer, second_layer = trl.layers
    expected = second_layer(first_layer(causal_states[:1] + encode_positions(FRAME_MASK[:1])))
    torch.testing.assert_close(trl(causal_states, FRAME_MASK)[:1], expected)


def test_the_middle_of_three_frames_is_encoded_as_position_one_half():
    assert encode_positions(FRAME_MASK)[1, 1, 0] == pytest.approx(math.sin(0.5 * math.pi / 2))


@pytest.mark.parametrize(
    ("parts", "is_causal", "is_order_sensitive"),
    [("both", False, True), ("trl", False, True), ("cde", True, True), ("cde", False, False), ("none", False, False)],
)
def test_ctrm_ignores_padding_and_needs_positions_or_a_causal_mask_for_order(parts, is_causal, is_order_sensitive):
    torch.manual_seed(0)
    ctrm = CTRM(2, parts, is_causal)
    frames = make_noise(2, 5, FRAME_EMBEDDING_SIZE) / 4 + make_noise(FRAME_EMBEDDING_SIZE)

    def compute_tokens(frames, frame_mask):
        return ctrm.compress_states(ctrm(frames, frame_mask), frame_mask)

    unpadded_tokens = compute_tokens(frames[1:, :3], FRAME_MASK[1:, :3])
    torch.testing.assert_close(compute_tokens(frames, FRAME_MASK)[1:], unpadded_tokens)
    reversed_tokens = compute_tokens(frames[1:, :3].flip(1), FRAME_MASK[1:, :3])
    assert torch.allclose(reversed_tokens, unpadded_tokens, atol=1e-5) != is_order_sensitive


def test_the_causal_loss_is_the_cross_entropy_of_a_pair_against_its_reversal():
    roles = make_noise(3, 8)
    causes = make_noise(3, 4)
    effects = make_noise(1, 3, 4)[0]
    pair_losses = losses.compute_causal_loss(roles, causes, effects)
    for loss, role, cause, effect in zip(pair_losses, roles, causes, effects, strict=True):
        forward_odds = torch.exp(role[:4] @ cause + role[4:] @ effect)
        reversed_odds = torch.exp(role[:4] @ effect + role[4:] @ cause)
        torch.testing.assert_close(loss, -torch.log(forward_odds / (forward_odds + reversed_odds)))


def test_the_temporal_loss_is_the_mean_ranking_loss_over_unpadded_frame_pairs():
    scores = make_noise(2, 5)
    ranks = torch.tensor([[3, 0, 4, 1, 2], [2, 0, 1, 0, 0]])
    pair_losses = [
        -torch.log(torch.sigmoid(scores[1, later] - scores[1, earlier])) for earlier, later in ((1, 2), (1, 0), (2, 0))
    ]
    torch.testing.assert_close(losses.compute_temporal_loss(scores, ranks, FRAME_MASK)[1], sum(pair_losses) / 3)


def test_the_contrastive_loss_matches_equation_8():
    clips = make_noise(3, 4)[:1]
    texts = make_noise(1, 3, 4)[0]
    odds = [torch.exp(torch.cosine_similarity(clips[0], text, 0) / losses.TEMPERATURE) for text in texts]
    (loss,) = losses.compute_contrastive_loss(clips, texts, positive_indices=torch.tensor([2]))
    torch.testing.assert_close(loss, -torch.log(odds[2] / sum(odds)))


def test_the_caption_loss_matches_equations_1_5_and_6(tiny_llms):
    objective = make_objective(tiny_llms["llama"])
    soft_tokens = make_noise(2, 4, 128) / 10
    captions = ["a short one", "and one that is longer"]
    clip_losses = objective.compute_caption_loss(soft_tokens, captions)

    model = objective.lora_model.model
    model.set_attn_implementation("sdpa")
    target_ids = objective.chat.encode_target(captions[1])
    header_embeddings = objective.embedding_table(torch.tensor(objective.chat.header_ids))
    suffix_embeddings = objective.embedding_table(torch.tensor(objective.chat.request_ids + target_ids[:-1]))
    embeddings = torch.cat([header_embeddings, soft_tokens[1], suffix_embeddings])
    log_probabilities = model(inputs_embeds=embeddings[None]).logits[0, -len(target_ids) :].log_softmax(-1)
    expected = -sum(row[token_id] for row, token_id in zip(log_probabilities, target_ids, strict=True))
    torch.testing.assert_close(8 * clip_losses[1], expected)


@pytest.mark.parametrize(("stage", "progress"), [(PRETRAINING, 0), (FINE_TUNING, 0.5), (ALIGNMENT, 0.9)])
def test_the_gradient_of_each_stage_matches_equations_7_and_9(tiny_llms, stage, progress):
    objective = make_objective(tiny_llms["llama"], causal_weight=0.3, temporal_weight=2)
    weight_name = "soft_tokens.ctrm.cde.query.weight"
    gradient = compute_gradients(objective, make_batch(progress=progress))[weight_name]

    clip_losses = objective.compute_losses(make_batch(), ALIGNMENT)
    terms = {name: values.sum() / len(CLIPS) for name, values in clip_losses.items()}
    fine_tuning_loss = terms["caption"] + 0.3 * terms["causal"] + 2 * terms["temporal"]
    losses_by_stage = {
        PRETRAINING: terms["caption"],
        FINE_TUNING: fine_tuning_loss,
        ALIGNMENT: terms["caption"] + fine_tuning_loss + terms["contrastive"],
    }
    (expected,) = torch.autograd.grad(losses_by_stage[stage], objective.weights[weight_name])
    torch.testing.assert_close(gradient, expected, **TOLERANCES)


def test_workers_use_the_whole_batch_as_contrastive_negatives(tiny_llms):
    objective = make_objective(tiny_llms["llama"])
    shards = [make_batch(range(rank, 4, 5)) for rank in range(5)]  # The fifth worker has no clip.
    sharded_gradients = compute_gradients(objective, *shards)
    torch.testing.assert_close(sharded_gradients, compute_gradients(objective, make_batch()), **TOLERANCES)


@pytest.mark.slow
def test_each_stage_updates_only_its_trainable_weights(tiny_llms):
    objective = make_objective(tiny_llms["llama"], epochs=6, pretraining=1 / 3, alignment=1 / 3 + 1e-9)
    weights = dict(objective.lora_model.named_parameters()) | objective.weights
    visual_modules = {"cde", "trl", "visual"}
    fine_tuning_modules = visual_modules | {"roles", "rank"}
    alignment_modules = fine_tuning_modules | {"heads.video", "heads.text"}
    all_modules = alignment_modules | {"base_layer", "embed_tokens", "lora_"}
    stages = [
        (visual_modules | {"lora_"}, {"caption"}),
        (fine_tuning_modules, {"caption", "causal", "temporal"}),
        (alignment_modules, {"caption", "causal", "temporal", "contrastive"}),
    ]

    steps = Trainer(objective, CLIPS, objective.recipe.optimising, seed=0).run_steps()
    for expected_modules, expected_losses in stages:
        previous_weights = {name: weight.clone() for name, weight in weights.items()}
        reported_losses = set(next(steps) | next(steps))  # Each stage has two steps.
        updated_names = [name for name, weight in weights.items() if not weight.equal(previous_weights[name])]
        updated_modules = {module for module in all_modules if any(module in name for name in updated_names)}
        assert updated_modules == expected_modules
        assert reported_losses == expected_losses


@pytest.mark.slow
def test_a_stored_captioner_reproduces_its_training_captions_at_any_batch_size(tiny_llms, tmp_path):
    objective = make_objective(
        tiny_llms["llama"], epochs=120, learning_rate=1e-3, adapter_learning_rate=5e-3, pretraining=0.8, alignment=0.1
    )
    list(Trainer(objective, CLIPS, objective.recipe.optimising, seed=0).run_steps())
    objective.write_model(open_filesystem(tmp_path), {})
    captioner = Captioner.load(str(tmp_path), EngineConfig(dtype="float32"))
    assert captioner([clip.shot for clip in CLIPS]) == [clip.annotation.captions[0] for clip in CLIPS]
    assert captioner([CLIPS[0].shot]) == CLIPS[0].annotation.captions


def test_a_short_shot_samples_its_frames_and_a_long_shot_mean_pools_them():
    long_shot = make_shot(4 * MAX_SHOT_FRAMES)
    short_shot = replace(long_shot, start_s=2.5, end_s=5)
    vectors = long_shot.frames.vectors
    np.testing.assert_array_equal(short_shot.sample_vectors(MAX_SHOT_FRAMES), vectors[2:5])
    np.testing.assert_allclose(long_shot.sample_vectors(MAX_SHOT_FRAMES)[1], vectors[4:8].mean(0), atol=1e-6)
