"""A training's result for the caller, its report in the model directory, and its metadata for the model's headers."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from causalchapter.metrics.captions import CaptionEvaluation
from causalchapter.metrics.comparison import Comparison, Verdict, compare_scores
from causalchapter.metrics.evaluation import Evaluation
from causalchapter.settings import TrainSettings
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.model_directory import ModelArtifact
from causalchapter.training.caption_recipe import CaptionRecipe
from causalchapter.training.history import LossHistory
from causalchapter.training.loss_logs import render_event_file, render_loss_plot
from causalchapter.training.recipe import Recipe
from causalchapter.training.splitting import DatasetSplit

#: A subdirectory of MODEL_DIR. The underscore keeps a scan of an INPUT that contains MODEL_DIR out of it.
REPORT_DIRECTORY = "_report"
#: By model name: "new", then any baselines. The verdict is against the last.
Evaluations = Mapping[str, Evaluation | CaptionEvaluation]


@dataclass(frozen=True)
class TrainingResult:
    train_ids: list[str]
    validation_ids: list[str]
    held_out_ids: list[str]
    split_by: str
    #: Each model's scores on the held-out part. Titles are scored on the true boundaries.
    comparison: Evaluations
    #: "lecture" or "clip".
    example_kind: str
    history: LossHistory

    @classmethod
    def from_split(cls, split: DatasetSplit[Any], comparison: Evaluations, kind: str, history: LossHistory) -> Self:
        train_ids, validation_ids, held_out_ids = (
            [example.video_id for example in examples] for examples in (split.train, split.validation, split.held_out)
        )
        return cls(train_ids, validation_ids, held_out_ids, split.split_by, comparison, kind, history)

    @property
    def paired_comparison(self) -> Comparison | None:
        if len(self.comparison) < 2:
            return None
        *_, baseline_name = self.comparison
        return compare_scores(self.comparison["new"].scores, self.comparison[baseline_name].scores, baseline_name)

    @property
    def verdict(self) -> Verdict:
        comparison = self.paired_comparison
        return comparison.verdict if comparison else "undecided"

    def as_dict(self) -> dict[str, Any]:
        comparison = self.paired_comparison
        return {
            "verdict": self.verdict,
            "comparison": comparison.as_dict() if comparison else None,
            "scores": {name: evaluation.as_dict() for name, evaluation in self.comparison.items()},
            "split_by": self.split_by,
            "train_ids": self.train_ids,
            "validation_ids": self.validation_ids,
            "held_out_ids": self.held_out_ids,
            "best_step": self.history.best_step,
            "history": asdict(self.history),
        }

    def write_report(self, model_directory: FileSystem) -> None:
        files = {
            "training.json": json.dumps(self.as_dict(), indent=2).encode() + b"\n",
            "losses.svg": render_loss_plot(self.history),
        }
        for run_name, entries in {"training": self.history.training, "validation": self.history.validation}.items():
            if entries:
                files[f"tensorboard/{run_name}/events.out.tfevents.0"] = render_event_file(entries)
        for name, data in files.items():
            model_directory.write(f"{REPORT_DIRECTORY}/{name}", data)


def build_training_metadata(
    settings: TrainSettings,
    recipe: Recipe | CaptionRecipe,
    initial_artifacts: list[ModelArtifact[Any]],
    **extra_fields: Any,
) -> dict[str, Any]:
    """The licence is inherited, so weights that are derived from non-commercial ones stay non-commercial."""
    inherited_licence = next((artifact.licence for artifact in initial_artifacts if artifact.licence), None)
    identities = [artifact.identity for artifact in initial_artifacts]
    return {
        "licence": settings.licence or inherited_licence,
        "training": {**asdict(recipe.optimising), "seed": recipe.seed, "start": identities, **extra_fields},
    }
