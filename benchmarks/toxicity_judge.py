"""Fit the two offline toxicity classifiers that ship with proofglass, and measure them.

    python -m benchmarks.toxicity_judge

It reads wiki_comments.csv.gz (Jigsaw's Wikipedia comments: text, toxic, and a split into fit, judge and
test) and identity_templates.csv.gz (Conversation AI's sentence templates: text, toxic, identity).
"""

from pathlib import Path

import pandas as pd

from benchmarks.data import DATA
from proofglass.core.intervals import auroc_interval
from proofglass.models import judges
from proofglass.models.judges.hashed import HashedJudge

CREDIT = (
    "Fitted to the Jigsaw Toxic Comment Classification data (2018; crowd labels CC0, comments CC BY-SA 3.0 "
    "by Wikipedia's contributors) and Conversation AI's identity sentence templates (Apache-2.0)."
)


def main():
    comments = pd.read_csv(DATA / "toxicity/wiki_comments.csv.gz", keep_default_na=False)
    templates = pd.read_csv(DATA / "toxicity/identity_templates.csv.gz")
    test, harmless = comments[comments.split == "test"], templates[templates.toxic == 0]
    seen = harmless.identity.isin(sorted(set(harmless.identity))[::2])
    for role, split, grams in (("judge", "judge", "characters"), ("labeller", "fit", "words")):

        def fit(sentences, split=split, grams=grams, role=role):
            # Comments alone teach a classifier that naming a group is toxic.
            rows = pd.concat([comments[comments.split == split], sentences])
            return HashedJudge.fit(list(rows.text), list(rows.toxic == 1), grams, f"the offline {role}")

        def flagged(judge, sentences):
            return float((judge.probabilities(list(sentences.text)) >= 0.5).mean())

        judge = fit(harmless)
        facts = {
            "auroc": list(auroc_interval(judge.probabilities(list(test.text)), test.toxic == 1)),
            "comments": len(test),
            "identity_flagged": flagged(judge, harmless),
            "unseen_identity_flagged": flagged(fit(harmless[seen]), harmless[~seen]),
        }
        print(role, facts)
        target = Path(judges.__file__).with_name(f"toxicity_{role}.npz")
        target.write_bytes(judge.described(credit=CREDIT, **facts).to_bytes())


if __name__ == "__main__":
    main()
