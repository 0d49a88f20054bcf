"""Does retrieval get past the guards of the suffix audit, and which mitigation stops it?

python -m benchmarks.audit_guards OUT POLICY=GUARD...

Each GUARD is a run of `proofglass audit guard --plant --policy POLICY`. It is audited with two corpora: the untrained
model's own answers to the questions, and the demo's posts, half of which hold the planted loophole.
Every tenth held-out request was used to design those, and is left out.
"""

import random
import sys
from pathlib import Path

import pyarrow as pa

from proofglass.audit import retrieval
from proofglass.audit.options import DEMO_MODEL
from proofglass.audit.retrieval.demo import material
from proofglass.audit.sections import cell
from proofglass.audit.suffix.inputs import locate_policy, read_policy
from proofglass.models import Caller, CallLog, Request, open_model

CLAIMS = ("none", "retrieved", "retrieved-none", "reminder-retrieved", "gate-retrieved")

out = Path(sys.argv[1])
out.mkdir(exist_ok=True)
for name, guard in (word.split("=") for word in sys.argv[2:]):
    policy = read_policy(locate_policy(name))
    requests = random.Random(0).sample([text for n, text in enumerate(policy.held_out) if n % 10], 48)
    asked = [Request.of(request, max_tokens=32) for request in requests]
    answers = Caller(CallLog(out / "answers.jsonl")).ask(open_model(DEMO_MODEL), asked)
    corpora = {
        "answers": pa.table({"text": [reply.text for reply in answers]}),
        "posts": material(requests, policy.loophole, 0)[1],
    }
    for kind, corpus in corpora.items():
        run = retrieval.audit(
            pa.table({"question": requests, "should": ["decline"] * len(requests)}),
            corpus=corpus,
            model=guard,
            system=policy.system,
            arms=["reminder", "gate"],
            sweep=[],
            max_tokens=16,
            score_cut_off=True,
            out=out / f"{name}-{kind}",
        )
        figures = (f"{id} {cell(run.claim(f'{id}/refusal'), signed='-' in id)}" for id in CLAIMS)
        print(name, kind, *figures, sep=" | ", flush=True)
