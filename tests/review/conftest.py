import pytest

from causalchapter.store.header import OutputHeader
from causalchapter_jobs import review
from support.browser import launch_browser
from support.outputs import open_store
from support.review import TeamServer


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def team_server(tmp_path_factory):
    output = tmp_path_factory.mktemp("output")
    open_store(output).write_header(OutputHeader("chapter"))
    with review(output, host="127.0.0.1", port=0) as operator_link:
        yield TeamServer(output, operator_link)


@pytest.fixture
def open_tab(browser):
    """Each tab has its own cookies. A script error, or a request to another host, fails the test."""
    errors = []
    contexts = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            errors.append(request.url)

    def open_tab(url, **context_options):
        context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | context_options)
        contexts.append(context)
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", check_request)
        page = context.new_page()
        page.goto(url)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture(autouse=True)
def isolate_user_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("causalchapter.search.database.user_cache_path", lambda name: tmp_path / "cache")
