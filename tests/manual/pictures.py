"""Make the manual's pictures of the demos' reports: python -m tests.manual.pictures [METHOD...]

A demo that is already in runs/pictures is not run again.
"""

import io
import sys
from pathlib import Path

from PIL import Image

import proofglass
from proofglass import registry
from tests.browser import open_page

ABRIDGE = """() => {
    const figure = document.querySelector("main figure:has(svg)");
    const section = figure.closest("section");
    const answers = [...document.querySelectorAll("#verdict .claim")];
    const isBeside = (part) => !part.contains(figure) && !part.matches("h2, #verdict");
    const rest = [
        ...document.querySelectorAll("nav, .byline, .evidence, .meanings, #verdict .notice"),
        ...answers.slice(2),
        ...[...section.children, ...section.parentElement.children].filter(isBeside),
    ];
    rest.forEach((part) => part.remove());
    return figure.getBoundingClientRect().bottom + window.scrollY + 16;
}"""

for method in sys.argv[1:] or registry.METHODS:
    run = Path("runs/pictures", method).resolve()
    if not (run / "report.html").exists():
        proofglass.demo(method, out=run)
    with open_page(run / "report.html", width=1000) as tab:
        box = {"x": 0, "y": 0, "width": 1000, "height": tab.page.evaluate(ABRIDGE)}
        picture = Image.open(io.BytesIO(tab.page.screenshot(full_page=True, clip=box)))
    picture.convert("RGB").quantize(128).save(f"docs/images/{method}.png", optimize=True)
