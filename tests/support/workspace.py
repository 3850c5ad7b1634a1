"""An archive and its OUTPUT, chaptered by the real stages in this process."""

import random
from functools import cache

from benchmarks.loop import LoopExecutor
from causalchapter.records.chapter import ChapterMarker
from causalchapter_jobs import status
from causalchapter_jobs.commands.chapter import run_chapter_job
from support.inputs import TIDES_SUBTITLES, build_webvtt, read_subtitles
from support.outputs import open_store

SENTENCE_S = 10
#: The quickest settings. A test's first run gives them, and OUTPUT remembers the model.
UNTITLED = {"model": "untrained", "titles": False}


@cache
def list_vocabulary():
    text = " ".join(unit.text for unit in read_subtitles(TIDES_SUBTITLES.read_bytes()).units)
    return sorted({word for word in text.lower().split() if word.isalpha()})


def make_sentences(seed, count=24):
    rng = random.Random(seed)
    return [" ".join(rng.choices(list_vocabulary(), k=8)).capitalize() + "." for _ in range(count)]


def make_subtitles(sentences):
    return build_webvtt([(index * SENTENCE_S, (index + 1) * SENTENCE_S, text) for index, text in enumerate(sentences)])


class Workspace:
    def __init__(self, root):
        self.root = root
        self.archive = root / "archive"
        self.output = root / "output"

    @property
    def store(self):
        return open_store(self.output)

    def write_lecture(self, name, seed, directory=None):
        path = (directory or self.archive) / f"{name}.vtt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(make_subtitles(make_sentences(seed)))
        return path

    def rename_lecture(self, old_name, new_name):
        (self.archive / f"{old_name}.vtt").rename(self.archive / f"{new_name}.vtt")

    def run(self, source=None, **settings):
        return run_chapter_job(source or self.archive, self.output, settings, LoopExecutor())

    def run_untitled(self, source=None, **settings):
        return self.run(source, **(UNTITLED | settings))

    def save_edit(self, video_id, title, approved=False):
        """The edit has two chapters, and `title` names the second."""
        result = self.store.read_result(video_id)
        markers = [ChapterMarker(0, "Opening"), ChapterMarker(100, title)]
        return self.store.edits.save(result.report, markers, approved, result.edit.revision)

    def read_edit_titles(self):
        """The `title` of each lecture's edit, by video id."""
        results = self.store.read_results()
        return {result.report.video_id: result.edit.chapters[-1].title for result in results if result.edit.chapters}

    def read_reports(self):
        return {report.video_id: report for report in status(self.output).reports}


def list_processed_ids(run):
    return sorted(report.video_id for report in run.reports)
