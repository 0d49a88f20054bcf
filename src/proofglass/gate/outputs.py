"""The gate's results for a CI server, for a pull request and for the dossier."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from xml.etree import ElementTree

from proofglass.core import blocks
from proofglass.core.run import Run
from proofglass.gate.plan import Plan
from proofglass.gate.verdicts import Check

_COLUMNS = ("step", "claim", "outcome", "required", "found")


def documents(plan: Plan, verdict: str, checks: Sequence[Check]) -> dict[str, str]:
    return {"junit.xml": _junit(plan, checks), "summary.md": _markdown(plan, verdict, checks)}


def _plain(text: str) -> str:
    """XML 1.0 cannot hold control characters, and a table's cell cannot hold a line break."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", " ", text)


def _junit(plan: Plan, checks: Sequence[Check]) -> str:
    root = ElementTree.Element("testsuites", name=_plain(plan.title))
    for step in plan.step:
        own = [check for check in checks if check.step == step.name]
        failures, passes = (
            sum(check.outcome == outcome for check in own) for outcome in ("failed", "passed")
        )
        counts = {
            "tests": len(own),
            "failures": failures,
            "errors": 0,
            "skipped": len(own) - failures - passes,
        }
        suite = ElementTree.SubElement(
            root, "testsuite", {"name": step.name, **{k: str(n) for k, n in counts.items()}}
        )
        for check in own:
            case = ElementTree.SubElement(suite, "testcase", classname=step.name, name=_plain(check.claim))
            if check.outcome != "passed":
                message = _plain(f"Required {check.required}; found {check.found}")
                ElementTree.SubElement(
                    case, "failure" if check.outcome == "failed" else "skipped", message=message
                )
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _markdown(plan: Plan, verdict: str, checks: Sequence[Check]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~@#!$])", r"\\\1", _plain(text))

    rows = [
        _COLUMNS,
        ["---"] * len(_COLUMNS),
        *([escaped(cell) for cell in astuple(check)] for check in checks),
    ]
    return "\n".join(
        [
            f"# {escaped(plan.title)}",
            "",
            f"**{verdict}**",
            "",
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
        ]
    )


def dossier(checks: Sequence[Check], runs: Mapping[str, Run]) -> list[blocks.Section]:
    """Return the checks, then each step's verdict and pictures. Long tables stay in the steps' own reports."""
    ranked = sorted(checks, key=lambda check: ("failed", "noted", "unknown", "passed").index(check.outcome))
    sections = [
        blocks.Section(
            title="Checks", blocks=[blocks.Table(columns=_COLUMNS, rows=list(map(astuple, ranked)))]
        )
    ]
    for name, run in runs.items():
        said = blocks.Table(
            title=run.title,
            columns=("status", "claim"),
            rows=[(claim.status, claim.text) for claim in run.claims if not claim.detail],
        )
        warnings = [blocks.Paragraph(text=text, tone="warning") for text in run.warnings]
        pointer = blocks.Paragraph(text=f"The whole report is steps/{name}/report.html.", tone="note")
        figures = [
            b for section in run.sections[:1] for b in section.blocks if not isinstance(b, blocks.Rows)
        ]
        sections.append(blocks.Section(title=f"Step {name}", blocks=[said, *warnings, *figures, pointer]))
    return sections
