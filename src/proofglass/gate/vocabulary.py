"""The claim ids that each command can make, so that a slip in a plan is caught before any work.

A star stands for a part that comes from the user's data. Every run that the tests make is held to this list.
"""

from fnmatch import fnmatchcase

from proofglass import registry


def _under(prefix: str, names: str, suffixes: tuple[str, ...] = ("",)) -> str:
    return "".join(f" {prefix}/{name}{suffix}" for name in names.split() for suffix in suffixes)


_MEASURES = (
    "alive_rate explained_variance sparsity loss_recovered absorption full_absorption sparse_probing sparse_probing_2"
    " sparse_probing_5 tpp scr auto_interp token_interp ravel_causality ravel_isolation"
)

CLAIMS = {
    "features compare": "tokens */verdict overlap/* */recovered"
    + _under("*", _MEASURES, ("", "/difference")),
    "features train": "tokens" + _under("*", "alive_rate explained_variance sparsity"),
    "features browse": "tokens */shown",
    "features steer": "changed steered/*",
    "diff": "changes significant setup claim/* rows/*",
} | {name: " ".join(command.claims) for name, command in registry.commands().items() if command.claims}


def can_claim(command: str, id: str) -> bool:
    """Whether the command can make a claim with this id, which may have stars of its own."""
    starred = "*" in id
    return any(
        fnmatchcase(id, known) or (starred and fnmatchcase(known, id)) for known in CLAIMS[command].split()
    )
