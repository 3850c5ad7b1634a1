"""Saving edits, and carrying them over to a changed lecture."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from causalchapter.errors import InputError
from causalchapter.records.chapter import Chapter, ChapterMarker, Link, build_chapters
from causalchapter.records.edit import Edit
from causalchapter.records.transcript import Transcript, Unit
from causalchapter.settings import TrainSettings
from causalchapter.store.edit_alignment import align_markers
from causalchapter.store.edits import ConflictError
from causalchapter_jobs import export, status
from causalchapter_jobs.training.data import open_training_data
from support.outputs import commit_result, open_store
from support.workspace import make_sentences, make_subtitles

MARKERS = [ChapterMarker(0, "Mine"), ChapterMarker(100, "Also mine")]


@pytest.mark.parametrize("is_on_s3", [False, True])
def test_exactly_one_of_concurrent_saves_succeeds(request, tmp_path, is_on_s3):
    output = request.getfixturevalue("bucket") if is_on_s3 else tmp_path
    report = commit_result(output)
    edits = open_store(output).edits

    def save_first_revision(number):
        with suppress(ConflictError):
            return edits.save(report, [ChapterMarker(0, str(number))], False, 0)

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(save_first_revision, range(8)))) == [edits.load(report)]
    for revision in range(1, 9):
        edits.save(report, MARKERS, False, revision)
    assert len(list(edits.filesystem.list("edits"))) == 6
    assert len(list(edits.filesystem.list("_revisions"))) == 3
    assert save_first_revision(0) is None  # Although the first revision's file has moved.
    assert [edit.revision for edit in edits.list_history(report)] == list(range(9, 0, -1))


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_save_in_progress_is_never_read_as_the_previous_chapters(tmp_path, monkeypatch, has_hard_links):
    report = commit_result(tmp_path)
    edits = open_store(tmp_path).edits
    replace_path = Path.replace

    def replace_slowly(source, target):
        time.sleep(0.2)
        return replace_path(source, target)

    def refuse_hard_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "replace", replace_slowly)
    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_hard_link)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(edits.save, report, MARKERS, False, 0)
        while not (edit := edits.load(report)).revision:
            assert not future.done() or future.result()
    assert edit.chapters == MARKERS


def test_a_stalled_save_cannot_reuse_an_archived_revision_number(tmp_path, monkeypatch):
    report = commit_result(tmp_path)
    edits = open_store(tmp_path).edits
    create_file = edits.filesystem.create

    def create_after_other_saves(name, data):
        for revision in range(8):
            open_store(tmp_path).edits.save(report, MARKERS, False, revision)
        return create_file(name, data)

    monkeypatch.setattr(edits.filesystem, "create", create_after_other_saves)
    with pytest.raises(ConflictError):
        edits.save(report, [ChapterMarker(0, "Stalled")], False, 0)
    open_store(tmp_path).edits.save(report, MARKERS, False, 8)
    assert sum(edit.chapters == MARKERS for edit in edits.list_history(report)) == 9


@pytest.mark.parametrize(("content", "is_damaged"), [(b"", False), (b'{"video_id": "c/', True)])
def test_an_interrupted_or_damaged_save_loses_no_earlier_one(tmp_path, content, is_damaged):
    report = commit_result(tmp_path)
    edits = open_store(tmp_path).edits
    edits.save(report, MARKERS, True, 0)
    next(tmp_path.glob("edits/*/*")).with_name("00000002.json").write_bytes(content)
    assert edits.load(report).chapters == MARKERS
    assert ("c/a" in status(tmp_path, chapters=True).damaged) == is_damaged
    assert edits.save(report, MARKERS, False, 2).revision == 3
    assert edits.load(report).damage is None


@pytest.mark.parametrize("starts", [[5], [0, 9, 8], [0, 0.5], [0, 9999], [0, float("nan")]])
def test_invalid_markers_are_refused(tmp_path, starts):
    report = commit_result(tmp_path)
    with pytest.raises(InputError, match="must start"):
        open_store(tmp_path).edits.save(report, [ChapterMarker(start_s, "x") for start_s in starts], False, 0)


def test_links_and_summaries_follow_their_chapters_through_a_split(tmp_path):
    fields = {2: {"builds_on": [Link(1, 0.5), Link(0, 0.4)], "summary": "Of C."}, 0: {"summary": "Of A."}}
    report = commit_result(tmp_path, titles="ABC", starts=[0, 100, 200], chapter_fields=fields)
    markers = [ChapterMarker(0, "A"), ChapterMarker(50, "new"), ChapterMarker(100, "B"), ChapterMarker(204, "c")]
    open_store(tmp_path).edits.save(report, markers, False, 0)
    first, *_, last = status(tmp_path, chapters=True).chapters["c/a"]
    assert first.summary is None
    assert (last.summary, last.builds_on, last.title_source) == ("Of C.", [Link(2, 0.5)], "edited")


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        ([0, 100, 200, 300], [[], [], [0], [1, 2]]),
        ([0, 130, 200, 300], [[], [], [0], [1, 2]]),
        ([0, 40, 100, 200, 300], [[], [], [], [0, 1], [2, 3]]),
        ([0, 100, 200, 300, 350], [[], [], [0], [1, 2], [1, 2]]),
        ([0, 200, 300], [[], [0], [0, 1]]),
        ([0, 100, 200], [[], [], [0, 1]]),
    ],
    ids=["unchanged", "moved", "split prerequisite", "split dependent", "merged prerequisite", "merged dependent"],
)
def test_prerequisites_follow_splits_and_merges(starts, expected):
    chapters = build_chapters([0, 100, 200, 300], 400)
    predicted = [replace(chapters[index], prerequisites=needed) for index, needed in enumerate([[], [], [0], [1, 2]])]
    edit = Edit("a", [ChapterMarker(start_s, None) for start_s in starts])
    assert [chapter.prerequisites for chapter in edit.apply_to_chapters(predicted)] == expected
    assert {chapter.prerequisites for chapter in edit.apply_to_chapters(chapters)} == {None}


def test_a_review_flag_lasts_until_its_subject_is_edited_or_approved():
    flags = ["uncertain_start", "fallback_title"]
    predicted = [Chapter(0, 100.0004, title="A"), Chapter(100.0004, 200, title="B", review_flags=flags)]

    def list_flags(*markers, approved=False):
        edit = Edit("a", [ChapterMarker(*marker) for marker in [(0, "A"), *markers]], approved)
        return [chapter.review_flags for chapter in edit.apply_to_chapters(predicted)[1:]]

    assert list_flags((100, "B"), (150, "Split")) == [flags, []]
    assert list_flags((100, "Renamed")) == [["uncertain_start"]]
    assert list_flags((105, "B")) == [["fallback_title"]]
    assert list_flags((100, "B"), approved=True) == [[]]


def test_the_history_follows_a_renamed_lecture_with_its_authors(workspace):
    path = workspace.write_lecture("a", seed=1)
    workspace.run_untitled()
    report = workspace.store.read_result("a").report
    for revision in range(8):
        workspace.store.edits.save(report, MARKERS, False, revision, f"Editor {revision}")
    path.rename(path.with_stem("b"))
    workspace.run_untitled()
    history = workspace.store.edits.list_history(workspace.store.read_result("b").report)
    assert [edit.author for edit in reversed(history)] == [f"Editor {revision}" for revision in range(8)]


def test_an_edit_is_a_training_label_until_its_lecture_changes(workspace):
    path = workspace.write_lecture("a", seed=1)
    workspace.write_lecture("b", seed=2)
    workspace.run_untitled()
    workspace.save_edit("a", "Mine", approved=True)

    def load_labels(**settings):
        examples = open_training_data(workspace.output, TrainSettings(**settings)).load_examples("", None)
        return {example.video_id: (example.is_model_labeled, example.chapters[-1].title) for example in examples}

    workspace.run_untitled(chapters_per_hour=100)
    assert load_labels() == {"a": (False, "Mine"), "b": (True, None)}
    assert list(load_labels(reviewed=True)) == ["a"]
    path.write_text(make_subtitles(make_sentences(1)[:-3]))
    workspace.run_untitled()
    assert list(load_labels()) == ["b"]


def test_cutting_the_start_of_an_approved_lecture_moves_its_edit_and_flags_it(workspace):
    path = workspace.write_lecture("a", seed=1)
    workspace.run_untitled()
    workspace.save_edit("a", "Mine", approved=True)
    original = path.read_text()

    path.write_text(make_subtitles(make_sentences(1)[2:]))
    workspace.run_untitled()
    edit = workspace.store.read_result("a").edit
    assert edit.chapters == [ChapterMarker(0, "Opening"), ChapterMarker(80, "Mine")]
    assert edit.state == "outdated"
    assert "the video has changed" in export(workspace.output, workspace.root / "exported").changes["a"][0]
    with pytest.raises(InputError, match="no approved lectures"):
        export(workspace.output, workspace.root / "approved", approved=True)

    path.write_text(original)
    workspace.run_untitled()
    edit = workspace.store.read_result("a").edit
    assert (edit.chapters[1].start_s, edit.state) == (100, "approved")


def test_an_edit_is_not_applied_to_another_lecture_and_returns_with_its_own(workspace):
    workspace.write_lecture("a", seed=1)
    workspace.run_untitled()
    workspace.save_edit("a", "Mine")
    workspace.write_lecture("a", seed=2)
    workspace.run_untitled()
    assert workspace.read_edit_titles() == {}
    workspace.write_lecture("elsewhere/b", seed=1)
    workspace.run_untitled()
    assert workspace.read_edit_titles() == {"elsewhere/b": "Mine"}


def make_transcript(sentences, offset_s=0):
    units = [Unit(offset_s + 10 * index, offset_s + 10 * index + 9, text) for index, text in enumerate(sentences)]
    return Transcript(units, units[-1].end_s)


SENTENCES = make_sentences(0, count=30)
REWORDED = [text.replace(text.split()[5], "misheard") for text in SENTENCES]


@pytest.mark.parametrize(
    ("new_transcript", "expected"),
    [
        (make_transcript(SENTENCES, offset_s=12.5), {"A": 12.5, "B": 112.5, "C": 212.5}),
        (make_transcript(REWORDED[2:]), {"A": 0, "B": 80, "C": 180}),
        (make_transcript(SENTENCES[:8] + SENTENCES[14:]), {"A": 0, "B": 80, "C": 140}),
        (make_transcript(SENTENCES[:10] + SENTENCES[20:]), {"A": 0, "C": 100}),
        (make_transcript(make_sentences(1, count=30)), {}),
    ],
    ids=["an added intro", "a cut start and new errors", "a cut opening", "a cut chapter", "another lecture"],
)
def test_markers_follow_their_sentences(new_transcript, expected):
    markers = [ChapterMarker(0, "A"), ChapterMarker(100, "B"), ChapterMarker(200, "C")]
    aligned = align_markers(markers, make_transcript(SENTENCES), new_transcript)
    assert {marker.title: marker.start_s for marker in aligned} == expected
