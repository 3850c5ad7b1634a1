"""What fine-tuning with the default settings gains over the shipped segmenter, by the number of labelled lectures.

    python -m benchmarks.finetuning WORK_DIRECTORY LABELLED_DIRECTORY... [--sizes 20 100] [--seeds 3]

Each LABELLED_DIRECTORY is one kind of lecture. A fixed third of it is the test set. Each run draws its DATA from the
rest, and then does what `train` does, without Ray; so it holds out and validates on its own lectures too.
A size that a kind cannot supply becomes the largest that it can. WORK_DIRECTORY caches the lectures' vectors.
"""

import argparse
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from causalchapter.metrics.comparison import compare_scores
from causalchapter.metrics.evaluation import Evaluation, score_boundaries
from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.config import open_segmenter
from causalchapter.segmenter.model import SegmenterModel
from causalchapter.segmenter.segmenter import Segmenter
from causalchapter.settings import SegmentationConfig, TrainSettings
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.hashing import hash_values
from causalchapter.store.locations import open_filesystem
from causalchapter.training.events import ignore_event
from causalchapter.training.fitting import calibrate_segmenter, prepare_trainer
from causalchapter.training.objective import ChapteringObjective
from causalchapter.training.recipe import open_initial_models, plan_training
from causalchapter.training.vector_cache import CachedEncoder
from causalchapter_jobs.cluster.runtime import Runtime
from causalchapter_jobs.config import CPU_DEFAULTS
from causalchapter_jobs.training.data import open_training_data

COLUMNS = ("Kind", "Test", "DATA", "Seed", "Trained on", "Best step", "F1@30", "Gain", "Count ratio", "CPU s")


class FineTuningRunner:
    """Loads the segmenter once, and resets its weights for each run."""

    def __init__(self, cache: FileSystem) -> None:
        self._cache = cache
        self._shipped = open_segmenter(None)
        self._model = SegmenterModel(self._shipped.config)

    def reset_model(self) -> None:
        self._model.config = self._shipped.config
        self._model.load_weights(self._shipped)

    def train_model(self, examples: list[LectureExample], settings: TrainSettings) -> tuple[int, str]:
        """Returns the number of training lectures, and the best step."""
        self.reset_model()
        initial_models = open_initial_models(settings, CPU_DEFAULTS["llm"])
        recipe, split = plan_training(settings, initial_models, examples, CPU_DEFAULTS)
        encoder = CachedEncoder(self._model.encoder, self._cache) if recipe.optimising.freeze_encoder else None
        objective = ChapteringObjective(self._model.train(), None, recipe.optimising, encoder)
        trainer = prepare_trainer(objective, split, recipe.seed, ignore_event)
        list(trainer.run_steps())
        calibrate_segmenter(objective, recipe, split, trainer.history, ignore_event)
        return len(split.train), f"{trainer.history.best_step} of {trainer.step_count}"

    def score_model(self, examples: list[LectureExample]) -> Evaluation:
        encoder = CachedEncoder(self._model.encoder, self._cache)
        segmenter = Segmenter(self._model.head, self._model.config, SegmentationConfig())
        pairs = []
        for example in examples:
            segmentation = segmenter(example.units, encoder.encode(example), example.frames, example.duration_s)
            pairs.append(EvaluationPair(example.video_id, segmentation.chapters, example.chapters))
        return score_boundaries(pairs)


def measure_kind(runner: FineTuningRunner, directory: Path, arguments: argparse.Namespace) -> Iterator[list[object]]:
    settings = TrainSettings(modalities="text", freeze_encoder=arguments.freeze_encoder)
    with Runtime() as runtime:
        examples = open_training_data(directory, settings).load_examples(str(arguments.work_directory), runtime)
    examples.sort(key=lambda example: hash_values(example.video_id))
    test_examples = examples[: len(examples) // 3]
    pool = examples[len(test_examples) :]

    runner.reset_model()
    shipped_scores = runner.score_model(test_examples).scores
    kind_cells = [directory.name, len(test_examples)]
    f1, count_ratio = shipped_scores["f1_at_30"].value, shipped_scores["count_ratio"].value
    yield [*kind_cells, "shipped", "", "", "", f"{f1:.1f}", "", f"{count_ratio:.2f}", ""]
    for size in sorted({min(size, len(pool)) for size in arguments.sizes}):
        for seed in range(arguments.seeds):
            data = sorted(random.Random(seed).sample(pool, size), key=lambda example: example.video_id)
            start_time = time.process_time()
            run_cells = runner.train_model(data, replace(settings, seed=seed))
            cpu_seconds = time.process_time() - start_time
            scores = runner.score_model(test_examples).scores
            difference = compare_scores(scores, shipped_scores, "shipped").differences["f1_at_30"]
            gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(difference.gain, *difference.interval)
            score_cells = [f"{difference.value:.1f}", gain, f"{scores['count_ratio'].value:.2f}"]
            yield [*kind_cells, size, seed, *run_cells, *score_cells, f"{cpu_seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("labelled_directories", type=Path, nargs="+")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 100])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--freeze-encoder", action=argparse.BooleanOptionalAction)
    arguments = parser.parse_args()

    runner = FineTuningRunner(open_filesystem(arguments.work_directory))
    print(f"| {' | '.join(COLUMNS)} |")
    print("|---" * len(COLUMNS) + "|")
    for directory in arguments.labelled_directories:
        for cells in measure_kind(runner, directory, arguments):
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
