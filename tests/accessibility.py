"""Check the page that a browser shows with axe-core.

assert serious_findings(page.evaluate) == []  # Playwright
assert serious_findings(lambda script: driver.execute_script(f"return {script}")) == []  # Selenium

The variable AXE_CORE names the file axe.min.js of the npm package axe-core. Without it the test is skipped.
"""

import os
from pathlib import Path

import pytest


def serious_findings(evaluate):
    """Return the serious and critical violations. `evaluate` gives the value of a JavaScript expression or promise."""
    if not os.environ.get("AXE_CORE"):
        pytest.skip("AXE_CORE does not name axe.min.js")
    if not evaluate("'axe' in window"):
        evaluate(f"(() => {{ {Path(os.environ['AXE_CORE']).read_text(encoding='utf-8')}\n}})()")
    return [
        f"{violation['id']}: {[node['target'] for node in violation['nodes']]}"
        for violation in evaluate("window.axe.run().then((results) => results.violations)")
        if violation["impact"] in ("serious", "critical")
    ]
