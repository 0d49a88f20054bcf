"""A plugin with which a second run leaves out slow tests that passed in the first: -p tests.once

Only the tests below are left out, since installing the extras changes nothing in them.
"""

from pathlib import Path

SAME_WITH_EXTRAS = ("tests/gam/", "tests/raters/", "tests/labelling/", "tests/commands/test_tampering.py")
DRAWS_ON_XGBOOST = "tests/gam/test_random_sources.py"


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
        same = [
            name
            for name in names
            if name.startswith(SAME_WITH_EXTRAS) and not name.startswith(DRAWS_ON_XGBOOST)
        ]
        path.write_text("\n".join(same))
