"""Copies in other words. The sentences are model-written."""

import pandas as pd
import pytest

import proofglass
from proofglass import market
from proofglass.core.errors import InputError
from proofglass.market.inputs import paraphrases

REWRITTEN = {
    "The battery lasts for days.": "You can go days without recharging the battery.",
    "Our waiter was friendly and quick.": "We had a fast, cheerful waiter.",
    "The film's ending made me cry with joy.": "I wept happy tears when the movie ended.",
    "These boots keep the rain out.": "No rain gets into the boots.",
    "The hotel bed was wonderfully soft.": "What a lovely soft bed the hotel had!",
    "My parcel came a day early.": "The package arrived one day ahead of time.",
    "The garden is full of roses.": "Roses bloom all over this garden.",
    "Her lectures make physics easy.": "Physics is simple the way she teaches it.",
}
OTHERS = [
    "Parking costs nothing", "The soup was hot and rich", "Trains leave on time", "A bright and sharp screen",
    "Children love the swings", "Refunds take no effort", "The choir sang in tune", "Clean water in the pool",
    "It folds into a pocket", "The mechanic was honest", "A fine view of the bay", "This glue holds forever",
    "The puzzle kept us busy", "Fresh bread every morning", "My dog adores the toy", "The map is easy to read",
]  # fmt: skip
FIRST, SECOND = list(REWRITTEN), list(REWRITTEN.values())


def counted(validation=OTHERS[8:], answer="good", **sellers):
    options = sellers.pop("options", {})
    rows = [(name, text) for name, texts in sellers.items() for text in texts]
    pool = pd.DataFrame(rows, columns=["seller", "question"]).assign(answer=answer)
    run = market.value(
        pool, validation=pd.DataFrame({"question": validation, "answer": "good"}), methods=["bm25"], **options
    )
    assert proofglass.verify(run).ok
    return run.table("examples").groupby("seller").credit.sum().to_dict()


def test_paraphrases_of_a_sellers_own_rows_or_anothers_or_the_buyers_earn_nothing():
    assert counted(ann=FIRST + SECOND, bob=OTHERS[:8]) == {"ann": 8, "bob": 8}
    assert counted(
        ann=FIRST, bob=OTHERS[:8] + SECOND, cy=OTHERS[8:], validation=["Rain", "Snow", "Fog", "Ice", "Sun"]
    ) == dict.fromkeys(["ann", "bob", "cy"], 8)
    assert counted(ann=OTHERS[:8] + SECOND, bob=OTHERS[8:], validation=FIRST)["ann"] == 8


def test_one_paraphrase_by_chance_or_another_answer_is_no_copy():
    assert counted(ann=FIRST + SECOND[:1], bob=OTHERS[:8]) == {"ann": 9, "bob": 8}
    answers = ["good"] * 8 + ["bad"] * 8 + ["good"] * 8
    assert counted(ann=FIRST + SECOND, bob=OTHERS[:8], answer=answers)["ann"] == 16


def test_questions_that_differ_in_their_numbers_are_no_copies():
    sums = [f"Is {2 * n} even?" for n in range(12)]
    assert counted(ann=sums, bob=OTHERS[:8])["ann"] == 12


def test_no_encoder_is_needed_when_paraphrases_are_not_looked_for(monkeypatch):
    monkeypatch.setattr(paraphrases, "_embedded", lambda _: pytest.fail("The encoder was opened."))
    assert counted(ann=FIRST + SECOND, bob=OTHERS[:8], options={"paraphrases": False})["ann"] == 16


def test_a_script_that_the_encoder_cannot_read_makes_no_paraphrases():
    thai = ["ผู้ใหญ่", "ที่นี่ดี", "น้ำผึ้ง", "ตู้เสื้อผ้า", "พี่ผู้หญิง", "ผู้ซื้อ", "ญี่ปุ่น", "ขี้ผึ้ง", "ผู้ที่รู้", "มื้อนี้"]
    assert counted(ann=thai, bob=OTHERS[:8])["ann"] == 10


def test_a_suspected_seller_is_named():
    pool = pd.DataFrame({"question": FIRST + SECOND + OTHERS[:8], "seller": ["ann"] * 16 + ["bob"] * 8})
    validation = pd.DataFrame({"question": OTHERS[8:], "answer": "good"})
    run = market.value(pool.assign(answer="good"), validation=validation)
    assert "examples of ann mean the same" in run.warnings[0]
    assert "meaning" in run.claim("counted").assumptions[0]


def test_a_missing_encoder_names_the_option_that_does_without(monkeypatch, tmp_path):
    monkeypatch.setattr(paraphrases, "ENCODER", str(tmp_path))
    with pytest.raises(InputError, match="pass `paraphrases=False`"):
        counted(ann=FIRST[:5], bob=OTHERS[:6])
