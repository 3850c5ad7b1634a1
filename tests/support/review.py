"""A review server for a module's tests, and an editor's actions in its page."""

import json
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect

from causalchapter.records.transcript import Unit
from causalchapter_jobs import reviewers
from support.outputs import commit_result, open_store
from support.processes import wait_until

TITLES = ["One", "Two", "Three", "Four"]
STARTS = [0, 30, 60, 90]
DURATION_S = 115
UNITS = [Unit(start_s, start_s + 5, f"This is sentence {start_s}.") for start_s in range(0, 100, 5)]

expect.set_options(timeout=40_000)


class Response(NamedTuple):
    status: int
    body: bytes
    headers: HTTPMessage

    def parse_json(self):
        return json.loads(self.body)


def send_request(port, path, headers=None, method="GET", body=None):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body, headers or {})
    response = connection.getresponse()
    return Response(response.status, response.read(), response.headers)


@dataclass(frozen=True)
class TeamServer:
    """It runs with `--host`. Each test adds its lectures to a course of its own."""

    output: Path
    operator_link: str

    @property
    def port(self):
        return urlsplit(self.operator_link).port

    def create_link(self, name):
        return reviewers(self.output, add=name).new_link

    def log_in(self, link):
        """Returns the headers of a request with that link's cookie."""
        cookie = send_request(self.port, f"/?{urlsplit(link).query}").headers["Set-Cookie"]
        return {"Cookie": cookie.partition(";")[0], "Content-Type": "application/json"}

    def add_lecture(self, video_id, titles=TITLES, starts=STARTS, units=UNITS, **columns):
        defaults = {
            "course": video_id.partition("/")[0],
            "duration_s": DURATION_S,
            "content_id": video_id.encode().hex(),
        }
        return commit_result(self.output, video_id, titles, starts, units, **(defaults | columns))

    def wait_until_listed(self, course, lecture_count):
        headers = self.log_in(self.operator_link)
        path = f"/api/lectures?{urlencode({'course': course})}"
        wait_until(lambda: send_request(self.port, path, headers).parse_json()["match_count"] == lecture_count, 40)

    def read_edit(self, video_id):
        return open_store(self.output).read_result(video_id).edit

    def read_markers(self, video_id):
        chapters = open_store(self.output).read_result(video_id).edited_chapters
        return [(chapter.start_s, chapter.title) for chapter in chapters]


def open_lecture(open_tab, link, video_id, time_s=0, **context_options):
    page = open_tab(f"{link}#{urlencode({'id': video_id, 't': time_s})}", **context_options)
    page.wait_for_selector(".chapters li")
    return page


def read_titles(page):
    return page.locator(".chapters textarea").evaluate_all("fields => fields.map(field => field.value)")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_title(page, title, key="r"):
    press_keys(page, key)
    page.keyboard.type(title)
    press_keys(page, "Enter")


def rename_chapter(page, title, key="r"):
    type_title(page, title, key)
    wait_until_saved(page)


def wait_until_saved(page):
    expect(page.locator(".save-state")).to_have_text("Saved")


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()


def expect_current_chapter(page, number):
    expect(page.locator(".chapters [aria-current=true] .still")).to_have_text(str(number))
