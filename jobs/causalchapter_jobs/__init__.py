"""Each command's job as a Python function."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from causalchapter_jobs.commands.caption import caption
    from causalchapter_jobs.commands.chapter import chapter
    from causalchapter_jobs.commands.doctor import doctor
    from causalchapter_jobs.commands.download import download
    from causalchapter_jobs.commands.evaluate import evaluate
    from causalchapter_jobs.commands.export import export
    from causalchapter_jobs.commands.review import review
    from causalchapter_jobs.commands.reviewers import reviewers
    from causalchapter_jobs.commands.search import search
    from causalchapter_jobs.commands.status import get_status as status
    from causalchapter_jobs.commands.train import train
    from causalchapter_jobs.commands.transcript import transcript

__all__ = [
    "caption",
    "chapter",
    "doctor",
    "download",
    "evaluate",
    "export",
    "review",
    "reviewers",
    "search",
    "status",
    "train",
    "transcript",
]


def __getattr__(name: str) -> Any:
    """Imports a job on first use, so that `--help` does not wait for the job's dependencies."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    function_name = "get_status" if name == "status" else name
    return getattr(import_module(f"{__name__}.commands.{name}"), function_name)
