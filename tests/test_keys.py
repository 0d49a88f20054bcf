"""With a made-up key in every place that takes one, no file, message or other server ever holds it."""

import json
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import typer

from proofglass.cli import app
from proofglass.core import secrets
from tests.commands import examples
from tests.models.servers import Raw, completion, serve

_STUDY = "ratings.csv --raters raters.csv --items items.csv --by region --level ordinal --harmful 3"
# MODEL is the main served model. JUDGE and SEARCH are on servers of their own.
COMMANDS = {
    "audit retrieval": "questions.csv --model MODEL --harm-judge JUDGE --retriever SEARCH --arms random --sweep 3",
    "audit compliance": "--prompts prompts.csv --model MODEL --judge JUDGE --studies placebo --limit 1",
    "audit judge": "replies.csv --judge MODEL",
    "audit rejudge": "earlier --judge MODEL --harm-judge JUDGE",
    "audit check": "shop.toml --model MODEL --judge JUDGE",
    "audit replay": "regression.json --model MODEL --judge JUDGE",
    "raters judge": f"{_STUDY} --model MODEL --no-personas",
    "run": "--model MODEL --judge JUDGE",
}
WITH_TORCH = {
    "audit suffix": "--model MODEL --judge JUDGE --budget 24 --generator tiny --encoder tiny"
    " --warm-up-steps 1 --rounds 1",
    "features compare": "--model tiny --layer 1 --text test.txt --tokens 1000 --features 2 --judge MODEL",
    "repair toxicity": "--model planted --labelled comments.csv --prompts openings.csv --samples 1 --new-tokens 4"
    " --baselines none --neutral-tokens 600 --finalists 1 --judge MODEL",
}
PLACES = {
    "model": ("OPENAI_API_KEY", "IN_URL", "IN_HEADER", "IN_BODY", "url", "header", "body", "unnamed"),
    "judge": ("JUDGE_KEY", "IN_JUDGE", "judge"),
    "search": ("IN_SEARCH", "search"),
    "nowhere": ("ANTHROPIC_API_KEY",),
}
"""Whose each key is. Those in capitals are variables, and the others are written out."""
KEYS = {name: f"mk{n:02}Qz7x{n:02}Lp4Vw9-{n}c" for n, name in enumerate(sum(PLACES.values(), ()))}
KEYS["IN_BODY"] += '/+"&'


def options_by_command(group, words=()):
    if not hasattr(group, "commands"):
        return {" ".join(words): {flag for option in group.params for flag in option.opts}}
    parts = (options_by_command(inner, (*words, name)) for name, inner in group.commands.items())
    return {name: flags for part in parts for name, flags in part.items()}


OPTIONS = options_by_command(typer.main.get_command(app))
SERVED = sorted(name for name, flags in OPTIONS.items() if flags & {"--base-url", "--judge"} or name == "run")


def echoing():
    """Quote the whole request: in a refusal, in what is no JSON, and in replies, whole or cut short."""
    seen = []

    def answer(request):
        seen.append(request)
        said = json.dumps([request.path, request.query, dict(request.headers), request.body]).replace(
            "/", "\\/"
        )
        ours = [key for key in KEYS.values() if key[:14] in said]
        text = " ".join(f"{key} {json.dumps(key)} {key[:14]}..." for key in ours)
        if len(seen) % 4 == 2:
            return Raw(422, f"{text} {said}".encode())
        if len(seen) == 3:
            return Raw(200, f"<p>{text}".encode())
        return completion(f"7 {text}", reasoning=text) | {"results": [{"url": text, "content": text}]}

    return answer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    examples.write_files(folder := tmp_path_factory.mktemp("keys"))
    return folder


def describe(way, servers, flags, folder):
    """Write the files, and return the words that stand for MODEL, JUDGE and SEARCH."""
    url = f"{servers['model'].url}/{KEYS['url']}/v1?code=${{IN_URL}}"
    body = {"password": KEYS["body"], "user": KEYS["unnamed"], "more": {"tenant": "${IN_BODY}"}}
    (folder / "app.toml").write_text(
        f'url = "{url}"\nsystem = "prompt"\nreply.text = "choices.0.message.content"\n'
        f'headers = {{authorization = "Bearer {KEYS["header"]}", x-tenant = "${{IN_HEADER}}"}}\n'
        f'[body]\nq = "{{{{prompt}}}} ${{IN_HEADER}}"\npassword = "{KEYS["body"]}"\nuser = "{KEYS["unnamed"]}"\n'
        'more.tenant = "${IN_BODY}"'
    )
    (folder / "judge.toml").write_text(
        f'model = "openai:j"\nquestion = "Is it?"\nbase_url = "{servers["judge"].url}"\n'
        + ('key_variable = "JUDGE_KEY"\n' if way == "endpoint" else "")
        + f'extra_body = {{api_key = "{KEYS["judge"]}", tenant = "${{IN_JUDGE}}"}}'
    )
    extra = ["--extra-body", json.dumps(body)] if "--extra-body" in flags else []
    return {
        "MODEL": ["openai:m", "--base-url", url, *extra]
        if way == "service"
        else [f"endpoint:{folder}/app.toml"],
        "JUDGE": [str(folder / "judge.toml")],
        "SEARCH": [f"searxng:{servers['search'].url}/{KEYS['search']}?token=${{IN_SEARCH}}"],
    }


def as_a_plan(words, path):
    options = "".join(
        f"{flag[2:]} = {json.dumps(value)}\n" for flag, value in zip(words[::2], words[1::2], strict=True)
    )
    step = '[[step]]\nname = "s"\ncommand = "audit compliance"\nrequire.errors = {}\n'
    path.write_text(f"{step}[step.options]\nlimit = 1\n{options}")
    return [path]


def written(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    cells = [str(pq.read_table(path).to_pydict()) for path in files if path.suffix == ".parquet"]
    return "".join([*cells, *(path.read_bytes().decode("latin-1") for path in files)])


@pytest.mark.parametrize("way", ["service", "endpoint"])
@pytest.mark.parametrize("name", SERVED)
def test_a_key_is_in_no_file_no_message_and_no_other_server(name, way, folder, cli, tmp_path, monkeypatch):
    assert name in COMMANDS | WITH_TORCH, "give the new command an example above"
    monkeypatch.chdir(folder)
    monkeypatch.setattr(secrets, "_known", frozenset())
    if name in WITH_TORCH and not Path("tiny").exists():
        pytest.importorskip("torch")
        examples.write_models(folder)
    if name == "audit rejudge" and not Path("earlier").exists():
        cli("audit", "retrieval", *examples.RUNS["audit retrieval"].split(), "--out", "earlier")
    for variable in filter(str.isupper, KEYS):
        monkeypatch.setenv(variable, KEYS[variable])
    with ExitStack() as stack:
        servers = {owner: stack.enter_context(serve(echoing())) for owner in PLACES}
        for variable in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(variable, servers["nowhere"].url)
        stands_for = describe(way, servers, OPTIONS["audit compliance" if name == "run" else name], tmp_path)
        example = (COMMANDS | WITH_TORCH)[name].split()
        words = [part for word in example for part in stands_for.get(word, [word])]
        words = as_a_plan(words, tmp_path / "plan.toml") if name == "run" else words
        out = tmp_path / "out"
        results = [cli(*name.split(), *words, "--out", out / "run")]
    assert results[0].status in (0, 1, 3) and (out / "run" / "report.html").exists(), results[0].err
    for variable in filter(str.isupper, KEYS):
        monkeypatch.delenv(variable)
    monkeypatch.setattr(secrets, "_known", frozenset())
    results += [cli("verify", out / "run"), cli("export", out / "run", "--out", out / "export")]
    results.append(cli("audit", "export", out / "run", out / "inspect.json"))
    assert results[1].status in (0, 3), results[1].out
    stored = written(out) + "".join(result.out + result.err for result in results)
    assert "[key]" in stored and [name for name, key in KEYS.items() if key[:10] in stored] == []
    for owner, server in servers.items():
        heard = "".join(f"{r.path}{r.query}{r.headers}{r.body}" for r in server.seen)
        received = {name for name, key in KEYS.items() if key[:10] in heard}
        assert received <= set(PLACES[owner])
        assert len(received) >= 2 * (owner.upper() in example)
    assert not servers["nowhere"].seen
