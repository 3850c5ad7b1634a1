"""What an export writes, removes and reports."""

import shutil

import pytest

from causalchapter.errors import InputError
from causalchapter.records.chapter import ChapterMarker
from causalchapter.store.hashing import hash_values
from causalchapter_jobs import export
from support.inputs import ROOT
from support.outputs import commit_result, open_store
from support.processes import run_cli


def commit_lectures(output, *video_ids, title="Old"):
    for video_id in video_ids:
        commit_result(output, video_id, [title], [0], content_id=video_id)


def prune_lecture(output, video_id):
    open_store(output).delete_result(hash_values(video_id))


def set_approval(output, video_id, approved):
    store = open_store(output)
    result = store.read_result(video_id)
    store.edits.save(result.report, [ChapterMarker(0, "Edited")], approved, result.edit.revision)


def list_files(destination):
    names = (path.relative_to(destination).as_posix() for path in destination.rglob("*") if path.is_file())
    return sorted(name for name in names if not name.startswith("."))


def test_new_changed_removed_and_unchanged_files_are_reported(output, destination):
    commit_lectures(output, "a", "b", "c")
    assert export(output, destination).new_files == ["a.chapters.vtt", "b.chapters.vtt", "c.chapters.vtt"]
    commit_lectures(output, "b", "d", title="New")
    prune_lecture(output, "c")

    result = export(output, destination)
    assert result.new_files == ["d.chapters.vtt"]
    assert result.changed_files == ["b.chapters.vtt"]
    assert result.removed_files == ["c.chapters.vtt"]
    assert result.unchanged_count == 1
    assert list_files(destination) == list(result.files.values())


def test_a_modified_file_is_not_replaced_and_no_id_leaves_the_destination(export_lecture, output, destination):
    export_lecture("webvtt")
    path, _ = export_lecture("webvtt", titles=["New"], starts=[0])
    assert "New" in path.read_text()

    path.write_text("a person's work")
    commit_result(output, "../escape")
    stdout, _ = run_cli("export", output, destination, "--format", "webvtt", expected_status=1)
    assert "not as an export left it" in stdout
    assert "no path below the destination" in stdout
    assert path.read_text() == "a person's work"
    assert not list(destination.parent.glob("escape*"))


def test_withdrawing_the_last_approval_removes_its_file(output, destination):
    commit_lectures(output, "a", "b")
    with pytest.raises(InputError, match="no approved lectures"):
        export(output, destination, approved=True)
    assert not destination.exists()

    set_approval(output, "a", True)
    export(output, destination, approved=True)
    set_approval(output, "a", False)
    assert export(output, destination, approved=True).removed_files == ["a.chapters.vtt"]
    assert list_files(destination) == []


def test_a_renamed_lecture_moves_its_file_unless_the_new_one_fails(workspace, destination):
    workspace.write_lecture("a", seed=1)
    workspace.run_untitled()
    export(workspace.output, destination)
    workspace.rename_lecture("a", "b")
    workspace.run_untitled()

    (destination / "b.chapters.vtt").write_text("a person's work")
    assert list(export(workspace.output, destination).failed) == ["b"]
    assert (destination / "a.chapters.vtt").exists()

    (destination / "b.chapters.vtt").unlink()
    result = export(workspace.output, destination)
    assert (result.new_files, result.removed_files) == (["b.chapters.vtt"], ["a.chapters.vtt"])


def test_a_modified_file_is_kept_and_named(output, destination):
    commit_lectures(output, "a", "b")
    export(output, destination)
    path = destination / "a.chapters.vtt"
    path.write_text(path.read_text().replace("Old", "Own"))
    prune_lecture(output, "a")
    result = export(output, destination)
    assert result.removed_files == []
    assert "modified" in result.kept_files["a.chapters.vtt"]
    assert "Own" in path.read_text()


@pytest.mark.parametrize("source_name", ["a.auto.vtt", "link.srt"])
def test_an_exported_file_that_has_become_a_source_is_not_replaced(output, destination, tmp_path, source_name):
    commit_lectures(output, "a")
    export(output, destination, format="captions")
    (destination / "link.srt").symlink_to("a.auto.vtt")
    (tmp_path / "alias").symlink_to(destination)
    commit_result(output, "b", source=str(tmp_path / "alias"), captions=source_name, transcript_source="captions")
    commit_result(output, "a", units=[])
    assert "is a source" in export(output, destination, format="captions").failed["a"]


def test_files_of_another_format_course_or_output_are_kept(output, destination, tmp_path):
    commit_lectures(output, "c/a", "c/b", "d/a")
    commit_lectures(tmp_path / "other", "c/other")
    export(tmp_path / "other", destination, course="c")
    export(output, destination, format="json", course="c")
    export(output, destination, course="d")
    export(output, destination, course="c")
    prune_lecture(output, "c/a")
    prune_lecture(output, "d/a")
    assert export(output, destination, course="c/").removed_files == ["c/a.chapters.vtt"]
    assert export(output, destination).removed_files == []
    assert {"c/a.chapters.json", "c/other.chapters.vtt", "d/a.chapters.vtt"} <= set(list_files(destination))


def test_a_file_of_two_course_filters_is_removed_once_neither_includes_it(output, destination):
    commit_lectures(output, "c/a")
    export(output, destination, course="c")
    export(output, destination)
    assert list(export(output, destination, approved=True).kept_files) == ["c/a.chapters.vtt"]
    assert export(output, destination, course="c", approved=True).removed_files == ["c/a.chapters.vtt"]


def test_another_output_replaces_only_the_file_of_the_same_content(output, destination, tmp_path):
    commit_lectures(output, "a", "b")
    export(output, destination)
    commit_lectures(tmp_path / "other", "a", title="New")
    commit_result(tmp_path / "other", "b", ["New"], [0], content_id="other", input_bytes=9)
    result = export(tmp_path / "other", destination)
    assert result.changed_files == ["a.chapters.vtt"]
    assert "another output" in result.failed["b"]


def test_a_released_ledger_allows_replacement_and_its_files_are_removed_only_once_claimed(output, destination):
    shutil.copytree(ROOT / "tests/fixtures/version_1/exported", destination)
    commit_lectures(output, "earth/tides", "a")
    assert export(output, destination).changed_files == ["earth/tides.chapters.vtt"]
    prune_lecture(output, "earth/tides")
    assert export(output, destination).removed_files == ["earth/tides.chapters.vtt"]
    commit_lectures(output, "biology/bread")
    assert export(output, destination).changed_files == ["biology/bread.chapters.vtt"]
    assert (destination / "computing/hash-tables.chapters.vtt").exists()


@pytest.mark.parametrize(
    ("patterns", "format_name"),
    [
        (["chapters/{key}.parquet"], "webvtt"),
        (["chapters/{key}.parquet", "videos/{key}.parquet", "transcripts/{key}.parquet"], "webvtt"),
        (["transcripts/{key}.parquet"], "captions"),
        (["edits/{key}/*.json"], "webvtt"),
    ],
)
def test_a_damaged_lecture_is_named_and_keeps_its_file(output, destination, patterns, format_name):
    commit_lectures(output, "a", "b")
    for video_id in ("a", "b"):
        set_approval(output, video_id, True)
    path = destination / export(output, destination, format=format_name, approved=True).files["a"]
    expected = path.read_bytes()
    for pattern in patterns:
        next(output.glob(pattern.format(key=hash_values("a")))).write_bytes(b"PAR1")

    result = export(output, destination, format=format_name, approved=True)
    ((name, error),) = result.failed.items()
    assert name == ("a" if len(patterns) == 1 else hash_values("a"))
    assert "damaged" in error
    assert list(result.files) == ["b"]
    assert path.read_bytes() == expected


def test_a_damaged_transcript_does_not_prevent_the_export_of_chapters(output, destination):
    commit_lectures(output, "a")
    next(output.glob("transcripts/*")).write_bytes(b"PAR1")
    result = export(output, destination)
    assert list(result.files) == ["a"]
    assert "damaged" in result.warnings["a"][0]


def test_a_failed_rerun_is_named_and_the_earlier_chapters_are_exported(workspace, destination):
    path = workspace.write_lecture("a", seed=1)
    workspace.run_untitled()
    path.write_bytes(b"\0" * 100)
    (failure,) = workspace.run_untitled().failed
    result = export(workspace.output, destination)
    assert result.new_files == ["a.chapters.vtt"]
    assert failure.error in result.warnings["a"][0]


def test_untitled_chapters_are_named_even_if_approved_and_a_warning_only_until_then(output, destination):
    report = commit_result(output, "a", ["One", None, " "], [0, 20, 40], warning="the captions end early")
    assert export(output, destination).warnings == {"a": ["the captions end early", "chapters 2, 3 have no title"]}
    open_store(output).edits.save(report, [ChapterMarker(0, "One"), ChapterMarker(20, None)], True, 0)
    assert export(output, destination, approved=True).warnings == {"a": ["chapter 2 has no title"]}


def test_the_command_names_each_affected_file_and_damaged_lecture(output, destination):
    commit_lectures(output, "a", "b", "c")
    export(output, destination)
    commit_lectures(output, "b", "d", title="New")
    prune_lecture(output, "c")
    (output / f"transcripts/{hash_values('a')}.parquet").write_bytes(b"PAR1")
    stdout, _ = run_cli("export", output, destination)
    *lines, warning = stdout.splitlines()
    assert lines == [
        f"3 files in {destination}: 1 new, 1 changed, 1 unchanged; 1 removed.",
        "  new      d.chapters.vtt",
        "  changed  b.chapters.vtt",
        "  removed  c.chapters.vtt",
    ]
    assert warning.startswith("  warning  a: transcripts/")
    _, stderr = run_cli("search", output, "stop", "--no-meaning")
    assert "warning: a: transcripts/" in stderr
