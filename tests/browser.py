"""Open a page in a real browser and record what it asks for and complains of.

with open_page(tmp_path / "report.html") as tab:
    tab.page.get_by_role("button", name="Next").click()
assert tab.requests == [] and tab.errors == []
"""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@dataclass
class Tab:
    page: Any
    requests: list[str] = field(default_factory=list)
    """Every address asked for, apart from the page's own and `data:` ones."""
    errors: list[str] = field(default_factory=list)
    """Console errors, which include breaches of the page's policy, and uncaught exceptions."""


@contextmanager
def chromium():
    """Start the Chromium on PATH, or skip the test. Share one among tests to save a second each."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("chromium is not on PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=OFFLINE) as browser,
    ):
        yield browser


@contextmanager
def open_page(target, *, browser=None, width=1200, dark=False):
    """Open a file (a `Path`) or an address, and yield its `Tab`."""
    if browser is None:
        with chromium() as own, open_page(target, browser=own, width=width, dark=dark) as tab:
            yield tab
        return
    url = target.resolve().as_uri() if isinstance(target, Path) else target
    viewport = {"width": width, "height": 900}
    with browser.new_context(viewport=viewport, color_scheme="dark" if dark else "light") as context:
        tab = Tab(context.new_page())

        def on_request(request):
            if request.url != url and not request.url.startswith("data:"):
                tab.requests.append(request.url)

        def on_console(message):
            if message.type == "error":
                tab.errors.append(message.text)

        tab.page.on("request", on_request)
        tab.page.on("console", on_console)
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.page.goto(url)
        yield tab
