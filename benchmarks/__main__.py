"""Runs the benchmark stages, and prints their results as a Markdown table."""

import argparse
import os
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.result import BenchmarkResult
from causalchapter.nn.device import select_device, select_dtype

#: These need only PyTorch, transformers, peft and open_clip, and download nothing.
MODEL_STAGES = ("titling", "seeing", "microbatches", "training", "speech", "segmenting", "embedding")
#: These run the installed product, on the CPU.
PRODUCT_STAGES = (
    "frames",
    "listening",
    "job",
    "recordings",
    "scale",
    "interfaces",
    "captioning",
    "review",
    "reruns",
    "llm_server",
    "large_output",
    "searching",
    "publishing",
    "slide_text",
)
#: This runs the installed product with a GPU's default models, and only when it is named.
GPU_PRODUCT_STAGES = ("gpu_job",)
ALL_STAGES = MODEL_STAGES + PRODUCT_STAGES + GPU_PRODUCT_STAGES
#: The stages whose module has a different name.
STAGE_MODULES = {"seeing": "visual_encoder", "listening": "transcription"}
TABLE_HEADER = "| Stage | Work | Seconds | Beside | Ratio | Also |\n|---|---|---|---|---|---|\n"


def format_row(stage: str, result: BenchmarkResult) -> str:
    baselines = "; ".join(f"{name} {seconds:.3g}" for name, seconds in result.baseline_seconds.items())
    ratios = "; ".join(f"{seconds / result.seconds:.2f}" for seconds in result.baseline_seconds.values())
    return f"| {stage} | {result.workload} | {result.seconds:.3g} | {baselines} | {ratios} | {result.note} |\n"


def write_rows(page_path: Path, hardware: str, stage: str, rows: list[str]) -> None:
    """Replaces the rows of `stage` in the page's table for `hardware`."""
    heading = f"\n## {hardware}\n\n{TABLE_HEADER}"
    text_before, _, remainder = page_path.read_text().partition(heading)
    table, separator, text_after = remainder.partition("\n#")
    other_rows = [line for line in table.splitlines(keepends=True) if not line.startswith(f"| {stage} |")]
    sorted_rows = sorted(other_rows + rows, key=lambda line: ALL_STAGES.index(line.split()[1]))
    page_path.write_text(text_before + heading + "".join(sorted_rows) + separator + text_after)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time each stage and its baselines.")
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(ALL_STAGES)} (default: all; on a GPU, the models)")
    parser.add_argument(
        "--tiny", action="store_true", help="tiny models and inputs, to check that the model stages run"
    )
    parser.add_argument("--write", type=Path, metavar="PAGE", help="write the results to PAGE, such as docs/speed.md")
    return parser.parse_args()


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name()
    dtype_name = str(select_dtype(device)).removeprefix("torch.")
    return f"{os.cpu_count()} CPU cores, {dtype_name}"


def run_stage(stage: str, device: torch.device, tiny: bool) -> list[str]:
    """Prints each row as soon as it is measured, and returns all of them."""
    torch.manual_seed(0)
    rows = []
    with torch.inference_mode(stage != "training"):
        module = import_module(f"benchmarks.{STAGE_MODULES.get(stage, stage)}")
        for result in module.run_benchmark(device, tiny):
            rows.append(format_row(stage, result))
            print(rows[-1], end="", flush=True)
    return rows


def main() -> None:
    arguments = parse_arguments()
    device = select_device()
    hardware = describe_hardware(device)
    print(f"{hardware}, PyTorch {torch.__version__}\n\n{TABLE_HEADER}", end="")
    default_stages = MODEL_STAGES if device.type == "cuda" or arguments.tiny else MODEL_STAGES + PRODUCT_STAGES
    for stage in arguments.stages or default_stages:
        rows = run_stage(stage, device, arguments.tiny)
        if arguments.write:
            write_rows(arguments.write, hardware, stage, rows)


if __name__ == "__main__":
    main()
