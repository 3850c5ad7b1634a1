"""The main job: lectures in, titled chapters out."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from causalchapter.errors import InputError
from causalchapter.ingest.archive.archive import (
    Archive,
    list_files,
    list_skipped_files,
    rebase_archive,
    restore_stored_parts,
)
from causalchapter.ingest.archive.manifest_writer import write_manifest
from causalchapter.ingest.archive.released_names import UNUSED_SKIP_REASON, remove_unused_subtitles
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.records.stages import LectureTask
from causalchapter.search.index import IndexProgressCallback
from causalchapter.settings import ChapterSettings
from causalchapter.store.catalog import Catalog
from causalchapter.store.hub import HubUnreachableError, require_models
from causalchapter.store.identity import FileHashes, get_file_uri
from causalchapter.store.inputs import InputLecture, identify_inputs
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter.store.plan import Plan
from causalchapter_actors.stage import StageFactory
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import (
    CPU_DEFAULTS,
    DEFAULTS_BY_GPU_BYTES,
    apply_defaults,
    list_hub_models,
    validate_settings,
)
from causalchapter_jobs.pipeline import wire_chapter_pipeline
from causalchapter_jobs.ray_executor import RayExecutor
from causalchapter_jobs.remembered_settings import UNKNOWN_MODEL_KEY, resolve_settings
from causalchapter_jobs.run import Executor, Job, Run, RunProgressCallback, run_job
from causalchapter_jobs.run_recorder import record_invalid_settings, record_run


def chapter(
    source: Location,
    output: Location,
    *,
    progress: RunProgressCallback | None = None,
    index_progress: IndexProgressCallback | None = None,
    **given: Any,
) -> Run:
    """Chapter the lectures in `source`, and commit each to `output`. The keywords are ChapterSettings.

    `progress` is called when the work starts and after each video, and `index_progress` while the results are indexed
    for search. A video that fails is in `Run.failed`.
    InputError or StoreError is raised only if the job as a whole cannot run.
    """
    with record_invalid_settings("chapter", source, output, given):
        settings = validate_settings(ChapterSettings, given)
        if settings.summaries and not settings.titles:
            raise InputError("--summaries needs the LLM that --no-titles does without")
    with Runtime(settings.address, settings.gpus) as runtime:
        if settings.dry_run or settings.write_manifest:
            return _plan_dry_run(source, output, given)
        return run_chapter_job(source, output, given, RayExecutor(runtime), progress, index_progress)


def run_chapter_job(
    source: Location,
    output: Location,
    given: dict[str, Any],
    executor: Executor,
    progress: RunProgressCallback | None = None,
    index_progress: IndexProgressCallback | None = None,
) -> Run:
    with record_run("chapter", source, output) as recorder:
        archive = scan_archive(source)
        recorder.claim_output()
        store = OutputStore(open_filesystem(output))
        if store.header is None:  # A first run's plan waits for Ray, which detects the hardware.
            lectures = [lecture for lecture in archive.lectures if lecture.is_lecture]
            recorder.set_to_do_count(len(lectures[: validate_settings(ChapterSettings, given).limit]))
        job = ChapterJob(archive, store, given, executor.get_gpu_bytes)
        run = run_job(job, executor, recorder, progress, index_progress)
    run.remembered_settings = job.remembered_settings
    return run


class ChapterJob(Job):
    config: ChapterSettings

    def __init__(
        self, archive: Archive, store: OutputStore, given: dict[str, Any], get_gpu_bytes: Callable[[], int]
    ) -> None:
        def check_models_and_detect_gpu() -> int:
            if not self.config.dry_run:  # Detection starts Ray, so a mistyped model name is reported first.
                _check_hardware_independent_models(self.config)
            return get_gpu_bytes()

        self.store = store
        self.catalog = Catalog(store)
        self.config = validate_settings(ChapterSettings, given)
        results = [stored.result for stored in self.catalog.lectures.values() if stored.result]
        self._results = {result.video_id: result for result in results}
        self.archive = restore_stored_parts(rebase_archive(archive, results), results)
        self.scope = self.archive.scope
        self.lectures = [lecture for lecture in self.archive.lectures if lecture.is_lecture or lecture.subtitles]
        if not self.lectures:
            raise InputError("the input holds chapter labels, but no recordings or captions")

        resolved = resolve_settings(
            given, store.header, results, archive.is_single_lecture, check_models_and_detect_gpu
        )
        self.config = resolved.settings
        self.policy = resolved.policy
        self.header = resolved.header
        self.models = resolved.models
        self.artifacts = [self.models.segmenter, self.models.generator]
        self.requested = {name: value for name, value in resolved.requested.items() if value is not None}
        # OUTPUT stores a default for each setting that --reset or a contradicting flag has cleared.
        defaults = ChapterSettings()
        self.remembered_settings = {
            name: value
            for name, value in self.requested.items()
            if name not in given and value != getattr(defaults, name)
        }

    def identify_inputs(self, known_hashes: FileHashes) -> list[InputLecture]:
        lectures = identify_inputs(self.scope, self.lectures, known_hashes)
        if self.config.recompute or self.archive.manifest:
            return lectures
        for index, lecture in enumerate(lectures):
            if files := remove_unused_subtitles(lecture, self._results.get(lecture.files.video_id)):
                unused_entries = set(lecture.files.subtitle_entries) - set(files.subtitle_entries)
                self.archive.skip_reasons.update((entry.name, UNUSED_SKIP_REASON) for entry in unused_entries)
                (lectures[index],) = identify_inputs(self.scope, [files], known_hashes)
        return lectures

    def list_skipped_files(self, plan: Plan) -> dict[str, str]:
        return super().list_skipped_files(plan) | list_skipped_files(self.archive)

    def check_models(self, tasks: list[LectureTask], get_gpu_bytes: Callable[[], int]) -> None:
        if all(task.stored_report for task in tasks):  # Adding slides needs only the OCR models that rapidocr includes.
            return
        if self.header.defaults.get(UNKNOWN_MODEL_KEY) and "model" not in self.requested:
            raise InputError(
                "this output was made with a trained model; name its directory with --model, or pass --model shipped"
            )
        recorded = [task.files for task in tasks if task.files.media]
        has_speech = any(self.config.check_captions or not files.has_subtitles for files in recorded)
        names = list_hub_models(self.config, self.models, bool(recorded), has_speech)
        for setting in ("llm", "speech_model"):
            default = getattr(self.config, setting)
            is_for_gpu = any(default == defaults[setting] for _, defaults in DEFAULTS_BY_GPU_BYTES)
            if is_for_gpu and default in names and setting not in self.requested and not get_gpu_bytes():
                raise InputError(
                    f"this output's default, {default}, was chosen for a GPU, and there is none now. Run on a GPU, "
                    f"or name --{setting.replace('_', '-')} to replace its results with another model's"
                )
        require_models(names)
        if self.config.titles and self.config.llm_url and self.config.llm:
            from causalchapter.llm.server_model import ServerModel

            ServerModel(self.config.llm_url, self.config.llm)  # Its constructor checks the URL, the key and the name.

    def wire_pipeline(self, tasks: list[LectureTask]) -> list[StageFactory]:
        source_uri = self.scope.filesystem.uri
        return wire_chapter_pipeline(
            tasks, source_uri, self.store.filesystem.uri, self.config, self.models, self.header
        )


def _check_hardware_independent_models(user_settings: ChapterSettings) -> None:
    _, models = apply_defaults(replace(user_settings, adapter=False), CPU_DEFAULTS)
    with suppress(HubUnreachableError):  # Others may be missing too, and `check_models` names them all.
        require_models(list_hub_models(user_settings, models, has_recordings=False, has_speech=False))


def _plan_dry_run(source: Location, output: Location, given: dict[str, Any]) -> Run:
    from causalchapter.ingest.dry_run import build_dry_run_report

    store = OutputStore.open_for_job(open_filesystem(output), "chapter")
    job = ChapterJob(scan_archive(source), store, given | {"dry_run": True}, get_gpu_bytes=lambda: 0)
    plan = job.create_plan(_skip_hashing_of_new_lectures(job) | job.open_file_hashes().load())
    planned_lectures = [task.files for task in plan.to_do]
    report = build_dry_run_report(job.archive, planned_lectures, job.config.language, job.list_skipped_files(plan))
    if job.config.write_manifest:
        is_complete = len(plan.to_do) == len(job.lectures)
        full_report = report if is_complete else build_dry_run_report(job.archive, job.lectures, job.config.language)
        usable_lectures = [lecture for lecture in full_report.lectures if not lecture.error]
        write_manifest(job.config.write_manifest, job.archive.filesystem, usable_lectures)
    lecture_ids = {lecture.video_id for lecture in report.lectures}
    plan = replace(plan, to_do=[task for task in plan.to_do if task.report.video_id in lecture_ids])
    run = Run(plan, remembered_settings=job.remembered_settings, dry_run_report=report)
    if job.config.titles and job.config.llm_url:
        from causalchapter.outline.cost import estimate_sent_tokens

        run.estimated_tokens = estimate_sent_tokens(job.archive.filesystem, report.lectures, report.speech_hours)
    return run


def _skip_hashing_of_new_lectures(job: ChapterJob) -> FileHashes:
    """A dry run stores nothing, so it need not read a lecture whose id and size match no result."""
    reports = job.catalog.list_reports()
    stored_ids = {report.video_id for report in reports}
    stored_sizes = {report.input_bytes for report in reports}
    placeholders = {}
    for lecture in job.lectures:
        if lecture.video_id not in stored_ids and lecture.input_bytes not in stored_sizes:
            for entry in list_files(lecture):
                uri = get_file_uri(job.scope.filesystem.uri, entry.name)
                placeholders[uri] = (entry.version, uri)
    return placeholders
