"""A browser, and a server in this process. The screenshot script uses these too."""

import shutil
from contextlib import contextmanager
from threading import Thread

from playwright.sync_api import sync_playwright

from fibona.agent.settings import checked
from fibona.ui.web.api import Api, Setup
from fibona.ui.web.server import Server

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def serving(home, **settings):
    """The server, whose new and resumed runs both take these settings."""
    settings, model = checked({**settings, "journal": home}), settings.get("model")
    with Api(Setup(settings, settings, getattr(model, "name", model))) as api, Server(api) as server:
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
