"""Check the judge of automatic interpretation on features that are planted in real text.

    python -m benchmarks.features_judge TEXT... --judge HuggingFaceTB/SmolLM2-135M-Instruct

A feature fires on one word, on any word of a kind, or on tokens drawn at random, of which nothing can be learned.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from proofglass.features.findings.claims import score_claim
from proofglass.features.inputs.texts import read_passages
from proofglass.features.model.corpus import sample_corpus, token_texts
from proofglass.features.solve.measures.interpretation import judged
from proofglass.features.solve.measures.judging import Excerpt, Interpreter, Quiz, as_judge
from proofglass.models import Caller, CallLog, open_model
from proofglass.models.options import ModelOptions

KINDS = [
    "January February March April June July August September October November December",
    "France Germany Italy Spain Russia China Japan India Canada Australia Mexico Brazil",
    "red blue green yellow black white brown purple orange grey",
    "mother father sister brother daughter son wife husband uncle aunt",
    "two three four five six seven eight nine ten eleven twelve",
    "north south east west northern southern eastern western",
    "said told asked stated argued replied claimed explained",
    "dog cat horse bird fish cattle sheep dogs horses birds",
    "river lake sea ocean bay stream rivers waters",
    "guitar piano drums bass violin vocals",
    "head hand arm leg eye hands eyes legs arms face",
    "football baseball basketball cricket tennis hockey rugby golf",
    "king queen prince emperor duke princess",
    "London Paris Berlin Rome Chicago Boston Tokyo Moscow",
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "army troops soldiers infantry battalion regiment brigade",
    "school college university students teacher pupils",
    "car train bus ship plane truck boat",
    "good great excellent best wonderful fine",
    "killed died death dead murder murdered",
]


def planted(rows, texts, count, seed):
    """Return quizzes by the kind of feature. The seed's parity picks one half of the words and of the kinds.

    The judge's prompts were chosen with seed 0.
    """
    random = np.random.default_rng(seed)
    pieces = [row[start : start + 21] for row in rows for start in range(1, len(row) - 20, 21)]
    pieces = np.array(pieces)[random.permutation(len(pieces))]
    common = [texts[token] for token, _ in Counter(pieces.ravel().tolist()).most_common(2000)[200:]]
    common = [text[1:] for text in common if text[0] == " " and text[1:].isalpha() and len(text) > 4]

    def quiz(marks):
        hit = marks.any(1)
        firing, quiet = (
            [Excerpt(pieces[n], 1.0 * marks[n]) for n in random.permutation(np.flatnonzero(side))[:19]]
            for side in (hit, ~hit)
        )
        asked, order = firing[:4] + quiet[:10], random.permutation(14)
        return Quiz(firing[4:], [asked[n] for n in order], order < 4)

    def on(words):
        return quiz(
            np.isin(
                pieces, [token for token, text in enumerate(texts) if text[1:] in words and text[0] == " "]
            )
        )

    return {
        "one word": [on([word]) for word in random.choice(common[seed % 2 :: 2], count, replace=False)],
        "a kind of word": [on(kind.split()) for kind in (KINDS[seed % 2 :: 2] * count)[:count]],
        "random tokens": [quiz(random.random(pieces.shape) < 0.005) for _ in range(count)],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="+")
    parser.add_argument("--judge", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--features", type=int, default=30, help="of each kind")
    parser.add_argument("--writes", action="store_true", help="in place of choosing by likelihood")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    rows = sample_corpus(tokenizer, read_passages(given.text), tokens=600_000, context=128, seed=0).rows
    model = as_judge(open_model(given.judge, ModelOptions(dtype="bfloat16")), given.writes)
    texts = token_texts(tokenizer, range(len(tokenizer)))
    for kind, quizzes in planted(rows, texts, given.features, given.seed).items():
        claim = score_claim(judged(kind, quizzes, tokenizer, Interpreter(model, Caller(CallLog()))))
        print(claim.text, getattr(claim, "interval", None) or claim.reason, flush=True)
