"""The `review` command: serves the review page."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from causalchapter.model_selection import select_models
from causalchapter.review.access_control import AccessPolicy, LocalAccess, TokenAccess
from causalchapter.review.app import create_app
from causalchapter.review.reviewers import ReviewerStore, build_link
from causalchapter.review.server import get_server_url, open_listener, serve_app
from causalchapter.review.service import ReviewService
from causalchapter.review.title_suggester import TitleModel, TitleSuggester
from causalchapter.settings import ReviewSettings
from causalchapter.store.locations import open_filesystem
from causalchapter.store.model_directory import SHIPPED_MODEL
from causalchapter.store.output import OutputStore
from causalchapter.store.schemas import SHIPPED_MODEL_IDENTITIES
from causalchapter_jobs.cluster.runtime import Location, Runtime, override_environment
from causalchapter_jobs.config import CPU_DEFAULTS, GPU_DEFAULTS, validate_settings


@contextmanager
def review(output: Location, **given: Any) -> Iterator[str]:
    """Serves the page while the context lasts, and yields its URL. The keywords are ReviewSettings."""
    settings = validate_settings(ReviewSettings, given)
    # An invalid model is reported now, and not at the first request for a title.
    select_models(settings, settings.llm, CPU_DEFAULTS["llm"])
    with Runtime(), override_environment({"CUDA_VISIBLE_DEVICES": ""}):  # A job may hold the GPU.
        filesystem = OutputStore.open_existing(open_filesystem(output)).filesystem
        store = OutputStore.open_for_job(filesystem, "chapter")
        remembered = (store.header.settings if store.header else None) or {}
        suggester = TitleSuggester(partial(_select_title_model, settings, remembered), remembered)
        with open_listener(settings.host, settings.port) as listener, ReviewService(store, suggester) as service:
            access_policy, url = _create_access_policy(settings, store, get_server_url(settings.host, listener))
            with serve_app(create_app(service, access_policy), listener):
                yield url


def _create_access_policy(settings: ReviewSettings, store: OutputStore, server_url: str) -> tuple[AccessPolicy, str]:
    """Also returns the URL with which the operator opens the page."""
    if not settings.host:
        return LocalAccess(_get_account_name()), server_url
    reviewers = ReviewerStore(store.filesystem)
    reviewers.record_server_url(server_url)
    access_policy = TokenAccess(reviewers, _get_account_name())
    return access_policy, build_link(server_url, access_policy.operator_token)


def _get_account_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # A container may run under a user id that has no name.
        return "operator"


def _select_title_model(
    settings: ReviewSettings, remembered: dict[str, Any], result_settings: dict[str, Any]
) -> TitleModel:
    """The server that OUTPUT remembers, unless `settings` name a model; or else a local LLM."""
    if remembered.get("llm_url") and not (settings.llm or settings.model):
        return TitleModel(remembered["llm"], GPU_DEFAULTS["transcript_tokens"], llm_url=remembered["llm_url"])

    # The shipped weights are non-commercial, so they are used only for a result that was made with them.
    has_used_shipped_weights = any(identity in result_settings.values() for identity in SHIPPED_MODEL_IDENTITIES)
    generator = select_models(settings, settings.llm, CPU_DEFAULTS["llm"]).generator
    if generator and (generator.uri != SHIPPED_MODEL or has_used_shipped_weights):
        return TitleModel(generator.config.llm, generator.config.transcript_tokens, generator.uri)
    return TitleModel(settings.llm or CPU_DEFAULTS["llm"], CPU_DEFAULTS["transcript_tokens"])
