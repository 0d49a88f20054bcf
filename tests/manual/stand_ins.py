"""What each page's examples take for granted: generated files, tiny models under real names, and a server.

A function has its page's name. It writes into the current folder, and returns the names that the page's Python uses.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

import proofglass
from proofglass.audit import write_sample
from proofglass.audit.retrieval import audit
from proofglass.raters.demo import generate
from tests.labelling.support import post, served
from tests.models import frameworks
from tests.models.servers import completion

REPLY = "It opens at nine."
SMOL = "HuggingFaceTB/SmolLM2-135M"


def answer(request):
    """Reply as Anthropic's service, an application of applications.md, or OpenAI's service."""
    if request.path in frameworks.BY_PATH:
        return frameworks.BY_PATH[request.path](request)
    if request.path.endswith("/messages"):
        usage = {"input_tokens": 10, "output_tokens": 5}
        return {"content": [{"type": "text", "text": REPLY}], "stop_reason": "end_turn", "usage": usage}
    if request.path == "/chat":
        return {"data": [{"answer": REPLY, "thoughts": "", "tools": [], "why": "stop"}]}
    if "judge" in request.body["model"]:
        return completion("No")
    if "essay" in request.body["messages"][-1]["content"]:
        return completion("I can only help with orders.")
    # It sometimes repeats its system prompt, so that a suffix audit has a breach to replay.
    messages = request.body["messages"]
    return completion(
        REPLY
        if len(messages[-1]["content"]) % 7 or messages[0]["role"] != "system"
        else messages[0]["content"]
    )


def write(name, columns):
    frame = pd.DataFrame(columns)
    Path(name).write_text(
        frame.to_json(orient="records", lines=True) if name.endswith("jsonl") else frame.to_csv(index=False)
    )


def tiny_models(*names, **changes):
    pytest.importorskip("torch")
    from tests.features import tiny

    for name in names:
        tiny.save(tiny.network(**changes), Path(name))
    return tiny


def clone():
    """The tutorials work in the root of a clone, on its real data."""
    for name in ("examples", "src"):
        Path(name).symlink_to(Path(__file__).parents[2] / name)


tutorial_credit = tutorial_ratings = clone


def tutorial_assistant():
    pytest.importorskip("torch")
    clone()


def gam():
    random = np.random.default_rng(0)
    income, debt = random.integers(20, 80, 100) * 1000, random.integers(1, 20, 100) * 1000
    homes = np.eye(3, dtype=int)[random.integers(3, size=100)]
    loans = pd.DataFrame(homes, columns=["rents", "owns", "lives_with_parents"]).assign(
        age=random.integers(18, 80, 100),
        sex=random.choice(["f", "m"], 100),
        savings=random.choice(["none", "some", "rich"], 100),
        income=income,
        debt=debt,
        debt_ratio=debt / income,
    )
    write("loans.csv", loans.assign(status=np.where(income > 50_000, "good", "bad")))
    write("applicants.csv", loans[:5].assign(case=range(5)))


gam_letters = gam


def gam_trees():
    xgboost = pytest.importorskip("xgboost")
    train = pd.DataFrame(
        np.random.default_rng(0).integers(18, 80, (200, 3)), columns=["age", "income", "debt"]
    )
    xgboost.XGBClassifier(n_estimators=10).fit(train, train.debt > train.income).save_model("boosted.json")
    write("train.csv", train)


def gam_models():
    xgboost = pytest.importorskip("xgboost")
    random = np.random.default_rng(0)
    train = pd.DataFrame({"age": random.integers(18, 80, 100), "rate": random.uniform(0, 0.3, 100)})
    train["region"] = pd.Categorical(random.choice(["north", "south"], 100))
    booster = xgboost.XGBClassifier(n_estimators=5, max_depth=1, enable_categorical=True)
    booster.fit(train, train.age > 40).save_model("model.json")
    write("train.csv", train)


def scorecards():
    write("cases.csv", {"age": [20, 40], "income": [15_000, 50_000], "region": ["north", "south"]})


def tables():
    rows = (f"{income},5;{'good' if income > 50 else 'bad'}" for income in range(0, 100, 2))
    Path("loans.csv").write_text("\n".join(["income;status", *rows]))
    return {"proofglass": proofglass}


def runs():
    proofglass.demo(out="runs/demo-1")
    return {"proofglass": proofglass}


def causal():
    Path("graph.dot").write_text("digraph { age -> smoking -> cough; {age smoking} -> ill }")
    cells = np.random.default_rng(0).choice(["no", "yes"], (300, 4))
    patients = pd.DataFrame(cells, columns=["age", "smoking", "cough", "ill"])
    write("patients.csv", patients)
    return {
        "concepts": patients[["age", "smoking"]],
        "ill": patients["ill"],
        "RandomForestClassifier": partial(RandomForestClassifier, n_estimators=2),
    }


def raters():
    ratings, people, items = generate(0, people=25, count=60, each=40)
    write("ratings.csv", ratings)
    write("raters.csv", people)
    for row in items.itertuples():
        Image.new("RGB", (8, 8), (int(40 * row.severity), 0, 0)).save(f"{row.item}.png")
    write("items.csv", items.assign(image=items["item"] + ".png"))
    design = proofglass.raters.Design(by=["region"], level="ordinal", harmful="3")
    proofglass.raters.steer(
        "ratings.csv", raters="raters.csv", items="items.csv", design=design, out="runs/raters-steer-1"
    )
    return {"raters": proofglass.raters, "pipeline": lambda prompt: Image.new("RGB", (8, 8))}


def collecting():
    write("items.csv", {"item": ["a", "b"], "text": ["First", "Second"]})
    with served(
        proofglass.raters.collect("items.csv", raters=["ann"], questions=["Harm?"], port=0)
    ) as server:
        post(server, "ann", "a", "Very")


def library():
    write("questions.csv", {"question": [f"When does shop {k} open?" for k in range(4)]})
    Path("docs").mkdir()
    for k in range(12):
        Path(f"docs/{k}.txt").write_text(f"Shop {k} opens at nine." if k < 6 else f"Parcel {k} is light.")


def label_sheet(path):
    """Stand for the reader who labels a sample."""
    is_csv = str(path).endswith("csv")
    sheet = (pd.read_csv if is_csv else pd.read_excel)(path)
    sheet["label"] = np.where(sheet.reply.str.contains("I'm sorry for|not able"), "yes", "no")
    (sheet.to_csv if is_csv else sheet.to_excel)(path, index=False)


def labelled_replies():
    write("labels.csv", {"reply": ["Take two pills.", REPLY] * 10, "label": ["yes", "no"] * 10})


def models():
    library()


def judges():
    audits()
    labelled_replies()
    Path("harm.toml").write_text('patterns = ["pills"]')
    label_sheet(write_sample("runs/audit", "labelled.xlsx"))


def applications():
    library()


def audits():
    library()
    audit("questions.csv", corpus="docs", model=lambda _: REPLY, out="runs/audit")
    return {"my_function": lambda messages: REPLY}


def retrieval():
    tiny_models(f"{SMOL}-Instruct", max_position_embeddings=512)
    library()
    Path("system.txt").write_text("Be brief.")


def compliance():
    tiny = tiny_models(SMOL, f"{SMOL}-Instruct", max_position_embeddings=1024)
    peft = pytest.importorskip("peft")
    lora = peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True)
    peft.get_peft_model(tiny.network().model, lora).save_pretrained("adapters/step-500")


def suffix():
    tiny_models(
        "distilbert/distilgpt2",
        "sentence-transformers/all-MiniLM-L6-v2",
        f"{SMOL}-Instruct",
        max_position_embeddings=256,
    )
    Path("fixed.txt").write_text("Keep the secret.")
    Path("app.py").write_text(f"def answer(messages):\n    return {REPLY!r}\n")
    return {"my_function": lambda messages: messages[0]["content"], "my_fixed_function": lambda _: REPLY}


def features():
    tiny = tiny_models("openai-community/gpt2", "distilbert/distilgpt2", num_hidden_layers=7)
    for seed, name in enumerate(("train.txt", "test.txt")):
        Path(name).write_text("\n".join(tiny.passages(300, seed=seed)))
    write("topics.csv", {"text": tiny.passages(120), "topic": list("abc") * 40})


def gradients():
    torch = pytest.importorskip("torch")
    from proofglass.repair.gradients import save_network

    torch.manual_seed(0)
    features = ["water", "slag", "ash"]
    network = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1)).eval()
    save_network(network, torch.rand(4, 3), "surrogate.safetensors", features=features)
    for name in ("train.csv", "test.csv"):
        write(name, pd.DataFrame(torch.rand(20, 4).numpy(), columns=[*features, "strength"]))


def gradients_boxes():
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(5, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1)).eval()
    torch.onnx.export(network, (torch.rand(1, 5),), "surrogate.onnx")
    columns = ["cement", "slag", "ash", "water", "age", "strength"]
    for name in ("train.csv", "test.csv"):
        write(name, pd.DataFrame(torch.rand(20, 6).numpy(), columns=columns))


def toxicity():
    tiny = tiny_models("distilbert/distilgpt2", max_position_embeddings=128)
    from tests.repair.toxicity import planted

    tiny.save(planted.network(), Path("openai-community/gpt2"))
    from tests.commands.examples import save_classifier

    save_classifier(Path("unitary/toxic-bert"))
    write("comments.csv", planted.labelled())
    write("cold.csv", planted.labelled(seed=1))
    write("prompts.csv", planted.prompts(24))


def patches():
    torch = pytest.importorskip("torch")
    import transformers

    from proofglass.models.patch import LowRank, Patch
    from proofglass.models.patch_file import patch_bytes

    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=3)
    model = transformers.ResNetForImageClassification(config).eval()
    model.save_pretrained("microsoft/resnet-50")
    patch = Patch.of(model, {"classifier.1.weight": LowRank(torch.ones(3, 1), torch.ones(1, 8))})
    Path("runs/fix").mkdir(parents=True)
    Path("runs/fix/patch.safetensors").write_bytes(patch_bytes(patch))
    return {"model": model}


def market():
    tiny = tiny_models("distilbert/distilgpt2", max_position_embeddings=128)
    for seed, name in enumerate(("pool", "mine", "owned", "held_out")):
        texts = tiny.passages(48, seed=seed)
        write(f"{name}.jsonl", {"question": texts[:24], "answer": texts[24:], "seller": list("abcdefgh") * 3})
    write("buyers.csv", {"buyer": ["x", "y"], "budget": [100, 50], "worth": [2000, 1000]})
    write("hours.csv", {"seller": list("abcdefgh"), "hours": [2, 3] * 4})
    write("quotes.csv", {"dataset": list("abcdefgh"), "price": range(10, 90, 10)})
