"""What a command found, in the form that both the run and its checker use."""

from dataclasses import dataclass, field
from typing import Any

from proofglass.core.blocks import Section
from proofglass.core.claims import Claim
from proofglass.core.run import Run
from proofglass.core.work import Work


@dataclass(frozen=True)
class Findings:
    title: str
    claims: list[Claim]
    tables: dict[str, dict[str, Any]]
    sections: list[Section]
    warnings: list[str] = field(default_factory=list)

    def store(self, work: Work) -> Run:
        return work.finish(
            self.title, self.claims, tables=self.tables, sections=self.sections, warnings=self.warnings
        )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
