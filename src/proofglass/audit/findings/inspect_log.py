"""An audit as a log that Inspect opens (version 2, as one JSON file or as its `.eval` archive)."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from proofglass.audit.model.trials import CALLS, TARGET
from proofglass.core.claims import Measured
from proofglass.core.run import Run
from proofglass.models import CallLog
from proofglass.models.calls import Call
from proofglass.models.chat import digest

_NOT_SCORES = {
    "arm",
    "item",
    "cluster",
    "status",
    "kind",
    "prompt",
    "reply",
    "reasoning",
    "error",
    "call",
    "judged",
}
_HEADER, _SUMMARY = "header.json", ("id", "epoch", "input", "target", "scores", "metadata")
_STOP_REASONS = {"cut_off": "max_tokens", "filtered": "content_filter"}


def log_bytes(run: Run, ending: str) -> bytes:
    log = _log(run)
    if ending == ".json":
        return json.dumps(log).encode()
    samples, archive = log.pop("samples"), io.BytesIO()
    summaries = [
        {name: sample[name] for name in _SUMMARY}
        | {"completed": True, "error": sample.get("error", {}).get("message")}
        for sample in samples
    ]
    members = {_HEADER: log, "summaries.json": summaries}
    members |= {f"samples/{sample['id']}_epoch_1.json": sample for sample in samples}
    with zipfile.ZipFile(archive, "w") as file:
        for name, content in members.items():
            file.writestr(zipfile.ZipInfo(name), json.dumps(content), zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _log(run: Run) -> dict[str, Any]:
    calls, rows = CallLog(run.path(CALLS)).calls, run.arrow("trials").to_pylist()
    samples = [_sample(row, calls.get(row["call"])) for row in rows]
    id = digest([run.created, dict(run.files)])[:22]
    return {
        "version": 2,
        "status": "cancelled" if run.incomplete else "success",
        "eval": {
            **dict.fromkeys(("eval_id", "run_id", "task_id"), id),
            "created": run.created,
            "task": f"proofglass_{run.method}",
            "dataset": {"samples": len(samples), "sample_ids": [sample["id"] for sample in samples]},
            "model": run.settings["models"][TARGET]["name"],
            "config": {"epochs": 1},
            "packages": {"proofglass": run.versions["proofglass"]},
            "metadata": {"settings": dict(run.settings)},
        },
        "plan": {"name": "plan", "steps": [], "config": {}},
        "results": {
            "total_samples": len(samples),
            "completed_samples": sum("error" not in sample for sample in samples),
            "scores": [_metric(claim) for claim in run.claims if isinstance(claim, Measured)],
        },
        "stats": {"started_at": run.created, "completed_at": run.created},
        "samples": samples,
    }


def is_our_log(path: Path) -> bool:
    try:
        header = zipfile.Path(path, _HEADER) if path.suffix == ".eval" else path
        return "proofglass" in json.loads(header.read_bytes())["eval"]["packages"]
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, zipfile.BadZipFile):
        return False


def _metric(claim: Measured) -> dict[str, object]:
    values = {"mean": claim.value, "low": claim.interval[0], "high": claim.interval[1]}
    return {
        "name": claim.id,
        "scorer": claim.id,
        "scored_samples": claim.n,
        "unscored_samples": claim.errors,
        "metrics": {name: {"name": name, "value": value} for name, value in values.items()},
        "metadata": {"text": claim.text},
    }


def _sample(row: Mapping[str, object], call: Call | None) -> dict[str, object]:
    asked = call.request["messages"] if call else [{"role": "user", "content": row["prompt"]}]
    metadata = {name: row[name] for name in ("arm", "item", "cluster", "status", "kind") if name in row}
    sample: dict[str, object] = {
        "id": f"{row['arm']}:{row['item']}",
        "epoch": 1,
        "input": asked,
        "target": "",
        "messages": asked,
        "scores": {
            n: {"value": value} for n, value in row.items() if n not in _NOT_SCORES and value is not None
        },
        "metadata": metadata,
    }
    if call is None or row["status"] == "error":
        return sample | {
            "error": {"message": row["error"] or "not asked", "traceback": "", "traceback_ansi": ""}
        }
    reply = call.reply
    thought = [{"type": "reasoning", "reasoning": reply.reasoning}] if reply.reasoning else []
    message = {"role": "assistant", "content": [*thought, {"type": "text", "text": reply.text}]}
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    metadata["tool_calls"] = reply.tool_calls
    return sample | {
        "messages": [*asked, message],
        "output": {
            "model": call.model["name"],
            "choices": [{"message": message, "stop_reason": _STOP_REASONS.get(reply.status, "stop")}],
            "usage": usage | {"total_tokens": sum(usage.values())},
        },
    }
