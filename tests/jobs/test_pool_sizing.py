"""The actor pools on a private Ray with logical GPUs."""

import json
import os
from dataclasses import replace
from functools import partial

import pytest

from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.records.report import FAILED, Report
from causalchapter.records.stages import LectureTask
from causalchapter.settings import IngestConfig
from causalchapter_actors.encode import EncodeStage
from causalchapter_actors.read import ReadStage
from causalchapter_actors.segment import SegmentStage
from causalchapter_actors.title import ServerTitleStage, TitleStage
from causalchapter_actors.transcribe import TranscribeStage
from causalchapter_jobs.cluster.hardware import run_on_each_node
from causalchapter_jobs.cluster.pool_sizing import size_pools
from causalchapter_jobs.cluster.runtime import Runtime, override_environment
from causalchapter_jobs.diagnostics.nodes import check_node
from causalchapter_jobs.pipeline import run_on_ray
from support.processes import wait_until

pytestmark = pytest.mark.slow

GPU_COUNT = 3
TASK = LectureTask(Report("lecture"), LectureFiles("lecture", FileEntry("lecture.mp4", 1 << 30, "version")))


@pytest.fixture(scope="module")
def hardware():
    with override_environment({"RAY_OVERRIDE_RESOURCES": json.dumps({"GPU": GPU_COUNT})}), Runtime() as runtime:
        assert runtime.hardware.gpu_count == GPU_COUNT
        yield runtime.hardware


def place_actors(pools):
    """Starts each pool at its `min_size`, and then grows it. Returns each stage's values of CUDA_VISIBLE_DEVICES."""
    import ray

    @ray.remote
    class DeviceReporter:
        def get_visible_devices(self):
            return os.environ.get("CUDA_VISIBLE_DEVICES")

    actors = []
    devices = {pool.stage_name: [] for pool in pools}
    for size_field in ("min_size", "max_size"):
        for pool in pools:
            while len(devices[pool.stage_name]) < getattr(pool, size_field):
                actors.append(DeviceReporter.options(**pool.resources).remote())
                devices[pool.stage_name].append(ray.get(actors[-1].get_visible_devices.remote(), timeout=120))
    for actor in actors:
        ray.kill(actor)
    total_gpus = ray.cluster_resources()["GPU"]
    wait_until(lambda: ray.available_resources().get("GPU") == total_gpus)
    return devices


@pytest.mark.parametrize(
    ("llm_stages", "recording_count", "expected_count"), [([TitleStage], 96, 3), ([TitleStage], 40, 2), ([], 96, 3)]
)
def test_no_two_transcribers_share_a_gpu(hardware, llm_stages, recording_count, expected_count):
    stages = [partial(stage) for stage in (TranscribeStage, EncodeStage, SegmentStage, *llm_stages)]
    devices = place_actors(size_pools(stages, [TASK] * recording_count, hardware))
    assert len(set(devices["transcribe"])) == len(devices["transcribe"]) == expected_count


def test_transcribers_with_their_own_gpus_leave_one_to_the_llm(hardware):
    hardware = replace(hardware, gpu_count=2, has_autoscaler=True, has_speech_gpus=True)
    pools = size_pools([partial(TranscribeStage), partial(TitleStage)], [TASK] * 128, hardware, batch_videos=128)
    devices = place_actors(pools)
    assert sorted(devices["transcribe"] + devices["title"]) == ["0", "1", "2"]


def test_a_job_limited_to_no_gpus_cannot_see_any(hardware):
    stages = [partial(stage) for stage in (ReadStage, EncodeStage, ServerTitleStage)]
    pools = size_pools(stages, [TASK], replace(hardware, gpu_count=0, has_gpu_limit=True))
    assert place_actors(pools) == {"read": [""], "encode": [""], "title": [""]}


def test_doctor_refuses_a_gpu_that_is_only_logical(hardware):
    ((check,),) = run_on_each_node(check_node, False)
    assert (check.verdict, "CUDA finds none" in check.message) == ("failed", True)


def test_a_job_outlasts_the_no_progress_timeout_of_ray_data(hardware, tmp_path, monkeypatch):
    from ray.data import DataContext

    monkeypatch.setattr(DataContext.get_current(), "execution_no_progress_timeout_s", 0.1)
    stage = partial(ReadStage, str(tmp_path), str(tmp_path / "output"), IngestConfig())
    (row,) = run_on_ray([TASK], size_pools([stage], [TASK], hardware), time_limit_s=120)
    assert row.report.status == FAILED
    assert "lecture.mp4" in row.report.error
