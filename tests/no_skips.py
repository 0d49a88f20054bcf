"""A plugin that fails every skip that .ci/skips.toml does not list: python -m pytest -p tests.no_skips"""

import tomllib
from pathlib import Path

import pytest

ALLOWED = tomllib.loads((Path(__file__).parents[1] / ".ci/skips.toml").read_text())


def fail_if_unlisted(report):
    if report.skipped:
        message = report.longrepr[2].removeprefix("Skipped: ")
        if message not in ALLOWED:
            report.outcome, report.longrepr = "failed", f"A skip that .ci/skips.toml does not list: {message}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_unlisted((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_unlisted((yield))
