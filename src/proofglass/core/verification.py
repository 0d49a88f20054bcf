"""Re-checking a run. A method's checker recomputes each claim and hands it to a `Verifier`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from os import PathLike
from pathlib import Path

import pyarrow as pa

from proofglass.core.agreement import TOLERANCE, agree
from proofglass.core.claims import Claim
from proofglass.core.errors import (
    InputError,
    MissingExtraError,
    naming_flags,
    ran_out_of_memory,
    shown,
    some,
    suggest,
)
from proofglass.core.files import sha256
from proofglass.core.findings import FACTS, Findings, as_arrow
from proofglass.core.inputs import ABOUT_THE_DATA, locate
from proofglass.core.record import EDITION, REPORT, build
from proofglass.core.run import Run
from proofglass.core.tables import reading

_MOST_FAILURES = 50
_MOST_NOTES = 5
_CORRECTED = "The method has been corrected since this run."


@dataclass(frozen=True, kw_only=True)
class Verification:
    """What `verify` found."""

    checked: tuple[str, ...]
    """Ids of the claims that were recomputed and agree."""
    replayed: tuple[str, ...] = ()
    """Those of them whose evidence the method's own code made again. That finds tampering, and never a bug."""
    failures: tuple[str, ...]
    unchecked: tuple[str, ...]
    """What could not be re-checked, and why."""
    notes: tuple[str, ...] = ()
    """What is held only by its hash, because another release worded it."""

    @property
    def ok(self) -> bool:
        """Whether everything was re-checked and nothing failed."""
        return not self.failures and not self.unchecked

    def __bool__(self) -> bool:
        return self.ok


class Unavailable(Exception):
    """Something that the checker needs is not on this machine, so the rest stays unchecked."""


class Refuted(Exception):
    """The evidence is wrong in a way that ends the check."""


class Verifier:
    """Collects the findings of a checker. A claim that the checker never recomputed does not pass."""

    def __init__(self, run: Run, moved: Mapping[str, str | PathLike[str]]) -> None:
        for name in moved.keys() - run.inputs.keys():
            raise InputError("--input", "", f'the run has no input "{name}"', suggest(name, run.inputs))
        self._run = run
        self._moved = moved
        self._paths: dict[str, Path] = {}
        self._pending = {claim.id: claim for claim in run.claims}
        self._checked: list[str] = []
        self._replayed: list[str] = []
        self._failures: list[str] = []
        self._unchecked: list[str] = []
        self._skipped_claims: set[str] = set()
        self._skipped_tables: set[str] = set()
        self._reworded: list[str] = []
        self._corrected = ""
        self._is_ours = run._record.build == build()

    @property
    def older(self) -> bool:
        """Whether an earlier edition made the run. What has been corrected since is skipped, not failed."""
        return self._run._record.edition < EDITION

    def input(self, name: str) -> Path:
        """Return where a file input is, after checking its hash."""
        if name not in self._paths:
            record = self._run.inputs[name]
            if name in self._moved:
                path: Path | None = Path(self._moved[name])
            else:
                path = locate(record, self._run.folder, self._run._record.origin)
            if path is None or not path.exists():
                where = path or record.path
                raise Unavailable(f'Input "{name}" is not at {where}. Pass --input {name}=PATH.')
            if sha256(path) != record.sha256:
                raise Refuted(f'Input "{name}" ({path}) is not what the run was made from: its hash differs.')
            self._paths[name] = path
        return self._paths[name]

    def reference(self, name: str) -> str:
        """Return an input that may be a name, such as a model's. The caller compares its recorded hash."""
        record = self._run.inputs[name]
        return str(self._moved.get(name, record.path) if record.kind == "named" else self.input(name))

    def require(self, condition: object, failure: str) -> bool:
        """Record a failure unless the condition holds, and return whether it did."""
        if not condition:
            self._failures.append(failure)
        return bool(condition)

    def skip(self, why: str, claims: Iterable[str] = (), tables: Iterable[str] = ()) -> None:
        """Say what could not be re-checked, and leave it out of `compare`. The verification is then incomplete."""
        claims = list(claims)
        self._skipped_claims.update(claims)
        self._skipped_tables.update(tables)
        skipped = [id for id in claims if self._pending.pop(id, None)]
        self._unchecked.append(f"{why} Not re-checked: {some(skipped)}." if skipped else why)

    @contextmanager
    def excusing(self, why: str) -> Iterator[None]:
        """If anything in this block fails, list the whole run as not re-checked instead.

        It is for an older run whose inputs are of a kind that is now read otherwise.
        """
        earlier = len(self._failures)
        yield
        if len(self._failures) > earlier:
            del self._failures[earlier:], self._checked[:], self._replayed[:], self._reworded[:]
            self._pending = {claim.id: claim for claim in self._run.claims}
            self.skip(why, list(self._pending))

    def compare(
        self,
        findings: Findings,
        *,
        independent: str = "",
        corrected: str = "",
        tolerance: float = TOLERANCE,
        rounding: Mapping[str, float] | None = None,
    ) -> None:
        """Hold the run against the findings that its evidence gives.

        Facts must agree. Wording must too, unless another release worded the run. `independent` has the ids, with
        stars and spaces, of the claims whose evidence the checker made or tested without the method's own code.
        `rounding` has, by table, a bound on the absolute error of its numbers, where their scale is the user's.

        `corrected` has the ids, and the columns as TABLE.COLUMN, whose method has been corrected since the first
        edition. Where an older run differs in those, they are listed as not re-checked. So is a claim that differs
        only in its interval and in `how` that is made, or that keeps its value and is now unknown.
        """
        if self.older:
            self._skip_corrected(findings, corrected, tolerance)
        for claim in findings.claims:
            if claim.id not in self._skipped_claims and self._claim_agrees(claim, tolerance):
                self._checked.append(claim.id)
                if not _is_among(claim.id, independent):
                    self._replayed.append(claim.id)
        for name in findings.tables.keys() - self._skipped_tables:
            self._compare_table(name, findings, tolerance, (rounding or {}).get(name))
        self.require(
            self._run.incomplete or not findings.incomplete, "The run says that it is complete, and is not."
        )
        for difference in self._other_wording(findings, tolerance):
            self._worded_otherwise(difference)

    def _skip_corrected(self, findings: Findings, corrected: str, tolerance: float) -> None:
        claims, changed = {claim.id: vars(claim) for claim in findings.claims}, []
        for id in [id for id in claims | self._pending if id not in self._skipped_claims]:
            ours, theirs = claims.get(id, {}), vars(self._pending[id]) if id in self._pending else {}
            differing = {key for key in FACTS if not agree(ours.get(key), theirs.get(key), tolerance)}
            has_new_interval = differing == {"interval"} and ours["how"] != theirs["how"]
            is_withdrawn = (
                ours.get("status") == "unknown" and "status" in differing and "value" not in differing
            )
            if has_new_interval or is_withdrawn or (differing and _is_among(id, corrected)):
                changed.append(id)
        self._corrected = corrected
        self._skipped_claims.update(changed)
        if stored := [id for id in changed if id in self._pending]:
            self.skip(_CORRECTED, stored)

    def _claim_agrees(self, claim: Claim, tolerance: float) -> bool:
        stored = self._pending.pop(claim.id, None)
        if stored is None:
            self._failures.append(f'Claim "{claim.id}" follows from the evidence, but is not in the run.')
            return False
        ours, theirs = vars(claim), vars(stored)
        for key in dict.fromkeys([*FACTS, *ours]):
            if not agree(
                ours.get(key), theirs.get(key), tolerance, rounded=key == "text" and tolerance > TOLERANCE
            ):
                said = f'Claim "{claim.id}" has {key} {theirs.get(key)!r}, but the evidence gives {ours.get(key)!r}.'
                if key in FACTS or self._is_ours:
                    self._failures.append(said)
                    return False
                self._reworded.append(f'Claim "{claim.id}" would now say: {claim.text}')
                break
        return True

    def _compare_table(self, name: str, findings: Findings, tolerance: float, rounding: float | None) -> None:
        if name not in self._run.table_names and not self._is_ours:
            self._reworded.append(f'A run now has the table "{name}" too.')
            return
        ours, theirs = as_arrow(findings.tables[name]), self._run.arrow(name)
        expected = [column for column in ours.column_names if self._is_ours or column in theirs.column_names]
        if not self.require(
            theirs.column_names == expected, f'Table "{name}" has other columns than it should.'
        ):
            return
        same = partial(agree, tolerance=tolerance, absolute=rounding)
        for column in expected:
            if not same(ours[column], theirs[column]):
                said = f'Table "{name}" {_first_difference(column, ours[column], theirs[column], same)}.'
                if f"{name}.{column}" in findings.prose:
                    self._worded_otherwise(said)
                elif _is_among(f"{name}.{column}", self._corrected):
                    self.skip(f'{_CORRECTED} Not re-checked: the table "{name}".')
                else:
                    self._failures.append(said)

    def _other_wording(self, findings: Findings, tolerance: float) -> Iterator[str]:
        run = self._run
        if run.title != findings.title:
            yield f"The title is {run.title!r}, but the evidence gives {findings.title!r}."
        for warning in findings.warnings:
            if warning not in run.warnings:
                yield f"The run lacks this warning: {warning}"
        sections = run.sections
        if len(sections) > len(findings.sections) and sections[-1].title == ABOUT_THE_DATA:
            sections = sections[:-1]
        # A figure is some sums further from the evidence than a table is.
        if not agree(findings.sections, sections, 10 * tolerance, rounded=tolerance > TOLERANCE):
            yield "The report's sections are not what the evidence gives."
        for name, text in findings.documents.items():
            if name not in run.files or run.path(name).read_bytes() != text.encode():
                yield f"{name} is not what the evidence gives."

    def _worded_otherwise(self, difference: str) -> None:
        (self._failures if self._is_ours else self._reworded).append(difference)

    def _notes(self) -> tuple[str, ...]:
        if self._is_ours:
            return ()
        held = (
            "Another release worded this run. Its wording, as its report shows it, is held only by its hash."
        )
        return (held, *self._reworded[:_MOST_NOTES])

    def _check_files(self) -> None:
        run = self._run
        self.require(len(self._pending) == len(run.claims), "Two claims share one id.")
        for name, digest in run.files.items():
            if (run.folder / name).is_file():
                self.require(
                    sha256(run.folder / name) == digest, f"File {name} has changed: its hash differs."
                )
            elif name != REPORT:
                self._failures.append(f"File {name} is missing.")
        for name, record in run.inputs.items():
            if record.kind != "named":
                self._guarded(self.input, name)
        self._unchecked += [f"The run is incomplete: {missing}" for missing in run.incomplete]

    def _guarded(self, step: Callable[..., object], *arguments: object) -> bool:
        """Run one step of the check, and return whether it reached its end."""
        try:
            step(*arguments)
        except (Unavailable, MissingExtraError) as error:
            self._unchecked.append(str(error))
        except Refuted as error:
            self._failures.append(str(error))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if ran_out_of_memory(error):
                raise
            if not isinstance(error, InputError):
                # Altered evidence can break a checker anywhere, and must never pass for that.
                self._failures.append(f"The evidence is malformed ({type(error).__name__}: {error}).")
            elif self.older and Path(error.args[0]) in self._paths.values():
                self._unchecked.append(f"An earlier release accepted an input that is now refused. {error}")
            else:
                self._failures.append(str(error))
        else:
            return True
        return False


def _first_difference(
    column: str, ours: pa.ChunkedArray, theirs: pa.ChunkedArray, same: Callable[[object, object], bool]
) -> str:
    for row, (right, stored) in enumerate(zip(ours, theirs, strict=False)):
        if not same(right.as_py(), stored.as_py()):
            return f'has {shown(stored)} in row {row} of "{column}", but the evidence gives {shown(right)}'
    return f"has {len(theirs):,} rows, but the evidence gives {len(ours):,}"


def _is_among(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


Checker = Callable[[Run, Verifier], None]


def verify_with(run: Run, checker: Checker, moved: Mapping[str, str | PathLike[str]]) -> Verification:
    """Check a run's hashes, then let the method's checker recompute its claims."""
    verifier = Verifier(run, moved)
    with reading(**run._record.reading), naming_flags():
        verifier._check_files()
        reached_the_end = verifier._guarded(checker, run, verifier)
    if pending := list(verifier._pending):
        if reached_the_end:
            verifier._failures.append(f"Nothing in the evidence supports: {some(pending)}.")
        else:
            verifier._unchecked.append(f"Not re-checked: {some(pending)}.")
    failures = list(dict.fromkeys(verifier._failures))
    if len(failures) > _MOST_FAILURES:
        failures[_MOST_FAILURES:] = [f"And {len(failures) - _MOST_FAILURES} more failures."]
    return Verification(
        checked=tuple(verifier._checked),
        replayed=tuple(verifier._replayed),
        failures=tuple(failures),
        unchecked=tuple(dict.fromkeys(verifier._unchecked)),
        notes=verifier._notes(),
    )
