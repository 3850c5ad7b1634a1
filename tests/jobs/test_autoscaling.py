"""What a job asks of the autoscaler. Ray Data's own logic runs, with the cluster's replies injected."""

from collections import Counter
from functools import partial
from typing import get_protocol_members
from unittest.mock import Mock

import pytest
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.data._internal.cluster_autoscaler import RateBasedClusterAutoscaler, SupportsClusterAutoscaling
from ray.data._internal.cluster_autoscaler.fake_autoscaling_coordinator import FakeAutoscalingCoordinator
from ray.data._internal.cluster_autoscaler.resource_utilization_gauge import ClusterUtil

from causalchapter.errors import InputError
from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask
from causalchapter_actors.encode import EncodeStage
from causalchapter_actors.segment import SegmentStage
from causalchapter_actors.title import TitleStage
from causalchapter_actors.transcribe import TranscribeStage
from causalchapter_jobs.cluster import hardware as hardware_module
from causalchapter_jobs.cluster.gpu_limit import limit_gpu_requests
from causalchapter_jobs.cluster.hardware import Hardware, can_provision, detect_hardware
from causalchapter_jobs.cluster.pool_sizing import provision_speech_gpu, size_pools
from support.gpus import install_pci_device

TASK = LectureTask(Report("lecture"), LectureFiles("lecture", FileEntry("lecture.mp4", 1 << 30, "version")))
SMALL_STAGES = [TranscribeStage, EncodeStage, SegmentStage]


def create_hardware(gpu_count, **fields):
    return Hardware(8 * gpu_count, gpu_count, gpu_count, 8, is_loopback=False, has_autoscaler=True, **fields)


def count_requested_fractions(active_fractions, gpu_count):
    """What Ray Data requests while actors with `active_fractions` run on nodes of one GPU each."""
    operator = Mock(**{name: Mock() for name in get_protocol_members(SupportsClusterAutoscaling)})
    operator.get_resource_requests.return_value = [{"GPU": fraction} for fraction in active_fractions.elements()]
    operator.metrics.num_output_blocks_per_task_s = None
    coordinator = FakeAutoscalingCoordinator()
    autoscaler = RateBasedClusterAutoscaler(
        [operator],
        "execution",
        utility_calculator=Mock(get=lambda: ClusterUtil(gpu=1.0), is_blocked_on_consumer=lambda: False),
        autoscaling_coordinator=coordinator,
        min_gap_between_autoscaling_requests_s=0,
        get_node_resources=lambda: {str(index): {"GPU": 1} for index in range(gpu_count)},
    )
    autoscaler.try_trigger_scaling()
    return Counter(bundle["GPU"] for bundle in coordinator.get_reserved_resources().values())


@pytest.mark.parametrize("gpu_count", [1, 3, 32])
@pytest.mark.parametrize("stages", [SMALL_STAGES, [*SMALL_STAGES, TitleStage]])
def test_a_job_requests_no_more_gpus_than_its_limit(stages, gpu_count):
    pools = size_pools(list(map(partial, stages)), [TASK] * 10_000, create_hardware(gpu_count, has_gpu_limit=True))
    active_fractions = Counter({pool.resources["num_gpus"]: pool.max_size for pool in pools})
    largest_fraction = max(active_fractions)
    assert count_requested_fractions(active_fractions, gpu_count)[largest_fraction] == gpu_count + 1
    with limit_gpu_requests(gpu_count):
        assert count_requested_fractions(active_fractions, gpu_count) == active_fractions


@pytest.mark.parametrize(
    ("lecture_count", "has_gpu_limit", "is_feasible", "expected_size"),
    [(640, False, True, 10), (640, False, False, 1), (640, True, True, 1), (100, False, True, 1)],
)
def test_transcribers_autoscale_for_an_archive_without_subtitles(
    monkeypatch, lecture_count, has_gpu_limit, is_feasible, expected_size
):
    monkeypatch.setattr("causalchapter_jobs.cluster.pool_sizing.can_provision", Mock(return_value=is_feasible))
    tasks = [TASK] * lecture_count
    hardware = provision_speech_gpu(create_hardware(1, has_gpu_limit=has_gpu_limit), tasks)
    transcribers, titlers = size_pools([partial(TranscribeStage), partial(TitleStage)], tasks, hardware)
    assert (transcribers.max_size, titlers.min_size) == (expected_size, 1)


def test_a_node_that_never_joins_is_reported_and_then_times_out(monkeypatch, caplog):
    reply = GetClusterStatusReply()
    reply.autoscaling_state.failed_instance_requests.add(ray_node_type_name="gpu", reason="ssh: not found")
    monkeypatch.setattr(hardware_module, "_fetch_cluster_status", lambda: reply)
    monkeypatch.setattr(hardware_module, "PROVISIONING_LOG_INTERVAL_S", 0)
    monkeypatch.setattr("ray.nodes", list)
    request_resources = Mock()
    monkeypatch.setattr("ray.autoscaler.sdk.request_resources", request_resources)
    with pytest.raises(InputError, match=r"gave up after .* 1 GPU; a gpu node failed: ssh: not found"):
        can_provision({"GPU": 1}, timeout_s=0.4)
    assert "still waiting" in caplog.text
    request_resources.assert_called_with(bundles=[])


def test_a_gpu_that_ray_cannot_detect_stops_a_job_unless_it_asks_for_none(monkeypatch, tmp_path):
    install_pci_device(monkeypatch, tmp_path)
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 2})
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 2}, "NodeManagerAddress": "::1"}])
    with pytest.raises(InputError, match="an NVIDIA GPU is installed"):
        detect_hardware(None, is_private=True)
    assert detect_hardware(0, is_private=True).gpu_count == 0
