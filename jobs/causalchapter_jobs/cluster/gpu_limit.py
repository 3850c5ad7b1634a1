"""Keeps Ray Data's requests to the autoscaler within `--gpus`."""

from collections.abc import Iterator
from contextlib import contextmanager

from ray.data._internal.cluster_autoscaler import RateBasedClusterAutoscaler

from causalchapter_jobs.cluster.ray_session import override_attribute

Bundle = dict[str, float]
#: Ray rounds resource amounts to this many decimal places.
RESOURCE_DECIMALS = 4


@contextmanager
def limit_gpu_requests(max_gpu_count: int) -> Iterator[None]:
    """Ray Data asks for one more bundle of any shape that fills half of its nodes, whatever its `resource_limits`."""
    send_request = RateBasedClusterAutoscaler._send_resource_request

    def send_limited_request(autoscaler: object, bundles: list[Bundle]) -> None:
        send_request(autoscaler, _select_fitting_bundles(bundles, max_gpu_count))

    with override_attribute(RateBasedClusterAutoscaler, "_send_resource_request", send_limited_request):
        yield


def _select_fitting_bundles(bundles: list[Bundle], gpu_count: int) -> list[Bundle]:
    """Packs the GPU fractions by first fit, largest first, and drops those that would need another GPU."""
    selected = [bundle for bundle in bundles if not bundle.get("GPU")]
    free_fractions = [1.0] * gpu_count
    for bundle in sorted((bundle for bundle in bundles if bundle.get("GPU")), key=lambda bundle: -bundle["GPU"]):
        index = next((index for index, free in enumerate(free_fractions) if free >= bundle["GPU"]), None)
        if index is not None:
            free_fractions[index] = round(free_fractions[index] - bundle["GPU"], RESOURCE_DECIMALS)
            selected.append(bundle)
    return selected
