"""What a checker works with, and the checks of files that come before and after it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from proofglass.core.agreement import TOLERANCE
from proofglass.core.claims import Claim
from proofglass.core.errors import (
    InputError,
    MissingExtraError,
    naming_flags,
    ran_out_of_memory,
    some,
    suggest,
)
from proofglass.core.files import sha256
from proofglass.core.findings import Findings
from proofglass.core.hints import noting, reading
from proofglass.core.inputs import locate, locate_named
from proofglass.core.progress import heartbeat
from proofglass.core.record import EDITION, REPORT, RESULT, STEPS
from proofglass.core.run import Run, load
from proofglass.core.verification.comparing import Matching, is_among
from proofglass.core.verification.page import check_page
from proofglass.core.verification.tally import Tally, Verification


class Unavailable(Exception):
    """Something that the checker needs is not on this machine, so the rest stays unchecked."""


class Refuted(Exception):
    """The evidence is wrong in a way that ends the check."""


class Verifier:
    """Collects the findings of a checker. A claim that the checker never recomputed does not pass."""

    def __init__(self, run: Run, moved: Mapping[str, str | PathLike[str]]) -> None:
        for name in moved.keys() - run.inputs.keys():
            step, is_in_step, _ = name.partition("/")
            if not (is_in_step and (run.folder / STEPS / step).is_dir()):
                steps = sorted(run.folder.glob(f"{STEPS}/*/{RESULT}"))
                known = [f"{path.parent.name}/{own}" for path in steps for own in load(path.parent).inputs]
                # Two steps may have an input of this name, so the nearest alone could mislead.
                mend = suggest("", known) if known else suggest(name, run.inputs)
                raise InputError("--input", "", f'the run has no input "{name}"', mend)
        self._run = run
        self._moved = moved
        self._paths: dict[str, Path] = {}
        self._unopened = {name for name, given in run.inputs.items() if given.kind == "named"}
        self._tally = Tally(run)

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

    def moved_in(self, step: str) -> dict[str, str | PathLike[str]]:
        """Return where the inputs of one step of a dossier are now. They are given as STEP/NAME."""
        own = (name for name in self._moved if name.startswith(f"{step}/"))
        return {name.partition("/")[2]: self._moved[name] for name in own}

    def reference(self, name: str) -> str:
        """Return an input that may be a name, such as a model's. The caller compares its recorded hash."""
        record = self._run.inputs[name]
        self._unopened.discard(name)
        if record.kind != "named":
            return str(self.input(name))
        return str(self._moved.get(name) or locate_named(record, self._run.folder, self._run._record.origin))

    def require(self, condition: object, failure: str) -> bool:
        """Record a failure unless the condition holds, and return whether it did."""
        if not condition:
            self._tally.failures.append(failure)
        return bool(condition)

    def skip(self, why: str, claims: Iterable[str] = (), tables: Iterable[str] = ()) -> None:
        """Say what could not be re-checked, and leave it out of `compare`. The verification is then incomplete."""
        self._tally.skip(why, claims, tables)

    def note(self, text: str) -> None:
        """Tell the reader of something that no evidence can bear out."""
        self._tally.notes.append(text)

    def hold(self, patterns: str) -> None:
        """Name the files on which no claim rests, with stars and spaces. Any other must be opened by the checker."""
        self._tally.held += [name for name in self._run.files if is_among(name, patterns)]

    @contextmanager
    def excusing(self, why: str) -> Iterator[None]:
        """If anything in this block fails, list the whole run as not re-checked instead.

        It is for an older run whose inputs are of a kind that is now read otherwise.
        """
        earlier = self._tally
        self._tally = Tally(self._run)
        try:
            yield
            if self._tally.failures:
                self._tally = Tally(self._run)
                self.skip(why, list(self._tally.pending))
        finally:
            self._tally.failures += earlier.failures
            self._tally.unchecked += earlier.unchecked

    def compare(
        self,
        findings: Findings,
        *,
        independent: str | Collection[str] = "",
        corrected: str = "",
        tolerance: float = TOLERANCE,
        rounding: Mapping[str, float] | None = None,
    ) -> None:
        """Hold the run against the findings that its evidence gives.

        Facts must agree. Wording must too, unless another release worded the run.

        independent: the ids, listed or as one text with stars and spaces, of the claims whose evidence the
            checker made or tested without the method's own code.
        corrected: likewise the ids, and the columns as TABLE.COLUMN, whose method has been corrected since the
            first edition. Where an older run differs in those, they are listed as not re-checked. So is a claim
            that differs only in its interval and in `how` that is made, or that keeps its value and is now unknown.
        rounding: by table, a bound on the absolute error of its numbers, where their scale is the user's.
        """
        since = corrected if self.older else None
        Matching(self._run, self._tally, findings, independent, since, tolerance, rounding or {}).carry_out()

    def compare_claims(self, claims: Sequence[Claim]) -> None:
        """Hold these claims alone, made independently, where the rest of the findings cannot be made."""
        Matching(self._run, self._tally, Findings(title="", claims=claims), "*", None, TOLERANCE, {}).claims()

    def _check_files(self, absent: Collection[str]) -> None:
        run = self._run
        self.require(len(self._tally.pending) == len(run.claims), "Two claims share one id.")
        for name, digest in run.files.items():
            if (run.folder / name).is_file():
                self.require(
                    sha256(run.folder / name) == digest, f"File {name} has changed: its hash differs."
                )
            elif name in absent:
                self.skip("Some of the run's own files were left out of the packed file.")
            elif name != REPORT:
                self._tally.failures.append(f"File {name} is missing.")
        for name, record in run.inputs.items():
            if record.kind != "named":
                self._guarded(self.input, name)
        self._tally.unchecked += [f"The run is incomplete: {missing}" for missing in run.incomplete]

    def _check_leftovers(self, notes: Iterable[tuple[Path, str]]) -> None:
        """No file may go unread, and what reading the inputs skipped must be among the warnings."""
        run = self._run
        # A library reads a folder, such as an adapter's, as a whole.
        folders = {Path(name).parent for name in run._opened} - {Path(), Path("tables")}
        read: list[str | Path] = [
            *folders,
            *(record.path for record in run.inputs.values() if record.kind == "embedded"),
        ]
        unread = run.files.keys() - {*run._opened, *self._tally.held, REPORT}
        unread = {name for name in unread if not any(map(Path(name).is_relative_to, read))}
        if unread := {name for name in unread if (run.folder / name).stat().st_size}:
            self.skip(f"Nothing in the evidence supports these files: {some(sorted(unread))}.")
        remarks = [*run._record.notes, run._record.about]
        for path, note in notes:
            remarks = [text for text in remarks if text not in (note, f"{path.name}: {note}")]
            if path in self._paths.values():
                self.require(
                    any(note in text for text in run.warnings), f"The run lacks this warning: {note}"
                )
        remarks += [f'the input "{name}" is {run.inputs[name].path}.' for name in sorted(self._unopened)]
        for text in filter(None, remarks):
            self.note(f"This is taken on trust: {text}")

    def _guarded(self, step: Callable[..., object], *arguments: object) -> bool:
        """Run one step of the check, and return whether it reached its end."""
        try:
            step(*arguments)
        except (Unavailable, MissingExtraError) as error:
            self._tally.unchecked.append(str(error))
        except Refuted as error:
            self._tally.failures.append(str(error))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if ran_out_of_memory(error):
                raise
            if not isinstance(error, InputError):
                # Altered evidence can break a checker anywhere, and must never pass for that.
                cause = f"{type(error).__name__}: {error}"
                self._tally.failures.append(f"The evidence is malformed, or a library has failed ({cause}).")
            elif self.older and Path(error.args[0]) in self._paths.values():
                self._tally.unchecked.append(
                    f"An earlier release accepted an input that is now refused. {error}"
                )
            else:
                self._tally.failures.append(str(error))
        else:
            return True
        return False


Checker = Callable[[Run, Verifier], None]


def verify_with(
    run: Run, checker: Checker, moved: Mapping[str, str | PathLike[str]], absent: Collection[str] = ()
) -> Verification:
    """Check a run's hashes, let the method's checker make its findings again, and then check what is left.

    `absent` are the files that were left out on purpose.
    """
    verifier = Verifier(run, moved)
    with reading(**run._record.reading), naming_flags(), noting() as notes, heartbeat():
        verifier._check_files(absent)
        reached_the_end = verifier._guarded(checker, run, verifier)
        tally = verifier._tally
        if tally.pending and reached_the_end:
            tally.failures.append(f"Nothing in the evidence supports: {some(list(tally.pending))}.")
        elif tally.pending:
            tally.unchecked.append(f"Not re-checked: {some(list(tally.pending))}.")
        if tally.is_ours and not tally.unchecked and not tally.failures:
            verifier._check_leftovers(notes)
        if not tally.failures:
            verifier._guarded(check_page, run, tally)
    return tally.result()
