"""Scorecards as people type them."""

import io
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import InputError, gam
from proofglass.core.tables import read_table
from proofglass.gam.inputs.cases import read_cases

CASES = Path(__file__).parent / "cases/scorecards"
APPLICANT = CASES / "applicant.csv"


def card(*cells, name="x"):
    """Each line's points are its position."""
    lines = [(name, cell, points) for points, cell in enumerate(cells)]
    return pd.DataFrame([*lines, ("base", "", 0)], columns=["feature", "value", "points"])


def scores(source, data):
    model = gam.load_model(source)
    table = read_table(data if isinstance(data, pd.DataFrame) else pd.DataFrame({model.names[0]: data}))
    return model.total(read_cases(model, table).columns)[:, 0].tolist()


@pytest.mark.parametrize(
    ("name", "score"),
    {
        "thousands": 0,
        "variable_bin": 1,
        "merged_missing": 1,
        "special_row": 1,
        "merged_categories": 1,
        "code_in_range": 1,
        "bureau_codes": 540,
        "control_character": 0,
        "ratio_bands": 0,
    }.items(),
)
def test_the_applicant_gets_the_cards_score(name, score, tmp_path, cli):
    done = cli("gam", "explain", CASES / f"{name}.csv", APPLICANT, "--threshold", 5, "--out", tmp_path)
    assert done.status == 0, done.err
    assert list(proofglass.load(tmp_path).table("rows").score) == [score]
    assert proofglass.verify(tmp_path).ok


def test_joined_bins_are_split_and_other_is_a_category():
    people = pd.read_csv(CASES / "joined_bins_people.csv")
    run = gam.explain(CASES / "joined_bins.csv", people, threshold=460)
    assert list(run.table("rows").score) == [420, 490, 505, 420]
    with pytest.raises(InputError, match='no score for "boat"'):
        gam.explain(CASES / "joined_bins.csv", people.assign(home="boat"), threshold=460)


def test_a_ratio_flips_the_outcome_at_its_next_band():
    rows = gam.explain(CASES / "ratio_bands.csv", APPLICANT, threshold=5).table("rows")
    assert list(rows.contrastive[0]) == ["ratio"]
    run = gam.recourse(CASES / "ratio_bands.csv", APPLICANT, threshold=5, adverse="below")
    assert list(run.table("options").after[0]) == ["0.3"]
    assert proofglass.verify(run).ok


def test_an_income_rises_by_steps_beyond_the_last_cut():
    rules = CASES / "income_steps.toml"
    run = gam.recourse(CASES / "income.csv", APPLICANT, threshold=5, adverse="below", rules=rules)
    option = run.table("options").iloc[0]
    assert (option.status, *option.before, *option.after) == ("proved", "15000", "21000")
    assert proofglass.verify(run).ok


AGES = [17, 18, 24, 25, 90], [0, 1, 1, 2, 2]
INCOMES = [-5, 19_999, 20_000, 49_999, 50_000, 1e9], [0, 0, 1, 1, 2, 2]
SHARES = [0.05, 0.1, 0.29, 0.3, 0.7], [0, 1, 1, 2, 2]
TYPED = {
    "<18|18-24|25+": AGES,
    "Under 18|18 to 24|25 and over": AGES,
    "17 or less|18 – 24|25 or more": AGES,
    "up to 17|between 18 and 24|over 24": AGES,
    "≤ 17|from 18 to 24|≥ 25": AGES,
    "x<18|18 <= x < 25|x >= 25": AGES,
    "18 > x|x>=18 and x<25|25 <= x": AGES,
    "low-<18|18-<25|25-high": AGES,
    "17 years or younger|18-24 years|25+ yrs": AGES,
    "less than 18|18 to under 25|at least 25": AGES,
    "]-∞; 18[|[18; 25[|[25; +∞[": AGES,
    "(-Inf,17]|(17,24]|(24, Inf]": AGES,
    "=<17|18..24|25 plus": AGES,
    "<20,000|20,000-49,999|50,000+": INCOMES,
    "< $20,000|$20,000 - $49,999.99|$50,000 and above": INCOMES,
    "<20 000 €|20 000 € - 49 999 €|50 000 € +": INCOMES,
    "<20.000,00|20.000,00-49.999,99|>=50.000,00": INCOMES,
    "<CHF 20'000|[20'000, 50'000)|>=50'000": INCOMES,
    "(-inf,20,000)|[20,000,50,000)|[50,000,inf)": INCOMES,
    "<20k|20k to <50k|50k+": INCOMES,
    "<2e4|[2e+04,5e+04)|>=5e4": INCOMES,
    "<10%|10-29%|30%+": SHARES,
    "0-0,09|0,10-0,29|0,30-1": SHARES,
    "[0; 0,1)|[0,1; 0,3)|[0,3; 1]": SHARES,
    "<.1|.1 - .299|.3+": SHARES,
    "<-10|-10--1|0|1-2|3+": ([-11, -10, -1, 0, 2, 3], [0, 1, 1, 2, 3, 4]),
    "<26|>=26|-999|999": ([-1000, -999, 20, 998, 999, 1000], [0, 2, 0, 1, 3, 1]),
    "0-5|6+|-9, -7|-1 (no file)|special: 35|N/A": ([-9, -7, -1, 34, 35, None], [2, 2, 3, 1, 4, 5]),
    "<18 or missing|18+": ([None, 17, 18], [0, 0, 1]),
    "0-9|20-29|other": ([-1, 5, 15, 25, 30], [2, 0, 2, 1, 2]),
    "['18-24']|['25+', 'n/a']|own": (["25+", "18-24", "own"], [1, 0, 2]),
    "2-door|4-door|other": (["4-door", "van"], [1, 2]),
    "01: <18|02: 18-24|03: 25+": AGES,
    "Minor (upto 17)|Young (18‒24)|Adult (25+)": AGES,
    "<Rs. 20,000|Rs. 20,000 - Rs. 49,999|Rs. 50,000+": INCOMES,
    "<$500k|$500k to <$1.5M|$1.5M+": ([499_999, 1_499_999, 1_500_000], [0, 1, 2]),
    "<1.25x|>=1.25x|no information": ([1.2, 1.25, None], [0, 1, 2]),
    "0 inquiries|1 or 2|3+ inquiries|998, 999": ([0, 1, 2, 997, 998], [0, 1, 1, 2, 3]),
    "36|60|other": (["36 months", "060", "48 months", "$60"], [0, 1, 2, 1]),
    "none|1|2|other": ([0, 2, 5], [0, 2, 3]),
    "1|Others": ([True, False], [0, 1]),
    "A-C|D to E|other": (["B", "e", "F"], [0, 1, 2]),
    "rent|missing": (["missing", "NA", None, "rent"], [1, 1, 1, 0]),
}


@pytest.mark.parametrize("cells", TYPED)
def test_ranges_are_read_as_typed(cells):
    values, expected = TYPED[cells]
    assert scores(card(*cells.split("|")), values) == expected


@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        ("<20 thousand|20 thousand+|other", 5, "is not a range"),
        ("<1m|>=1m", 5, "is not a range"),
        ("18-24|25 and ovr|other", 30, "is not a range"),
        ("<6 months|6+ years", 3, "mix month and year"),
        ("<$5|>=€5", 3, "the unit of the other ranges"),
        ("<20.000|>=20.000", 3, "reading.decimal="),
        ("0-10|10-20", 3, "overlaps"),
        ("30-39|35", 3, "overlaps"),
        ("0-0.29|0.30-1|other", 0.295, 'no score for "0.295"'),
        ("18-24|25+|other", 24.5, 'no score for "24.5"'),
        ("<10%|>=10%", 15, "per cent"),
        ("rent, parents|own|other", "rent", 'may be meant by its line "rent, parents"'),
        ("0|2-Jan|other", 1, 'a line such as "2-Jan"'),
        ("one or two|other", 1, 'a line such as "one or two"'),
        ("own|rent|other", 1, 'a line such as "own"'),
        ("4|5|other", "4 doors", 'a line such as "4"'),
        ("A-C|other", "B2", 'a line such as "A-C"'),
        ("own|missing|other", "NA", "may be a missing value"),
        ("(-inf, 26.50)|[26.50, inf)|Special|Missing", -9, "may be a special code"),
        ("['a' 'b' ... 'y' 'z']|['c']", "c", "cut short"),
    ],
)
def test_what_has_two_readings_or_none_is_refused(cells, value, message):
    with pytest.raises(InputError, match=message):
        scores(card(*cells.split("|")), [value])


def test_the_decimal_hint_settles_a_range():
    for mark, expected in ((",", [0]), (".", [1])):
        with proofglass.reading(decimal=mark):
            assert scores(card("<20.000", ">=20.000"), [100]) == expected


def test_a_feature_named_total_is_kept_and_a_sum_is_not(tmp_path):
    text = "Characteristic;Attribute;Points\nage;<30;4\n;30+;6\ntotal debt;<1,5;10\n;>=1,5;0\nTotal;;20\n"
    (tmp_path / "card.csv").write_text(text)
    assert scores(tmp_path / "card.csv", pd.DataFrame({"age": [40], "total debt": [1.2]})) == [16]


def test_a_run_of_numbers_between_ranges_holds_no_code():
    assert not gam.load_model(card("<98", "98", "99", "100", ">100")).features[0].domain.codes


def test_headings_and_a_starting_score(tmp_path):
    text = "Factor,Bucket,Pts\nStarting score,,600\nage,,\n,<30,4\n,30+,6\nhome,,\n,own,10\n,rent,0\n"
    (tmp_path / "card.csv").write_text(text)
    assert scores(tmp_path / "card.csv", pd.DataFrame({"age": [40], "home": ["own"]})) == [616]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Base score: 600\n\nfeature,value,points\nx,<3,1\nx,3+,2\n", 'Add a line "base"'),
        ("feature,value,score,Weight\nx,<3,1,40%\nx,3+,2,40%\n", 'column "Weight"'),
    ],
)
def test_points_outside_the_lines_are_never_dropped(text, message, tmp_path):
    (tmp_path / "card.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        gam.load_model(tmp_path / "card.csv")


WHOLE = """feature,value,points
base,,500
age,under 25,1
age,25 to 39,2
age,40 and over,4
age,-999,8
age,missing,16
income,"<$20,000",32
income,"[20,000; 50,000)",64
income,">=50,000",128
ratio,0-0.29,256
ratio,0.30-0.59,512
ratio,0.60+,1024
home,"['rent', 'free']",2048
home,own,4096
"""
JOINED = """variable,bin,points
basepoints,,500
age,"[-inf,25.0)%,%missing",1
age,"[25.0,inf)",2
age,-999.0,4
home,"rent%,%free",8
home,"own%,%other",16
"""


@pytest.mark.parametrize("text", [WHOLE, JOINED])
def test_a_card_with_one_sign_damaged_scores_the_same_or_is_refused(text, tmp_path):
    people = pd.DataFrame(
        {
            "age": [24, 25, 39, 40, -999, None, 95],
            "income": [19_999, 20_000, 49_999, 50_000, 0, 25, 1e6],
            "ratio": [0, 0.29, 0.3, 0.59, 0.6, 0.1, 2],
            "home": ["rent", "free", "own", "rent", "own", "own", "free"],
        }
    )
    rng, expected, refused = random.Random(0), scores(pd.read_csv(io.StringIO(text)), people), 0
    signs = [
        sign
        for sign in re.finditer(
            r"[\[\]()<>=%,;+'\"]|(?<=\d)-|under|over|and|\bto\b|missing|inf|base\w*", text
        )
        if sign.start() > text.index("\n")
    ]
    for _ in range(250):
        sign = rng.choice(signs)
        new = rng.choice(["", sign[0] * 2, sign[0][:-1], *"[](),;%<>= "])
        (tmp_path / "card.csv").write_text(damaged := text[: sign.start()] + new + text[sign.end() :])
        try:
            assert scores(tmp_path / "card.csv", people) == expected, damaged
        except InputError:
            refused += 1
    assert 150 < refused < 250


def test_an_open_domain_is_stored_and_read_back(tmp_path):
    model = gam.load_model(card("(-inf, 26.50)", "[26.50, inf)", "Special", "Missing"))
    gam.save_model(model, tmp_path / "model.json")
    assert gam.load_model(tmp_path / "model.json").features == model.features
    assert model.features[0].domain.contains(np.array([-1e30, 1e30])).all()
