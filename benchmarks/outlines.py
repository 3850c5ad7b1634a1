"""Scores outlines whose answers were recorded, beside the shipped models on the same lectures.

    python -m benchmarks.outlines LABELLED_DIRECTORY WORK_DIRECTORY

The first run writes the product's requests to WORK_DIRECTORY/requests. Save any LLM's answer to each under the same
name in WORK_DIRECTORY/answers, and run it again, until no new request appears.
Each subdirectory of LABELLED_DIRECTORY gets its own rows.
A final `--no-titles` skips the shipped models' titles, which are slow on a CPU.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from benchmarks.chat_server import MODEL_NAME, ChatServer, HttpResponse, build_completion
from benchmarks.loop import run_chapter_loop
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.labels.reader import read_all_labels
from causalchapter.metrics.evaluation import score_boundaries
from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.metrics.titles import score_titles
from causalchapter.store.hashing import hash_values
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs.config import CPU_DEFAULTS

COLUMNS = (
    "Lectures",
    "Model",
    "F1@30",
    "F1@10",
    "Count ratio",
    "Word F1 by start",
    "Word F1 by overlap",
    "Outlines not used",
    "Token ratio",
)
#: It gives each digit a token, so line numbers cost more than with most models.
TOKENIZER = AutoTokenizer.from_pretrained(CPU_DEFAULTS["llm"])


def count_tokens(text: str) -> int:
    return len(TOKENIZER.backend_tokenizer.encode(text))


def replay_answer(work_directory: Path, body: dict[str, Any]) -> HttpResponse:
    filename = f"{hash_values(body['messages'])[:10]}.txt"
    text = "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in body["messages"])
    answer_path = work_directory / "answers" / filename
    if answer_path.exists():
        return build_completion(answer_path.read_text(), prompt_tokens=count_tokens(text))
    request = f"{text}\n\n[response_format]\n{json.dumps(body['response_format'])}\n"
    open_filesystem(work_directory).write(f"requests/{filename}", request.encode())
    return HttpResponse({"error": "no answer was recorded"}, 400)


def format_title_scores(pairs: list[EvaluationPair]) -> Iterator[str]:
    scores = score_titles(pairs, seed=0, use_java=False)
    for key in ("word_f1_by_start", "word_f1_by_time"):
        yield f"{scores[key].value / 100:.2f}" if scores else ""


def format_rows(data_directory: Path, output_directory: Path) -> Iterator[str]:
    archive = scan_archive(data_directory)
    labels = read_all_labels(archive.filesystem, archive.lectures, skip_unlabelled=False)
    store = OutputStore(open_filesystem(output_directory))
    all_results = store.read_results()
    for course in sorted({str(result.report.course) for result in all_results}):
        results = [result for result in all_results if str(result.report.course) == course]
        reports = [result.report for result in results]
        pairs = [
            EvaluationPair(
                report.video_id, result.predicted_chapters, labels[report.video_id].to_chapters(report.duration_s or 0)
            )
            for report, result in zip(reports, results, strict=True)
        ]
        scores = score_boundaries(pairs).scores
        transcripts = (" ".join(unit.text for unit in store.read_transcript(report.video_id)) for report in reports)
        token_ratio = sum(report.llm_tokens_sent for report in reports) / sum(map(count_tokens, transcripts))
        cells = [
            f"{course}, {len(pairs)}",
            output_directory.name,
            *(
                "{:.0f} ({:.0f} to {:.0f})".format(scores[key].value, *scores[key].interval)
                for key in ("f1_at_30", "f1_at_10")
            ),
            f"{scores['count_ratio'].value:.2f}",
            *format_title_scores(pairs),
            str(sum("outline" in (report.warning or "") for report in reports)),
            f"{token_ratio:.2f}",
        ]
        yield f"| {' | '.join(cells)} |"


def main(data_directory: Path, work_directory: Path) -> None:
    shipped_directory = work_directory / "shipped"
    replayed_directory = work_directory / "replayed"
    run_chapter_loop(data_directory, shipped_directory, titles="--no-titles" not in sys.argv)
    shutil.rmtree(replayed_directory, ignore_errors=True)
    shutil.copytree(shipped_directory / "_cache", replayed_directory / "_cache")
    with ChatServer(partial(replay_answer, work_directory)) as server:
        run_chapter_loop(data_directory, replayed_directory, llm_url=server.url, llm=MODEL_NAME)
    print(f"| {' | '.join(COLUMNS)} |")
    print("|---" * len(COLUMNS) + "|")
    for output_directory in (shipped_directory, replayed_directory):
        print(*format_rows(data_directory, output_directory), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
