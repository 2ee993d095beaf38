import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report.browser.pages import WEEK


# Not for the session: Playwright keeps an event loop running, which other tests would find in their way.
@pytest.fixture(scope="package")
def chromium():
    """The system's, or else Playwright's own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="package")
def shared_tab(chromium):
    """Most tests take turns in one tab, since a new one costs more than a test."""
    return chromium.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()


@pytest.fixture
def visit(chromium, shared_tab, tmp_path):
    """Opens a page from a file, and fails the test for any console error or request that it makes.

    With options for the browser's context, it gets a context of its own.
    """
    troubles, tabs = [], []
    listeners = {
        "console": lambda message: troubles.append(message.text),
        "pageerror": lambda error: troubles.append(str(error)),
        "request": lambda request: request.url.startswith(tmp_path.as_uri()) or troubles.append(request.url),
    }

    def call(html=WEEK, fragment="", width=1280, folder="", **options):
        # A file of its own for each visit, so that the browser loads it afresh.
        file = tmp_path / folder / f"index-{len(tabs)}.html"
        file.parent.mkdir(exist_ok=True)
        file.write_text(html, encoding="utf-8")
        tab = chromium.new_context(**options).new_page() if options else shared_tab
        if tab not in tabs:
            for event, listener in listeners.items():
                tab.on(event, listener)
        tabs.append(tab)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(file.as_uri() + fragment)
        return tab

    yield call
    for tab in set(tabs):
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
        if tab is not shared_tab:
            tab.context.close()
    assert troubles == []
