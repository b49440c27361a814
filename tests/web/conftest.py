import os

import pytest
from playwright.sync_api import expect
from web.page_rig import CHROMIUM, chromium, serving

expect.set_options(timeout=60_000)


# Not for the whole session: while Playwright is open, no other test on this thread can run an event loop.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on PATH.")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, the content security policy is never tried, and nothing else is loaded."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        tab, faults = context.new_page(), []
        tab.set_default_timeout(60_000)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
        yield tab
        assert faults == []


@pytest.fixture
def serve(stage):
    """Starts a server over the stage's journal, and returns its address."""

    def start(**settings):
        return stage.stack.enter_context(serving(stage.home, workspace=stage.workspace, **settings)).access.url

    return start
