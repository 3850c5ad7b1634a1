"""Decides who sent a request, and refuses those from strangers and from other sites' pages."""

import re
import secrets
from typing import Protocol

from flask import Request, Response, abort

from causalchapter.review.reviewers import ReviewerStore, generate_token
from causalchapter.store.hashing import hash_values

#: Any port is allowed, because a tunnel may forward another one. Any other hostname may be DNS rebinding.
LOOPBACK_HOST_PATTERN = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?", re.IGNORECASE)
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP")
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
COOKIE_LIFETIME_S = 180 * 24 * 3600


class AccessPolicy(Protocol):
    def identify_author(self, request: Request) -> str:
        """The name under which the sender's edits are saved. Aborts a request that must not be served."""


class LocalAccess:
    """Without `--host`. The listener has already verified that the client runs under the operator's account."""

    def __init__(self, operator_name: str) -> None:
        self._operator_name = operator_name

    def identify_author(self, request: Request) -> str:
        if not LOOPBACK_HOST_PATTERN.fullmatch(request.headers.get("Host", "")):
            abort(403, "open the page as localhost or 127.0.0.1")
        if any(header in request.headers for header in PROXY_HEADERS):
            abort(403, "behind a proxy, start `review` with --host 127.0.0.1, so that it requires links")
        return self._operator_name


class TokenAccess:
    """With `--host`. A link's token is exchanged for a cookie, so that an address copied later does not contain it."""

    def __init__(self, reviewers: ReviewerStore, operator_name: str) -> None:
        #: It is not stored, so it is valid until the server stops.
        self.operator_token = generate_token()
        self._operator_name = operator_name
        self._reviewers = reviewers
        # Cookies do not distinguish ports, and one host may serve several outputs.
        self._cookie_name = f"causalchapter_{hash_values(reviewers.filesystem.uri)}"

    def identify_author(self, request: Request) -> str:
        link_token = request.args.get("token") if is_page_request(request) else None
        name = self._find_name(link_token or request.cookies.get(self._cookie_name, ""))
        if name is None:
            abort(403, "open your personal link; if it has been revoked, ask for a new one")
        if link_token:
            abort(self._create_login_response(request, link_token))
        return name

    def _find_name(self, token: str) -> str | None:
        if secrets.compare_digest(hash_values(token), hash_values(self.operator_token)):
            return self._operator_name
        reviewer = self._reviewers.find_reviewer(token) if token else None
        return reviewer.name if reviewer else None

    def _create_login_response(self, request: Request, token: str) -> Response:
        """The location and the cookie's default path are relative, so both work under a proxy's path prefix."""
        response = Response(status=303, headers={"Location": "./"})
        is_https = request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(
            self._cookie_name, token, COOKIE_LIFETIME_S, path=None, secure=is_https, httponly=True, samesite="Lax"
        )
        return response


def is_page_request(request: Request) -> bool:
    return request.path == "/" and request.method == "GET"


def reject_cross_origin(request: Request) -> None:
    """Another site may link to the page, and do nothing else."""
    own_origins = [f"{scheme}://{request.headers.get('Host')}" for scheme in ("http", "https")]
    has_foreign_origin = request.headers.get("Origin", own_origins[0]) not in own_origins
    is_same_origin = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    if has_foreign_origin or not (is_same_origin or is_page_request(request)):
        abort(403, "other sites may not use this page")


def add_security_headers(response: Response) -> Response:
    response.headers.update(SECURITY_HEADERS)
    # A proxy must not answer a stranger from its cache.
    response.cache_control.private = True
    if response.cache_control.max_age is None:
        response.cache_control.no_cache = True
    return response
