"""The `export` command: the chapters of an OUTPUT, as files for a platform or as a static site."""

from typing import Any

from causalchapter.errors import InputError
from causalchapter.export.exporter import Exporter, ProgressCallback
from causalchapter.export.links import validate_link_url
from causalchapter.export.lock import lock_destination
from causalchapter.export.result import ExportResult
from causalchapter.export.selection import select_lectures
from causalchapter.settings import ExportSettings
from causalchapter.store.export_ledger import read_ledger
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import validate_settings


def export(
    output: Location, destination: Location, progress: ProgressCallback | None = None, **given: Any
) -> ExportResult:
    """Write each video's chapters, with their edits, below `destination`. The keywords are ExportSettings.

    The files that the same export wrote earlier and no longer includes are removed. InputError is raised if there is
    nothing to write, remove or report. `progress` is called after each lecture of the slow formats, `site` and `embed`.
    """
    settings = validate_settings(ExportSettings, given)
    if settings.link_url:
        validate_link_url(settings.link_url)
    with Runtime():
        store = OutputStore.open_existing(open_filesystem(output))
        filesystem = open_filesystem(destination)
        noun = "approved lectures" if settings.approved else "lectures"
        empty_error = InputError(f"{store.filesystem.uri} has no {noun} that this export applies to")

        # An empty export must not create its destination. An existing one may be locked for hours, so then the
        # lectures are selected after the wait.
        selection = None if read_ledger(filesystem) else select_lectures(store, settings)
        if selection and selection.is_empty:
            raise empty_error
        with lock_destination(filesystem) as lease:
            selection = selection or select_lectures(store, settings)
            result = Exporter(store, selection, settings, filesystem, lease).export_lectures(progress)
    if selection.is_empty and not (result.removed_files or result.kept_files):
        raise empty_error
    return result
