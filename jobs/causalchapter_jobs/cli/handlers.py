"""One handler for each command. It runs the job, prints the result, and returns the exit status."""

import json as json_format
import os
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any

import causalchapter_jobs as jobs
from causalchapter_jobs.cli import display, export_display, score_display
from causalchapter_jobs.cli.command_table import StatusFlags
from causalchapter_jobs.cli.progress import ProgressBar
from causalchapter_jobs.cli.terminal import print_line

if TYPE_CHECKING:
    from causalchapter_jobs.run import Run

os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
os.environ.setdefault("TQDM_DELAY", "2")  # Shows a bar for a download, but not for loading a small model.


def print_json(values: dict[str, Any]) -> None:
    print(json_format.dumps(values, default=datetime.isoformat), flush=True)


def handle_chapter(input: str, output: str, json: bool, **settings: Any) -> int:
    return _handle_batch_job(jobs.chapter, "lectures", input, output, json, settings)


def handle_caption(input: str, output: str, json: bool, **settings: Any) -> int:
    return _handle_batch_job(jobs.caption, "videos", input, output, json, settings)


def _handle_batch_job(
    job: Callable[..., "Run"], unit_name: str, input: str, output: str, json: bool, settings: dict[str, Any]
) -> int:
    with ProgressBar(unit_name) as progress:

        def show_progress(run: "Run") -> None:
            progress.update(len(run.reports), len(run.plan.to_do))

        def show_index_progress(indexed_count: int, total_count: int) -> None:
            progress.set_unit_name("lectures indexed for search")
            progress.update(indexed_count, total_count)

        run = job(input, output, progress=show_progress, index_progress=show_index_progress, **settings)
    if json:
        print_json(run.as_dict())
    elif run.dry_run_report:
        display.print_plan(run.plan, run.dry_run_report, run.estimated_tokens)
    else:
        display.print_summary(run, output)
    return 1 if run.failed else 0


def handle_doctor(output: str | None, json: bool, **settings: Any) -> int:
    diagnosis = jobs.doctor(output, on_check=None if json else display.print_check, **settings)
    if json:
        print_json(diagnosis.as_dict())
    else:
        print_line("Fix what has failed, and run this again." if diagnosis.failed else "Ready to chapter.", "bold")
    return 1 if diagnosis.failed else 0


def handle_download(json: bool, **settings: Any) -> int:
    directories = jobs.download(**settings)
    if json:
        print_json({"models": {name: str(directory) for name, directory in directories.items()}})
    else:
        print("\n".join(f"{name}: {directory}" for name, directory in directories.items()))
    return 0


def handle_transcript(file: str, json: bool, **settings: Any) -> int:
    with warnings.catch_warnings(record=True) as caught_warnings:
        units = jobs.transcript(file, **settings)
    messages = [str(warning.message) for warning in caught_warnings if warning.category is UserWarning]
    sentences = [{"start_s": unit.start_s, "end_s": unit.end_s, "text": unit.text} for unit in units]
    if json:
        print_json({"sentences": sentences, "warnings": messages})
        return 0
    for message in messages:
        print(f"causalchapter: warning: {message}", file=sys.stderr)
    for sentence in sentences:
        print(json_format.dumps(sentence, ensure_ascii=False))
    return 0


def handle_status(output: str, json: bool, **settings: Any) -> int:
    flags = StatusFlags(**settings)
    status = jobs.status(output, chapters=flags.chapters)
    if json or flags.format == "json":
        print_json(status.as_dict())
    elif flags.format == "prometheus":
        from causalchapter_jobs.cli.metrics import format_metrics

        print(format_metrics(status), end="")
    else:
        display.print_chapters(status.chapters)
        display.print_status(status)
    return 0


def handle_review(output: str, json: bool, **settings: Any) -> int:
    with jobs.review(output, **settings) as url, suppress(KeyboardInterrupt):
        if json:
            print_json({"url": url})
        else:
            print(f"Review at {url} (Ctrl-C stops it)", flush=True)
        threading.Event().wait()
    return 0


def handle_reviewers(output: str, json: bool, **settings: Any) -> int:
    result = jobs.reviewers(output, **settings)
    if json:
        print_json(asdict(result))
    elif result.new_link:
        print(result.new_link)
    elif revoked_name := settings.get("revoke"):
        print_line(f"Revoked the link of {revoked_name}.")
    elif not result.reviewers:
        print("No colleague has a link. `--add NAME` creates one.")
    else:
        for reviewer in result.reviewers:
            print_line(f"{reviewer.created_at:%Y-%m-%d}  {reviewer.name}")
    return 0


def handle_search(output: str, query: str, json: bool, **settings: Any) -> int:
    # The notices repeat the warning of an incomplete index.
    with ProgressBar("indexed") as progress, warnings.catch_warnings(action="ignore", category=UserWarning):
        hits = jobs.search(output, query, progress=progress.update, on_damage=export_display.print_damage, **settings)
    if json:
        state = {"has_more": hits.has_more, "is_complete": hits.is_complete, "notices": hits.notices}
        print_json({"hits": list(map(asdict, hits)), **state})
    else:
        display.print_hits(hits, int(settings.get("offset", 0)))
    return 0


def handle_export(output: str, dest: str, json: bool, **settings: Any) -> int:
    with ProgressBar("lectures", is_usually_quick=True) as progress:
        result = jobs.export(output, dest, progress=progress.update, **settings)
    if json:
        print_json(asdict(result))
    else:
        export_display.print_export_result(result, dest)
    return 1 if result.failed else 0


def handle_evaluate(output: str, references: str, json: bool, **settings: Any) -> int:
    from causalchapter.metrics.captions import CaptionEvaluation

    evaluation = jobs.evaluate(output, references, **settings)
    if json:
        print_json(evaluation.as_dict())
    elif isinstance(evaluation, CaptionEvaluation):
        score_display.print_caption_scores(evaluation)
    else:
        score_display.print_evaluation(evaluation)
    return 0


def handle_train(data: str, model_dir: str, json: bool, **settings: Any) -> int:
    with score_display.TrainingDisplay() as progress:
        result = jobs.train(data, model_dir, on_event=progress.show_event, **settings)
    if json:
        print_json(result.as_dict())
    else:
        score_display.print_training_result(result, model_dir)
    return 0
