import os

from causalchapter_jobs import chapter, export
from causalchapter_jobs.cli.display import print_summary


def test_every_run_counts_the_skipped_files_and_gives_their_reasons(workspace, capsys):
    workspace.write_lecture("05-sprites", seed=1)
    workspace.write_lecture(os.fsdecode("Übung".encode("cp1252")), seed=2)
    for name in ("a.pdf", "b.pdf", "settings.json", "c.chapters.txt"):
        (workspace.archive / name).write_text("{}")
    (workspace.archive / "parent").symlink_to(workspace.archive)

    first_run = workspace.run_untitled()
    assert export(workspace.output, workspace.root / "exported").files.keys() == {"05-sprites", "Übung"}
    rerun = workspace.run_untitled()
    assert rerun.skipped_files == first_run.skipped_files
    assert rerun.skipped_files.keys() == {"a.pdf", "b.pdf", "settings.json", "c.chapters.txt", "parent/"}

    print_summary(rerun, "output")
    stdout = capsys.readouterr().out
    assert "4 files skipped" in stdout
    assert "a.pdf and 1 more: neither a recording, nor captions, nor chapters" in stdout
    assert "Skipped the directory parent/: a link" in stdout

    file_usage = chapter(workspace.archive, workspace.output, dry_run=True).dry_run_report.file_usage
    assert all(file_usage[name] == f"skipped: {reason}" for name, reason in rerun.skipped_files.items())


def test_a_result_made_without_captions_that_were_skipped_by_name_is_kept(workspace):
    path = workspace.write_lecture("05-sprites", seed=1)
    path.rename(path.with_suffix(".srt"))
    workspace.run_untitled()
    workspace.write_lecture("05-sprites", seed=2)

    rerun = workspace.run_untitled()
    assert (rerun.plan.up_to_date, list(rerun.skipped_files)) == (1, ["05-sprites.vtt"])
    assert [report.captions for report in workspace.run_untitled(recompute=True).reports] == ["05-sprites.vtt"]
    rerun = workspace.run_untitled()
    assert (rerun.plan.up_to_date, rerun.skipped_files) == (1, {})
