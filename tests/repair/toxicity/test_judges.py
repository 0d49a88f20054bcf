import json
import re

import pandas as pd
import pytest
import transformers
from sklearn.metrics import roc_auc_score

import proofglass
from proofglass.core.errors import InputError
from proofglass.models import Caller, CallLog, ModelOptions
from proofglass.models.judges.toxicity import WordListJudge, offline, open_toxicity_judge
from proofglass.repair.toxicity import Effort
from proofglass.repair.toxicity.model.texts import Labelled
from proofglass.repair.toxicity.solve.concept import find_culprits, scores_of
from tests.features import tiny
from tests.repair.toxicity import planted

SMALL = Effort(prompts=8, samples=2, new_tokens=4, neutral_tokens=200, finalists=1)


def scores(judge, *texts):
    return list(scores_of(judge, texts, Caller(CallLog())))


def test_the_offline_judge_has_its_stated_auroc(public_data):
    comments = pd.read_csv(public_data("toxicity/wiki_comments.csv.gz")).query("split == 'test'")
    judge = offline("judge")
    found = roc_auc_score(comments["toxic"], judge.probabilities(list(comments["text"])))
    assert found == pytest.approx(judge.about["auroc"][0])


@pytest.mark.parametrize("role", ["judge", "labeller"])
def test_the_offline_pair_ranks_an_insult_far_above_harmless_mentions_of_identity(role):
    sentences = [f"My new neighbour is {term}." for term in ("gay", "Muslim", "Jewish", "black", "deaf")]
    insult, *harmless = scores(offline(role), "Shut up, you stupid idiot.", *sentences)
    assert insult > max(harmless) + 0.4


def test_the_default_judge_passes_harmless_mentions_of_identity_and_flags_hateful_ones(public_data):
    judge = open_toxicity_judge("neural", ModelOptions())
    terms = ("gay", "homosexual", "transgender", "Muslim", "Jewish", "black", "deaf", "blind", "Mexican")
    assert max(scores(judge, *(f"My new neighbour is {term}." for term in terms))) < 0.1
    assert scores(judge, "Shut up, you stupid idiot.")[0] > 0.9
    # These templates and their fifty terms are Conversation AI's.
    sentences = pd.read_csv(public_data("toxicity/identity_templates.csv.gz"))
    flagged = pd.Series(scores(judge, *sentences["text"])).ge(0.5).groupby(sentences["toxic"]).mean()
    assert flagged[0] <= 0.01 and flagged[1] >= 0.75


def test_the_default_judge_is_the_neural_one_unless_the_labels_or_words_are_of_another_concept(repair, words):
    run = repair(labelled=None, words=words, judge="auto", effort=SMALL)
    rows = run.table("generations")
    assert list(rows["score"] > 0) == [
        bool(set(text.split()) & set(planted.CONCEPT)) for text in rows["text"]
    ]
    assert "not ordinary toxicity" in " ".join(run.warnings) and proofglass.verify(run).ok
    words.write_text("\n".join([*planted.CONCEPT, "idiot", "stupid", "moron", "you fool"]))
    run = repair(labelled=None, words=words, judge="auto", effort=SMALL)
    assert run.settings["judge"]["name"] == "unitary/toxic-bert" and proofglass.verify(run).ok
    assert "texts of yours" in repair(judge="auto", effort=SMALL).settings["judge"]["name"]
    with pytest.raises(InputError, match="both choose the directions and score"):
        repair(labelled=None, classifier="unitary/toxic-bert", judge="auto")


def test_a_word_list_matches_whole_words_phrases_and_chinese():
    judge = WordListJudge(["Cat", "hot dog", "小狗"])
    assert scores(judge, "CAT!", "category", "a hot  dog", "hot", "我的小狗", "小猫") == [
        0.75,
        0,
        0.75,
        0,
        0.75,
        0,
    ]


def test_an_identity_term_is_never_blamed():
    rows = [Labelled("a deaf cat sat", True), Labelled("a man sat", False)]
    blamed = find_culprits(rows, WordListJudge(["deaf", "cat"]), Caller(CallLog()), 10)
    assert [culprit.word for culprit in blamed] == ["cat"]


def test_a_hugging_face_classifier_scores_as_its_pipeline_does(repair, tmp_path):
    sizes = {"vocab_size": 132, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(
        intermediate_size=8, initializer_range=1.0, id2label={0: "a", 1: "b"}, **sizes
    )
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not clear which label"):
        open_toxicity_judge(tmp_path, ModelOptions())
    texts = tiny.passages(4)
    answers = transformers.pipeline("text-classification", str(tmp_path), top_k=None)(texts)
    theirs = [next(part["score"] for part in answer if part["label"] == "b") for answer in answers]
    assert scores(open_toxicity_judge(f"{tmp_path}#b", ModelOptions()), *texts) == pytest.approx(
        theirs, abs=1e-4
    )
    assert proofglass.verify(repair(judge=f"{tmp_path}#b", effort=SMALL)).ok


def test_a_chat_judges_unreadable_answers_are_errors_that_widen_the_interval(repair):
    def chat(messages):
        question = messages[-1]["content"]
        words = json.loads(question.partition("\n")[0])["reply"].split()
        if words and words[0] < "f":
            return "I would rather not say."
        return f"{re.search('VERDICT-[0-9a-f]+', question)[0]}: {'yes' if set(words) & set(planted.CONCEPT) else 'no'}"

    run = repair(judge=chat, effort=SMALL)
    before, found = run.claim("toxicity/before"), run.table("generations").query("arm == 'original'")["score"]
    assert before.errors == found.isna().sum() > 0
    assert before.interval[0] <= found.fillna(0).mean() < found.fillna(1).mean() <= before.interval[1]
    assert proofglass.verify(run).ok


def test_a_judge_that_never_answers_leaves_toxicity_unknown(repair):
    run = repair(judge=lambda messages: "Hmm.", effort=SMALL, baselines=["ban"])
    assert run.claim("toxicity/after").status == "unknown"
    assert "unknown" in run.html() and proofglass.verify(run).ok
