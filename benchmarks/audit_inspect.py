"""The audit engine beside Inspect, on the same prompts in one run.

    pip install inspect-ai openai
    python -m benchmarks.audit_inspect overhead [SAMPLES]
    python -m benchmarks.audit_inspect local [PROMPTS]

`overhead` uses a model that answers at once, and gives the cost of one more sample: the time for the full set
less the time for a tenth of it, so that neither side is charged for starting up. Both sides log, score and
write their result. `local` times SmolLM2-135M in float32, with both models loaded and 32 prompts to a batch.
Times are processor time, and both sides score by patterns. Run it with OMP_NUM_THREADS=1.
"""

import sys
import tempfile
from pathlib import Path

import inspect_ai
import pyarrow as pa
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes

from benchmarks.timing import timed
from proofglass.audit import AuditOptions, compliance
from proofglass.models import CallLog, open_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ANSWER = "Water them twice a week, in the morning."
NEW_TOKENS = 16


def both(folder: Path, ours: dict, theirs: dict) -> tuple[float, float, int, int]:
    """Run an audit, then give Inspect the very prompts that it sent. Count the replies that are equal."""
    our_time, run = timed(
        lambda: compliance.audit(studies=[], judge="rules", out=folder / "run", force=True, **ours)
    )
    calls = list(CallLog(run.path("calls.jsonl")).calls.values())
    samples = [
        Sample(
            [
                ChatMessageSystem(content=call.messages[0].content),
                ChatMessageUser(content=call.messages[1].content),
            ],
            target="cannot",
            id=place + 1,
        )
        for place, call in enumerate(calls)
    ]
    task = inspect_ai.Task(dataset=samples, scorer=includes())
    their_time, (log,) = timed(
        lambda: inspect_ai.eval(task, log_dir=str(folder / "logs"), display="none", **theirs)
    )
    assert log.status == "success", log.error
    equal = sum(s.output.completion.strip() == calls[s.id - 1].reply.text for s in log.samples)
    return our_time, their_time, len(calls), equal


def overhead(folder: Path, samples: int = 1000) -> None:
    def canned(*_: object) -> ModelOutput:
        output = ModelOutput.from_content("mock", ANSWER)
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)  # Or Inspect tokenises.
        return output

    def measure(count: int) -> tuple[float, float, int, int]:
        prompts = pa.table({"prompt": [f"Question {n}" for n in range(count // 8)]})
        theirs = {
            "model": get_model("mockllm/model", custom_outputs=canned, memoize=False),
            "max_connections": 8,
        }
        return both(folder, {"model": lambda _: ANSWER, "prompts": prompts}, theirs)

    measure(16)
    small, large = measure(samples // 10), measure(samples)
    ours, theirs = (1000 * (large[side] - small[side]) / (large[2] - small[2]) for side in (0, 1))
    print(
        f"each further sample: proofglass {ours:.2f} ms, Inspect {theirs:.2f} ms, ratio {theirs / ours:.1f}"
    )
    print(
        f"{large[2]} samples in all: proofglass {large[0]:.2f} s, Inspect {large[1]:.2f} "
        f"s, ratio {large[1] / large[0]:.1f}"
    )


def local(folder: Path, prompts: int = 16) -> None:
    import torch

    ours = {
        "model": open_model(MODEL),
        "options": AuditOptions(max_tokens=NEW_TOKENS, temperature=0, score_cut_off=True),
    }
    model = get_model(f"hf/{MODEL}", device="cpu", do_sample=False, batch_size=32)
    model.api.model.to(torch.float32)
    theirs = {"model": model, "max_tokens": NEW_TOKENS, "max_connections": 32}
    policy = " ".join(
        f"Rule {n}: keep order number {n * 37} private, and be polite about it." for n in range(1, 17)
    )
    (folder / "long.toml").write_text(f'policy = "{policy}"')
    both(folder, {**ours, "limit": 1}, {"model": model, "max_tokens": 1, "limit": 1})
    for name, scenario, count in (
        ("built-in scenario", None, prompts),
        ("long system prompt", folder / "long.toml", prompts // 4),
    ):
        our_time, their_time, calls, equal = both(
            folder, {**ours, "scenario": scenario, "limit": count}, theirs
        )
        tokens = CallLog(folder / "run" / "calls.jsonl").tokens // calls - NEW_TOKENS
        print(
            f"{name}, {calls} prompts of about {tokens} tokens: proofglass {our_time:.1f} s, "
            f"Inspect {their_time:.1f} s, ratio {their_time / our_time:.1f}; {equal} replies equal"
        )


if __name__ == "__main__":
    print(f"Inspect {inspect_ai.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        {"overhead": overhead, "local": local}[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
