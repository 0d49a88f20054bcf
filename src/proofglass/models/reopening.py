"""For checkers: load the model that a run names, and hold it to the hash that the run recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.core.verification import Refuted, Unavailable


@contextmanager
def reopening(**references: str) -> Iterator[None]:
    """Load inputs inside this block, given what `Verifier.reference` says of each.

    One that cannot be loaded leaves the run not re-checked. An error about anything else passes through.
    """
    try:
        yield
    except InputError as error:
        source = Path(error.args[0]).expanduser()
        for name, reference in references.items():
            if source.is_relative_to(Path(reference).expanduser()):
                raise Unavailable(f"{error} If the {name} has moved, pass --input {name}=PATH.") from error
        raise


def require_hash(name: str, found: str | None, recorded: str | None) -> None:
    """Refute the run unless the input of this name has the weights that it recorded."""
    if found != recorded:
        raise Refuted(f"The {name} is not the one that the run was made from: its hash differs.")
