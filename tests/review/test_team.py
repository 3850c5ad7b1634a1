"""Several editors, their links, and the list and the search that they share."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from causalchapter.errors import InputError
from causalchapter.records.chapter import ChapterMarker
from causalchapter.records.report import FAILED, Report
from causalchapter.records.transcript import Unit
from causalchapter.review import presence
from causalchapter.store.hashing import hash_values
from causalchapter_jobs import reviewers
from support.browser import list_accessibility_violations
from support.inputs import BREAD_VIDEO
from support.outputs import open_store
from support.processes import run_cli
from support.review import (
    click_button,
    expect_current_chapter,
    open_lecture,
    press_keys,
    read_titles,
    rename_chapter,
    send_request,
    type_title,
    wait_until_saved,
)


def test_without_a_valid_token_or_from_another_origin_nothing_is_read_or_changed(team_server):
    report = team_server.add_lecture("access/a", source=str(BREAD_VIDEO.parent), media=BREAD_VIDEO.name)
    edit = {"chapters": [{"start_s": 0, "title": "X"}], "approved": True, "revision": 0}
    bodies = {"id": None, "skipped_ids": [], "index": 0, "rejected_titles": [], "content_key": report.content_id}
    body = json.dumps(edit | bodies)
    read_paths = ["", "review/page/app.js", "web/base.css", "media", "still"]
    read_paths += [f"api/{name}" for name in ("reviewer", "lectures", "search", "lecture", "revisions")]
    requests = [("GET", path) for path in read_paths]
    requests += [("POST", f"api/{name}") for name in ("headings", "presence", "next")] + [("PUT", "api/lecture")]

    def list_statuses(headers):
        return {
            send_request(team_server.port, f"/{path}?id=access/a&q=one", headers, method, body).status
            for method, path in requests
        }

    replaced_headers = team_server.log_in(team_server.create_link("Ada"))
    link = team_server.create_link("ada")
    headers = team_server.log_in(link)
    revoked_link = team_server.create_link("Ben")
    revoked_headers = team_server.log_in(revoked_link)
    reviewers(team_server.output, revoke="Ben")
    for refused_headers in [
        {"Content-Type": "application/json"},
        headers | {"Cookie": headers["Cookie"][:-1]},
        replaced_headers,
        revoked_headers,
        headers | {"Origin": "http://127.0.0.1:9"},
        headers | {"Origin": "null"},
    ]:
        assert list_statuses(refused_headers) == {403}
    assert send_request(team_server.port, f"/?{revoked_link.partition('?')[2]}").status == 403
    assert send_request(team_server.port, "/api/lectures", headers | {"Sec-Fetch-Site": "same-site"}).status == 403
    assert team_server.read_edit("access/a").revision == 0
    assert list_statuses(headers) == {200}
    assert team_server.read_edit("access/a").author == "ada"
    token = link.partition("=")[2]
    assert not any(token in f"{path} {path.read_text()}" for path in team_server.output.glob("_review/links/*"))


def test_a_revoked_link_shows_an_accessible_error_page(team_server, open_tab):
    link = team_server.create_link("Cleo")
    reviewers(team_server.output, revoke="Cleo")
    page = open_tab(link)
    expect(page.get_by_role("main")).to_contain_text("Open your personal link; if it has been revoked")
    assert list_accessibility_violations(page) == []


def test_a_search_with_an_incomplete_index_can_be_repeated(team_server, open_tab):
    team_server.add_lecture("repeat/a")
    team_server.wait_until_listed("repeat", 1)
    page = open_tab(f"{team_server.operator_link}#course=repeat")
    page.wait_for_selector(".row")
    index_state = {"indexing": True}
    page.route("**/api/search?*", lambda route: route.fulfill(json=route.fetch().json() | index_state))
    page.evaluate("location.hash = 'q=sentence&course=repeat'")
    expect(page.get_by_role("button", name="Search again")).to_be_visible()
    index_state["indexing"] = False
    click_button(page, "Search again")
    expect(page.locator(".notice", has_text="being indexed")).to_have_count(0)
    expect(page.locator(".hit").first).to_contain_text("repeat/a")


def test_a_link_works_behind_a_tls_proxy_with_a_path_prefix(team_server):
    stdout, _ = run_cli("reviewers", team_server.output, "--add", "Zoë Li", "--url", "https://example.edu/review")
    address, _, query = stdout.strip().partition("?")
    assert address == "https://example.edu/review/"
    proxy_headers = {"Host": "example.edu", "X-Forwarded-Proto": "https"}
    response = send_request(team_server.port, f"/?{query}", proxy_headers)
    cookie, *attributes = response.headers["Set-Cookie"].split("; ")
    assert response.headers["Location"] == "./"
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(attributes)
    assert not any(attribute.startswith("Path") for attribute in attributes)
    headers = proxy_headers | {"Cookie": cookie, "Origin": "https://example.edu"}
    assert send_request(team_server.port, "/api/reviewer", headers).parse_json() == {"name": "Zoë Li"}


@pytest.mark.parametrize("settings", [{"add": " "}, {"add": "A", "url": "example.edu"}, {"revoke": "Nobody"}])
def test_a_bad_name_or_address_is_refused(team_server, settings):
    with pytest.raises(InputError, match=r"name|address"):
        reviewers(team_server.output, **settings)


def test_two_editors_changes_merge_and_a_conflict_shows_both_versions(team_server, open_tab):
    team_server.add_lecture("merge/a")
    ada = open_lecture(open_tab, team_server.create_link("<b>Ada</b>"), "merge/a")
    ben = open_lecture(open_tab, team_server.create_link("Ben"), "merge/a", 90)
    assert "token" not in ben.url
    expect(ben.locator(".notice")).to_have_text("Also viewing this lecture: <b>Ada</b>")

    press_keys(ada, "ArrowRight")
    rename_chapter(ada, "Split", key="s")
    press_keys(ben, "k", "r", "X", "Tab")  # The merged chapters arrive while the next title is being typed.
    wait_until_saved(ben)
    ben.keyboard.press("Control+a")
    ben.keyboard.type("Last\n")
    expect(ben.locator(".chapters li")).to_have_count(5)
    assert read_titles(ben) == ["One", "Split", "Two", "X", "Last"]

    press_keys(ada, "a")
    expect(ada.locator(".toolbar .notice")).to_contain_text("changes by Ben. Check them")
    assert team_server.read_edit("merge/a").state == "edited"

    rename_chapter(ada, "By Ada")
    press_keys(ada, "k")
    rename_chapter(ada, "First")
    ben.get_by_label("Title of chapter 2").focus()
    press_keys(ben, "Escape")
    type_title(ben, "By Ben")
    expect(ben.locator(".version")).to_have_text(["Yours: “By Ben” at 0:05", "Theirs: “By Ada” at 0:05"])
    assert list_accessibility_violations(ben) == []
    ben.get_by_role("button", name="Keep mine").press("Enter")
    wait_until_saved(ben)
    expect(ben.locator(".chapters [aria-current=true]")).to_be_focused()
    assert [title for _, title in team_server.read_markers("merge/a")] == ["First", "By Ben", "Two", "X", "Last"]
    assert team_server.read_edit("merge/a").author == "Ben"


def test_ten_editors_at_once_lose_no_change_and_get_different_lectures(team_server, monkeypatch):
    starts = list(range(0, 100, 10))
    base = [{"start_s": start_s, "title": "Old"} for start_s in starts]
    reports = [team_server.add_lecture(f"ten/{index}", ["Old"] * 10, starts) for index in range(10)]
    team_server.wait_until_listed("ten", 10)
    all_headers = [team_server.log_in(team_server.create_link(f"Editor {index}")) for index in range(11)]

    def claim_next_lecture(index):
        body = json.dumps({"skipped_ids": []})
        return send_request(team_server.port, "/api/next?course=ten", all_headers[index], "POST", body).parse_json()[
            "id"
        ]

    def rename_own_chapter(index):
        chapters = [*base[:index], base[index] | {"title": str(index)}, *base[index + 1 :]]
        body = {"chapters": chapters, "base_chapters": base, "approved": False, "revision": 0}
        body["content_key"] = reports[0].content_id
        return send_request(
            team_server.port, "/api/lecture?id=ten/0", all_headers[index], "PUT", json.dumps(body)
        ).status

    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(rename_own_chapter, range(10))) == {200}
        assert len(set(pool.map(claim_next_lecture, range(10))) - {None}) == 10
    assert [title for _, title in team_server.read_markers("ten/0")] == list("0123456789")
    assert claim_next_lecture(10) is None
    monkeypatch.setattr(presence, "PRESENCE_TIMEOUT_S", 0)
    assert claim_next_lecture(0) == claim_next_lecture(10) is not None


def test_the_list_puts_first_what_needs_a_person(team_server, open_tab):
    store = open_store(team_server.output)
    store.commit(Report("list/failed", FAILED, error="no <b>sound</b>", course="list"), None)
    store.commit(replace(team_server.add_lecture("list/rerun"), status=FAILED, error="truncated"), None)
    for name in ("edits", "changed", "approved"):
        store.edits.save(team_server.add_lecture(f"list/{name}"), [ChapterMarker(0, "A")], True, 0, "Ada")
    next(team_server.output.glob(f"edits/{hash_values('list/edits')}/*")).write_text("{")
    team_server.add_lecture("list/changed", content_id="trimmed")
    team_server.add_lecture("list/warned", warning="the captions end early")
    team_server.add_lecture("list/untitled", ["A", None, None, "D"])
    team_server.add_lecture("list/flagged", chapter_fields={1: {"review_flags": ["uncertain_start"]}})
    for name in ("Lecture 10", "Lecture 2"):
        team_server.add_lecture(f"list/{name}")
    team_server.wait_until_listed("list", 10)

    page = open_tab(f"{team_server.operator_link}#course=list")
    names = ["failed", "edits", "rerun", "changed", "warned", "untitled", "flagged", "Lecture 2", "Lecture 10"]
    expect(page.locator(".row .name")).to_have_text([f"list/{name}" for name in [*names, "approved"]])
    problems = [
        "no <b>sound</b>",
        "damaged",
        "failed: truncated",
        "end early",
        "2 untitled chapters",
        "uncertain start",
    ]
    expect(page.locator(".row .problem")).to_contain_text(problems)
    expect(page.locator(".progress")).to_have_text("1 of 10 lectures approved")
    assert list_accessibility_violations(page) == []

    page.get_by_role("link", name="Needs attention").click()
    page.reload()
    expect(page.locator(".row")).to_have_count(7)
    page.get_by_role("link", name="list/rerun").click()
    expect(page.locator(".notice.error")).to_contain_text("The last run failed: truncated")
    page.go_back()
    expect(page.get_by_role("link", name="list/rerun")).to_be_focused()
    press_keys(page, "k", "Enter")
    expect(page.locator(".notice.error")).to_contain_text("damaged")
    rename_chapter(page, "Repaired")
    expect(page.locator(".notice.error")).to_have_count(0)

    for name in ("rerun", "changed"):  # Next does not skip a lecture that was only opened.
        press_keys(page, "n")
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
    click_button(page, "They still fit")
    expect(page.locator(".lecture-state")).to_have_text("Edited")


def test_search_follows_the_keyboard_and_back_returns_to_the_same_hit(team_server, open_tab):
    for index in range(7):
        units = [Unit(start_s, start_s + 5, "A <b>saxophone</b> plays.") for start_s in (5, 35, 65, 95)]
        team_server.add_lecture(f"{'music' if index else 'other'}/{index}", units=units)
    team_server.wait_until_listed("music", 6)
    page = open_tab(f"{team_server.operator_link}#course=music")
    page.wait_for_selector(".row")
    search_box = page.get_by_role("searchbox")

    press_keys(page, "/")
    page.keyboard.type("?!\n")
    expect(page.locator(".notices")).to_contain_text("no word")
    search_box.fill("saxophone " * 60)
    expect(page.locator(".notices")).to_contain_text("first 500 characters")
    press_keys(page, "Escape")
    expect(search_box).not_to_be_focused()

    press_keys(page, "/")
    page.keyboard.type("saxophone\n")
    expect(page.locator(".hit").first).to_be_focused()
    expect(page.locator(".hit").first).to_contain_text("A <b>saxophone</b> plays.")
    expect(page.locator(".heading p")).to_have_text("The first 20 results")
    assert list_accessibility_violations(page) == []
    click_button(page, "Show more")
    expect(page.locator(".heading p")).to_have_text("24 results")

    last_link = page.locator(".hit").last.get_attribute("href")
    page.locator(".hit").last.click()
    expect_current_chapter(page, int(re.search(r"t=(\d+)", last_link)[1]) // 30 + 1)
    page.go_back()
    expect(page.locator(".hit")).to_have_count(24)
    expect(page.locator(".hit").last).to_be_focused()
    expect(page.locator(".hit").last).to_be_in_viewport()
