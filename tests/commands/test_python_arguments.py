"""What a caller in Python can pass, and reads in an error."""

import pytest

import proofglass
from proofglass import InputError
from tests.commands.test_every_command import folder, words  # noqa: F401


def test_a_text_is_read_as_on_the_command_line(words):  # noqa: F811
    _, _, model, data, *_ = words("gam explain")
    run = proofglass.gam.explain(model, data, rows="0-3", time_limit="1.5")
    assert (run.settings["rows"], run.settings["time_limit"]) == ([0, 1, 2, 3], 1.5)
    with pytest.raises(InputError, match="`time_limit`"):
        proofglass.gam.explain(model, data, time_limit="soon")


@pytest.mark.parametrize(
    ("mend", "shown"),
    [
        ('Pass --read sheet="Q1 2024"', 'proofglass.reading(sheet="Q1 2024")'),
        ("Pass --read decimal=,", 'proofglass.reading(decimal=",")'),
        ("Check --read decimal", "proofglass.reading(decimal=...)"),
    ],
)
def test_a_hint_is_spelled_for_python(mend, shown):
    assert f"`{shown}`" in str(InputError("file", "", "it is unclear", mend))
