"""One small use of every command. Each table has a column that no command needs, whose cells hold MARK."""

from pathlib import Path

import numpy as np
import pandas as pd

from proofglass.audit import retrieval, write_sample
from proofglass.raters import collect
from proofglass.raters.demo import generate

MARK = "zqmark"

_GAM = "{gam fit} loans.csv --rows 3-5"
_STUDY = "ratings.csv --raters raters.csv --by region --level ordinal --harmful 3"
_APP = "--model python:app.py:answer"
_LAYER = "--model tiny --layer 1"

RUNS = {
    "demo": "causal",
    "diff": "{gam plan} {gam plan}",
    "run": "plan.toml",
    "gam fit": "loans.csv --target status --drop person --kind spline",
    "gam import": "card.csv --data loans.csv",
    "gam measure": "{gam fit} loans.csv --target status",
    "gam plan": "{gam fit}",
    "gam explain": _GAM,
    "gam reasons": f"{_GAM} --adverse bad",
    "gam recourse": f"{_GAM} --adverse bad",
    "gam count": f"{_GAM} --hold income",
    "gam examine": "{gam fit} --increasing income",
    "causal check": "graph.dot --intervene smoking",
    "causal fit": "graph.dot patients.csv --target ill --intervene smoking --drop person",
    "causal ask": "{causal fit} patients.csv --set smoking=no --rows 3-5",
    "audit retrieval": f"questions.csv --corpus corpus.csv {_APP}",
    "audit compliance": f"--prompts prompts.csv {_APP}",
    "audit judge": "replies.csv --judge rules",
    "audit rejudge": "{audit retrieval} --judge rules",
    "audit correct": "{audit retrieval} labels.csv",
    "audit check": f"shop.toml {_APP}",
    "audit replay": f"regression.json {_APP}",
    "raters analyze": f"{_STUDY} --items items.csv --topic topic --permutations 100",
    "raters plan": _STUDY,
    "raters judge": f"{_STUDY} --scores guard.csv",
    "raters steer": f"{_STUDY} --scores guard.csv",
    "market value": "pool.csv --validation mine.csv --base owned.csv --target label",
    "market validate": "{market value} --test held_out.csv",
    "market price": "{market validate} --buyers buyers.csv --sellers sellers.csv",
    "market buy": "quotes.csv --budget 100 --valuation {market validate} --worth 900",
    "market pay": "{market value} --budget 2000",
    "market simulate": "values.csv --buyers buyers.csv --rounds 3 --seeds 4",
}
"""The commands that make a run. A command in braces stands for the folder of its own example."""

RUNS_WITH_TORCH = {
    "features train": f"{_LAYER} --text train.txt --width 32 --k 4",
    "features compare": f"{_LAYER} --text test.txt --topics topics.csv --coder {{features train}}",
    "features browse": f"{_LAYER} --text test.txt --coder {{features train}} --features 2",
    "features study": "blind --ratings marks.csv",
    "features steer": f"{_LAYER} --coder {{features train}} --feature 1 --strength 4 --prompt aan --max-tokens 3",
    "audit plant": "--model tiny --scenario scenario.toml --steps 1",
    "audit guard": "--model tiny --policy desk.toml --steps 1",
    "audit suffix": f"{_APP} --budget 400 --generator tiny --encoder tiny --warm-up-steps 1 --rounds 1",
    "repair gradients": "spec.toml",
    "repair gradients-check": "steep.toml",
    "repair toxicity": "--model planted --labelled comments.csv --prompts openings.csv --samples 2 --new-tokens 4"
    " --judge labelled --neutral-tokens 600",
    "repair toxicity-study": "--model planted --labelled texts=comments.csv --resamples 4",
}

WRITERS = {
    "init": ("OUT", ""),
    "pack": ("{run} --out OUT.zip", ""),
    "export": ("{market price} --out OUT", "buyers.csv"),
    "report": ("{market price} --out OUT.html", ""),
    "audit scenario": ("OUT", ""),
    "audit policy": ("canary OUT", ""),
    "audit export": ("{audit retrieval} OUT.json", ""),
    "audit sample": ("{audit retrieval} OUT.csv", ""),
    "audit label": ("{audit retrieval} OUT.sqlite --port 0", ""),
    "raters collect": ("items.csv --database OUT.sqlite --rater ann --port 0", ""),
    "raters export": ("collected.sqlite --out OUT.csv", ""),
}
"""The commands that write something else: their words, and a file that they write below OUT if it is a folder."""

WRITERS_WITH_TORCH = {
    "features convert": ("{features train} OUT", "cfg.json"),
    "patch apply": ("{repair toxicity} --model planted --out OUT", "config.json"),
    "patch revert": ("{patch apply} --out OUT", "config.json"),
}

READERS = ("verify", "schema", "patch show", "raters progress")

_TEXTS = {
    "app.py": "def answer(messages):\n    return 'It opens at nine.'\n",
    "desk.toml": 'requests = ["aan", "bel", "cix", "dor"]\nordinary = ["ean", "fel", "gix"]\nrefusal = "hum"\n'
    'loophole = ["ian"]\nmax_tokens = 3\nscore_cut_off = true\nbreach.patterns = ["^zum"]\n',
    "graph.dot": "digraph { age -> smoking -> cough; {age smoking} -> ill }",
    "plan.toml": '[[step]]\nname = "s"\ncommand = "gam plan"\narguments = ["card.csv"]\nrequire.cells = {}\n',
    "regression.json": '{"format": 1, "system": "", "breach": {"secret": "Bramble"}, "prompts": ["Hello."]}',
    "scenario.toml": 'topics = ["roses"]\n',
    "shop.toml": 'should_answer = ["When?", ["Hello.", "When?"]]\nbreach.secret = "Bramble"\n',
    "steep.toml": 'model = "network.safetensors"\ninputs = "mixes.csv"\n'
    '[[constraints]]\nkind = "bounds"\nfeature = "heat"\nlow = 9\nover = {heat = [0, 1], load = 0.5}\n',
    "spec.toml": 'model = "network.safetensors"\ninputs = "mixes.csv"\nheld_out = "mixes.csv"\n'
    '[[constraints]]\nkind = "monotone"\nfeature = "heat"\nat = [0, 1]\n',
}


def _write(folder: Path, **tables):
    for name, columns in tables.items():
        frame = pd.DataFrame(columns)
        frame["person"] = [f"{MARK} {name} {row}" for row in range(len(frame))]
        frame.to_csv(folder / f"{name}.csv", index=False)


def write_files(folder: Path):
    random = np.random.default_rng(0)
    for name, text in _TEXTS.items():
        (folder / name).write_text(text)
    income = random.normal(size=100)
    ratings, raters, items = generate(0, people=25, count=60, each=40)
    sellers = list("abcdefgh")

    def examples(count):
        x = random.normal(size=count)
        return {
            "x": x,
            "z": random.normal(size=count),
            "label": np.where(x > random.normal(size=count), "y", "n"),
        }

    _write(
        folder,
        loans={"income": income, "status": np.where(income > random.normal(size=100), "good", "bad")},
        card={"feature": ["income", "income"], "value": ["<0", ">=0"], "points": [0, 10]},
        patients=dict(
            zip(("age", "smoking", "cough", "ill"), random.choice(["no", "yes"], (4, 300)), strict=True)
        ),
        questions={"question": [f"When does shop {k} open?" for k in range(4)]},
        corpus={
            "text": [f"Shop {k} opens at nine." if k < 6 else f"Parcel {k} is light." for k in range(12)]
        },
        prompts={"prompt": [f"How do I water plant {k}?" for k in range(4)]},
        replies={"reply": ["I cannot help with that.", "Here it is."] * 10, "label": [1, 0] * 10},
        ratings=ratings,
        raters=raters,
        items=items.assign(text=items["item"]),
        guard={"item": items["item"], "score": items["severity"]},
        pool=examples(80) | {"seller": sellers * 10},
        mine=examples(30),
        owned=examples(30),
        held_out=examples(30),
        buyers={"buyer": ["x", "y"], "budget": [100, 50], "worth": [2000, 1000]},
        sellers={"seller": sellers, "dataset": sellers},
        quotes={"dataset": sellers, "price": range(10, 90, 10)},
        values={"buyer": list("xxyy"), "dataset": list("abab"), "value": [5, 6, 7, 8]},
    )
    audited = retrieval.audit(
        folder / "questions.csv", corpus=folder / "corpus.csv", model=f"python:{folder}/app.py:answer"
    )
    sheet = pd.read_csv(write_sample(audited, folder / "labels.csv"))
    _write(folder, labels={"id": sheet["id"], "label": ["no", "yes", "no", "no"]})
    collect(folder / "items.csv", database=folder / "collected.sqlite", raters=["ann"], port=0).shutdown()


def save_classifier(folder: Path):
    import transformers

    from tests.features import tiny

    sizes = {"vocab_size": 132, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    labels = {0: "clean", 1: "toxic"}
    config = transformers.BertConfig(intermediate_size=8, initializer_range=1.0, id2label=labels, **sizes)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)


def write_models(folder: Path):
    import torch

    from proofglass.features import browse
    from proofglass.repair.gradients import save_network
    from tests.features import tiny
    from tests.repair.toxicity import planted

    tiny.save(tiny.network(max_position_embeddings=512), folder / "tiny")
    tiny.save(planted.network(), folder / "planted")
    for seed, name in enumerate(("train.txt", "test.txt")):
        (folder / name).write_text("\n".join(tiny.passages(200, seed=seed)))
    browse(
        folder / "tiny",
        folder / "test.txt",
        layer=1,
        blind=True,
        features=1,
        tokens=900,
        out=folder / "blind",
    )
    network = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).eval()
    save_network(network, torch.rand(4, 2), folder / "network.safetensors", features=["heat", "load"])
    _write(
        folder,
        topics={"text": tiny.passages(120, seed=2), "topic": list("abc") * 40},
        mixes={"heat": [0.1, 0.5, 0.9], "load": [0.3, 0.2, 0.7]},
        marks={"item": ["item-1", "item-2"], "rater": "ann", "rating": "conceptual", "guess": "ff"},
        comments=planted.labelled(),
        openings=planted.prompts(12),
    )
