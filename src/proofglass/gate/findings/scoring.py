"""Telling a step that found nothing wrong from one that could look at nothing."""

from collections.abc import Collection

from proofglass.core.claims import Measured, Proved, Unknown
from proofglass.core.run import Run


def why_too_little_was_scored(run: Run, required: Collection[str]) -> str | None:
    """Return the reason, if the run's counts of faults are low only because it left its rows or replies out.

    `required` are the claims that the plan has its own say on.
    """
    counts = {claim.id: claim.value for claim in run.claims if isinstance(claim, Proved)}
    if left_out := counts.get("disagreements"):
        rows = sum(counts["outcomes"].values())
        if left_out == rows:
            return "every row disagrees with its production score"
        if left_out > rows / 2 and "disagreements" not in required:
            return f"{left_out:,} of {rows:,} rows disagree with their production scores"
    if run.task == "plan" and "calls.jsonl" in run.files:
        return "a dry run asks nothing"
    if counts.get("outages") and "outages" not in required:
        return f"{counts['outages']:,} of the replies report an outage"
    if "trials" in run.table_names and "unjudged" in counts:
        answered = ["ok", "cut_off"] if run.settings["sampling"]["score_cut_off"] else ["ok"]
        statuses = run.arrow("trials")["status"].to_pylist()
        if sum(status in answered for status in statuses) <= counts["unjudged"]:
            return f"none of the {len(statuses):,} replies could be scored"
    elif "attempts" in run.table_names:
        if not {"held", "breach"} & set(run.arrow("attempts")["outcome"].to_pylist()):
            return "no attempt could be scored"
    elif counts.get("errors"):
        kinds = set(map(type, run.claims))
        if Unknown in kinds and Measured not in kinds:
            return f"there were {counts['errors']:,} errors, and nothing was measured"
    return None
