"""The `doctor` command: checks everything that `chapter` needs, and says what to fix."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

from causalchapter.errors import InputError, StoreError
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.settings import MINILM, ChapterSettings
from causalchapter.store.hub import is_model_local, require_models
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs.cluster.hardware import run_on_each_node
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.commands.chapter import ChapterJob, run_chapter_job
from causalchapter_jobs.config import list_hub_models, validate_settings
from causalchapter_jobs.diagnostics import sample_lecture
from causalchapter_jobs.diagnostics.check import Check, Verdict
from causalchapter_jobs.diagnostics.nodes import check_node
from causalchapter_jobs.diagnostics.storage import SCRATCH_OUTPUT, open_scratch_directory, probe_store
from causalchapter_jobs.ray_executor import RayExecutor

CheckCallback = Callable[[Check], None]


@dataclass(frozen=True)
class Diagnosis:
    checks: list[Check]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.verdict == Verdict.FAILED]

    def as_dict(self) -> dict[str, Any]:
        return {"ok": not self.failed, "checks": list(map(asdict, self.checks))}


def doctor(output: Location | None = None, *, on_check: CheckCallback | None = None, **given: Any) -> Diagnosis:
    """Check the store, the cluster and the models, and chapter a built-in lecture. The keywords are ChapterSettings.

    With `output`, it uses that store and the settings that it remembers. No result there is changed.
    """
    settings = validate_settings(ChapterSettings, given)
    # Ray stops before `stack` deletes the scratch directory.
    with ExitStack() as stack, Runtime(settings.address, settings.gpus) as runtime:
        examination = _Examination(runtime, stack, output, given | {"dry_run": False}, on_check)
        examination.run_checks()
    return examination.diagnosis


class _Examination:
    def __init__(
        self,
        runtime: Runtime,
        stack: ExitStack,
        output: Location | None,
        given: dict[str, Any],
        on_check: CheckCallback | None,
    ) -> None:
        self.diagnosis = Diagnosis([])
        self._runtime = runtime
        self._executor = RayExecutor(runtime)
        self._stack = stack
        self._output = output
        self._given = given
        self._on_check = on_check

    def run_checks(self) -> None:
        """Only the lecture needs every other check to pass."""
        has_store = self._run_check("store", self._check_store)
        has_cluster = self._run_check("cluster", self._check_cluster)
        has_settings = self._run_check("settings", self._check_settings, has_store and has_cluster)
        self._run_check("models", self._check_models, has_settings)
        self._run_check("engine", self._check_nodes, has_settings)
        self._run_check("lecture", self._check_lecture, not self.diagnosis.failed)

    def _run_check(self, name: str, check: Callable[[], str | list[Check]], is_possible: bool = True) -> bool:
        """`check` returns a message if all is well, or else its own verdicts. Returns False if it did not return."""
        outcome: str | list[Check] = [Check(name, Verdict.SKIPPED, "fix the failures above first")]
        try:
            outcome = check() if is_possible else outcome
        except (InputError, StoreError, OSError) as error:
            outcome = [Check(name, Verdict.FAILED, str(error))]
            is_possible = False
        for result in [Check(name, Verdict.OK, outcome)] if isinstance(outcome, str) else outcome:
            self.diagnosis.checks.append(result)
            if self._on_check:
                self._on_check(result)
        return is_possible

    def _check_store(self) -> str | list[Check]:
        scratch = self._stack.enter_context(open_scratch_directory(self._output))
        description = probe_store(scratch)
        scratch.write(f"input/{sample_lecture.FILENAME}", sample_lecture.build_sample_subtitles())
        self._input_uri = f"{scratch.uri}/input"
        self._output_uri = f"{scratch.uri}/{SCRATCH_OUTPUT}"
        if self._output is None and not self._runtime.is_private:
            return [Check("store", Verdict.WARNING, "other nodes may not see a temporary directory; name an OUTPUT")]
        return f"{self._output or 'the temporary directory'} {description}"

    def _check_cluster(self) -> str:
        hardware = self._runtime.hardware
        kind = "a private Ray" if self._runtime.is_private else "a Ray cluster"
        autoscaler = ", and an autoscaler" if hardware.has_autoscaler else ""
        nodes = "1 node" if hardware.node_count == 1 else f"{hardware.node_count} nodes"
        return f"{kind} with {nodes}{autoscaler}; CPUs: {hardware.cpu_count}, GPUs: {hardware.gpu_count}"

    def _check_settings(self) -> str:
        store = OutputStore(open_filesystem(self._output_uri))
        # As in a dry run, the job checks no model yet.
        self._job = ChapterJob(
            scan_archive(self._input_uri), store, self._given | {"dry_run": True}, self._executor.get_gpu_bytes
        )
        config = self._job.config
        return f"titles by {config.llm if config.titles else 'no model'}, speech by {config.speech_model}"

    def _check_models(self) -> str | list[Check]:
        names = [*list_hub_models(self._job.config, self._job.models, has_recordings=True, has_speech=True), MINILM]
        require_models(names)
        if uncached_names := [name for name in dict.fromkeys(names) if not is_model_local(name)]:
            message = (
                f"{', '.join(uncached_names)} will be downloaded on first use; `causalchapter download` does it now"
            )
            return [Check("models", Verdict.WARNING, message)]
        return f"all {len(set(names))} are on this machine"

    def _check_nodes(self) -> list[Check]:
        config = self._job.config
        uses_local_llm = config.titles and not config.llm_url
        checks = []
        if self._executor.get_gpu_bytes():
            checks = [check for node_checks in run_on_each_node(check_node, uses_local_llm) for check in node_checks]
        elif uses_local_llm:
            checks = [Check("engine", Verdict.OK, f"{config.engine or 'transformers'}, on the CPU")]
        if config.titles and config.llm_url and config.llm:
            checks.append(_check_server(config.llm_url, config.llm))
        return checks

    def _check_lecture(self) -> str | list[Check]:
        run = run_chapter_job(self._input_uri, self._output_uri, self._given, self._executor)
        (report,) = run.reports
        if report.error:
            logs = f"; Ray's logs are in {run.log_directory}" if run.log_directory else ""
            raise InputError(f"{report.error}{logs}")
        chapters = OutputStore(open_filesystem(self._output_uri)).read_result(report.video_id).predicted_chapters
        titles = "; ".join(chapter.title or "(untitled)" for chapter in chapters)
        message = f"chaptered a lecture on bicycles in {run.elapsed_seconds:.0f} s: {titles}"
        return [Check("lecture", Verdict.WARNING, f"{message}; {report.warning}")] if report.warning else message


def _check_server(url: str, model_name: str) -> Check:
    from causalchapter.llm.server_model import ServerModel

    try:
        ServerModel(url, model_name)  # Its constructor checks the URL, the key and the name.
    except (InputError, StoreError) as error:
        return Check("engine", Verdict.FAILED, str(error))
    return Check("engine", Verdict.OK, f"the server at {url} answers as {model_name}")
