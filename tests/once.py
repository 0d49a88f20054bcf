"""A plugin with which a second run leaves out the tests that passed in the first: -p tests.once

A test that needs an extra is skipped in the first run. Those below pass without one, and check more with it.
"""

from pathlib import Path

MORE_WITH_EXTRAS = (
    "pytorch",
    "tests/compatibility/test_promises.py",
    "tests/compatibility/test_packaging.py::test_help",
    "tests/gam/test_random_sources.py",
    "tests/manual/",
    "tests/test_architecture.py",
)


def pytest_addoption(parser):
    parser.addoption("--list-passed", type=Path, help="write the tests that need not run again")
    parser.addoption("--skip-passed", type=Path, help="leave out the tests of such a list")


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("skip_passed"):
        passed = set(path.read_text().splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if not hasattr(config, "workerinput") and (path := config.getoption("list_passed")):
        names = [report.nodeid for report in terminalreporter.stats.get("passed", [])]
        same = [name for name in names if not any(part in name for part in MORE_WITH_EXTRAS)]
        path.write_text("\n".join(same))
