"""OUTPUT remembers the settings that its results depend on. Only what the user asks for makes a result stale."""

import json
import shutil
from dataclasses import fields, replace

import pytest

from benchmarks.loop import LoopExecutor
from causalchapter.errors import InputError
from causalchapter.model_selection import select_models
from causalchapter.records.chapter import ChapterMarker
from causalchapter.settings import IngestConfig, SegmentationConfig, TitlingConfig, WeightsConfig
from causalchapter.store.hashing import hash_values
from causalchapter.store.model_directory import SHIPPED_DIRECTORY
from causalchapter.store.schemas import REMEMBERED_SETTINGS, SHIPPED_MODEL_IDENTITIES
from causalchapter_jobs import chapter, export, status
from causalchapter_jobs.commands.chapter import run_chapter_job
from causalchapter_jobs.config import CPU_DEFAULTS
from support.workspace import list_processed_ids


@pytest.fixture
def titled_settings(tiny_llms):
    return {
        "commercial": True,
        "llm": tiny_llms["llama"],
        "title_tokens": 4,
        "context": "none",
        "transcript_tokens": 32,
    }


@pytest.fixture
def archive(workspace):
    workspace.write_lecture("a", seed=1)
    workspace.write_lecture("b", seed=2)
    return workspace


def list_planned_ids(workspace, **settings):
    return [
        task.report.video_id
        for task in chapter(workspace.archive, workspace.output, dry_run=True, **settings).plan.to_do
    ]


def rewrite_settings(workspace, video_id, change):
    """Makes a result look as if another release had written it."""
    result = workspace.store.read_result(video_id)
    report = replace(result.report, settings=json.dumps(change(result.report.parsed_settings)))
    workspace.store.write_result(report, result.predicted_chapters, None)


def test_every_setting_that_changes_a_result_is_declared():
    groups = (IngestConfig, SegmentationConfig, TitlingConfig, WeightsConfig)
    assert {field.name for group in groups for field in fields(group)} - REMEMBERED_SETTINGS.keys() == {"titles"}


def test_the_shipped_weights_are_declared():
    models = select_models(WeightsConfig(), None, CPU_DEFAULTS["llm"])
    assert {models.segmenter.identity, models.generator.identity} <= SHIPPED_MODEL_IDENTITIES


def test_a_run_without_flags_recomputes_nothing_and_uses_the_same_models(archive, titled_settings):
    first_settings = archive.run(**titled_settings).reports[0].parsed_settings
    assert archive.run().reports == []
    archive.write_lecture("c", seed=3)
    run = archive.run()
    assert [report.parsed_settings for report in run.reports] == [first_settings]
    assert first_settings["model"] == "untrained"
    assert run.remembered_settings["commercial"] is True


def test_a_flag_overrides_a_remembered_setting_and_is_remembered_in_turn(archive):
    archive.run_untitled(chapters_per_hour=30)
    assert list_processed_ids(archive.run_untitled(chapters_per_hour=60, limit=1)) == ["a"]
    assert list_processed_ids(archive.run_untitled()) == ["b"]
    assert [report.chapter_count for report in archive.read_reports().values()] == [4, 4]
    archive.run_untitled(reset=["chapters-per-hour"])
    assert [report.parsed_settings["chapters_per_hour"] for report in archive.read_reports().values()] == [None, None]
    with pytest.raises(InputError, match="--reset limit: expected one of"):
        archive.run_untitled(reset=["limit"])


def test_no_titles_erases_titles_only_with_recompute(archive, titled_settings):
    archive.run(**titled_settings)
    before = status(archive.output, chapters=True).chapters
    run = archive.run(titles=False, min_length=60)
    assert (run.reports, run.plan.protected) == ([], ["a", "b"])
    assert status(archive.output, chapters=True).chapters == before
    archive.run(titles=False, recompute=True)
    assert status(archive.output, chapters=True).chapters["a"][0].title is None


def test_a_damaged_transcript_is_restored_without_new_titles(archive, titled_settings):
    archive.run(**titled_settings)
    before = status(archive.output, chapters=True).chapters
    (archive.output / f"transcripts/{hash_values('a')}.parquet").unlink()
    assert list_processed_ids(archive.run(titles=False)) == ["a"]
    assert status(archive.output, chapters=True).chapters == before
    assert archive.run().reports == []


def test_one_lectures_own_granularity_lasts(archive):
    archive.run_untitled(chapters_per_hour=30)
    archive.run_untitled(archive.archive / "a.vtt", chapters_per_hour=60)
    assert archive.run_untitled().reports == []
    assert archive.run_untitled(chapters_per_hour=30).reports == []
    archive.run_untitled(recompute=True)
    assert [report.chapter_count for report in archive.read_reports().values()] == [4, 2]
    assert list_processed_ids(archive.run_untitled(reset=["chapters_per_hour"])) == ["a", "b"]


def test_a_manifest_gives_one_lecture_its_own_granularity(archive):
    manifest = archive.archive / "manifest.csv"
    manifest.write_text('captions,chapters_per_hour\na.vtt,"60,0"\nb.vtt,\n')
    archive.run_untitled(manifest, chapters_per_hour=30)
    assert [report.chapter_count for report in archive.read_reports().values()] == [4, 2]
    assert archive.run_untitled(manifest).reports == []
    manifest.write_text("captions,chapters_per_hour\na.vtt,\nb.vtt,\n")
    assert [report.chapter_count for report in archive.run_untitled(manifest).reports] == [2]
    manifest.write_text("captions,chapters_per_hour\na.vtt,0\n")
    with pytest.raises(InputError, match="line 2: chapters_per_hour '0'"):
        archive.run_untitled(manifest)


def test_the_speech_model_matters_wherever_speech_was_recognized(archive):
    archive.run_untitled()
    for video_id in ("a", "b"):
        (archive.archive / f"{video_id}.mp4").write_text(video_id)
    for task in chapter(archive.archive, archive.output, dry_run=True, titles=False).plan.to_do:
        source = "speech" if task.report.video_id == "a" else "captions"  # The subtitles of "a" proved wrong.
        chapters = archive.store.read_result(task.report.video_id).predicted_chapters
        archive.store.write_result(replace(task.report, status="done", transcript_source=source), chapters, [])
        archive.store.write_slides(task.report.video_id, [])
    assert list_planned_ids(archive, titles=False) == []
    assert list_planned_ids(archive, titles=False, speech_model="openai/whisper-tiny") == ["a"]


def test_a_new_setting_or_a_new_default_makes_nothing_stale(archive):
    archive.run_untitled()
    rewrite_settings(archive, "a", lambda settings: settings | {"min_length": 45, "a_removed_setting": 1})
    rewrite_settings(archive, "b", lambda settings: {key: settings[key] for key in settings.keys() - {"min_length"}})
    assert list_planned_ids(archive, titles=False) == []
    assert list_planned_ids(archive, titles=False, min_length=45) == ["b"]


def test_new_shipped_weights_make_nothing_stale_but_new_trained_weights_do(archive, monkeypatch):
    model = shutil.copytree(SHIPPED_DIRECTORY, archive.root / "model")
    archive.run(model="shipped", titles=False)
    header = json.loads((model / "segmenter.json").read_text())
    (model / "segmenter.json").write_text(json.dumps(header | {"weights_sha256": "retrained"}))
    assert list_planned_ids(archive, titles=False, model=model) == ["a", "b"]
    monkeypatch.setattr("causalchapter.store.model_directory.SHIPPED_DIRECTORY", model)
    assert list_planned_ids(archive, titles=False) == []
    assert list_planned_ids(archive, titles=False, recompute=True) == ["a", "b"]


def test_an_unfinished_recompute_continues_and_keeps_edits(archive):
    archive.run_untitled()
    archive.save_edit("a", "Mine", approved=True)
    (report,) = archive.run_untitled(recompute=True, limit=1).reports
    assert report.video_id == "a"
    assert list_processed_ids(archive.run_untitled(recompute=True)) == ["b"]
    assert archive.run_untitled().reports == []
    assert list_processed_ids(archive.run_untitled(recompute=True)) == ["a", "b"]
    assert archive.store.read_result("a").edit.state == "approved"


def test_untitled_edited_chapters_get_titles(archive, titled_settings):
    archive.run_untitled(chapters_per_hour=30)
    result = archive.store.read_result("a")
    boundary_s = result.predicted_chapters[1].start_s
    starts = [0, boundary_s + 10, 230]
    archive.store.edits.save(result.report, [ChapterMarker(start_s, None) for start_s in starts], False, 0)
    archive.run(**titled_settings)

    result = archive.store.read_result("a")
    assert [chapter.start_s for chapter in result.edited_chapters] == starts
    assert result.edited_chapters[0].title == result.predicted_chapters[0].title
    assert len({chapter.title for chapter in result.edited_chapters} - {None}) == 3
    export(archive.output, archive.root / "exported")
    assert "Chapter 1" not in (archive.root / "exported/a.chapters.vtt").read_text()


def test_a_run_that_is_refused_remembers_nothing(archive):
    class SmallGpuExecutor(LoopExecutor):
        def get_gpu_bytes(self):
            return 24 << 30

        def run_stages(self, factories, tasks, batch_size=None):
            raise InputError("the LLM needs a larger GPU")

    with pytest.raises(InputError, match="larger GPU"):
        run_chapter_job(archive.archive, archive.output, {"titles": False, "min_length": 99}, SmallGpuExecutor())
    assert archive.store.header is None
    archive.run_untitled()
    assert archive.store.header.defaults == CPU_DEFAULTS
    assert "min_length" not in archive.store.header.settings


def test_the_glossary_is_remembered_without_its_file_and_makes_no_result_stale(archive):
    def plan_glossaries(**settings):
        run = chapter(archive.archive, archive.output, dry_run=True, titles=False, **settings)
        return {task.report.video_id: task.glossary for task in run.plan.to_do}

    archive.run_untitled()
    path = archive.root / "terms.txt"
    path.write_text("Huffman\nneap tide\n")
    assert list_processed_ids(archive.run_untitled(glossary=path)) == []
    path.unlink()
    archive.write_lecture("c", seed=3)
    assert plan_glossaries() == {"c": ("Huffman", "neap tide")}
    assert plan_glossaries(reset=["glossary"]) == {"c": ()}
    assert archive.run_untitled().remembered_settings["glossary"] == "2 terms"


def test_a_run_lists_only_earlier_settings_that_differ_from_their_defaults(archive):
    assert archive.run_untitled(keep_times=True, min_length=45).remembered_settings == {}
    assert archive.run_untitled().remembered_settings == {"keep_times": True, "min_length": 45}
    assert archive.run_untitled(reset=["min_length"]).remembered_settings == {"keep_times": True}
    assert archive.run_untitled(keep_existing=True).remembered_settings == {}
