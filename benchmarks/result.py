from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class BenchmarkResult:
    workload: str
    seconds: float
    #: The seconds of its peers and its floor, in the same run.
    baseline_seconds: dict[str, float] = field(default_factory=dict)
    note: str = ""


BenchmarkResults = Iterator[BenchmarkResult]
