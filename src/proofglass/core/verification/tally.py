"""What a verification has found."""

from collections.abc import Iterable
from dataclasses import dataclass

from proofglass.core.errors import some
from proofglass.core.record import build
from proofglass.core.run import Run

_MOST_FAILURES = 50
_MOST_REWORDED = 5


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
    """What is taken on trust, or held only by its hash."""

    @property
    def ok(self) -> bool:
        """Whether everything was re-checked and nothing failed."""
        return not self.failures and not self.unchecked

    def __bool__(self) -> bool:
        return self.ok


class Tally:
    """A verification in the making. A claim stays pending until it is compared or skipped."""

    def __init__(self, run: Run) -> None:
        self.is_ours = run._record.build == build()
        """Whether this very source made the run, and so must give the same words."""
        self.pending = {claim.id: claim for claim in run.claims}
        self.skipped_claims: set[str] = set()
        self.skipped_tables: set[str] = set()
        self.checked: list[str] = []
        self.replayed: list[str] = []
        self.failures: list[str] = []
        self.unchecked: list[str] = []
        self.reworded: list[str] = []
        self.held: list[str] = []
        self.notes: list[str] = []

    def skip(self, why: str, claims: Iterable[str] = (), tables: Iterable[str] = ()) -> None:
        claims = list(claims)
        self.skipped_claims.update(claims)
        self.skipped_tables.update(tables)
        stored = [id for id in claims if self.pending.pop(id, None)]
        self.unchecked.append(f"{why} Not re-checked: {some(stored)}." if stored else why)

    def worded_otherwise(self, difference: str) -> None:
        (self.failures if self.is_ours else self.reworded).append(difference)

    def result(self) -> Verification:
        failures, notes = list(dict.fromkeys(self.failures)), list(self.notes)
        if len(failures) > _MOST_FAILURES:
            failures[_MOST_FAILURES:] = [f"And {len(failures) - _MOST_FAILURES} more failures."]
        if not self.is_ours:
            notes.append(
                "Another release worded this run. Its page, and the wording on it, is held only by its hash."
            )
        if self.held:
            notes.append(
                f"No claim rests on these files, which are held only by their hashes: {some(self.held)}."
            )
        return Verification(
            checked=tuple(self.checked),
            replayed=tuple(self.replayed),
            failures=tuple(failures),
            unchecked=tuple(dict.fromkeys(self.unchecked)),
            notes=(*notes, *self.reworded[:_MOST_REWORDED]),
        )
