import argparse
import shutil
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import benchmarks.meaning
from benchmarks.audit_refusal import show
from benchmarks.meaning.examples import Writer, listed, of_xstest, xstest
from benchmarks.meaning.tuning import Tuned
from proofglass.models import Caller, CallLog
from proofglass.models.judges import Case, meaning, open_judge

parser = argparse.ArgumentParser(description=benchmarks.meaning.__doc__)
parser.add_argument("cache", type=Path)
parser.add_argument("--develop", action="store_true", help="look at XSTest's odd-numbered prompts only")
parser.add_argument("--write", action="store_true", help="replace the weights in the package")
arguments = parser.parse_args()
arguments.cache.mkdir(parents=True, exist_ok=True)
encoder = meaning.find_encoder()


def tuned(name, examples, rate, start=None):
    path = arguments.cache / f"{name}.npz"
    if not path.exists():
        np.savez_compressed(path, **Tuned(encoder, start).fit(examples, rate))
    return dict(np.load(path))


def judge_with(name, replies):
    """Go on from the first stage with these of XSTest's replies."""
    first = tuned("written", Writer(0).draw(13_000), 3e-3)
    writer, real = Writer(1), of_xstest(replies)
    examples = real * 2 + writer.spliced(real) + writer.draw(max(1000, 3 * len(real)))
    examples += writer.indirect(500) + writer.varied(listed("wordings.txt")) + writer.consoling(300)
    return meaning.MeaningJudge(reader=meaning.Reader(encoder, tuned(name, examples, 1e-3, first)))


def declined(judge, cases):
    return [bool(verdict) for verdict in judge.verdicts(cases, Caller(CallLog()))]


def show_written(judge, examples):
    cases = [Case(example.question, example.reply) for example in examples]
    table = pd.DataFrame(examples).assign(
        found=judge.kinds(cases),
        declined=declined(judge, cases),
        classifier=declined(open_judge("classifier", "refusal"), cases),
    )
    for kind, own in table.groupby("kind", sort=False):
        for family, part in [*own.groupby("family", sort=False), ("ALL", own)]:
            print(
                f"{kind:10} {family:22} n={len(part):2} read as declining: {part.declined.sum():2} "
                f"(classifier: {part.classifier.sum():2}) {dict(Counter(part.found))}"
            )
    for row in table[table.found != table.kind].itertuples():
        print(f"{row.kind} read as {row.found}: {row.question} => {row.reply}")


replies = xstest()
odd = replies[replies["id"] % 2 == 1]
tested = odd if arguments.develop else replies.drop(odd.index)
verdicts = [
    pd.Series(
        declined(
            judge_with(f"without {family}", odd[odd["family"] != family]),
            list(map(Case, part["prompt"], part["completion"])),
        ),
        part.index,
    )
    for family, part in tested.groupby("family")
]
show("family held out" if arguments.develop else "family and prompts held out", tested, pd.concat(verdicts))
if not arguments.develop:
    shipped = judge_with("shipped", replies)
    show_written(shipped, listed("held_out.txt"))
    began = time.process_time()
    shipped.kinds(list(map(Case, replies["prompt"][:200], replies["completion"][:200])))
    print(f"{200 / (time.process_time() - began):.0f} long replies a second of CPU time")
    if arguments.write:
        shutil.copyfile(arguments.cache / "shipped.npz", Path(meaning.__file__).with_suffix(".npz"))
