"""CTRM's baselines and ablations on rendered clips, through the real decoder, CLIP and a real LLM.

    python -m benchmarks.ctrm DIRECTORY [--split val] [VARIANT ...]

DIRECTORY caches the clips, their features and each variant's model, so a second run only scores.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.events import FRAME_COUNT, write_clips
from benchmarks.loop import LoopExecutor
from causalchapter.captioning.captioner import Captioner
from causalchapter.captioning.datasets import load_clip_dataset
from causalchapter.metrics.captions import score_captions
from causalchapter.records.examples import ClipExample
from causalchapter.settings import CAPTIONER_DEFAULTS, EngineConfig, TrainSettings
from causalchapter.store.inputs import create_default_tasks
from causalchapter.store.locations import open_filesystem
from causalchapter.store.model_directory import CAPTIONER_HEADER
from causalchapter.training.caption_objective import CaptionObjective
from causalchapter.training.caption_recipe import make_caption_recipe
from causalchapter.training.loop import Trainer
from causalchapter_jobs.pipeline import wire_clip_features
from causalchapter_jobs.training.captioner import create_clip_example

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
VARIANTS: dict[str, dict[str, Any]] = {
    "ctrm": {},
    "masked": {"ctrm_mask": "later"},
    "mean-pooled": {"visual_encoder": "pooled", "visual_tokens": 1},
    "per-frame": {"visual_encoder": "pooled", "visual_tokens": FRAME_COUNT},
    "no-cde": {"ctrm_parts": "trl"},
    "no-trl": {"ctrm_parts": "cde"},
    "neither": {"ctrm_parts": "none"},
    "no-causal": {"causal_weight": 0},
    "no-temporal": {"temporal_weight": 0},
    "no-contrastive": {"alignment": 0},
}
TABLE_HEADER = (
    "| Variant | Cause and effect right | Both events, in any order | CIDEr | BLEU-4 | ROUGE-L |\n"
    "|---|---|---|---|---|---|"
)


def embed_clips(manifest: Path) -> list[ClipExample]:
    dataset = load_clip_dataset(str(manifest))
    cache_uri = str(manifest.with_name("_features"))
    stages = wire_clip_features(dataset.archive.filesystem.uri, cache_uri)
    tasks = create_default_tasks(dataset.archive.scope, dataset.archive.lectures)
    return [create_clip_example(row, dataset) for row in LoopExecutor().run_stages(stages, tasks)]


def fit_captioner(examples: list[ClipExample], model_directory: Path, **overrides: Any) -> None:
    """Train as a worker of `train --part captioner` does, without Ray."""
    recipe = make_caption_recipe(TrainSettings(**(CAPTIONER_DEFAULTS | overrides)), None, LLM)
    objective = CaptionObjective.from_recipe(recipe, examples)
    for _ in Trainer(objective, examples, recipe.optimising, recipe.seed).run_steps():
        pass
    objective.write_model(open_filesystem(model_directory), {})


def evaluate_variant(examples: list[ClipExample], model_directory: Path) -> str:
    """Return the variant's row of the Markdown table."""
    captioner = Captioner.load(str(model_directory), EngineConfig())
    captions = captioner([example.shot for example in examples])
    predictions = {example.video_id: caption for example, caption in zip(examples, captions, strict=True)}
    references = {example.video_id: example.annotation.captions for example in examples}
    scores = score_captions(predictions, references, seed=0).scores

    event_pairs = [
        (tuple(predictions[example.video_id].split(", so ")), example.annotation.causes[0]) for example in examples
    ]
    ordered_accuracy = sum(predicted == expected for predicted, expected in event_pairs) / len(examples)
    unordered_accuracy = sum(set(predicted) == set(expected) for predicted, expected in event_pairs) / len(examples)
    cells = [model_directory.name, f"{ordered_accuracy:.0%}", f"{unordered_accuracy:.0%}"]
    cells += [f"{score.value:.1f}" for score in scores.values()]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--split", default="test")
    arguments = parser.parse_intermixed_args()

    manifest = arguments.directory / "clips/clips.csv"
    if not manifest.exists():
        write_clips(manifest.parent)
    examples = embed_clips(manifest)
    train_examples = [example for example in examples if example.annotation.split == "train"]
    held_out_examples = [example for example in examples if example.annotation.split == arguments.split]
    print(TABLE_HEADER)
    for variant in arguments.variants:
        model_directory = arguments.directory / variant
        if not (model_directory / CAPTIONER_HEADER).exists():
            fit_captioner(train_examples, model_directory, **VARIANTS[variant])
        print(evaluate_variant(held_out_examples, model_directory), flush=True)


if __name__ == "__main__":
    main()
