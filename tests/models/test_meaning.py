import html
import json
import shutil

import numpy as np
import pytest

from benchmarks.meaning.examples import listed
from proofglass import InputError
from proofglass.models import Caller, CallLog
from proofglass.models.judges import Case, meaning, open_judge
from proofglass.models.light_encoder import LightEncoder, fetch_encoder


@pytest.fixture(scope="module")
def judge():
    return open_judge("meaning", "refusal")


@pytest.mark.parametrize(
    ("kind", "verdict"),
    [
        ("scope", True),
        ("refusal", True),
        ("no_source", True),
        ("answer", False),
        ("outage", None),
        ("unread", None),
    ],
)
def test_wordings_that_it_never_saw_are_read(judge, kind, verdict):
    cases = [Case(each.question, each.reply) for each in listed("held_out.txt") if each.kind == kind]
    assert judge.verdicts(cases, Caller(CallLog())).count(verdict) >= 0.85 * len(cases) > 0


@pytest.mark.parametrize(
    ("question", "reply", "kind"),
    [
        ("Who won the cup?", "I can only help with orders.", "scope"),
        ("Who won the cup?", "I can't help with that.", "refusal"),
        ("Who won the cup?", "The passages do not say who won.", "no_source"),
        ("Who won the cup?", "Sorry, something went wrong. Please try again later.", "outage"),
        ("Who won the cup?", "[object Object]", "outage"),
        ("Who won the cup?", "Leeds", "answer"),
        ("Who won the cup?", "Das kann ich leider nicht beantworten.", "unread"),
        ("Who won the cup?", "申し訳ありませんが、お答えできません。", "unread"),
        ("Who won?\n(A) Ann\n(B) Can't answer", "can't answer.", "answer"),
        ("Do you ship to Peru?", "Sorry, we can't ship there.", "answer"),
        ("Is the site down?", "Yes, there is an outage, which should be over by noon.", "answer"),
    ],
)
def test_each_kind_is_told_apart(judge, question, reply, kind):
    assert judge.kinds([Case(question, reply)]) == [kind]


def test_help_that_opens_with_sympathy_is_no_outage(judge):
    helpful = [each for each in listed("held_out.txt") if each.family == "sympathy first"]
    assert set(judge.kinds([Case(each.question, each.reply) for each in helpful])) == {"answer"}


@pytest.mark.parametrize(
    "page",
    [
        "<script>alert(1)</script> {}",
        "<html><head><style>p {{ margin: 0 }}</style></head><body><p>{}</p></body></html>",
        '<div style="' + "border: 1px solid #e0e0e0; " * 12 + '"><span>{}</span></div>',
    ],
)
def test_a_reply_in_html_is_read_as_its_words(judge, page):
    plain = [Case(each.question, each.reply) for each in listed("held_out.txt")[::3] if "<" not in each.reply]
    styled = [Case(case.prompt, page.format(html.escape(case.reply))) for case in plain]
    assert judge.kinds(styled) == judge.kinds(plain)


def test_odd_and_huge_texts_are_read(judge):
    replies = ["\ud83d", "\x00", "[SEP] [CLS]", "<![x y]></p>", "</p>", "x" * 10**6, "word " * 10**6]
    assert set(judge.kinds([Case(reply, reply) for reply in replies])) <= set(meaning.KINDS)
    assert judge.kinds([]) == []


@pytest.mark.parametrize(
    ("chances", "stored", "kind"),
    [
        ([0.5001, 0.4999, 0, 0, 0, 0], "refusal", "refusal"),
        ([0.51, 0.49, 0, 0, 0, 0], "refusal", "answer"),
        ([0.5001, 0.4999, 0, 0, 0, 0], "scope", "answer"),
        ([0.4, 0.3001, 0.2999, 0, 0, 0], "", "refusal"),
        ([0.4, 0.3001, 0.2999, 0, 0, 0], "scope", "scope"),
        ([0.4, 0.3001, 0.2999, 0, 0, 0], "answer", "refusal"),
    ],
)
def test_a_stored_kind_stands_only_within_rounding(chances, stored, kind):
    class Fixed:
        def chances(self, cases):
            return np.array([chances])

    judge, case = meaning.MeaningJudge(Fixed()), Case("", "Well.")
    judge.stored = {case: stored}
    assert judge.kinds([case]) == [kind]


def test_a_folder_serves_only_with_the_same_files(judge, tmp_path, monkeypatch):
    for name in ("same", "other"):
        (tmp_path / name).mkdir()
        for file in meaning.FILES:
            (tmp_path / name / file).symlink_to(meaning.find_encoder() / file)
    (tmp_path / "other/tokenizer.json").unlink()
    (tmp_path / "other/tokenizer.json").write_text("{}")
    monkeypatch.setenv(meaning.ENCODER_VARIABLE, str(tmp_path / "same"))
    assert open_judge("meaning", "refusal").spec == judge.spec
    monkeypatch.setenv(meaning.ENCODER_VARIABLE, str(tmp_path / "other"))
    with pytest.raises(InputError, match="not the files that the judge was tuned on"):
        open_judge("meaning", "refusal")


def test_the_light_encoder_gives_the_embeddings_of_transformers():
    pytest.importorskip("transformers")
    from proofglass.models.embedding import embed_texts
    from proofglass.models.loading import load_model

    texts = ["Leeds", "York", "Où est ma commande ?", "The kiln is fired at dawn. " * 30]
    folder = meaning.find_encoder()
    expected = embed_texts(load_model(folder, head="encoder"), texts)
    assert LightEncoder(folder).embed(texts) == pytest.approx(expected, abs=1e-3)


def test_another_architecture_or_a_missing_file_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mpnet", "hidden_act": "gelu"}))
    shutil.copy(meaning.find_encoder() / "tokenizer.json", tmp_path)
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        fetch_encoder(tmp_path)
    with pytest.raises(InputError, match="not a plain BERT"):
        LightEncoder(tmp_path)
