"""The claim ids that each command can make, so that a slip in a plan is caught before any work.

A star stands for a part that comes from the user's data. Every run that the tests make is held to this list.
"""

from fnmatch import fnmatchcase

from proofglass import registry

CLAIMS = {
    "diff": "changes significant setup claim/* rows/*",
} | {name: " ".join(command.claims) for name, command in registry.commands().items() if command.claims}


def can_claim(command: str, id: str) -> bool:
    """Whether the command can make a claim with this id, which may have stars of its own."""
    starred = "*" in id
    return any(
        fnmatchcase(id, known) or (starred and fnmatchcase(known, id)) for known in CLAIMS[command].split()
    )
