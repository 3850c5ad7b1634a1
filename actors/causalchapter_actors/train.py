"""The function that each Ray Train worker runs."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypedDict

from causalchapter.store.local import detect_full_disk
from causalchapter.store.locations import open_filesystem
from causalchapter.training.caption_recipe import CaptionRecipe
from causalchapter.training.events import EventCallback, ignore_event
from causalchapter.training.recipe import Recipe
from causalchapter_actors.full_disk import convert_full_disk_errors

if TYPE_CHECKING:
    import ray

    from causalchapter.training.loop import Trainer

CHECKPOINT_FILENAME = "state.safetensors"
#: The run's LossHistory, which is written just before the model.
HISTORY_FILENAME = "history.json"


class TrainWorkerConfig(TypedDict):
    recipe: Recipe | CaptionRecipe
    #: Refers to the DatasetSplit. Every worker loads all of it.
    split_reference: "ray.ObjectRef"
    on_event: EventCallback
    checkpoint_interval_s: float
    model_uri: str
    #: The directory for cached vectors, and the name of this run's subdirectory in it.
    work_uri: str
    run_name: str
    #: For the model's headers.
    metadata: dict[str, Any]


def run_train_worker(config: TrainWorkerConfig) -> None:
    import ray.train
    import torch
    from ray.train.torch import get_device

    from causalchapter.training.caption_objective import CaptionObjective
    from causalchapter.training.fitting import calibrate_segmenter, prepare_trainer
    from causalchapter.training.loop import Trainer
    from causalchapter.training.objective import ChapteringObjective

    if get_device().type == "cuda":
        torch.cuda.set_device(get_device())
    recipe = config["recipe"]
    split = ray.get(config["split_reference"])
    work_directory = open_filesystem(config["work_uri"])
    on_event = config["on_event"] if _is_rank_zero() else ignore_event
    objective: Any
    with convert_full_disk_errors():
        if isinstance(recipe, CaptionRecipe):
            objective = CaptionObjective.from_recipe(recipe, split.train)
            trainer = Trainer(objective, split.train, recipe.optimising, recipe.seed)
        else:
            objective = ChapteringObjective.from_recipe(recipe, split.train, work_directory)
            trainer = prepare_trainer(objective, split, recipe.seed, on_event)
        if checkpoint := ray.train.get_checkpoint():
            with checkpoint.as_directory() as directory:
                trainer.load_checkpoint(Path(directory, CHECKPOINT_FILENAME))
    _run_steps(trainer, config, on_event)
    if _is_rank_zero():
        if isinstance(recipe, Recipe):
            calibrate_segmenter(objective, recipe, split, trainer.history, on_event)
        work_directory.write(f"{config['run_name']}/{HISTORY_FILENAME}", json.dumps(asdict(trainer.history)).encode())
        objective.write_model(open_filesystem(config["model_uri"]), config["metadata"])


def _run_steps(trainer: "Trainer[Any]", config: TrainWorkerConfig, on_event: EventCallback) -> None:
    from causalchapter.training.fitting import run_reported_steps

    last_checkpoint_time = time.monotonic()
    for losses in run_reported_steps(trainer, on_event):
        # All workers must call `ray.train.report` at the same step, so rank 0's clock decides.
        if _broadcast_from_rank_zero(time.monotonic() - last_checkpoint_time >= config["checkpoint_interval_s"]):
            _report_checkpoint(trainer, losses, config["model_uri"])
            last_checkpoint_time = time.monotonic()


def _report_checkpoint(trainer: "Trainer[Any]", losses: dict[str, float], model_uri: str) -> None:
    import ray.train

    with TemporaryDirectory() as directory:
        checkpoint = None
        if _is_rank_zero():
            with convert_full_disk_errors():
                trainer.save_checkpoint(Path(directory, CHECKPOINT_FILENAME))
            checkpoint = ray.train.Checkpoint.from_directory(directory)
        with detect_full_disk(model_uri):
            ray.train.report({"step": trainer.step, **losses}, checkpoint)


def _broadcast_from_rank_zero(value: bool) -> bool:
    import torch
    from ray.train.torch import get_device

    tensor = torch.tensor(value, dtype=torch.int32, device=get_device())
    torch.distributed.broadcast(tensor, 0)
    return bool(tensor)


def _is_rank_zero() -> bool:
    import ray.train

    return ray.train.get_context().get_world_rank() == 0
