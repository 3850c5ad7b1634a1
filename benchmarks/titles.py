"""Title quality on lectures with reference boundaries: the adapter, transcript lengths, and the paper's ablations.

python -m benchmarks.titles DATA --lectures 30 [--ablate] [--set SETTING=VALUE ...]

The arms of an ablation share each chapter's prefix and draft. Differences are paired by lecture.
"""

import argparse
import random
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.labels.reader import read_all_labels
from causalchapter.ingest.subtitle_loading import load_tracks
from causalchapter.metrics import coco
from causalchapter.metrics.bootstrap import Score, bootstrap_ratio
from causalchapter.metrics.titles import compute_word_f1
from causalchapter.records.chapter import Chapter, pad_to_start
from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.segmenter import Segmenter
from causalchapter.segmenter.text_encoder import TextEncoder
from causalchapter.settings import ChapterSettings, EngineConfig, SegmentationConfig, TitlingConfig, extract_config
from causalchapter.titling.loading import load_titler
from causalchapter.titling.ranking import Ranker
from causalchapter.titling.titler import Titler
from causalchapter.training.validation import build_titling_input
from causalchapter_jobs.config import CPU_DEFAULTS, apply_defaults, validate_settings

METHODS: dict[str, dict[str, Any]] = {
    "CSSE, KL": {},
    "CSSE, embedding distance": {"support": "embedding"},
    "CSSE, token overlap": {"support": "overlap"},
    "previous K": {"context": "previous"},
    "similarity": {"context": "similarity"},
    "LLM scoring": {"context": "llm"},
}
TOP_KS = (1, 2, 5)
#: For each arm, each lecture's chapters.
Arms = dict[str, list[list[Chapter]]]
ARMS_ADAPTER = TypeAdapter(Arms)


def sample_examples(data_uri: str, skip_count: int, count: int, seed: int) -> Iterator[LectureExample]:
    """For one `seed`, a smaller sample is a prefix of a larger one."""
    archive = scan_archive(data_uri)
    labels = read_all_labels(archive.filesystem, archive.lectures, skip_unlabelled=True)
    lectures = [lecture for lecture in archive.lectures if lecture.video_id in labels]
    shuffled_lectures = random.Random(seed).sample(lectures, len(lectures))
    for lecture in shuffled_lectures[skip_count : skip_count + count]:
        tracks, _ = load_tracks(archive.filesystem, lecture, None)
        track = tracks[0]
        chapters = pad_to_start(labels[lecture.video_id].to_chapters(track.end_s))
        yield LectureExample(lecture.video_id, track.units, chapters, track.language)


def run_arms(
    titler: Titler, examples: list[LectureExample], segmenter_uri: str, methods: list[str], top_ks: tuple[int, ...]
) -> Arms:
    encoder = TextEncoder.load(segmenter_uri)
    segmenter = Segmenter.load(segmenter_uri, SegmentationConfig())
    lectures = [
        build_titling_input(example, segmenter, encoder.encode([unit.text for unit in example.units]))
        for example in examples
    ]
    rankers = {method: Ranker(titler.client, replace(titler.settings, **METHODS[method])) for method in methods}
    arm_names = {("", 0): "drafts"}
    arm_names |= {(method, top_k): f"{method}, K = {top_k}" for method in methods for top_k in top_ks}
    arms: Arms = {name: [deepcopy(lecture.chapters) for lecture in lectures] for name in arm_names.values()}
    for batch in titler.iterate_batches(lectures):
        titler.draft_titles(batch)
        rankings = {method: ranker(batch) for method, ranker in rankers.items()}
        for (method, top_k), name in arm_names.items():
            for lecture, saved_chapters in zip(lectures, arms[name], strict=True):
                for index, chapter in enumerate(saved_chapters):
                    lecture.update_chapter(index, title=chapter.title, builds_on=chapter.builds_on)
            titler.rewrite_titles(batch, rankings.get(method), top_k)
            arms[name] = [deepcopy(lecture.chapters) for lecture in lectures]
    return arms


def format_table(arms: Arms, examples: list[LectureExample], seed: int) -> Iterator[str]:
    """Yield a Markdown table that compares each arm with the first."""
    yield "| Arm | CIDEr | Less the first arm's | ROUGE-L | Word F1 | Chooses unlike CSSE with KL |"
    yield "|---" * 6 + "|"
    baseline_sums = None
    for name, lectures in arms.items():
        items_by_lecture = [
            _build_scoring_items(chapters, example) for chapters, example in zip(lectures, examples, strict=True)
        ]
        item_counts = [len(items) for items in items_by_lecture]
        all_items = [item for items in items_by_lecture for item in items]
        cider_scores = iter(coco.compute_cider(all_items))
        cider_sums = np.array([100 * sum(islice(cider_scores, count)) for count in item_counts])
        if baseline_sums is None:
            baseline_sums = cider_sums
        cider = bootstrap_ratio("", list(zip(cider_sums, item_counts, strict=True)), seed)
        gain = bootstrap_ratio("", list(zip(cider_sums - baseline_sums, item_counts, strict=True)), seed)
        rouge_l = 100 * np.mean(coco.compute_rouge_l(all_items))
        word_f1 = np.mean([compute_word_f1(title, reference) for title, (reference,) in all_items])
        score_cells = [_format_score(cider), _format_score(gain), f"{rouge_l:.1f}", f"{word_f1:.3f}"]
        cells = [name, *score_cells, _format_link_changes(arms, name)]
        yield f"| {' | '.join(cells)} |"


def _build_scoring_items(chapters: list[Chapter], example: LectureExample) -> list[coco.ScoringItem]:
    return [
        (predicted.title or "", (reference.title,))
        for predicted, reference in zip(chapters, example.chapters, strict=True)
        if reference.title
    ]


def _format_score(score: Score) -> str:
    low, high = score.interval
    return f"{score.value:.1f} ({low:.1f} to {high:.1f})"


def _format_link_changes(arms: Arms, name: str) -> str:
    """Of the chapters with more than K predecessors, count those whose links differ from those of CSSE with KL."""
    top_k = name.rpartition(" = ")[2]
    baseline_name = f"CSSE, KL, K = {top_k}"
    if name == baseline_name or baseline_name not in arms:
        return ""
    pairs = _pair_chapters(arms[name], arms[baseline_name], first_index=int(top_k) + 1)
    changed_count = sum(_get_linked_indices(chapter) != _get_linked_indices(baseline) for chapter, baseline in pairs)
    return f"{changed_count} of {len(pairs)}"


def _get_linked_indices(chapter: Chapter) -> set[int]:
    return {link.chapter for link in chapter.builds_on}


def _pair_chapters(
    first_arm: list[list[Chapter]], second_arm: list[list[Chapter]], first_index: int = 0
) -> list[tuple[Chapter, Chapter]]:
    """Pair the two arms' chapters, from `first_index` in each lecture."""
    pairs: list[tuple[Chapter, Chapter]] = []
    for first_chapters, second_chapters in zip(first_arm, second_arm, strict=True):
        pairs += islice(zip(first_chapters, second_chapters, strict=True), first_index, None)
    return pairs


def format_agreement(first_arm: list[list[Chapter]], second_arm: list[list[Chapter]]) -> str:
    pairs = _pair_chapters(first_arm, second_arm)
    same_title_count = sum(first.title == second.title for first, second in pairs)
    link_matches = [
        first.builds_on[0].chapter == second.builds_on[0].chapter
        for first, second in pairs
        if len(first.builds_on) > 1 and len(second.builds_on) > 1
    ]
    return (
        f"the same title for {same_title_count} of {len(pairs)}, "
        f"the same strongest link for {sum(link_matches)} of {len(link_matches)}"
    )


def load_saved_arms(paths: list[Path], lecture_count: int) -> Arms:
    """Prefix each arm's name with its file's stem, and keep its first `lecture_count` lectures."""
    return {
        f"{path.stem}: {name}": lectures[:lecture_count]
        for path in paths
        for name, lectures in ARMS_ADAPTER.validate_json(path.read_bytes()).items()
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.titles", description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--lectures", type=int, default=30)
    parser.add_argument("--skip", type=int, default=0, help="lectures to skip, for a sample disjoint from another")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ablate", action="store_true", help="every context selection method, at K = 1, 2 and 5")
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE", help="settings of `chapter`")
    parser.add_argument("--save", type=Path, help="write the titles to this JSON file")
    parser.add_argument("--beside", type=Path, nargs="+", default=[], help="saved runs to put first in the table")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    overrides = dict(assignment.split("=", 1) for assignment in arguments.set)
    settings, models = apply_defaults(validate_settings(ChapterSettings, overrides), CPU_DEFAULTS)
    generator_uri = models.generator.uri if models.generator else None
    titler = load_titler(extract_config(settings, TitlingConfig), extract_config(settings, EngineConfig), generator_uri)

    examples = list(sample_examples(arguments.data, arguments.skip, arguments.lectures, arguments.seed))
    if arguments.ablate:
        arms = run_arms(titler, examples, models.segmenter.uri, list(METHODS), TOP_KS)
    else:
        methods = [] if settings.context == "none" else ["CSSE, KL"]
        arms = run_arms(titler, examples, models.segmenter.uri, methods, (settings.top_k,))
    if arguments.save:
        arguments.save.write_bytes(ARMS_ADAPTER.dump_json(arms))

    saved_arms = load_saved_arms(arguments.beside, len(examples))
    title_count = sum(len(example.get_target_indices()) for example in examples)
    print(f"{len(examples)} lectures, {title_count} titles\n")
    print("\n".join(format_table(saved_arms | arms, examples, arguments.seed)))
    last_arm_name = list(arms)[-1]
    for name, lectures in saved_arms.items():
        if name.endswith(f": {last_arm_name}"):
            print(f"\nBeside {name}: {format_agreement(lectures, arms[last_arm_name])}")


if __name__ == "__main__":
    main()
