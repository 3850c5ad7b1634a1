"""Sizes each stage's actor pool. A pool starts small, and grows and shrinks with its queue.

The fractions of CPUs and GPUs only place the actors. They must fit the smallest machine, and only actors may
run: a stage that cannot be placed stalls the whole stream without an error.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from causalchapter.records.batching import batch_by_size
from causalchapter.records.stages import LectureTask
from causalchapter_actors.caption import CaptionStage
from causalchapter_actors.encode import EncodeFramesStage
from causalchapter_actors.stage import StageFactory
from causalchapter_actors.title import ServerTitleStage
from causalchapter_jobs.cluster.hardware import Hardware, ProvisioningTimeoutError, can_provision

#: The fractions sum to 1, so that no second Whisper actor fits on the LLM's GPU.
GPU_FRACTIONS = {"transcribe": 0.06, "encode": 0.03, "segment": 0.01, "title": 0.9}
#: Whisper's fraction on a GPU without an LLM, so that no two actors share it.
EXCLUSIVE_GPU_FRACTION = 0.51
#: Subtitles and clips take so little time that Ray's overhead per task would be significant, so they share blocks.
SMALL_INPUT_BYTES = 4 << 20
MAX_SMALL_INPUTS_PER_BLOCK = 8
MIN_BLOCK_COUNT = 24
GPU_TITLE_BATCH_SIZE = 32
#: The number of lectures without subtitles that is worth launching a GPU for.
LECTURES_PER_SPEECH_GPU = 64
#: The job can run without such a GPU, so it waits for less time than for its first.
SPEECH_GPU_TIMEOUT_S = 900.0
#: Ray does not hide the GPUs from an actor that requested none.
HIDDEN_GPU_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": ""}


@dataclass(frozen=True)
class ActorPool:
    create_stage: StageFactory
    max_size: int
    #: Keyword arguments for `map_batches`.
    resources: dict[str, Any]
    min_size: int = 1
    batch_size: int = 1
    #: Without a GPU, the stages that use all of a node's cores run one at a time.
    uses_cpu_lock: bool = False

    @property
    def stage_name(self) -> str:
        return _get_stage_name(self.create_stage)


def provision_speech_gpu(hardware: Hardware, tasks: list[LectureTask]) -> Hardware:
    """Asks the autoscaler for one more GPU if the live ones have too much speech to recognize."""
    can_grow = hardware.has_autoscaler and hardware.gpu_count and not hardware.has_gpu_limit
    speech_count = sum(bool(task.files.media) and not task.files.has_subtitles for task in tasks)
    if can_grow and speech_count >= LECTURES_PER_SPEECH_GPU * (hardware.gpu_count + 1):
        with suppress(ProvisioningTimeoutError):
            if can_provision({"GPU": 1}, hardware.gpu_count + 1, SPEECH_GPU_TIMEOUT_S):
                return replace(hardware, gpu_count=hardware.gpu_count + 1, has_speech_gpus=True)
    return hardware


def size_pools(
    stages: list[StageFactory], tasks: list[LectureTask], hardware: Hardware, batch_videos: int | None = None
) -> list[ActorPool]:
    has_llm = any(_get_stage_name(stage) == "title" and stage.func is not ServerTitleStage for stage in stages)
    sizer = _PoolSizer(hardware, len(tasks), sum(task.files.media is not None for task in tasks), has_llm, batch_videos)
    return [sizer.size_pool(stage) for stage in stages]


def split_into_blocks(tasks: list[LectureTask]) -> Iterator[list[LectureTask]]:
    block_size = min(MAX_SMALL_INPUTS_PER_BLOCK, max(1, len(tasks) // MIN_BLOCK_COUNT))

    def get_weight(task: LectureTask) -> int:
        return 1 if sum(entry.size for entry in task.files.recordings) <= SMALL_INPUT_BYTES else block_size

    return batch_by_size(tasks, get_weight, block_size)


def get_model_resources(hardware: Hardware, gpu_fraction: float, thread_count: int | None = None) -> dict[str, Any]:
    if hardware.gpu_count:
        return {"num_cpus": 0, "num_gpus": gpu_fraction}  # The readers may have taken every CPU.
    # Ray's default for a fraction of a CPU is one thread.
    return _get_cpu_resources(0.05, OMP_NUM_THREADS=str(thread_count or hardware.min_node_cpus))


def _get_cpu_resources(cpu_count: float, **environment: str) -> dict[str, Any]:
    return {"num_cpus": cpu_count, "runtime_env": {"env_vars": HIDDEN_GPU_ENVIRONMENT | environment}}


@dataclass(frozen=True)
class _PoolSizer:
    hardware: Hardware
    video_count: int
    recording_count: int
    has_llm: bool
    batch_videos: int | None

    def size_pool(self, stage: StageFactory) -> ActorPool:
        match _get_stage_name(stage):
            case "read":
                return self._size_reader_pool(stage)
            case "transcribe":
                return self._size_transcriber_pool(stage)
            case "encode" if stage.func is EncodeFramesStage:
                return self._size_model_pool(stage, self.recording_count // 32)
            case "encode":
                return self._size_encoder_pool(stage)
            case "segment":
                return self._size_model_pool(stage, self.video_count // 256, thread_count=1)
            case "title" if stage.func is ServerTitleStage:  # One actor bounds the concurrency for the whole job.
                return ActorPool(stage, 1, _get_cpu_resources(0), batch_size=self.batch_videos or 1)
            case "title":
                return self._size_llm_pool(stage)
            case _:
                return ActorPool(stage, self._limit_to_devices(self.video_count // 256), _get_cpu_resources(0))

    def _size_reader_pool(self, stage: StageFactory) -> ActorPool:
        hardware = self.hardware
        # A reader parses subtitles a few hundred times as fast as it decodes a recording.
        max_size = max(1, self.recording_count // 2, self.video_count // 500)
        if not (hardware.has_autoscaler and hardware.gpu_count):
            max_size = min(max_size, hardware.cpu_count)
        return ActorPool(
            stage, max_size, _get_cpu_resources(1 if hardware.gpu_count or hardware.min_node_cpus >= 4 else 0.2)
        )

    def _size_transcriber_pool(self, stage: StageFactory) -> ActorPool:
        """Ray packs fractions onto the fullest GPU that fits them, so only a lack of space spreads these actors."""
        pool = self._size_model_pool(stage, self.recording_count // 8)
        if not self.hardware.gpu_count:
            return pool
        if self.hardware.has_speech_gpus:  # The pool grows as far as the autoscaler lets it.
            pool = replace(pool, max_size=max(1, self.recording_count // LECTURES_PER_SPEECH_GPU))
        elif self.has_llm:
            llm_actor_count = math.ceil(self.video_count / (self.batch_videos or GPU_TITLE_BATCH_SIZE))
            return replace(pool, max_size=min(pool.max_size, llm_actor_count))
        return replace(pool, resources=get_model_resources(self.hardware, EXCLUSIVE_GPU_FRACTION))

    def _size_encoder_pool(self, stage: StageFactory) -> ActorPool:
        hardware = self.hardware
        useful_size = self.video_count // 64
        if hardware.gpu_count or self.has_llm or not useful_size or hardware.min_node_cpus < 2:
            return self._size_model_pool(stage, useful_size)
        # This is the slowest stage of such a job. A single actor's threads would all wait if another stage took a core.
        resources = get_model_resources(hardware, 0, hardware.min_node_cpus // 2)
        return ActorPool(stage, 2 * self._limit_to_devices(useful_size), resources, min_size=2)

    def _size_model_pool(self, stage: StageFactory, useful_size: int, thread_count: int | None = None) -> ActorPool:
        resources = get_model_resources(self.hardware, GPU_FRACTIONS[_get_stage_name(stage)], thread_count)
        uses_cpu_lock = not (thread_count or self.hardware.gpu_count)
        return ActorPool(stage, self._limit_to_devices(useful_size), resources, uses_cpu_lock=uses_cpu_lock)

    def _size_llm_pool(self, stage: StageFactory) -> ActorPool:
        hardware = self.hardware
        gpu_batch_size, cpu_batch_size = (256, 32) if stage.func is CaptionStage else (GPU_TITLE_BATCH_SIZE, 2)
        batch_size = self.batch_videos or (gpu_batch_size if hardware.gpu_count else cpu_batch_size)
        resources = get_model_resources(hardware, GPU_FRACTIONS["title"])
        if not hardware.gpu_count:
            resources["num_cpus"] = 0.51 * hardware.min_node_cpus  # One actor on each node.
        # No two actors fit one GPU or node, so this pool may grow as far as the autoscaler lets it.
        max_size = math.ceil(self.video_count / batch_size)
        if not hardware.has_autoscaler or (hardware.gpu_count and hardware.has_gpu_limit):
            max_size = self._limit_to_devices(max_size)
        # These actors claim their GPUs at the start, before the smaller models' pools grow into them.
        min_size = self._limit_to_devices(max_size) if hardware.gpu_count and not hardware.has_speech_gpus else 1
        return ActorPool(stage, max_size, resources, min_size, batch_size, uses_cpu_lock=not hardware.gpu_count)

    def _limit_to_devices(self, actor_count: int) -> int:
        return max(1, min(actor_count, self.hardware.gpu_count or self.hardware.node_count))


def _get_stage_name(stage: StageFactory) -> str:
    stage_class: Any = stage.func
    return stage_class.name
