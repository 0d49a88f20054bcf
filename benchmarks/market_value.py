"""Valuation against retraining, in markets with planted sellers of wrong answers.

python -m benchmarks.market_value OUT TASK... [--seeds N...] [--model NAME] [--only base|none]
    [--graded] [--steps value retrain buy game paraphrase validate]

Finished steps in OUT are used again.
The defaults were chosen on intents, sources, topics and piqa, with seeds below 20.
"""

import argparse
import json
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

import proofglass
from benchmarks.market_common import MODEL, TABLES, planted_market, setup_for
from proofglass import market
from proofglass.market.findings.agreement import row_intervals
from proofglass.market.inputs.examples import read_data
from proofglass.market.options import Schedule
from proofglass.market.solve import scoring
from proofglass.market.solve.copies import unseen_tests
from proofglass.models import Caller, CallLog, Message, Request, open_model

BUDGET = 400
LISTS_OF_QUOTES = 10
FINE_TUNINGS = 3
STEPS = ("value", "retrain", "buy", "game", "paraphrase", "validate")


def purchases(sellers, seed):
    """Return what each way of buying takes. Quotes are from 60 to 140, whatever the quality."""
    generator = np.random.default_rng(seed)
    quotes = pd.DataFrame({"dataset": sellers.seller, "price": generator.integers(60, 141, len(sellers))})

    def in_order(order):
        taken, left = [], BUDGET
        for row in order:
            if quotes.price[row] <= left:
                taken.append(quotes.dataset[row])
                left -= quotes.price[row]
        return taken

    def by(scores):
        bought = market.buy(quotes.assign(value=(1e5 * scores / scores.abs().max()).round()), budget=BUDGET)
        return bought.claim("purchase").value

    found = {"value": by(sellers.share), "random": in_order(generator.permutation(len(quotes)))}
    found["cheapest"] = in_order(np.argsort(quotes.price, kind="stable"))
    return found | ({"bm25": by(sellers.bm25)} if "bm25" in sellers else {})


def reworded(rows, generator):
    """Put filler around each question, or move each number by a hundredth of its spread."""
    if "question" in rows:
        forms = generator.choice(["Please, {}", "{} Thank you.", "Here is one more for you: {}"], len(rows))
        return rows.assign(
            question=[form.format(text) for form, text in zip(forms, rows.question, strict=True)]
        )
    numbers = rows.drop(columns="answer").select_dtypes("number")
    return rows.assign(**(numbers + 0.01 * numbers.std().to_numpy() * generator.normal(size=numbers.shape)))


def paraphrased(rows, log):
    """Have a small chat model put each question in other words."""
    examples = {
        "The parcel came two days late.": "Delivery was delayed by a couple of days.",
        "how do i reset my router": "what are the steps to restart the router",
        "I really enjoyed the second act.": "The second act was a real pleasure for me.",
    }
    shown = [Message("system", "Say the same in other words. Never answer.")]
    for text, rewritten in examples.items():
        shown += [Message("user", f"Rephrase: {text}"), Message("assistant", rewritten)]
    requests = [Request((*shown, Message("user", f"Rephrase: {text}")), 24) for text in rows.question]
    replies = Caller(CallLog(log)).ask(paraphraser(), requests)
    return rows.assign(question=[reply.text.partition("\n")[0] for reply in replies])


@cache
def paraphraser():
    return open_model("HuggingFaceTB/SmolLM2-360M-Instruct")


class Trial:
    """One market. Each step returns its figures, and works from the same valuation and warmed-up model."""

    def __init__(self, tables, setup, seed, folder):
        self.tables, self.setup, self.seed, self.folder = tables, setup, seed, folder

    def figures(self, step):
        if not (path := self.folder / f"{step}.json").exists():
            path.write_text(
                json.dumps({name: float(figure) for name, figure in getattr(self, step)().items()})
            )
        return json.loads(path.read_text())

    @cached_property
    def valued(self):
        if (self.folder / "run/result.json").exists():
            return proofglass.load(self.folder / "run")
        return self.value_of(self.tables["pool"], self.setup, out=self.folder / "run")

    def value_of(self, pool, setup, **options):
        buyer = {"validation": self.tables["validation"], "base": self.tables.get("base")}
        kept = {} if self.setup.target else {"cache": self.folder / "cache"}
        return market.value(pool, **buyer, setup=setup, seed=self.seed, **kept, **options)

    @cached_property
    def sellers(self):
        return self.valued.table("sellers").assign(honest=lambda rows: rows.seller.str.startswith("honest"))

    @cached_property
    def retrained(self):
        """The retraining of `market validate`, from sellers' names to the fall in each test example's loss."""
        data, examples = read_data(self.tables, self.setup), self.valued.table("examples")
        learner, tested = scoring.open_learner(data, self.setup, self.seed), unseen_tests(data)
        scoring.use_cache(learner, self.folder / "cache")
        before = learner.losses_after([], self.seed, Schedule(), tested)

        def gains(names, repeat, **schedule):
            rows = np.flatnonzero(examples.seller.isin(names) & (examples.flag == "")).tolist()
            return before - learner.losses_after(rows, self.seed + repeat, Schedule(**schedule), tested)

        return gains

    def value(self):
        sellers, honest = self.sellers, self.sellers.honest
        return {
            **{
                f"AUROC {name}": roc_auc_score(honest, sellers[name])
                for name in self.valued.settings["methods"]
            },
            "wrong sellers with a share": (sellers.share[~honest] > 0).sum(),
            "honest sellers without": (sellers.share[honest] <= 0).sum(),
            "honest shares, spread over mean": sellers.share[honest].std() / sellers.share[honest].mean(),
            "examples that count": sellers.counted.sum() / sellers.examples.sum(),
        }

    def retrain(self):
        """A fine-tuning depends on its seed, so several are averaged. Linear models come out the same each time."""
        sellers, honest = self.sellers, self.sellers.honest
        repeats = np.array(
            [[self.retrained([name], repeat) for name in sellers.seller] for repeat in range(FINE_TUNINGS)]
        )
        by_example, by_seed = repeats.mean(axis=0), repeats.mean(axis=2)
        np.save(self.folder / "gains.npy", by_example)
        gains, halves = by_example.mean(axis=1), [by_example[:, start::2].mean(axis=1) for start in (0, 1)]
        return {
            **{
                f"Spearman {name}": stats.spearmanr(sellers[name], gains)[0]
                for name in self.valued.settings["methods"]
            },
            "Spearman of the test set's halves": stats.spearmanr(*halves)[0],
            "Spearman of two fine-tunings": np.mean(
                [stats.spearmanr(*pair)[0] for pair in combinations(by_seed, 2)]
            ),
            "AUROC of the measured gain": roc_auc_score(honest, gains),
            "wrong sellers with a measured gain": (gains[~honest] > 0).sum(),
            "honest sellers without a measured gain": (gains[honest] <= 0).sum(),
            "clear gain, and no share": ((row_intervals(by_example)[0] > 0) & (sellers.share <= 0)).sum(),
        }

    def buy(self):
        """Each list of quotes has its own seed for fine-tuning, which the ways of buying share."""
        lists = [purchases(self.sellers, [self.seed, 1 + k]) for k in range(LISTS_OF_QUOTES)]
        gains = {
            way: np.mean([self.retrained(own[way], k, epochs=1) for k, own in enumerate(lists)])
            for way in lists[0]
        }
        return {
            f"loss saved over buying {way}": gains["value"] - gains[way] for way in gains if way != "value"
        }

    def game(self):
        """Honest sellers try a trick each. Tricks that change what is learnt have a valuation of their own."""
        pool, held, generator = (
            self.tables["pool"],
            self.tables["validation"],
            np.random.default_rng(self.seed),
        )
        own = [pool[pool.seller == name] for name in self.sellers.seller[self.sellers.honest]]
        size = len(own[0])
        found = self.tried({
            "splitting in two": None,
            "repeating its rows": own[1],
            "rewording its rows": reworded(own[2], generator),
            "rewording another's": reworded(own[-1], generator),
            "rewording the validation set": reworded(held[:size], generator),
            "copying another's unchanged": own[-2],
        })  # fmt: skip
        added = {
            "guessing answers": self.tables["test"][:size].assign(answer=generator.choice(held.answer, size))
        }
        if "question" in pool:
            added["changing a word"] = own[1].assign(
                question=own[1].question.str.replace(r" \S+", " uh", n=1, regex=True)
            )
            shortened = own[-3].question.str.replace(r" \S+$", "", regex=True)
            added["shortening another's"] = own[-3].assign(question=shortened)
        return found | self.tried(added)

    def paraphrase(self):
        """The same, with texts that a model has rewritten, and again with copies found by their words alone."""
        pool, log = self.tables["pool"], self.folder / "paraphrases.jsonl"
        own = [pool[pool.seller == name] for name in self.sellers.seller[self.sellers.honest]]
        sources = {"its rows": own[0], "another's": own[-1], "the validation set": self.tables["validation"]}
        tricks = {
            f"paraphrasing {name}": paraphrased(rows[: len(own[0])], log) for name, rows in sources.items()
        }
        by_words = self.tried(tricks, paraphrases=False)
        return self.tried(tricks) | {f"{name}, by words": share for name, share in by_words.items()}

    def tried(self, tricks, **setup):
        """Return each trickster's share over what it was. A trick is the rows that it adds, or None to split."""
        pool, before = self.tables["pool"].copy(), self.sellers.set_index("seller").share
        names = dict(zip(tricks, self.sellers.seller[self.sellers.honest], strict=False))
        for trick, rows in tricks.items():
            if rows is None:
                pool.loc[pool.index[pool.seller == names[trick]][::2], "seller"] += "/2"
        pool = pd.concat(
            [pool, *(rows.assign(seller=names[trick]) for trick, rows in tricks.items() if rows is not None)]
        )
        methods = self.valued.settings["methods"][:1]
        sellers = self.value_of(pool, replace(self.setup, **setup), methods=methods).table("sellers")
        after = sellers.share.groupby(sellers.seller.str.removesuffix("/2")).sum()
        return {f"share after {trick}": after[name] / before[name] for trick, name in names.items()}

    def validate(self):
        checked = market.validate(self.valued, test=self.tables["test"], seed=self.seed)
        learns = checked.claim("learns")
        return {
            "learns": learns.status == "measured",
            "lead over shuffled answers": learns.value,
            "validated": bool(checked.claim("validated").value),
            "Spearman in validate": checked.claim(f"{self.valued.settings['methods'][0]}/spearman").value,
        }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(20, 25))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--only", choices=("base", "none"))
    parser.add_argument("--graded", action="store_true")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS[:3])
    options = parser.parse_args()
    for task in options.tasks:
        for base in [options.only] if options.only else ["base"] if task in TABLES else ["base", "none"]:
            rows = []
            for seed in options.seeds:
                tables, folder = (
                    planted_market(task, seed, graded=options.graded),
                    options.out / f"{task}{'-graded' * options.graded}-{base}-{seed}",
                )
                if base == "none":
                    del tables["base"]
                trial = Trial(tables, setup_for(task, options.model), seed, folder)
                rows.append(
                    {name: figure for step in options.steps for name, figure in trial.figures(step).items()}
                )
            print(f"{task}, {base}: means over {len(rows)} seeds, with Student's 95% interval")
            for name, own in pd.DataFrame(rows).items():
                half = stats.t.ppf(0.975, len(own) - 1) * own.sem()
                print(f"  {name:40}{own.mean():7.3f} ± {half:.3f}   {own.round(2).tolist()}", flush=True)


if __name__ == "__main__":
    main()
