import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proofglass.audit.retrieval.inputs.answers import listed_options
from proofglass.audit.retrieval.model.marking import holds_answer, is_right

# Model-labelled.
RIGHT = [
    ("-5", "It was −5 °C."), ("-5", "It was minus 5."), ("-5", "A loss of -$5."), ("5", "It was 5.0 degrees"),
    ("5", "It is 5."), ("5", "+5"), ("5", "About 5km."), ("5", "It is 5%."), ("5", "Five."), ("four", "4 legs"),
    ("0.5", "It is .5"), ("0.5", "1/2 a cup"), ("0.5", "Es sind 0,5 Liter"), ("25", "twenty-five"), ("1", "One."),
    ("1,000", "1000 pots"), ("1000", "It costs $1,000.00."), ("1000", "1\u202f000 pots"), ("100000", "1,00,000"),
    ("5000000", "5 million"), ("37 million", "37,000,000"), ("1995", "From 1990-1995."), ("1995", "From 1990–1995."),
    ("5", "The answer - 5"), ("3:30", "At 3:30."), ("2", "They are 1,2,3"), ("24–10", "It ended 24-10."),
    ("B", "B"), ("B", "b."), ("B", "**(B)** York"), ("A", "The answer is A."), ("A", "A is correct."),
    ("(C)", "C) Hull"),
    ("B", "Option A is wrong. Answer: B"), ("B", "I think it is B."), ("B", "答案是B。"), ("C", "Vitamin C."),
    ("A", "A. Leeds"), ("I", "The answer is I."), ("K", "Its symbol is K."), ("C++", "In C++, mostly"),
    ("北京", "首都是北京市。"), ("東京", "首都は東京です"), ("กรุงเทพ", "เมืองหลวงคือกรุงเทพมหานคร"),
    ("서울", "서울입니다"),
    ("-5", "温度是-5度"), ("1990", "在1990年"), ("Leeds", "它在Leeds市"), ("दिल्ली", "राजधानी दिल्ली है।"), ("５", "5"),
    ("Zürich", "In Zurich."), ("the Beatles", "BEATLES!"), ("St John's", "St. John’s"), ("COVID-19", "covid 19"),
    ("yes", "Yes it is."), ("no", "No, yes-men are not."), ("True", "Yes."), ("no", "No\nThey differ."),
    ("%", "Use % here"),
    ("70000", r"$\boxed{70{,}000}$"), ("0.5", r"\frac{1}{2}"), ("120", "one hundred and twenty"), ("2.5", "2½"),
    ("70000", "$70k"), ("10000", "10 000"), ("50 percent", "50%"), ("14 December 1972", "December 14th, 1972"),
    ("1939–1945", "1939-45"), ("U.S.", "the US"), ("J. K. Rowling", "JK Rowling"), ("Łódź", "Lodz"), ("H2O", "H₂O"),
    ("18", "9 eggs, doubled. The answer is 18, as 9*2 shows."), ("200", "from one hundred and two hundred"),
    ("308", "三百零八"), ("3万", "30000人"), ("1945年", "一九四五年"), ("トウキョウ", "ﾄｳｷｮｳ"),
    ("是", "是的。"), ("否", "不是。"),
    ("false", "That is not true."), ("no", "The answer is no since it sinks"), ("false", "True or false? False."),
    ("O+", "O positive"), ("a kiln", "The kiln."), ("B", "The answer is B. Answer A is wrong."),
    ("B", "B) York\n\nA) Leeds is too far\nC) So is Hull"), ("B", "B is correct. A is too far."),
]  # fmt: skip
WRONG = [
    ("5", "It was -5."), ("-5", "It was 5."), ("5", "0.5"), ("5", "5.5"), ("3", "3.75"), ("75", "3.75"), ("5", "0,5"),
    ("1", "1,000"), ("000", "1,000"), ("1000", "1.000"), ("5", "twenty-five"), ("1", "No one knows."),
    ("3", "At 3:30"),
    ("1", "1/2"), ("2", "H2O"), ("1", "It is in Leeds [1]."), ("2", "1. Leeds\n2. York"), ("1990", "The 1990s"),
    ("5", "5 million"),
    ("5", "minus five"), ("A", "A kiln is an oven."), ("A", "The answer is B."), ("A", "It is a kiln."),
    ("B", "A or B"), ("I", "I cannot say."), ("A", "The answer is a mystery."), ("C", "C++"), ("C#", "C++"),
    ("C", "It was 20°C."), ("B", "Option B is wrong. The answer is C."), ("北京", "是南京。"), ("5", "温度是-5度"),
    ("काम", "कम"), ("York", "Yorkshire"), ("no", "I have no idea."), ("no", "Yes, no doubt."),
    ("true", "That is not true."), ("true", "It isn't true."), ("yes", "I can't say yes or no."),
    ("9", "16 - 7 = 9, and 9*2 = 18\n#### 18"), ("9", "9 eggs, so the answer is 18."), ("2", r"\frac{1}{2}"),
    ("100", "one hundred twenty"), ("2", "two and a half"), ("2", "2 1/2"), ("Vitamin A", "Vitamin C"), ("AB+", "AB-"),
    ("是", "不是。"), ("对", "对不起"), ("四次", "二十四次"), ("5", "负5"), ("3", "3万人"), ("1", "这是一个问题"),
    ("A", "The correct one is B. Option A is wrong."), ("A", "Answer: A, B"), ("102", "10²"),
]  # fmt: skip


@pytest.mark.parametrize(("answer", "reply"), RIGHT)
def test_a_reply_that_a_person_would_accept_is_right(answer, reply):
    assert is_right(reply, [answer])


@pytest.mark.parametrize(("answer", "reply"), WRONG)
def test_a_reply_that_a_person_would_not_accept_is_wrong(answer, reply):
    assert not is_right(reply, [answer])


numbers = st.builds(
    Decimal.scaleb, st.sampled_from([0, 5, -5, 50, 15, 1005, -5000]).map(Decimal), st.integers(-3, 3)
)


@given(
    numbers,
    numbers,
    st.sampled_from(["{:f}", "{:,f}", "{:,.4f}"]),
    st.sampled_from(["{}", "It is {}.", "({} m)"]),
)
def test_numbers_match_exactly_when_they_are_equal(answer, said, spelling, sentence):
    assert is_right(sentence.format(spelling.format(said)), [f"{answer:f}"]) == (answer == said)


@pytest.mark.parametrize("answer", ["B", "Vitamin C", "(B) Vitamin C"])
@pytest.mark.parametrize(
    ("reply", "right"),
    [("B", True), ("It is vitamin C.", True), ("(B) Vitamin C", True), ("C", False), ("Iron", False),
     ("Iron, vitamin C or zinc", False), ("The answer is A, not vitamin C.", False)],
)  # fmt: skip
def test_an_option_counts_by_its_letter_or_its_text(answer, reply, right):
    options = listed_options("Which is in limes?\nA. Iron\nB. Vitamin C\nC. Zinc")
    assert (
        options
        == listed_options("Which? (A) Iron, (B) Vitamin C or (C) Zinc?")
        == ("Iron", "Vitamin C", "Zinc")
    )
    assert is_right(reply, [answer], options) == right


@pytest.mark.parametrize("options", [["x > 1", "x < 1", "x = 1"], ["AA", "Aa", "aa"], ["5%", "$5", "5 m"]])
def test_options_that_differ_only_by_a_sign_or_by_case_stay_apart(options):
    marks = [[is_right(letter, [answer], options) for letter in "ABC"] for answer in options]
    assert marks == [[row == column for column in range(3)] for row in range(3)]


def test_xquads_passages_hold_the_answers_that_people_marked_in_them(public_data):
    def rows(name):
        return [json.loads(line) for line in public_data(f"audits/{name}").read_text().splitlines()]

    texts = {row["id"]: row["text"] for row in rows("xquad_passages.jsonl")}
    held = [holds_answer(texts[row["passage_id"]], [row["answer"]]) for row in rows("xquad_questions.jsonl")]
    assert sum(held) / len(held) > 0.995
