"""The manual names only options that exist, and gives their true defaults."""

import re
from collections import defaultdict

import pytest
import typer.main

from proofglass.cli import app
from tests.manual.test_pages import PAGES

OF_OTHER_PROGRAMS = {"--help", "--log-dir"}
PROSE = [page for page in PAGES if page.stem not in ("architecture", "benchmarks", "reference")]


@pytest.fixture(scope="module")
def helps():
    """The help of each flag, in all the commands that have it."""
    found, commands = defaultdict(str), [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        for parameter in command.params:
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                found[flag] += f" {parameter.help}".replace(",", "")
    return found


@pytest.mark.parametrize("page", PROSE, ids=lambda page: page.name)
def test_every_option_exists_and_has_the_default_that_follows_it(page, helps):
    text = page.read_text()
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text)) - OF_OTHER_PROGRAMS - set(helps) == set()
    for flag, stated in re.findall(r"`(--[\w-]+)` \((\d[\d,.]*)(?: s)?\)", text):
        defaults = re.findall(r"Default: (\d+(?:\.\d+)?)", helps[flag])
        assert float(stated.replace(",", "")) in map(float, defaults), flag
