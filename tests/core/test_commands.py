"""What follows from declaring a function as a command."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest

from proofglass import InputError, Proved
from proofglass.core.commands import command, refuse_given
from proofglass.core.errors import naming_flags
from proofglass.core.findings import Findings
from proofglass.core.invoking import Invocation
from proofglass.core.options import Argument, Force, Group, Option, Out, Seed
from proofglass.core.types import File
from proofglass.core.work import begin


@dataclass(frozen=True)
class Spending:
    calls: Annotated[int | None, Option("Calls.", flag="--max-calls", least=0, stored="limit")] = None


@dataclass(frozen=True)
class Effort:
    rounds: Annotated[int, Option("Rounds.", least=1, most=9)] = 3
    key: Annotated[str, Option("A key.", stored=False)] = ""
    spending: Annotated[Spending, Group()] = Spending()


USUAL = Effort()


@command("example try", claims="done")
def attempt(
    file: Annotated[File | None, Argument("A file.")] = None,
    *,
    kinds: Annotated[Sequence[Literal["a", "b"]], Option("Kinds.", flag="--kind")] = ("a",),
    names: Annotated[Sequence[str], Option("Names.")] = (),
    shares: Annotated[Mapping[str, float] | None, Option("Shares.")] = None,
    loud: Annotated[bool, Option("Loud.")] = True,
    effort: Annotated[Effort, Group()] = USUAL,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":  # noqa: F821
    if not loud:
        refuse_given("with --no-loud", "kinds", "rounds")
    with begin({"file": file}) as work:
        return work.store(
            Findings(title="A try", claims=[Proved(id="done", text="Done.", certificate="none")])
        )


def test_the_settings_are_the_declared_options_without_files_and_keys():
    run = attempt(__file__, kinds=["b"], effort=Effort(rounds=5, key="hush"), max_calls=7)
    assert (run.method, run.task) == ("example", "try")
    assert run.settings == {
        "kinds": ["b"],
        "names": [],
        "shares": None,
        "loud": True,
        "effort": {"rounds": 5},
        "max_calls": 7,
    }


def test_a_groups_options_are_keywords_too():
    assert (
        attempt(rounds=4).settings
        == attempt(effort=Effort(rounds=4)).settings
        != attempt(effort=None).settings
    )
    assert inspect.signature(attempt).parameters["rounds"].default == 3


def test_text_is_read_by_the_declared_type():
    texts = {
        "file": ["x.csv"],
        "kinds": ["a,b"],
        "names": ["No, never", "c"],
        "shares": ["p=0.5"],
        "rounds": ["2"],
    }
    assert Invocation(attempt.command, texts).values() == {
        "file": Path("x.csv"),
        "kinds": ["a", "b"],
        "names": ["No, never", "c"],
        "shares": {"p": 0.5},
        "rounds": 2,
    }
    with pytest.raises(InputError, match="not a whole number"):
        Invocation(attempt.command, {"rounds": ["2.5"]}).values()


@pytest.mark.parametrize(
    ("given", "in_python", "on_the_command_line"),
    [
        ({"kinds": ["c"]}, '`kinds`: "c" is not known', '--kind: "c" is not known'),
        ({"rounds": 10}, "`rounds`: 10 is out of range", "--rounds: 10 is out of range"),
        ({"effort": Effort(spending=Spending(float("nan")))}, "`max_calls`: nan", "--max-calls: nan"),
        ({"loud": False, "rounds": 2}, "`rounds`: it has no effect with `loud=False`", "with --no-loud"),
    ],
)
def test_an_error_names_the_argument_or_the_flag(given, in_python, on_the_command_line, tmp_path):
    with pytest.raises(InputError) as caught:
        attempt(**given, out=tmp_path / "run")
    assert in_python in str(caught.value)
    with naming_flags():
        assert on_the_command_line in str(caught.value)
    assert not (tmp_path / "run").exists()


def test_a_users_own_text_is_never_taken_for_a_flag():
    error = InputError(
        "data/--rows.csv", "", '"--seed" is not a number', "Run `proofglass verify --input a=b`"
    )
    assert str(error) == 'data/--rows.csv: "--seed" is not a number. Run `proofglass verify --input a=b`.'
