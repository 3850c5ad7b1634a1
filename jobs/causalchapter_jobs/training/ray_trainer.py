"""Runs training with Ray Train, and scores the trained model on a worker."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray.train import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer
from ray.util.queue import Queue

from causalchapter.errors import InputError
from causalchapter.metrics.evaluation import Evaluation
from causalchapter.records.examples import LectureExample
from causalchapter.settings import TrainSettings, WeightsConfig
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.locations import open_filesystem
from causalchapter.training.caption_recipe import CaptionRecipe
from causalchapter.training.events import EventCallback, Progress, TrainingEvent
from causalchapter.training.history import LossHistory
from causalchapter.training.recipe import Recipe
from causalchapter.training.splitting import DatasetSplit
from causalchapter_actors.full_disk import convert_full_disk_errors
from causalchapter_actors.rendezvous import SingleNodeConfig
from causalchapter_actors.train import HISTORY_FILENAME, TrainWorkerConfig, run_train_worker
from causalchapter_jobs.cluster.hardware import Hardware, can_provision
from causalchapter_jobs.cluster.pool_sizing import get_model_resources
from causalchapter_jobs.cluster.runtime import Runtime
from causalchapter_jobs.pipeline import convert_ray_error
from causalchapter_jobs.training.work_directory import WORK_DIRECTORY, get_work_uri, register_run

PROGRESS_INTERVAL_S = 0.5


class InterruptibleTrainer(TorchTrainer):
    """Ray Train replaces the SIGINT handler with one that exits with status 0. This keeps the caller's."""

    _controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        self._controller = controller

    def fit(self) -> Any:
        try:
            return super().fit()
        except KeyboardInterrupt:
            if self._controller is not None:
                ray.kill(self._controller)  # Its workers die with it, even if the caller keeps Ray running.
            raise


def run_training(
    recipe: Recipe | CaptionRecipe,
    split: DatasetSplit[Any],
    example_keys: object,
    settings: TrainSettings,
    model_directory: FileSystem,
    metadata: dict[str, Any],
    runtime: Runtime,
    send_event: EventCallback,
) -> LossHistory:
    """Resumes from the last checkpoint if `recipe`, `metadata` and `example_keys` are unchanged.

    `send_event` comes from `forward_events`.
    """
    run_name = register_run(model_directory, recipe, metadata, example_keys, send_event)
    send_event("Starting the workers and loading the models")
    scaling_config = _provision_workers(runtime.hardware, settings.workers)
    run_config = RunConfig(
        name=run_name,
        storage_path=get_work_uri(model_directory),
        checkpoint_config=CheckpointConfig(num_to_keep=1),
        failure_config=FailureConfig(max_failures=2),
        # Ray does not hide the GPUs from a worker that requested none.
        worker_runtime_env={} if scaling_config.use_gpu else {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}},
    )
    with TemporaryDirectory(prefix="causalchapter-") as rendezvous_directory:
        worker_config = TrainWorkerConfig(
            recipe=recipe,
            split_reference=ray.put(replace(split, held_out=[])),
            on_event=send_event,
            checkpoint_interval_s=settings.checkpoint_seconds,
            model_uri=model_directory.uri,
            work_uri=get_work_uri(model_directory),
            run_name=run_name,
            metadata=metadata,
        )
        single_node_config = SingleNodeConfig(rendezvous_directory=rendezvous_directory)
        trainer = InterruptibleTrainer(
            run_train_worker,
            train_loop_config=worker_config,
            torch_config=single_node_config if runtime.hardware.is_loopback else None,
            scaling_config=scaling_config,
            run_config=run_config,
        )
        try:
            trainer.fit()
        except TrainingFailedError as error:
            raise convert_ray_error(error) from error
    return LossHistory.from_dict(json.loads(model_directory.read(f"{WORK_DIRECTORY}/{run_name}/{HISTORY_FILENAME}")))


def _provision_workers(hardware: Hardware, worker_count: int) -> ScalingConfig:
    """Raises InputError if the cluster cannot supply `worker_count` workers."""
    uses_gpu = hardware.gpu_count > 0
    if uses_gpu:
        cpus_per_worker = 1
    elif hardware.has_autoscaler:
        cpus_per_worker = hardware.min_node_cpus  # One node for each worker.
    else:
        cpus_per_worker = max(1, min(hardware.min_node_cpus, hardware.cpu_count // worker_count))

    if hardware.has_autoscaler:
        bundle = {"GPU": 1} if uses_gpu else {"CPU": cpus_per_worker}
        has_capacity = can_provision(bundle, worker_count)
    else:
        has_capacity = worker_count <= (hardware.gpu_count or hardware.cpu_count)
    if not has_capacity:
        raise InputError(f"{worker_count} workers need as many {'GPUs' if uses_gpu else 'CPUs'} in the cluster")
    return ScalingConfig(num_workers=worker_count, use_gpu=uses_gpu, resources_per_worker={"CPU": cpus_per_worker})


class _EventSender:
    """Puts events into `queue` from any process. It drops a Progress that closely follows another."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._last_progress_time = -math.inf

    def __call__(self, event: TrainingEvent) -> None:
        if not isinstance(event, Progress):
            self._last_progress_time = -math.inf
        elif time.monotonic() - self._last_progress_time >= PROGRESS_INTERVAL_S:
            self._last_progress_time = time.monotonic()
        else:
            return
        self._queue.put(event)


@contextmanager
def forward_events(runtime: Runtime, on_event: EventCallback) -> Iterator[EventCallback]:
    """Yields a callback that workers can take. A second thread passes its events to `on_event`, because Ray blocks."""
    _ = runtime.hardware  # This starts Ray. Otherwise the queue would start one that listens on every interface.
    queue = Queue(actor_options={"num_cpus": 0})

    def forward_items() -> None:
        for event in iter(queue.get, None):
            on_event(event)

    thread = threading.Thread(target=forward_items, daemon=True)
    thread.start()
    try:
        yield _EventSender(queue)
    finally:
        queue.put(None)
        thread.join()


def run_on_worker[T](runtime: Runtime, function: Callable[..., T], *args: Any) -> T:
    """The worker process exits after the call, which frees its GPU memory."""
    resources = get_model_resources(runtime.hardware, gpu_fraction=1)
    task = ray.remote(max_calls=1, **resources)(_call_function)
    try:
        return ray.get(task.remote(function, *args))
    except ray.exceptions.RayError as error:
        raise convert_ray_error(error) from error


def _call_function[T](function: Callable[..., T], *args: Any) -> T:
    with convert_full_disk_errors():
        return function(*args)


def score_models(
    examples: list[LectureExample],
    recipe: Recipe,
    weights_by_name: dict[str, WeightsConfig],
    cache_uri: str,
    runtime: Runtime,
    send_event: EventCallback,
) -> dict[str, Evaluation]:
    """Segmenters share one worker, whereas each LLM gets its own, so that its GPU memory is freed."""
    groups = [{name: weights} for name, weights in weights_by_name.items()] if recipe.generator else [weights_by_name]
    send_event("Starting a worker for scoring")
    evaluations: dict[str, Evaluation] = {}
    for group in groups:
        evaluations |= run_on_worker(runtime, _score_models, examples, recipe, group, cache_uri, send_event)
    return evaluations


def _score_models(
    examples: list[LectureExample],
    recipe: Recipe,
    weights_by_name: dict[str, WeightsConfig],
    cache_uri: str,
    on_event: EventCallback,
) -> dict[str, Evaluation]:
    from causalchapter.training.validation import score_model

    evaluations = {}
    for name, weights in weights_by_name.items():
        on_event(f"Scoring the {name} model on the held-out lectures")
        evaluations[name] = score_model(examples, recipe, weights, open_filesystem(cache_uri), on_event)
    return evaluations
