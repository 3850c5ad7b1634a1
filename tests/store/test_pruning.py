"""What `--prune` deletes, and what it leaves."""

import shutil

import pytest

from causalchapter.errors import InputError
from causalchapter_jobs import chapter


@pytest.fixture
def finished(workspace):
    workspace.write_lecture("kept/01", seed=1)
    workspace.write_lecture("mounted/week/01", seed=2)
    workspace.run_untitled()
    workspace.save_edit("mounted/week/01", "Mine")
    return workspace


@pytest.mark.parametrize("is_link", [False, True])
def test_an_emptied_directory_is_pruned_only_on_confirmation(finished, is_link):
    mount_point = finished.archive / "mounted"
    shutil.rmtree(mount_point)
    if is_link:
        mount_point.symlink_to(finished.root / "absent")
    else:
        mount_point.mkdir()
    cached_files = set(finished.output.glob("_cache/*/*"))
    run = finished.run_untitled(prune=True)
    assert (run.pruned, list(run.plan.unmounted)) == ([], ["mounted"])
    assert finished.read_edit_titles() == {"mounted/week/01": "Mine"}
    assert set(finished.output.glob("_cache/*/*")) == cached_files
    assert finished.run_untitled(prune_empty=True).pruned == ["mounted/week/01"]


def test_pruning_deletes_the_result_and_the_cache_but_the_edit_returns_with_the_lecture(finished):
    shutil.rmtree(finished.archive / "mounted")
    assert finished.run_untitled().pruned == []
    assert finished.run_untitled(prune=True).pruned == ["mounted/week/01"]
    for directory in ("chapters", "transcripts", "videos", "_cache"):
        assert len(list((finished.output / directory).iterdir())) == 1
    finished.write_lecture("back", seed=2)
    finished.run_untitled()
    assert finished.read_edit_titles() == {"back": "Mine"}


def test_pruning_one_input_leaves_anothers_results(finished):
    other = finished.write_lecture("other", seed=3, directory=finished.root / "other")
    assert finished.run_untitled(other.parent, prune=True).pruned == []
    assert len(finished.read_reports()) == len(list((finished.output / "_cache").iterdir())) == 3


def test_a_manifest_is_never_overwritten(finished):
    manifest = finished.archive / "manifest.csv"
    manifest.write_text("captions,notes\nkept/01.vtt,my column\n")
    with pytest.raises(InputError, match="never overwritten"):
        chapter(manifest, finished.output, write_manifest=manifest)
    assert "my column" in manifest.read_text()
