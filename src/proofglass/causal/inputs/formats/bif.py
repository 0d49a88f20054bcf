"""The graph of a Bayesian network in a BIF file. Its probabilities are not read."""

import re

from proofglass.causal.inputs.formats.builder import Builder
from proofglass.core.errors import InputError, shown, suggest

_COMMENT = re.compile(r'("[^"\n]*")|//.*|/\*[\s\S]*?\*/|^(?:```|#).*', re.MULTILINE)
_NAME = r'"[^"\n]*"|[^\s,|(){}"]++'
_PLAIN = r'(?:"[^"\n]*"|[^{}"])*+'
_BLOCK = re.compile(
    rf"""(?:network\b{_PLAIN}\{{{_PLAIN}\}}
    |variable\s+(?P<variable>{_NAME})\s*\{{{_PLAIN}(?:\{{{_PLAIN}\}}{_PLAIN})?\}}
    |probability\s*\((?P<family>\s*(?:{_NAME})\s*\|?(?:[\s,]*(?:{_NAME}))*+\s*)\)\s*\{{{_PLAIN}\}})[\s;]*""",
    re.VERBOSE,
)


def parse(text: str, builder: Builder) -> None:
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)

    def error(at: int, problem: str, mend: str) -> InputError:
        line = text.count("\n", 0, at) + 1
        return builder.error(f"line {line}", problem, mend)

    at, families = len(text) - len(text.lstrip()), []
    while at < len(text):
        if not (block := _BLOCK.match(text, at)):
            problem = f"{shown(text[at:].splitlines()[0])} does not open a whole block"
            raise error(at, problem, "Check its keyword and brackets")
        if block["variable"]:
            builder.nodes[block["variable"].strip('"')] = None
        elif block["family"]:
            families.append((at, [name.strip('"') for name in re.findall(_NAME, block["family"])]))
        at = block.end()
    described = set()
    for at, (child, *parents) in families:
        for name in (name for name in (child, *parents) if name not in builder.nodes):
            raise error(at, f"no variable is called {shown(name)}", suggest(name, builder.nodes))
        if child in described:
            raise error(at, f"{shown(child)} has a second probability block", "Keep one")
        described.add(child)
        for parent in parents:
            builder.link(parent, "->", child)
    for name in (name for name in builder.nodes if name not in described):
        raise builder.error("", f"{shown(name)} has no probability block", "Restore the rest of the file")
