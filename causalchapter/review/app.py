"""The HTTP routes of the review page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from flask import Flask, Response, abort, g, render_template_string, request, send_from_directory
from pydantic import NonNegativeInt, TypeAdapter, ValidationError
from werkzeug.exceptions import HTTPException

from causalchapter.errors import DiskFullError, InputError, StoreError
from causalchapter.records.chapter import ChapterMarker
from causalchapter.review import access_control
from causalchapter.review.listing import ListFilter
from causalchapter.review.presence import Tab
from causalchapter.review.saving import ContentChangedError, EditRequest, MergeConflictError
from causalchapter.review.service import JsonObject, ReviewService
from causalchapter.store.edits import ConflictError

#: The files that the page shares with the static site.
WEB_DIRECTORY = Path(__file__).parent.parent / "web"
MAX_REQUEST_BYTES = 8 << 20
SMALL_THUMBNAIL_WIDTH = 256
LARGE_THUMBNAIL_WIDTH = 960
THUMBNAIL_MAX_AGE_S = 3600
#: It has no stylesheet, because a client without a token cannot load one.
ERROR_PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Cannot open the review page · CausalChapter</title>
<main>
  <h1>Cannot open the review page</h1>
  <p>{{ description[:1] | upper }}{{ description[1:] }}.</p>
</main>
</html>
"""


@dataclass(frozen=True)
class Paging:
    offset: NonNegativeInt = 0
    limit: NonNegativeInt = 100


@dataclass(frozen=True)
class TitleRequest:
    chapters: list[ChapterMarker]
    index: int
    rejected_titles: list[str]


@dataclass(frozen=True)
class PresenceRequest:
    #: None if the tab shows no lecture.
    id: str | None


@dataclass(frozen=True)
class NextLectureRequest:
    skipped_ids: list[str]


def create_app(service: ReviewService, access_policy: access_control.AccessPolicy) -> Flask:
    # The URLs mirror the package's directories, so the scripts' relative imports hold in both.
    app = Flask(__name__, static_folder="page", static_url_path="/review/page")
    app.after_request(access_control.add_security_headers)
    app.register_error_handler(HTTPException, _handle_http_error)
    for error_type in (InputError, StoreError, OSError):
        app.register_error_handler(error_type, _handle_service_error)

    @app.before_request
    def authorize_request() -> None:
        access_control.reject_cross_origin(request)
        g.tab = Tab(access_policy.identify_author(request), request.args.get("tab", ""))

    _add_file_routes(app, service)
    _add_api_routes(app, service)
    return app


def _add_file_routes(app: Flask, service: ReviewService) -> None:
    @app.get("/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/web/<name>")
    def get_shared_file(name: str) -> Response:
        return send_from_directory(WEB_DIRECTORY, name)

    @app.get("/media")
    def stream_media() -> Response:
        return service.media.create_media_response(request.args["id"], request)

    @app.get("/still")
    def get_thumbnail() -> Response:
        time_s = request.args.get("t", 0, int)
        width = LARGE_THUMBNAIL_WIDTH if "large" in request.args else SMALL_THUMBNAIL_WIDTH
        jpeg = service.media.render_thumbnail(request.args["id"], time_s, width, request.args.get("v"))
        return Response(jpeg, mimetype="image/jpeg", headers={"Cache-Control": f"max-age={THUMBNAIL_MAX_AGE_S}"})


def _add_api_routes(app: Flask, service: ReviewService) -> None:
    @app.get("/api/reviewer")
    def get_reviewer() -> JsonObject:
        return {"name": g.tab.author}

    @app.get("/api/lectures")
    def list_lectures() -> JsonObject:
        paging = _parse_query(Paging)
        return service.list_lectures(g.tab, _parse_query(ListFilter), paging.offset, paging.limit)

    @app.get("/api/search")
    def search_chapters() -> JsonObject:
        paging = _parse_query(Paging)
        return service.search_chapters(request.args["q"], request.args.get("course", ""), paging.offset, paging.limit)

    @app.get("/api/lecture")
    def get_lecture() -> JsonObject:
        return service.get_lecture(request.args["id"])

    @app.put("/api/lecture")
    def save_edit() -> JsonObject:
        return service.save_edit(request.args["id"], _parse_body(EditRequest), g.tab.author)

    @app.get("/api/revisions")
    def list_revisions() -> JsonObject:
        return service.list_revisions(request.args["id"])

    @app.post("/api/headings")
    def list_heading_titles() -> JsonObject:
        body = _parse_body(TitleRequest)
        return service.list_heading_titles(request.args["id"], body.chapters, body.index)

    @app.post("/api/titles")
    def suggest_titles() -> JsonObject:
        body = _parse_body(TitleRequest)
        return service.suggest_titles(request.args["id"], body.chapters, body.index, body.rejected_titles)

    @app.post("/api/presence")
    def update_presence() -> JsonObject:
        return service.update_presence(g.tab, _parse_body(PresenceRequest).id)

    @app.post("/api/next")
    def claim_next_lecture() -> JsonObject:
        return service.claim_next_lecture(g.tab, _parse_query(ListFilter), _parse_body(NextLectureRequest).skipped_ids)


def _parse_query[T](query_type: type[T]) -> T:
    return _validate_request(lambda: TypeAdapter(query_type).validate_python(request.args.to_dict()))


def _parse_body[T](body_type: type[T]) -> T:
    if not request.is_json:  # A form on another site can send other content types without a CORS preflight.
        abort(415, "expected JSON")
    return _validate_request(lambda: TypeAdapter(body_type).validate_json(request.get_data()))


def _validate_request[T](validate: Callable[[], T]) -> T:
    try:
        return validate()
    except ValidationError as error:
        raise InputError(f"a malformed request: {error.errors()[0]['msg']}") from error


def _handle_http_error(error: HTTPException) -> tuple[JsonObject | str, int, list[tuple[str, str]]]:
    status = error.code or 500
    if access_control.is_page_request(request):
        return render_template_string(ERROR_PAGE_TEMPLATE, description=error.description), status, []
    range_headers = [(name, value) for name, value in error.get_headers() if name == "Content-Range"]
    return {"error": error.description}, status, range_headers


def _handle_service_error(error: Exception) -> tuple[JsonObject, int]:
    if isinstance(error, FileNotFoundError):
        return {"error": "there is no such lecture, or its recording has moved"}, 404
    if isinstance(error, DiskFullError):
        return {"error": f"the disk that holds {error.args[0]} is full; free some space, and try again"}, 507
    if isinstance(error, MergeConflictError):
        return {"error": str(error), **error.details}, 409
    if isinstance(error, ConflictError):
        return {"error": str(error), "is_content_changed": isinstance(error, ContentChangedError)}, 409
    return {"error": str(error)}, 400
