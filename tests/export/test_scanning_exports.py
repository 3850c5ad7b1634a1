"""A scan ignores the files that an export wrote into INPUT."""

import shutil

import pytest

from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.store.export_ledger import TEXT_FORMAT_SUFFIXES
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.locations import open_filesystem
from causalchapter.store.s3 import S3FileSystem
from causalchapter_jobs import export
from support.inputs import ROOT
from support.outputs import commit_result


def list_lecture_files(source):
    lectures = scan_archive(source).lectures
    return sorted(entry.name for lecture in lectures for entry in lecture.subtitle_entries + lecture.labels)


@pytest.mark.parametrize("subdirectory", ["", "exports/all"])
def test_exported_files_make_nothing_stale_and_are_not_read(workspace, tmp_path, monkeypatch, subdirectory):
    workspace.write_lecture("c/a", seed=1)
    workspace.run_untitled(keep_existing=True)
    commit_result(tmp_path / "recognized", "c/a", media="a.mp4")
    for format_name in TEXT_FORMAT_SUFFIXES:
        assert export(tmp_path / "recognized", workspace.archive / subdirectory, format=format_name).failed == {}

    read_names = []
    read_file = LocalFileSystem.read

    def record_read(filesystem, name):
        read_names.append(name)
        return read_file(filesystem, name)

    monkeypatch.setattr(LocalFileSystem, "read", record_read)
    run = workspace.run_untitled()
    assert (run.reports, run.plan.up_to_date) == ([], 1)
    assert not [name for name in read_names if "c/a" in name]
    assert list_lecture_files(workspace.archive) == ["c/a.vtt"]
    assert list_lecture_files(workspace.archive / "c") == ["a.vtt"]
    assert list_lecture_files(workspace.archive / "c/a.vtt") == ["a.vtt"]
    assert list_lecture_files(shutil.copytree(workspace.archive, tmp_path / "copy")) == ["c/a.vtt"]


def test_a_modified_export_is_a_label(workspace):
    workspace.write_lecture("a", seed=1)
    workspace.run_untitled()
    export(workspace.output, workspace.archive)
    path = workspace.archive / "a.chapters.vtt"
    path.write_text(path.read_text().replace("Chapter 1", "Own title"))
    assert list_lecture_files(workspace.archive) == ["a.chapters.vtt", "a.vtt"]


def test_the_files_of_a_released_export_are_ignored(workspace):
    shutil.copytree(ROOT / "tests/fixtures/version_1/exported", workspace.archive)
    workspace.write_lecture("earth/tides", seed=1)
    assert list_lecture_files(workspace.archive) == ["earth/tides.vtt"]


def test_on_s3_only_the_ledger_is_read_however_many_directories_there_are(bucket, output, monkeypatch):
    expected = [f"{index}/a{suffix}" for index in range(5) for suffix in (".chapters.vtt", ".vtt")]
    for name in expected:
        open_filesystem(bucket).write(name, b"WEBVTT")
    for index in range(5):
        commit_result(output, f"{index}/a")
    export(output, f"{bucket}/exports", format="captions")

    requests = []
    call_client = S3FileSystem._call

    def record_request(filesystem, method, name, **arguments):
        requests.append(f"{filesystem.uri}/{name}")
        return call_client(filesystem, method, name, **arguments)

    monkeypatch.setattr(S3FileSystem, "_call", record_request)
    assert list_lecture_files(bucket) == expected
    assert requests == [f"{bucket}/exports/.exported.json"]
