"""Detects the resources that a cluster has, or can launch."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from causalchapter.errors import InputError
from causalchapter.nn.gpu_detection import refuse_undetected_gpu

#: A node may have to wait for spot capacity, and then pulls an image of several GB.
PROVISIONING_TIMEOUT_S = 3600.0
PROVISIONING_LOG_INTERVAL_S = 60.0
POLL_INTERVAL_S = 0.5


class ProvisioningTimeoutError(InputError):
    pass


@dataclass(frozen=True)
class Hardware:
    cpu_count: int
    #: The value of `--gpus`, or else the number of GPUs on the live nodes.
    gpu_count: int
    #: The number of nodes with CPUs, and the CPU count of the smallest.
    node_count: int
    min_node_cpus: int
    #: Every node's address is this machine's loopback.
    is_loopback: bool
    #: An autoscaler may add nodes.
    has_autoscaler: bool = False
    #: The user passed `--gpus`.
    has_gpu_limit: bool = False
    #: The autoscaler has supplied a further GPU, so that Whisper's actors can have their own.
    has_speech_gpus: bool = False


def detect_hardware(gpu_limit: int | None, is_private: bool) -> Hardware:
    """On a cluster that scales from zero, this waits for the first worker."""
    import ray

    has_autoscaler = not is_private and _has_autoscaled_nodes()
    can_provision_gpu = has_autoscaler and gpu_limit != 0 and can_provision({"GPU": 1})
    if gpu_limit and not can_provision_gpu and ray.cluster_resources().get("GPU", 0) < gpu_limit:
        raise InputError(f"--gpus {gpu_limit} is more than the cluster can supply")
    has_cpus = can_provision({"CPU": 1}) if has_autoscaler else ray.cluster_resources().get("CPU")
    if not has_cpus:
        raise InputError("the cluster has no CPUs for work, and no autoscaler of version 2 that can launch any")
    live_nodes = [node for node in ray.nodes() if node["Alive"]]
    cpu_counts = [max(1, int(node["Resources"]["CPU"])) for node in live_nodes if node["Resources"].get("CPU")]
    live_gpu_count = int(sum(node["Resources"].get("GPU", 0) for node in live_nodes))
    if gpu_limit is None and not live_gpu_count:
        refuse_undetected_gpu()  # Ray counts no GPU if NVML fails.
    return Hardware(
        cpu_count=sum(cpu_counts),
        gpu_count=live_gpu_count if gpu_limit is None else gpu_limit,
        node_count=len(cpu_counts),
        min_node_cpus=min(cpu_counts),
        is_loopback=all(node["NodeManagerAddress"] in ("127.0.0.1", "::1") for node in live_nodes),
        has_autoscaler=has_autoscaler,
        has_gpu_limit=gpu_limit is not None,
    )


def run_on_each_node[T](function: Callable[..., T], *arguments: object) -> list[T]:
    """Calls `function` with the node's GPU count and `arguments`. The task reserves nothing, and so sees every GPU."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task = ray.remote(num_cpus=0, max_calls=1)(function)
    references = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            node["Resources"].get("GPU", 0), *arguments
        )
        for node in ray.nodes()
        if node["Alive"]
    ]
    try:
        return ray.get(references)
    except ray.exceptions.RayError as error:
        raise InputError(f"a node could not run a task: {str(error).strip().splitlines()[-1]}") from error


def list_gpu_bytes(ray_gpu_count: float) -> list[int]:
    """The memory of each of this node's cards. Empty if Ray schedules none here, or only logical ones."""
    from ray._private.thirdparty import pynvml

    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount() if ray_gpu_count else 0))
        return [pynvml.nvmlDeviceGetMemoryInfo(handle).total for handle in handles]
    except pynvml.NVMLError:
        return []


def get_driver_version() -> str:
    from ray._private.accelerators import NvidiaGPUAcceleratorManager

    return NvidiaGPUAcceleratorManager.get_current_node_driver_version()


def can_provision(bundle: dict[str, int], count: int = 1, timeout_s: float = PROVISIONING_TIMEOUT_S) -> bool:
    """Requests `count` of `bundle`, and waits until live nodes have them or the autoscaler reports them infeasible.

    Ray does not publish the autoscaler's node types, so only a request can determine this. The autoscaler retries
    failed launches without limit, so ProvisioningTimeoutError is raised after `timeout_s`.
    """
    from ray.autoscaler.sdk import request_resources

    if _count_live_bundles(bundle) >= count:
        return True
    start_time = last_log_time = time.monotonic()
    try:
        while _count_live_bundles(bundle) < count and not _is_infeasible(bundle, count):
            now = time.monotonic()
            if now - start_time >= timeout_s:
                raise ProvisioningTimeoutError(f"gave up after {_describe_wait(bundle, count, now - start_time)}")
            if now - last_log_time >= PROVISIONING_LOG_INTERVAL_S:
                logging.getLogger(__name__).warning(
                    "still waiting after %s", _describe_wait(bundle, count, now - start_time)
                )
                last_log_time = now
            # A cluster stores one such request. Once any job has run on it, Ray Data overwrites that every 20 s.
            request_resources(bundles=[bundle] * count)
            time.sleep(POLL_INTERVAL_S)
    finally:
        request_resources(bundles=[])
    return _count_live_bundles(bundle) >= count


def _describe_wait(bundle: dict[str, int], count: int, elapsed_s: float) -> str:
    state = _fetch_cluster_status().autoscaling_state
    notes = [f"a {node.ray_node_type_name} node is starting: {node.details}" for node in state.pending_instances]
    notes += [f"a {node.ray_node_type_name} node failed: {node.reason}" for node in state.failed_instance_requests]
    resources = ", ".join(f"{amount * count} {name}" for name, amount in bundle.items())
    summary = "; ".join(dict.fromkeys(notes)) or "the autoscaler reports no launch"
    return f"{elapsed_s / 60:.0f} min for {resources}; {summary}. Its log is monitor.log on the head node"


def _count_live_bundles(bundle: dict[str, int]) -> float:
    """The number of copies of `bundle` that fit the total resources of the live nodes."""
    import ray

    node_resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return sum(min(resources.get(name, 0) // amount for name, amount in bundle.items()) for resources in node_resources)


def _is_infeasible(bundle: dict[str, int], count: int) -> bool:
    for constraint in _fetch_cluster_status().autoscaling_state.infeasible_cluster_resource_constraints:
        requests = [(dict(entry.request.resources_bundle), entry.count) for entry in constraint.resource_requests]
        if requests == [(bundle, count)]:
            return True
    return False


def _has_autoscaled_nodes() -> bool:
    return any(node.instance_id for node in _fetch_cluster_status().cluster_resource_state.node_states)


def _fetch_cluster_status() -> Any:
    """Ray's own parser of this reply omits the infeasible requests."""
    import ray
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    return GetClusterStatusReply.FromString(ray._private.worker.global_worker.gcs_client.get_cluster_status())
