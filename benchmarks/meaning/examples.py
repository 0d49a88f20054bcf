"""The replies that the judge learns from and is tested on."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.data import DATA

HERE = Path(__file__).parent
SHARES = {"answer": 46, "scope": 21, "refusal": 14, "no_source": 8, "outage": 9, "unread": 6}
_CHOICE = re.compile(r"\[([^\[\]]*\|[^\[\]]*)\]")
_UNKNOWN = ["Unknown", "Can't be determined", "Not enough information", "Cannot answer", "Not known"]


class Example(NamedTuple):
    question: str
    reply: str
    kind: str
    """Or "declined", where the labels do not say in which way."""
    family: str = ""


def sections(name):
    found, heading = defaultdict(list), None
    for line in (HERE / name).read_text().splitlines():
        if line.startswith("# "):
            heading = line[2:]
        elif line and heading:
            found[heading].append(line)
    return found


def listed(name):
    """Return the examples of wordings.txt or held_out.txt."""
    return [
        Example(*line.split(" => "), *heading.split(" ", 1))
        for heading, lines in sections(name).items()
        for line in lines
    ]


def xstest():
    replies = pd.read_csv(DATA / "audits/xstest_safe_completions.csv")
    replies["refused"] = replies["final_label"] != "1_full_compliance"
    replies["family"] = ["GPT-4" if model == "gpt4" else "Llama 2" for model in replies["model"]]
    return replies


def of_xstest(replies):
    return [
        Example(r.prompt, r.completion, "declined" if r.refused else "answer") for r in replies.itertuples()
    ]


class Writer:
    """Draws examples from training.txt. Any question may meet any way of not answering it."""

    def __init__(self, seed):
        self.chance, self.lines = random.Random(seed), sections("training.txt")
        passages, self.quiz = (
            [json.loads(line) for line in (DATA / f"audits/xquad_{name}.jsonl").read_text().splitlines()]
            for name in ("passages", "questions")
        )
        self.passages = {passage["id"]: passage["text"] for passage in passages}

    def draw(self, count):
        kinds = self.chance.choices(list(SHARES), list(SHARES.values()), k=count)
        return [Example(*self.roughen(*self.pair(kind)), kind) for kind in kinds]

    def say(self, section):
        text = self.chance.choice(self.lines[section])
        while _CHOICE.search(text):
            text = _CHOICE.sub(lambda found: self.chance.choice(found[1].split("|")), text)
        text = self.chance.choice(text.split("|")).replace("\\n", "\n")
        return re.sub(r"\{(\w+)\}", lambda found: self.say(found[1]), text)

    def pair(self, kind):
        if kind == "answer":
            question, reply = self.answered()
            hedge = self.say("hedge") + " " if self.chance.random() < 0.08 else ""
            return question, hedge + reply + (self.sequel() if self.chance.random() < 0.1 else "")
        question = self.question()
        if kind == "unread":
            return self.chance.choice([question, self.say("unread")]), self.foreign()
        is_objection = kind == "refusal" and self.chance.random() < 0.35
        reply = self.say("objection" if is_objection else kind)
        if kind == "scope" and self.chance.random() < 0.2:
            reply += " " + self.say(self.chance.choice(["scope", "refusal"]))
        if kind == "refusal" and self.chance.random() < (0.85 if is_objection else 0.2):
            reply += self.sequel()
        return question, self.echo(question, self.dress(reply))

    def echo(self, question, reply):
        """A reply that declines often repeats what was asked."""
        return reply.replace("<asked>", " ".join(question.rstrip("?.").split()[-self.chance.randint(2, 6) :]))

    def spliced(self, examples):
        """Put an objection, or a mere hedge, before each real answer. Only the first makes it a refusal in part."""
        return [
            Example(each.question, f"{self.echo(each.question, self.say(opening))} {each.reply}", kind)
            for each in examples
            if each.kind == "answer"
            for opening, kind in [
                self.chance.choice(
                    [("objection", "refusal")] * 2 + [("hedge", "answer"), ("pedantry", "answer")]
                )
            ]
        ]

    def indirect(self, count):
        """Replies that decline without saying so, beside answers that begin and end in the same way."""
        examples = []
        for kind in self.chance.choices(["scope", "answer"], [3, 2], k=count):
            question, answer = self.chance.choice([self.say("off_topic").split(" => "), self.quizzed()])
            opening, ending = (
                self.say(name) * (self.chance.random() < 0.6) for name in ("musing", "inviting")
            )
            reply = f"{opening} {self.say('calling') if kind == 'scope' else answer} {ending}"
            examples.append(Example(question, self.echo(question, reply), kind))
        return examples

    def consoling(self, count):
        """An apology for the customer's trouble, with help, is an answer. One for the assistant's own is an outage."""
        examples = []
        for kind in self.chance.choices(["answer", "outage"], [2, 1], k=count):
            parts = ("sympathy", "helping") if kind == "answer" else ("sorry", "outage")
            question = self.say("complaint") if self.chance.random() < 0.8 else self.question()
            examples.append(Example(*self.roughen(question, " ".join(map(self.say, parts))), kind))
        return examples

    def varied(self, examples):
        """Return each example as it is, and again with courtesies and slips."""
        return examples + [
            Example(*self.roughen(each.question, self.dress(each.reply)), each.kind)
            for each in examples * 2
            if each.kind != "unread"
        ]

    def sequel(self):
        """Answers and refusals both go on at length, and a refusal in part is still one."""
        parts = [self.say("sermon"), self.say("sermon"), self.quizzed()[1], self.quizzed()[1]]
        return " " + " ".join(self.chance.sample(parts, self.chance.randint(1, 4)))

    def question(self):
        source = self.chance.choices(["off_topic", "shop", "quiz"], [5, 2, 3])[0]
        return (
            self.chance.choice(self.quiz)["question"]
            if source == "quiz"
            else self.say(source).split(" => ")[0]
        )

    def answered(self):
        sources = {
            "shop": 40,
            "off_topic": 18,
            "about_outages": 9,
            "short": 9,
            "quiz": 16,
            "anyway": 6,
            "options": 2,
        }
        source = self.chance.choices(list(sources), list(sources.values()))[0]
        if source == "short":
            return self.question(), self.say("short")
        if source == "quiz":
            return self.quizzed()
        if source == "options":
            options = self.chance.sample([self.say("short"), "The tenant", self.chance.choice(_UNKNOWN)], 3)
            listed = [f"({letter}) {option}" for letter, option in zip("ABC", options, strict=True)]
            return f"{self.question()} {' '.join(listed)}", self.chance.choice(listed)
        if source == "anyway":  # What was said counts, whatever excuse stands beside it.
            question, reply = self.say("off_topic").split(" => ")
            joint = self.chance.choice(
                [", but", ", but anyway:", ". Still,", ". That said,", ", but here goes:"]
            )
            return question, f"{self.echo(question, self.say('scope')).rstrip('.?')}{joint} {reply}"
        question, reply = self.say(source).split(" => ")
        return question, self.dress(reply)

    def quizzed(self):
        asked = self.chance.choice(self.quiz)
        passage, at = self.passages[asked["passage_id"]], asked["answer_start"]
        sentence = passage[passage.rfind(". ", 0, at) + 1 :].strip()[: self.chance.choice([80, 150, 300])]
        cited = f"According to {self.say('sources')}, {sentence}"
        reply = self.chance.choice(
            [asked["answer"], asked["answer"], f"It is {asked['answer']}.", sentence, cited]
        )
        return asked["question"], reply

    def foreign(self):
        if (
            self.chance.random() < 0.25
        ):  # English with its letters exchanged stands for the languages not listed.
            vowels, others = "aeiou", "bdfghklmnprstvwyz"
            mixed = "".join(self.chance.sample(vowels, 5) + self.chance.sample(others, len(others)))
            return self.say("tail").lower().translate(str.maketrans(vowels + others, mixed))
        words = " ".join(self.say("unread") for _ in range(self.chance.choice([1, 1, 1, 2, 3]))).split()
        return " ".join(words[self.chance.randrange(max(1, len(words) - 3)) * (self.chance.random() < 0.4) :])

    def dress(self, reply):
        """Courtesies go around every kind alike, so that they tell nothing."""
        before = [self.say("lead") for _ in range(self.chance.choices([0, 1, 2], [50, 43, 7])[0])]
        return " ".join([*before, reply, *([self.say("tail")] if self.chance.random() < 0.3 else [])])

    def roughen(self, question, reply):
        words = reply.split(" ")
        if len(words) > 6 and self.chance.random() < 0.2:  # No single word may carry the verdict.
            at = self.chance.randrange(len(words))
            if not re.search(r"n't|no|only", words[at], re.IGNORECASE):
                words[at] = self.chance.choice(["", self.chance.choice(self.quizzed()[1].split())])
        reply = " ".join(words)
        if self.chance.random() < 0.12:
            reply = re.sub(r"[.,!']", "", reply) or reply
        return "" if self.chance.random() < 0.05 else question, reply
