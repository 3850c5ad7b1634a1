"""One editor's keys, gestures and unsaved work, in a real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from causalchapter.records.chapter import Link
from causalchapter.records.slide import Slide
from support.browser import list_accessibility_violations
from support.inputs import BREAD_VIDEO
from support.outputs import open_store
from support.review import (
    DURATION_S,
    STARTS,
    TITLES,
    click_button,
    expect_current_chapter,
    open_lecture,
    press_keys,
    read_titles,
    rename_chapter,
    type_title,
    wait_until_saved,
)

VIDEO_COLUMNS = {"source": str(BREAD_VIDEO.parent), "media": BREAD_VIDEO.name}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def video_id(request):
    return f"course/{request.node.name[:60]}"


@pytest.fixture
def start_editing(team_server, open_tab, video_id):
    def start_editing(time_s=0, context_options=None, **columns):
        team_server.add_lecture(video_id, **columns)
        return open_lecture(open_tab, team_server.operator_link, video_id, time_s, **(context_options or {}))

    return start_editing


def test_keys_make_only_the_edits_that_were_meant(start_editing, team_server, video_id):
    page = start_editing(60, **VIDEO_COLUMNS)
    page.get_by_role("button", name="Merge up").dblclick()
    press_keys(page, " ")
    expect(page.locator("video")).to_have_js_property("paused", False)
    press_keys(page, " ")
    assert read_titles(page) == ["One", "Two", "Four"]

    press_keys(page, "r", "X", "Tab", "Control+a")
    page.keyboard.type("Human", delay=30)
    press_keys(page, "Tab")  # From the last title, to a button.
    page.keyboard.type("Human")
    assert read_titles(page) == ["One", "X", "Human"]

    page.get_by_label("Title of chapter 2").focus()
    press_keys(page, "Tab", "Z", "Escape", "m")
    assert read_titles(page) == ["One", "X"]
    press_keys(page, "Control+z", "Control+z", "Control+Shift+z", "Control+Shift+z")
    page.keyboard.down("m")
    page.keyboard.down("u")
    page.keyboard.down("u")  # A held key repeats.
    wait_until_saved(page)
    assert team_server.read_markers(video_id) == [(0, "One"), (30, "X")]

    press_keys(page, "?")
    page.get_by_label("Use single keys").uncheck()
    press_keys(page, "Escape", "m")
    assert read_titles(page) == ["One", "X"]


def test_playback_stays_in_the_chapter_that_is_being_renamed(start_editing):
    page = start_editing(59.5, **VIDEO_COLUMNS)
    press_keys(page, "r")
    page.locator("video").evaluate("video => video.play()")
    expect(page.locator("video")).to_have_js_property("currentTime", 30)
    expect_current_chapter(page, 2)


def test_only_a_deliberate_drag_moves_a_start(start_editing, team_server, video_id):
    page = start_editing()
    box = page.locator(".handle").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    pixels_per_second = page.locator(".timeline").bounding_box()["width"] / DURATION_S

    def drag_handle(offset, button="left", before_release=lambda: None):
        page.mouse.move(x, y)
        page.mouse.down(button=button)
        page.mouse.move(x + offset, y)
        before_release()
        page.mouse.up(button=button)

    drag_handle(2)
    expect_current_chapter(page, 2)
    drag_handle(60, "right")
    drag_handle(60, before_release=lambda: press_keys(page, "Escape"))
    expect(page.locator(".save-state")).to_be_empty()

    preview = expect(page.locator(".preview"))
    drag_handle(10 * pixels_per_second, before_release=lambda: preview.to_have_text("0:40 This is sentence 40."))
    wait_until_saved(page)
    assert team_server.read_edit(video_id).revision == 1
    assert team_server.read_markers(video_id)[1] == (40, "Two")


def test_a_start_can_be_typed_and_the_transcript_shows_every_chapter(start_editing, team_server, video_id):
    page = start_editing(30)
    press_keys(page, "r", "Shift+Tab")
    page.keyboard.type("1:10\n")
    expect(page.locator(".chapters .problem:visible")).to_have_text("Type a start from 0:01 to 0:59.")
    page.get_by_label("Start of chapter 2").fill("0:33.5")
    press_keys(page, "Enter", "j", "j", *["ArrowRight"] * 3)
    rename_chapter(page, "Silence", key="s")
    page.get_by_label("Start of chapter 5").fill("1:50")
    press_keys(page, "Enter")
    wait_until_saved(page)
    assert [start_s for start_s, _ in team_server.read_markers(video_id)] == [0, 33.5, 60, 90, 110]
    expect(page.locator(".transcript h3")).to_have_text(["1. One", "2. Two", "3. Three", "4. Four", "5. Silence"])


def test_an_outage_loses_no_work_and_ends_without_a_reload(start_editing, team_server, video_id):
    page = start_editing(**VIDEO_COLUMNS)
    page.get_by_text("All lectures").click()
    page.wait_for_selector(".row-list")
    page.route(re.compile("/media"), lambda route: route.abort())
    page.evaluate("id => { location.hash = new URLSearchParams({id}) }", video_id)
    expect(page.locator(".reason")).to_contain_text("could not be loaded from the server")
    page.route(re.compile("/api/"), lambda route: route.fulfill(status=502, body="Bad Gateway"))
    press_keys(page, "n")
    expect(page.get_by_role("alert").first).to_contain_text("does not respond")

    press_keys(page, "r")
    page.keyboard.type("Typed")
    with page.expect_event("dialog") as dialog:
        page.evaluate("history.back()")
    assert "not saved" in dialog.value.message
    dialog.value.dismiss()
    expect(page).to_have_url(re.compile("#id="))
    expect(page.locator(".save-state")).to_have_text("Not saved")

    page.unroute_all()
    click_button(page, "Try again")
    wait_until_saved(page)
    assert team_server.read_markers(video_id)[0] == (0, "Typed")
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    expect(page.locator(".notice.error")).to_have_count(0)


def test_merging_the_last_chapter_keeps_the_focus_in_the_list(start_editing):
    page = start_editing()
    page.locator(".chapters textarea").last.focus()
    press_keys(page, "Escape", "m")
    wait_until_saved(page)
    expect(page.locator(".chapters li").last).to_be_focused()


def test_every_revision_can_be_restored_after_a_reload(start_editing, team_server, video_id):
    page = start_editing()
    for number in range(8):
        rename_chapter(page, f"Title {number}")
    press_keys(page, "h")
    click_button(page, "Restore: The model")
    wait_until_saved(page)
    assert team_server.read_edit(video_id).state == "new"
    page.reload()
    click_button(page, "History")
    page.locator(".revisions li", has_text="Brings back: 0:00 Title 0").get_by_role("button").click()
    wait_until_saved(page)
    assert team_server.read_markers(video_id)[0] == (0, "Title 0")


def test_titles_are_offered_and_none_is_saved_until_it_is_chosen(start_editing, team_server, video_id):
    slides = [Slide(0, 31, "Welcome", ""), Slide(31, 40, "Example", ""), Slide(40, 60, "<i>Yeast</i>", "")]
    page = start_editing(30)
    open_store(team_server.output).write_slides(video_id, slides)
    page.reload()
    expect(page.locator(".transcript .slide .text")).to_have_text(["Welcome", "Example", "<i>Yeast</i>"])

    delayed_routes = []
    page.route(re.compile("/api/titles"), lambda route: delayed_routes.append(route))
    with page.expect_request(re.compile("/api/titles")):
        press_keys(page, "t", "a", ".")
    expect(page.locator(".choices bdi")).to_have_text(["<i>Yeast</i>"])
    delayed_routes[0].fulfill(json={"titles": ["Late"]})
    expect(page.locator(".choices bdi")).to_have_text(["<i>Yeast</i>", "Late"])
    assert list_accessibility_violations(page) == []
    assert team_server.read_edit(video_id).revision == 0
    press_keys(page, "ArrowDown", "Enter")
    wait_until_saved(page)
    assert team_server.read_markers(video_id)[1] == (30, "<i>Yeast</i>")


def test_prerequisites_and_flags_follow_edits_and_approval_warns_of_a_missing_title(start_editing):
    chapter_fields = {
        1: {"builds_on": [Link(0, 0.9)], "chance_support": 0.1, "review_flags": ["fallback_title"]},
        3: {"prerequisites": [2], "summary": "<img src=x>"},
    }
    page = start_editing(45, chapter_fields=chapter_fields)
    expect(page.locator(".links button")).to_have_text(["3. Three"])
    rename_chapter(page, "", key="s")
    expect(page.locator(".links button")).to_have_text(["4. Three"])
    expect(page.locator(".chapters .problem.warning")).to_contain_text(["phrase from the transcript"])
    assert page.locator("main img").count() == 1  # The player's hidden thumbnail.

    press_keys(page, "k")
    rename_chapter(page, "Better")
    expect(page.locator(".chapters .problem.warning")).to_have_count(0)
    press_keys(page, "a")
    expect(page.get_by_role("dialog")).to_contain_text("“Chapter 3”")
    rename_chapter(page, "Named", key="Enter")
    press_keys(page, "j", "m", "a")
    wait_until_saved(page)
    expect(page.locator(".links button")).to_have_text(["3. Named"])
    expect(page.locator(".lecture-state")).to_have_text("Approved")


def test_on_a_phone_touches_edit_nothing_and_the_commands_stay_in_view(start_editing):
    page = start_editing(context_options=PHONE, **VIDEO_COLUMNS)
    box = page.locator(".span").nth(1).bounding_box()
    right, y = box["x"] + box["width"], box["y"] + box["height"] / 2
    page.touchscreen.tap(right - 4, y)
    expect_current_chapter(page, 2)
    session = page.context.new_cdp_session(page)
    for event_type, points in [("touchStart", [(right, y)]), ("touchMove", [(right + 40, y - 20)]), ("touchEnd", [])]:
        touch_points = [{"x": point_x, "y": point_y} for point_x, point_y in points]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    expect(page.locator(".save-state")).to_be_empty()
    assert list_accessibility_violations(page) == []

    page.route(re.compile("/api/"), lambda route: route.abort())
    click_button(page, "Transcript")
    page.get_by_text("This is sentence 75.").tap()
    for name in ("Split here", "Help"):
        expect(page.get_by_role("button", name=name)).to_be_in_viewport()
    click_button(page, "Split here")
    page.keyboard.type("New\n")
    expect(page.locator(".notice.error")).to_be_in_viewport(ratio=1)
    assert read_titles(page) == ["One", "Two", "Three", "New", "Four"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_a_lecture_and_its_dialogs_pass_the_accessibility_audit(start_editing, color_scheme):
    chapter_fields = {1: {"review_flags": ["uncertain_start"], "prerequisites": [0], "confidence": 0.4, "summary": "S"}}
    columns = {"chapter_fields": chapter_fields, "warning": "A warning.", **VIDEO_COLUMNS}
    page = start_editing(30, {"color_scheme": color_scheme}, **columns)
    type_title(page, "Mine")
    wait_until_saved(page)
    assert list_accessibility_violations(page) == []
    for key, selector in [("h", ".revisions li"), ("?", "dialog dl")]:
        press_keys(page, key)
        page.wait_for_selector(selector)
        assert list_accessibility_violations(page) == []
        press_keys(page, "Escape")


def test_tab_and_enter_alone_can_split_a_chapter(start_editing, team_server, video_id):
    page = start_editing()

    def tab_to(locator):
        for _ in range(30):
            press_keys(page, "Tab")
            if locator.evaluate("element => element.contains(document.activeElement)"):
                return
        pytest.fail(f"Tab does not reach {locator}")

    tab_to(page.locator(".transcript"))
    press_keys(page, "ArrowDown", "ArrowDown", "Enter")
    tab_to(page.get_by_role("button", name="Split here"))
    rename_chapter(page, "New", key="Enter")
    assert team_server.read_markers(video_id) == sorted([*zip(STARTS, TITLES, strict=True), (10, "New")])
    expect(page).to_have_url(re.compile("&t=10$"))
