"""The gate's results for a CI server and for a pull request."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from xml.etree import ElementTree

from proofglass.gate.findings.verdicts import Check
from proofglass.gate.inputs import Plan

COLUMNS = ("step", "claim", "outcome", "required", "found")
_ELEMENTS = {"failed": "failure", "error": "error", "unknown": "skipped", "noted": "skipped"}

Warnings = Sequence[tuple[str, str]]
"""Each warning, after the name of its step."""


def documents(plan: Plan, verdict: str, checks: Sequence[Check], warnings: Warnings) -> dict[str, str]:
    return {
        "junit.xml": _junit(plan, checks, warnings),
        "summary.md": _markdown(plan, verdict, checks, warnings),
    }


def _plain(text: str) -> str:
    """XML 1.0 cannot hold control characters, and a table's cell cannot hold a line break."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", " ", text)


def _junit(plan: Plan, checks: Sequence[Check], warnings: Warnings) -> str:
    root = ElementTree.Element("testsuites", name=_plain(plan.title))
    named = list(zip(_case_names(checks), checks, strict=True))
    for step in plan.step:
        own = [(name, check) for name, check in named if check.step == step.name]
        kinds = Counter(_ELEMENTS.get(check.outcome) for _, check in own)
        counts = {
            "tests": len(own),
            "failures": kinds["failure"],
            "errors": kinds["error"],
            "skipped": kinds["skipped"],
        }
        suite = ElementTree.SubElement(
            root, "testsuite", {"name": step.name, **{k: str(n) for k, n in counts.items()}}
        )
        said = "\n".join(f"Warning: {_plain(text)}" for name, text in warnings if name == step.name)
        for name, check in own:
            case = ElementTree.SubElement(suite, "testcase", classname=step.name, name=name)
            if check.outcome != "passed":
                # GitLab shows the body, and Jenkins the message.
                reason = _plain(f"Required {check.required}; found {check.found}")
                ElementTree.SubElement(case, _ELEMENTS[check.outcome], message=reason).text = reason
            if said:
                ElementTree.SubElement(case, "system-out").text = said
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _case_names(checks: Sequence[Check]) -> list[str]:
    """Name each check by its claim, and by as much more as tells it apart. Servers drop repeated names."""
    names = [_plain(check.claim) for check in checks]
    for details in ([check.step for check in checks], range(1, len(checks) + 1)):
        uses = Counter(names)
        names = [
            name if uses[name] == 1 else f"{name} ({more})" for name, more in zip(names, details, strict=True)
        ]
    return names


def _markdown(plan: Plan, verdict: str, checks: Sequence[Check], warnings: Warnings) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~@#!$])", r"\\\1", _plain(text))

    rows = [
        COLUMNS,
        ["---"] * len(COLUMNS),
        *([escaped(cell) for cell in astuple(check)] for check in checks),
    ]
    lines = [
        f"# {escaped(plan.title)}",
        "",
        f"**{verdict}**",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
        "",
    ]
    if warnings:
        lines += ["## Warnings", "", *(f"- {escaped(f'{name}: {text}')}" for name, text in warnings), ""]
    return "\n".join(lines)
