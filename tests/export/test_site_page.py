"""The exported site in Chromium: from file://, and over HTTP under a prefix."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from causalchapter.export.links import get_site_key
from causalchapter.export.site import index, search_index
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Unit
from causalchapter_jobs import export
from support.browser import launch_browser, list_accessibility_violations
from support.inputs import BREAD_VIDEO
from support.outputs import EXPORTED_TITLES, TITLES, commit_result, open_store

MARKUP = "</script><img src=x onerror=alert(1)> $title"
BREAD_UNITS = [
    Unit(1, 9, "Flour and water make a dough."),
    Unit(41, 50, "Yeast eats the sugar."),
    Unit(60.5, 70, "Its enzymes release carbon dioxide & ethanol <i>."),
    Unit(82, 90, "The oven sets the dough, and the dough stays a loaf."),
]
MULTILINGUAL_TEXT = "Die STRAßE der Stundensätze. ΟΔΟΣ, ｆｕｌｌ don't 月球的引力 がっこう 한국어 हिन्दी 𐐀𐐁 İstanbul"
BREAD_FRAGMENT = f"#lecture={get_site_key('biology/bread')}"


class QuietRequestHandler(SimpleHTTPRequestHandler):
    """Like some static hosts, it ignores range requests."""

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """Its pages of contents and its shards are tiny, so that there are several."""
    output = tmp_path_factory.mktemp("output")
    recording = {"source": str(BREAD_VIDEO.parent), "media": BREAD_VIDEO.name, "duration_s": 116, "language": "en"}
    titles = ["Mixing", "Fermentation", "Baking"]
    fields = {2: {"prerequisites": [1], "summary": "Heat finishes the bread."}}
    commit_result(output, "biology/bread", titles, [0, 40.5, 80], BREAD_UNITS, fields, course="biology", **recording)
    slides = [Slide(0, 45, "Ingredients", "Ingredients\nGluten"), Slide(45, 116, None, f"Saccharomyces\n{MARKUP}")]
    open_store(output).write_slides("biology/bread", slides)
    dual_recording = recording | {"slides": BREAD_VIDEO.name, "slides_offset_s": 10}
    commit_result(output, "biology/dual", ["Screen"], [0], [], course="biology", **dual_recording)
    commit_result(output, "markup/<b>", units=[Unit(1, 4, MARKUP), Unit(70, 75, MULTILINGUAL_TEXT)], course=MARKUP)
    for number in range(1, 13):
        units = [Unit(1, 4, "A vector is an arrow. " * number + "We go on. " * (12 - number))]
        commit_result(output, f"maths/lecture_{number}", ["Opening"], [0], units, course="maths")

    directory = tmp_path_factory.mktemp("host") / "any prefix"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "CONTENTS_PAGE_SIZE", 10)
        patch.setattr(search_index, "SHARD_POSTING_COUNT", 2)
        link_url = "https://video.example/{platform_id}?t={seconds}"
        assert export(output, directory, format="site", site_title=MARKUP, link_url=link_url).failed == {}
    return directory


@pytest.fixture(scope="module")
def site_urls(site_directory):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietRequestHandler, directory=site_directory.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "file": f"{site_directory.as_uri()}/index.html",
            "http": f"http://127.0.0.1:{server.server_port}/any%20prefix/",
        }
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def open_site(browser, site_urls):
    """A script error, a dialog, or a request for anything outside the site fails the test."""
    errors = []
    pages = []

    def open_site(fragment="", scheme="file", **options):
        allowed_prefixes = (site_urls[scheme].removesuffix("index.html"), "data:", "blob:")
        page = browser.new_page(**options)
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url))
        page.goto(site_urls[scheme] + fragment)
        pages.append(page)
        return page

    expect.set_options(timeout=20_000)
    yield open_site
    for page in pages:
        page.close()
    assert errors == []


def search_site(page, query):
    """Returns the titles of the results."""
    page.get_by_role("searchbox").fill(query)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(f"Search for “{query}”")
    return page.locator(".results h2").all_inner_texts()


def wait_for_video_time(page, time_s, selector="video"):
    condition = "([selector, timeS]) => Math.abs(document.querySelector(selector)?.currentTime - timeS - 1) <= 1.01"
    page.wait_for_function(condition, arg=[selector, time_s])


def activate_with_keyboard(page, locator):
    expect(locator).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
    pytest.fail(f"Tab does not reach {locator}")


@pytest.mark.parametrize("scheme", ["file", "http"])
def test_a_student_reaches_a_moment_and_its_prerequisite_by_keyboard_alone(open_site, scheme):
    page = open_site(scheme=scheme)
    activate_with_keyboard(page, page.get_by_role("link", name="Biology"))
    expect(page.get_by_role("heading", name="Biology", level=1)).to_be_focused()
    activate_with_keyboard(page, page.get_by_role("link", name="1:20 Baking"))
    wait_for_video_time(page, 80)
    assert page.url.endswith(f"{BREAD_FRAGMENT}&t=80")
    expect(page.locator(".slides [aria-current]")).to_contain_text("Saccharomyces")

    activate_with_keyboard(page, page.locator(".prerequisites").get_by_role("link", name="2. Fermentation"))
    page.wait_for_function("document.querySelector('video').currentTime > 41")
    expect(page.locator(".chapters [aria-current]")).to_contain_text("Fermentation")
    expect(page.locator(".transcript [aria-current]")).to_contain_text("Yeast")
    page.evaluate("document.querySelector('video').pause()")
    page.go_back()
    wait_for_video_time(page, 80)
    page.go_back()
    expect(page.locator("h1")).to_have_text("Biology")


def test_every_moment_has_a_url_and_the_player_has_captions(open_site):
    page = open_site(f"{BREAD_FRAGMENT}&t=40")
    expect(page.locator(".chapters [aria-current]")).to_contain_text("Fermentation")
    wait_for_video_time(page, 40.5)
    page.evaluate("document.querySelector('video').currentTime = 65.2")
    page.wait_for_url("**/*&t=65")
    page.reload()
    wait_for_video_time(page, 65)
    expect(page.get_by_role("link", name="video platform")).to_have_attribute("href", "https://video.example/1_x?t=65")
    script = "[...document.querySelector('video').textTracks[0].cues].map(cue => cue.getCueAsHTML().textContent)"
    assert page.evaluate(script) == [unit.text for unit in BREAD_UNITS]

    page.get_by_role("link", name="Next lecture").click()
    expect(page.locator("h1")).to_have_text("Dual")
    page.evaluate("location.hash += '&t=30'")
    wait_for_video_time(page, 20, ".screen")
    page.evaluate("location.hash = 'lecture=../../secret'")
    expect(page.locator("h1")).to_have_text("This lecture is not available")


@pytest.mark.parametrize("scheme", ["file", "http"])
def test_search_finds_titles_speech_slides_and_names_and_admits_when_nothing_matches(open_site, scheme):
    page = open_site(scheme=scheme)
    expected_titles = {
        "dough": ["Baking", "Mixing"],
        "FERMENT": ["Fermentation"],
        "ovens": ["Baking"],
        "saccharomyces": ["Fermentation"],
        "lecture 12": ["Opening"],
        "carbon, yeast!": ["Fermentation"],
    }
    assert {query: search_site(page, query) for query in expected_titles} == expected_titles
    assert page.locator(".passage mark").all_inner_texts() == ["Yeast"]
    assert page.locator(".results a").get_attribute("href") == f"{BREAD_FRAGMENT}&t=41&show=transcript"

    for query, explanation in {
        "the kubernetes": "contains “kubernetes”",
        "constructor": "contains “constructor”",
        "yeast oven": "no chapter has them all",
        "?!": "at least one word",
    }.items():
        assert search_site(page, query) == []
        expect(page.get_by_role("status")).to_contain_text(explanation)


@pytest.mark.parametrize(
    ("query", "pane_selector", "expected_text"),
    [("enzymes", ".transcript", "enzymes"), ("saccharomyces", ".slides", "Saccharomyces")],
)
def test_a_search_hit_opens_on_its_passage_on_a_phone(open_site, query, pane_selector, expected_text):
    page = open_site(f"#q={query}", viewport={"width": 360, "height": 640})
    page.locator(".results a").click()
    page.wait_for_function("document.querySelector('video')?.readyState")
    passage = page.locator(f"{pane_selector} [aria-current]")
    expect(passage).to_contain_text(expected_text)
    expect(passage).to_be_in_viewport(ratio=0.99)
    player_box = page.locator(".playback").bounding_box()
    assert passage.bounding_box()["y"] >= player_box["y"] + player_box["height"]


def test_the_page_and_the_index_split_every_script_alike(open_site):
    page = open_site()
    for query in (MULTILINGUAL_TEXT, "strasse stundensatz οδοσ FULL istanbul", "引力", "球", "がっ"):
        assert search_site(page, query) == [EXPORTED_TITLES[1]]
    assert page.locator(".passage mark").all_inner_texts() == ["が", "っ"]
    assert search_site(page, "力引") == []


def test_long_lists_have_pages_in_natural_order_and_results_can_be_filtered(open_site):
    page = open_site("#course=Maths")
    expect(page.locator("h2")).to_have_text([f"Lecture {number}" for number in range(1, 11)])
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("h2")).to_have_text(["Lecture 11", "Lecture 12"])

    assert len(search_site(page, "vector")) == 10
    expect(page.locator(".results li").first).to_contain_text("Lecture 12")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".results li")).to_contain_text(["Lecture 2", "Lecture 1"])
    page.get_by_role("combobox").focus()
    page.get_by_role("combobox").select_option("Biology")
    expect(page.get_by_role("status")).to_contain_text("No matches")
    expect(page.get_by_role("combobox")).to_be_focused()


def test_markup_stays_text(open_site):
    page = open_site()
    expect(page).to_have_title(f"Courses – {MARKUP}")
    expect(page.locator(".brand")).to_have_text(MARKUP)
    page.locator(".courses").get_by_role("link", name="onerror").click()
    expect(page.locator(".contents bdi")).to_have_text(EXPORTED_TITLES)
    page.get_by_role("link", name="<b>").click()
    expect(page.locator(".chapters bdi")).to_have_text(EXPORTED_TITLES)
    expect(page.locator(".transcript")).to_contain_text(MARKUP)
    assert TITLES[0] in search_site(page, MARKUP)
    assert page.locator("main :is(script, b, img:not(.thumbnail))").count() == 0


def test_a_file_that_fails_to_load_is_reported_and_can_be_retried(open_site):
    page = open_site(scheme="http")
    page.route("**/lectures/*", lambda route: route.abort(), times=1)
    page.route("**/*.mp4", lambda route: route.abort())
    page.evaluate(f"location.hash = '{BREAD_FRAGMENT}&t=82'")
    page.get_by_role("button", name="Reload").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be played")
    expect(page.locator(".transcript [aria-current]")).to_contain_text("oven")


@pytest.mark.parametrize(("width", "color_scheme"), [(1280, "light"), (320, "dark")])
def test_every_view_meets_wcag_and_fits_the_screen(open_site, width, color_scheme):
    page = open_site(viewport={"width": width, "height": 720}, color_scheme=color_scheme)
    selectors = {"#": ".courses", "#course=Biology": ".lectures", "#q=a": ".results", BREAD_FRAGMENT: ".lecture"}
    for fragment, selector in selectors.items():
        page.evaluate("fragment => location.hash = fragment", fragment)
        page.wait_for_selector(selector)
        assert list_accessibility_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    ("media", "recordings", "is_notice_expected"),
    [("missing.mp4", True, True), ("damaged.mp4", True, True), ("missing.mp4", False, False), (None, True, False)],
)
def test_a_notice_replaces_only_a_recording_that_could_not_be_published(
    browser, output, destination, tmp_path, media, recordings, is_notice_expected
):
    (tmp_path / "damaged.mp4").write_text("not a recording")
    commit_result(output, "c/a", source=str(tmp_path), media=media)
    export(output, destination, format="site", recordings=recordings)
    with browser.new_page() as page:
        page.goto(f"{destination.as_uri()}/index.html#lecture={get_site_key('c/a')}")
        expect(page.locator(".transcript")).to_be_visible()
        notice = page.get_by_text("The recording of this lecture is not available.")
        expect(notice).to_be_visible(visible=is_notice_expected)
