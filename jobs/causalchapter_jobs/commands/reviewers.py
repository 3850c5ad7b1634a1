"""The `reviewers` command: lists, creates and revokes colleagues' links to the review page."""

from dataclasses import dataclass
from typing import Any

from causalchapter.errors import InputError
from causalchapter.review.reviewers import Reviewer, ReviewerStore
from causalchapter.settings import ReviewersSettings
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import validate_settings


@dataclass(frozen=True)
class ReviewersResult:
    reviewers: list[Reviewer]
    #: The link that `add` has created. It cannot be retrieved later.
    new_link: str | None


def reviewers(output: Location, **given: Any) -> ReviewersResult:
    """The keywords are ReviewersSettings."""
    settings = validate_settings(ReviewersSettings, given)
    if settings.url is not None and settings.add is None:
        raise InputError("--url is the address in a new link, so it needs --add")
    with Runtime():
        store = ReviewerStore(OutputStore.open_existing(open_filesystem(output)).filesystem)
        if settings.revoke is not None:
            store.revoke_link(settings.revoke)
        new_link = None if settings.add is None else store.create_link(settings.add, settings.url)
        return ReviewersResult(store.list_reviewers(), new_link)
