"""Prints the scores of `evaluate` and `train`, and the progress of `train`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from causalchapter.training.events import Progress, TrainingEvent
from causalchapter_jobs.cli.progress import ProgressBar
from causalchapter_jobs.cli.terminal import format_count, print_line, print_table, replace_control_characters

if TYPE_CHECKING:
    from causalchapter.metrics.captions import CaptionEvaluation
    from causalchapter.metrics.comparison import Comparison
    from causalchapter.metrics.evaluation import Evaluation
    from causalchapter_jobs.training.result import TrainingResult

#: By metric key. A training's table has the columns that every compared model has a score for.
COMPARISON_COLUMNS = {
    "f1_at_30": "F1@30",
    "f1_at_10": "F1@10",
    "count_ratio": "Chapters / true",
    "word_f1_by_time": "Word F1, true times",
    "cider_by_time": "CIDEr",
    "rouge_l_by_time": "ROUGE-L",
    "cider": "CIDEr",
    "bleu_4": "BLEU-4",
    "rouge_l": "ROUGE-L",
}
VERDICT_ADVICE = {
    "better": "better than the {baseline} model. Use it with --model {directory}",
    "worse": "worse than the {baseline} model. Do not use the new one.",
    "undecided": "undecided. The held-out lectures show no clear difference from the {baseline} model. "
    "To try the new one, pass --model {directory}",
}


def print_evaluation(evaluation: Evaluation) -> None:
    from causalchapter.ingest.labels.reader import describe_skipped_lectures

    video_rows = []
    for video_scores in evaluation.compute_video_scores():
        video_id, *values = video_scores.values()
        video_rows.append([video_id, *(f"{value:.0f}" for value in values)])
    print_table(["Video", "Chapters", "True", "F1@30", "F1@10", "tIoU"], video_rows)
    print_line()

    score_rows = []
    for key, score in evaluation.scores.items():
        baseline_cells = [_format_score(key, baseline.get(key)) for baseline in evaluation.baselines.values()]
        interval = _format_interval(key, score.interval)
        score_rows.append([score.name, _format_score(key, score.value), interval, *baseline_cells])
    print_table(["Score", "Value", "95% interval", "One chapter", "Every 90 s", "Even, told count"], score_rows)

    videos = format_count(len(evaluation.pairs), "video")
    print_line(f"{videos}; {len(evaluation.missing):,} with no prediction, counted as failures.")
    if "cider_by_time" in evaluation.scores and "meteor_by_time" not in evaluation.scores:
        print_line("METEOR, SODA_c and Chapter-Llama's CIDEr need Java, which was not found.")
    for line in describe_skipped_lectures(evaluation.skipped):
        print_line(line)
    print_line(f"Timelines: {evaluation.timeline_uri}")
    if evaluation.comparison:
        _print_comparison(evaluation.comparison)


def print_caption_scores(evaluation: CaptionEvaluation) -> None:
    rows = [
        [score.name, _format_score(key, score.value), _format_interval(key, score.interval)]
        for key, score in evaluation.scores.items()
    ]
    print_table(["Score", "Value", "95% interval"], rows)
    clips = format_count(evaluation.video_count, "clip")
    print_line(f"{clips}; {len(evaluation.missing):,} with no caption, counted as failures.")
    if evaluation.comparison:
        _print_comparison(evaluation.comparison)


def _print_comparison(comparison: Comparison) -> None:
    print_line()
    videos = format_count(comparison.video_count, "video")
    print_line(f"Compared with {comparison.baseline_name}, on the {videos} that both outputs have:")
    rows = [
        [
            difference.name,
            _format_score(key, difference.value),
            _format_score(key, difference.baseline_value),
            _format_score(key, difference.gain, sign="+"),
            _format_interval(key, difference.interval, sign="+"),
        ]
        for key, difference in comparison.differences.items()
    ]
    print_table(["Score", "This output", "The other", "Difference", "95% interval"], rows)
    _print_verdicts(comparison)


def _print_verdicts(comparison: Comparison) -> None:
    from causalchapter.metrics.comparison import MIN_VERDICT_VIDEOS

    for aspect, difference in comparison.deciding_differences.items():
        low, high = difference.interval
        evidence = f"{difference.name} differs by {difference.gain:+.1f} (95% interval {low:+.1f} to {high:+.1f})"
        if difference.video_count < MIN_VERDICT_VIDEOS:
            evidence = f"a verdict needs at least {MIN_VERDICT_VIDEOS} videos, not {difference.video_count}"
        print_line(f"{aspect.capitalize()}: {difference.verdict}; {evidence}.")


class TrainingDisplay(ExitStack):
    """Shows a training's events on standard error. Each message ends the progress bar before it."""

    def __init__(self) -> None:
        super().__init__()
        self._progress_bar: ProgressBar | None = None
        self.show_event("Reading the labels")

    def show_event(self, event: TrainingEvent) -> None:
        if isinstance(event, Progress):
            self._progress_bar = self._progress_bar or self.enter_context(ProgressBar(event.unit_name))
            self._progress_bar.update(event.completed_count, event.total_count, event.losses)
        else:
            self.close()
            self._progress_bar = None
            print(replace_control_characters(event), file=sys.stderr, flush=True)


def print_training_result(result: TrainingResult, model_directory: str) -> None:
    from causalchapter_jobs.training.result import REPORT_DIRECTORY

    history = result.history
    print_line(f"Trained on {format_count(len(result.train_ids), result.example_kind)}.")
    if history.best_step == 0:
        print_line("No step lowered the validation loss, so the model keeps its starting weights.")
    elif history.validation:
        print_line(f"Kept step {history.best_step:,} of {history.planned_step_count:,}, the best in validation.")
    if result.comparison:
        _print_held_out_scores(result)
    else:
        print_line("Nothing was held out, so there are no scores and no verdict.")
    if comparison := result.paired_comparison:
        _print_verdicts(comparison)
        advice = VERDICT_ADVICE[comparison.verdict].format(baseline=comparison.baseline_name, directory=model_directory)
        print_line(f"Verdict: {advice}", "bold")
    else:
        print_line(f"To try it, pass --model {model_directory}", "bold")
    print_line(f"Scores, ids and losses: {model_directory.rstrip('/')}/{REPORT_DIRECTORY}")


def _print_held_out_scores(result: TrainingResult) -> None:
    held_out_examples = format_count(len(result.held_out_ids), f"held-out {result.example_kind}")
    print_line(f"On {held_out_examples}, split by {result.split_by}:")
    evaluations = result.comparison.values()
    keys = [key for key in COMPARISON_COLUMNS if all(key in evaluation.scores for evaluation in evaluations)]
    rows = []
    for model_name, evaluation in result.comparison.items():
        row = [model_name]
        for key in keys:
            score = evaluation.scores[key]
            row.append(f"{_format_score(key, score.value)} ({_format_interval(key, score.interval)})")
        rows.append(row)
    print_table(["Model", *(COMPARISON_COLUMNS[key] for key in keys)], rows)


def _format_score(key: str, value: float | None, sign: str = "-") -> str:
    if value is None:
        return ""
    decimal_count = 2 if key.startswith("count") else 1
    return f"{value:{sign}.{decimal_count}f}"


def _format_interval(key: str, interval: tuple[float, float], sign: str = "-") -> str:
    return " to ".join(_format_score(key, bound, sign) for bound in interval)
