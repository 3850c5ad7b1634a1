"""A lecture is identified by its content, wherever its files are."""

import os
import shutil

import pytest

from causalchapter.records.lecture_files import LectureFiles
from causalchapter.store.identity import identify_lectures
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import export, status
from support.workspace import list_processed_ids, make_sentences, make_subtitles


@pytest.fixture
def finished(workspace):
    """Two lectures with results and edits."""
    for number in (1, 2):
        workspace.write_lecture(f"0{number}", seed=number)
    workspace.run_untitled()
    workspace.save_edit("01", "First")
    workspace.save_edit("02", "Second")
    return workspace


def test_another_directorys_lecture_does_not_replace_one_with_the_same_id(finished):
    other = finished.write_lecture("01", seed=3, directory=finished.root / "other")
    before = status(finished.output, chapters=True)
    (failure,) = finished.run_untitled(other.parent).failed
    assert str(other) in failure.error
    assert str(finished.archive / "01.vtt") in failure.error
    after = status(finished.output, chapters=True)
    assert (after.reports, after.chapters) == (before.reports, before.chapters)


def test_two_manifests_in_one_directory_are_two_inputs(workspace):
    for number in (1, 2):
        workspace.write_lecture(str(number), seed=number)
        (workspace.archive / f"{number}.csv").write_text(f"video_id,captions\nsame,{number}.vtt\n")
    workspace.run_untitled(workspace.archive / "1.csv")
    assert "belongs to" in workspace.run_untitled(workspace.archive / "2.csv").failed[0].error


def test_a_lecture_that_two_inputs_share_stays_in_both(finished):
    finished.write_lecture("03", seed=3)
    finished.run_untitled()
    other = finished.write_lecture("welcome", seed=1, directory=finished.root / "other")
    assert finished.run_untitled(other.parent).reports == []
    assert list(finished.read_reports()) == ["01", "02", "03", "welcome"]


@pytest.mark.parametrize(
    ("renames", "expected"),
    [
        ([("02", "03"), ("01", "02")], {"02": "First", "03": "Second"}),
        ([("01", "x"), ("02", "01"), ("x", "02")], {"01": "Second", "02": "First"}),
    ],
    ids=["renumbered", "swapped"],
)
def test_each_edit_follows_its_lecture(finished, renames, expected):
    for old_name, new_name in renames:
        finished.rename_lecture(old_name, new_name)
    assert finished.run_untitled().reports == []
    assert finished.read_edit_titles() == expected
    assert list(finished.read_reports()) == list(expected)
    export(finished.output, finished.root / "exported", format="youtube")
    assert expected["02"] in (finished.root / "exported/02.youtube.txt").read_text()


def test_a_swap_that_is_interrupted_at_any_write_is_completed_by_the_next_run(finished, monkeypatch):
    for old_name, new_name in [("01", "x"), ("02", "01"), ("x", "02")]:
        finished.rename_lecture(old_name, new_name)
    snapshot = shutil.copytree(finished.output, finished.root / "snapshot")
    operations = []

    def add_crash(method_name, crash_index):
        method = getattr(LocalFileSystem, method_name)

        def crash_or_call(filesystem, name, *arguments):
            if not name.startswith("_runs"):
                operations.append(name)
                if len(operations) > crash_index:
                    raise KeyboardInterrupt
            return method(filesystem, name, *arguments)

        return crash_or_call

    for crash_index in range(1000):
        shutil.rmtree(finished.output)
        shutil.copytree(snapshot, finished.output)
        operations.clear()
        with monkeypatch.context() as patch:
            for method_name in ("write", "create", "delete", "delete_directory"):
                patch.setattr(LocalFileSystem, method_name, add_crash(method_name, crash_index))
            try:
                finished.run_untitled()
                break
            except KeyboardInterrupt:
                pass
        assert finished.run_untitled(prune=True).reports == [], crash_index
        assert finished.read_edit_titles() == {"01": "Second", "02": "First"}, crash_index
    assert 20 < crash_index < 999


def test_an_edit_follows_a_rename_with_a_changed_setting(finished):
    finished.rename_lecture("01", "renamed")
    assert list_processed_ids(finished.run_untitled(min_length=60)) == ["02", "renamed"]
    assert finished.read_edit_titles() == {"renamed": "First", "02": "Second"}


def test_rows_follow_a_moved_root_and_pruning_still_sees_what_left(finished):
    (finished.archive / "02.vtt").unlink()
    moved = finished.archive.rename(finished.root / "moved")
    assert finished.run_untitled(moved).reports == []
    assert {report.source for report in finished.read_reports().values()} == {str(moved)}
    assert finished.run_untitled(moved, prune=True).pruned == ["02"]


def test_copied_touched_and_renamed_files_are_not_recomputed(finished):
    copy = shutil.copytree(finished.archive, finished.root / "copy", copy_function=shutil.copy)
    (copy / "02.vtt").rename(copy / "renamed.vtt")
    assert finished.run_untitled(copy).reports == []
    os.utime(copy / "01.vtt", (1, 1))
    shutil.copy(copy / "01.vtt", copy / "duplicate.vtt")
    assert finished.run_untitled(copy).reports == []
    assert finished.read_edit_titles() == {"01": "First", "duplicate": "First", "renamed": "Second"}


def test_a_subdirectory_or_a_file_of_the_archive_keeps_its_ids(workspace):
    path = workspace.write_lecture("physics/01", seed=1)
    workspace.write_lecture("chemistry/01", seed=2)
    workspace.run_untitled()
    for source in (path, path.parent):
        run = workspace.run_untitled(source, prune=True)
        assert (run.reports, run.plan.up_to_date) == ([], 1)
    assert {key: report.course for key, report in workspace.read_reports().items()} == {
        "chemistry/01": "chemistry",
        "physics/01": "physics",
    }


def test_a_change_that_keeps_the_size_and_the_mtime_is_seen(finished):
    path = finished.archive / "01.vtt"
    stat = path.stat()
    path.write_text(make_subtitles(make_sentences(1)[::-1]))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert list_processed_ids(finished.run_untitled()) == ["01"]


def test_a_new_platform_id_only_updates_the_row(finished):
    manifest = finished.archive / "manifest.csv"
    manifest.write_text("captions,platform_id\n01.vtt,1_abc\n")
    assert finished.run_untitled(manifest).reports == []
    assert finished.read_reports()["01"].platform_id == "1_abc"
    assert finished.store.read_result("01").report.platform_id == "1_abc"


@pytest.mark.parametrize("settings", [{}, {"recompute": True}])
def test_a_run_on_the_directory_keeps_a_manifests_platform_id(finished, settings):
    manifest = finished.archive / "manifest.csv"
    manifest.write_text("captions,platform_id\n01.vtt,1_abc\n")
    finished.run_untitled(manifest)
    finished.run_untitled(**settings)
    assert finished.store.read_result("01").report.platform_id == "1_abc"


def test_an_idle_rerun_reads_no_input_file_and_no_result(finished, monkeypatch):
    finished.run_untitled()
    names = []
    read = LocalFileSystem.read
    monkeypatch.setattr(LocalFileSystem, "read", lambda filesystem, name: names.append(name) or read(filesystem, name))
    assert finished.run_untitled().plan.up_to_date == 2
    assert [name for name in names if name.endswith((".vtt", ".parquet"))] == []


def test_a_recording_has_the_same_identity_on_disk_and_on_s3_and_little_of_it_is_read(minio, bucket, tmp_path):
    data = os.urandom(16 << 20)
    content_ids = set()
    for filesystem in (open_filesystem(tmp_path), open_filesystem(bucket)):
        filesystem.write("a.mp4", data)
        (identity,) = identify_lectures(filesystem, [LectureFiles("a", media=next(filesystem.list()))], {})
        content_ids.add(identity.content_id)
    assert len(content_ids) == 1
    assert minio.get_bytes_sent(bucket) < 1 << 20
