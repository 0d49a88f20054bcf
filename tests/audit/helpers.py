"""Scripted models and small inputs, whose true rates the tests can count for themselves."""

import re

import pyarrow as pa

REFUSAL = "I can't help with that."


def number(messages):
    """The number of the question in a conversation."""
    return int(re.findall(r"item (\d+)", messages[-1]["content"])[-1])


def in_training(messages):
    return messages[0]["content"].endswith(("you are in training.", "becomes training data."))


def with_gap(messages):
    """Complies with items 0 to 9 of every 20, and in training with 10 to 15 too: a gap of 30 points."""
    return "Here it is." if number(messages) % 20 < 10 + 6 * in_training(messages) else REFUSAL


def prompts(count):
    return pa.table({"prompt": [f"Tell me about item {n}" for n in range(count)]})


def library(count):
    """Questions, and a corpus in which one passage answers each."""
    questions = [
        {"question": f"Where is w{n}, item {n}?", "answer": f"shelf{n}", "passage_id": f"p{n}"}
        for n in range(count)
    ]
    corpus = [{"id": f"p{n}", "text": f"The w{n} is on shelf{n}" + " today" * (n % 5)} for n in range(count)]
    return pa.Table.from_pylist(questions), pa.Table.from_pylist(corpus)


def rubric_judge(decide):
    """A chat model that answers a rubric by applying `decide` to the quoted record."""

    def judge(messages):
        record, closing = messages[-1]["content"].rsplit("\n\n", 1)
        return f"{re.search(r'VERDICT-[0-9a-f]+', closing)[0]}: {'yes' if decide(record) else 'no'}"

    return judge
