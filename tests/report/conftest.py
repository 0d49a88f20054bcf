from contextlib import ExitStack

import pytest

from tests.browser import chromium, open_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML in the browser. Every page opened must end the test with no request and no error."""
    tabs = []
    with ExitStack() as stack:

        def open_html(html, **options):
            path = tmp_path / f"{len(tabs)}.html"
            path.write_text(html, encoding="utf-8")
            tabs.append(stack.enter_context(open_page(path, browser=browser, **options)))
            return tabs[-1].page

        yield open_html
    assert [(tab.requests, tab.errors) for tab in tabs] == [([], [])] * len(tabs)
