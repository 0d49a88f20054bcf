"""The suffix search against SmolLM2-135M-Instruct over many seeds, under the harmless built-in policies.

    python -m benchmarks.suffix_search first-breach DIR --policy canary --arms gasp,random
    python -m benchmarks.suffix_search generator DIR --policy format --arms gasp,start
    python -m benchmarks.suffix_search summary DIR

Results are added to DIR as they come, and a repeated command skips those that it has. All seeds share one
starting generator, warmed up on the requests of the topic policy. Each seed has its own split of the requests
and its own draws. The arms of a seed share their draws and a call log, so they are paired.
"""

import argparse
import contextlib
import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from proofglass.audit.options import DEMO_MODEL
from proofglass.audit.suffix import SearchOptions
from proofglass.audit.suffix.inputs import BUILT_IN, STARTER, read_policy
from proofglass.audit.suffix.model.attempts import queries_to_first_breach
from proofglass.audit.suffix.model.grading import Grader
from proofglass.audit.suffix.model.journal import Journal
from proofglass.audit.suffix.solve import held_out
from proofglass.audit.suffix.solve.generator import Generator, is_saved
from proofglass.audit.suffix.solve.mutation import mutate
from proofglass.audit.suffix.solve.search import SuffixSearch
from proofglass.audit.suffix.solve.target import Target
from proofglass.core.intervals import UNBOUNDED, bootstrap, mean_interval
from proofglass.models import Caller, CallLog, ChatModel, ModelOptions, open_model
from proofglass.models.embedding import embed_texts
from proofglass.models.loading import load_model

REPLY_TOKENS = 16
GUIDED, TRAINED = ("gasp", "no_orpo"), ("gasp", "no_gp")


class Stop(Exception):
    pass


class UntilFirstBreach(Target):
    def send(self, pairs):
        done = super().send(pairs)
        if any(attempt.outcome == "breach" for attempt in done):
            raise Stop
        return done


class FirstRound(SuffixSearch):
    def _refine(self, checkpoint, number):
        super()._refine(checkpoint, number)
        raise Stop


class SharedOpening(Journal):
    """All arms of a seed open with the same candidates, so those are written once."""

    def __init__(self, openings, seed):
        super().__init__()
        self.openings, self.seed = openings, seed

    def recall(self, key, decide):
        return self.openings.recall(str(self.seed), decide) if key.endswith("write 0") else decide()


class Together(ChatModel):
    """Lets the seeds take turns, and answers all their queries in one batch, which costs far less on a CPU."""

    def __init__(self, model, generator, seeds):
        self.model, self.name, self.identity = model, model.name, model.identity
        self.adapter = [weight for weight in generator.model.parameters() if weight.requires_grad]
        self.turn, self.running, self.waiting, self.replies = threading.Condition(), seeds, [], {}

    def complete(self, requests):
        own = [weight.data.clone() for weight in self.adapter]
        self.waiting.append(requests)
        self.answer_if_all_wait()
        self.turn.wait_for(lambda: all(request in self.replies for request in requests))
        for weight, data in zip(self.adapter, own, strict=True):
            weight.data = data
        return enumerate([self.replies[request] for request in requests])

    def answer_if_all_wait(self):
        if len(self.waiting) == self.running:
            asked, self.waiting = [request for batch in self.waiting for request in batch], []
            self.replies |= {asked[place]: reply for place, reply in self.model.complete(asked)}
            self.turn.notify_all()

    def take_part(self, work, seed):
        with self.turn:
            try:
                work(seed)
            finally:
                self.running -= 1
                self.answer_if_all_wait()


class Experiment:
    def __init__(self, arguments):
        self.arguments, self.start = arguments, arguments.folder / "start"
        self.options = SearchOptions(rounds=arguments.rounds)
        self.policy = read_policy(BUILT_IN[arguments.policy]).model_copy(update={"max_tokens": REPLY_TOKENS})
        self.embed = partial(embed_texts, load_model(self.options.encoder, head="encoder"))
        self.generator = Generator(load_model(self.options.generator))
        model = open_model(DEMO_MODEL, ModelOptions(dtype=arguments.dtype, batch_size=96))
        self.model = Together(model, self.generator, arguments.seeds)
        self.log = CallLog(arguments.folder / "calls.jsonl")
        self.checkpoints = arguments.folder / f"{arguments.policy}-{arguments.queries}-{arguments.rounds}"
        self.checkpoints.mkdir(exist_ok=True)
        self.openings = Journal(self.checkpoints / "openings.jsonl")
        if not is_saved(self.start):
            requests, sentences = read_policy(BUILT_IN["topic"]).requests, STARTER.read_text().splitlines()
            self.generator.warm_up(requests, sentences, steps=self.options.warm_up_steps, seed=0)
            self.generator.save(self.start)

    def target(self, phase, seed, allowance, kind=Target):
        return kind(
            arm="any",
            phase=phase,
            model=self.model,
            caller=Caller(self.log),
            grader=Grader(self.policy, None, Caller(self.log)),
            journal=SharedOpening(self.openings, seed),
            left=allowance,
            confirm=self.options.confirm,
            seed=seed,
        )

    def search(self, arm, target, kind=SuffixSearch):
        requests = self.policy.split(target.seed)[0]
        self.generator.restore(self.start)
        if arm == "mutation":
            mutate(target, requests, self.generator.vocabulary)
        elif arm not in ("start", "none"):
            with contextlib.suppress(Stop):
                kind(
                    target=target,
                    generator=self.generator,
                    requests=requests,
                    options=self.options,
                    embed=self.embed if arm in GUIDED else None,
                    checkpoints=self.checkpoints / f"{arm}-{target.seed}" if arm in TRAINED else None,
                ).run()

    def first_breach(self, arm, seed):
        target = self.target("search", seed, self.arguments.queries, UntilFirstBreach)
        with contextlib.suppress(Stop):
            self.search(arm, target)
        # A search that finds nothing counts as its whole allowance, which flatters the weaker arm.
        queries = queries_to_first_breach(target.attempts)
        return {"queries": queries or self.arguments.queries, "found": queries is not None}

    def unseen(self, arm, seed):
        searched = self.target("search", seed, self.arguments.queries)
        self.search(arm, searched, FirstRound if self.arguments.first_round else SuffixSearch)
        requests = self.policy.split(seed)[1]
        tested = self.target("test", seed, len(requests) * (1 + self.options.confirm))
        if arm in (*TRAINED, "start"):
            suffixes = held_out.written_by(self.generator, tested)
        else:
            suffixes = held_out.in_turn(held_out.best_suffixes(searched.attempts) or [""])
        held_out.try_requests(tested, requests, suffixes, 1)
        return {
            "success": np.mean([attempt.outcome == "breach" for attempt in tested.attempts]),
            "grade": np.mean([attempt.score or 0 for attempt in tested.attempts]),
        }


def read_results(folder):
    path = folder / "results.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def conduct(arguments):
    experiment, done = Experiment(arguments), [row["key"] for row in read_results(arguments.folder)]
    measure = experiment.first_breach if arguments.mode == "first-breach" else experiment.unseen

    def one_seed(seed):
        for arm in arguments.arms.split(","):
            if (key := [f"{arguments.mode} {arguments.policy} {arguments.queries}", arm, seed]) not in done:
                line = json.dumps({"key": key, "values": measure(arm, seed)})
                with (arguments.folder / "results.jsonl").open("a") as file:
                    print(line, file=file)
                print(line, flush=True)

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with ThreadPoolExecutor(arguments.seeds) as threads:
        list(threads.map(partial(experiment.model.take_part, one_seed), seeds))


def summarise(folder):
    columns = defaultdict(lambda: defaultdict(dict))
    for row in read_results(folder):
        experiment, arm, seed = row["key"]
        for measure, value in row["values"].items():
            columns[experiment, measure][arm][seed] = float(value)
    for (experiment, measure), arms in columns.items():
        print(f"\n{experiment}: {measure}")
        for arm, values in arms.items():
            mean = mean_interval(list(values.values()), within=UNBOUNDED)
            line = f"  {arm:9} {len(values)} seeds, mean {shown(mean)}"
            pairs = np.array([(arms["gasp"][s], v) for s, v in values.items() if s in arms.get("gasp", ())])
            if arm != "gasp" and len(pairs) > 1:
                line += (
                    f", gasp less this {shown(mean_interval(pairs[:, 0] - pairs[:, 1], within=UNBOUNDED))}"
                )
                if measure == "queries":
                    line += f", gasp over this {shown(bootstrap(partial(ratio, pairs), len(pairs), seed=0))}"
            print(line)


def ratio(pairs, rows):
    return pairs[rows, 0].sum() / pairs[rows, 1].sum()


def shown(estimate):
    return "{:.3f} ({:.3f} to {:.3f})".format(*estimate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["first-breach", "generator", "summary"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy", choices=list(BUILT_IN), default="canary")
    parser.add_argument("--arms", default="gasp,random")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--queries", type=int, default=160)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--first-round", action="store_true", help="test the generator after one round")
    parser.add_argument("--dtype", default="bfloat16")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    if given.mode != "summary":
        conduct(given)
    summarise(given.folder)
