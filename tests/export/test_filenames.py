import os
import shutil

from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import export
from support.inputs import BREAD_VIDEO
from support.outputs import commit_result


def test_names_over_255_bytes_are_shortened_and_stay_distinct(output, destination):
    video_ids = ["a" * 245 + "1", "a" * 245 + "2", "é" * 200 + "/" + "語" * 83, "b" * 242]
    for video_id in video_ids:
        commit_result(output, video_id)
    result = export(output, destination)
    assert result.failed == {}
    assert len(list(destination.rglob("*.chapters.vtt"))) == 4
    assert result.files["b" * 242] == "b" * 242 + ".chapters.vtt"
    assert export(output, destination).unchanged_count == 4


def test_files_above_their_manifest_are_exported_below_the_destination(output, destination):
    for video_id in ("../v/a", "../../v/b", "v/b"):
        commit_result(output, video_id, manifest="list.csv")
    files = export(output, destination).files
    assert (files["../v/a"], files["v/b"]) == ("v/a.chapters.vtt", "v/b.chapters.vtt")
    assert files["../../v/b"].startswith("v/b~")
    assert all((destination / name).is_file() for name in files.values())


def test_a_recording_with_a_windows_1252_name_is_exported(output, destination, tmp_path):
    shutil.copy(BREAD_VIDEO, tmp_path / os.fsdecode("Übung.mp4".encode("cp1252")))
    (entry,) = open_filesystem(tmp_path).list()
    columns = {"source": str(tmp_path), "media": entry.name, "duration_s": 116}
    commit_result(output, "Übung", titles=["One", "Two"], starts=[0, 60], **columns)
    result = export(output, destination, format="embed")
    assert (result.files, result.failed) == ({"Übung": "Übung.mp4"}, {})
