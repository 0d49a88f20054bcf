"""What counts as a copy, and who is credited for it."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import market
from proofglass.core.errors import InputError
from proofglass.market.checker.copies import Search, neighbours
from proofglass.market.inputs.examples import read_data
from proofglass.market.solve.copies import find_copies, reworded

RULES = (
    "You work at the help desk of a bicycle shop. Read the message below, and do not greet anyone or explain."
)
TASKS = (
    "Name its intent in one word, as a manager would.",
    "Say which team should take it up first thing today.",
)
MESSAGES = {
    "where has my parcel got to": "delivery",
    "the courier never came yesterday": "delivery",
    "my chain snapped on a hill": "repair",
    "both brakes squeak in the rain": "repair",
    "i want my money back now": "refund",
    "cancel the order and repay me": "refund",
}
HELD = {"flat tyre for the third time": "repair", "when will the van arrive here": "delivery"}


def table(messages, seller="ann", form="{}"):
    return pd.DataFrame(
        {"question": map(form.format, messages), "answer": messages.values(), "seller": seller}
    )


def copies(*pools, validation=None, **setup):
    tables = {"pool": pd.concat(pools), "validation": table(HELD) if validation is None else validation}
    data = read_data(tables, market.Setup(**setup))
    found, (flags, credit) = find_copies(data), Search(data).flags_and_credit()
    assert found.flags == flags and found.credit.tolist() == credit.tolist()
    return found


def test_both_searches_equal_comparing_every_pair():
    generator = np.random.default_rng(0)
    marks = [
        frozenset(generator.choice(40, generator.integers(1, 38), replace=False).tolist()) for _ in range(200)
    ]
    expected = set()
    for (i, a), (j, b) in combinations(enumerate(marks), 2):
        few, many = sorted((len(a), len(b)))
        if a == b or (few >= 5 and many <= 4 * few and 100 * len(a & b) >= 85 * few):
            expected.add((i, j))
    assert sorted(tuple(sorted(pair)) for pair in reworded(marks)) == sorted(expected) != []
    assert {(i, j) for i, near in enumerate(neighbours(marks)) for j in near if i < j} == expected


@pytest.mark.parametrize("form", [RULES + " Message: {}", "{} " + RULES, f"{RULES} {{}} {TASKS[0]}"])
@pytest.mark.parametrize("held", [1, 2])
def test_an_instruction_makes_no_copy_and_hides_none(form, held):
    validation = table(HELD, form=form)[:held]
    leak = table({"please flat tyre for the third time": "repair"}, form=form)
    padding = table({"my chain snapped on a hill thanks": "repair"}, form=form)
    found = copies(table(MESSAGES, form=form), leak, padding, validation=validation)
    assert found.flags == [""] * 6 + ["validation copy", "duplicate"]


def test_each_task_may_add_an_instruction_of_its_own():
    tasks = [f"{task} {task.upper()} {number}" for number, task in enumerate(TASKS)]
    pools = [
        table(
            {f"{word}{number}": answer for word, answer in zip("abcdef", MESSAGES.values(), strict=True)},
            form=form,
        )
        for number, form in enumerate(f"{RULES} {task} {{}}" for task in tasks)
    ]
    assert set(copies(*pools, table(MESSAGES, form=RULES + " {}")).flags) == {""}


def test_raters_of_the_same_items_have_equal_credit():
    generator = np.random.default_rng(0)
    items = {" ".join(f"w{word}" for word in generator.integers(999, size=9)): "yes" for _ in range(60)}
    pool = pd.concat([table(items, rater) for rater in ("ann", "bob", "cy")])
    run = market.value(pool, validation=table(dict.fromkeys(HELD, "yes")))
    sellers = run.table("sellers")
    assert sellers.counted.tolist() == [60] * 3 and sellers.share.nunique() == 1
    assert run.table("examples").credit.sum() == pytest.approx(60)
    assert run.claim("copies/shared").value == 180 and "arrived" in run.warnings[0]
    assert proofglass.verify(run).ok


@pytest.mark.parametrize(
    "form", ["please {}", "{}, thank you very much", "Hello there! Quick one: {}. Cheers"]
)
def test_a_rewording_earns_nothing_wherever_it_stands(form):
    for seller in ("ann", "bob"):
        found = copies(table(MESSAGES, seller, form), table(HELD, seller, form), table(MESSAGES))
        assert found.credit.tolist() == [0] * 8 + [1] * 6


def test_many_rewordings_of_one_example_are_no_instruction():
    variants = {
        f"{word} my chain snapped on a steep hill": "repair"
        for word in ("hey", "so", "well", "sadly", "oops")
    }
    assert copies(table(variants)).credit.sum() == 1


@pytest.mark.parametrize(
    "times", [(2, 1), ("2025-03-14T09:30", "2025-03-14"), ("2025-01-01T09:00Z", "2025-01-01T10:00+02:00")]
)
def test_with_times_of_arrival_a_copier_has_no_credit(times):
    found = copies(
        table(MESSAGES, "bob").assign(came=times[0]), table(MESSAGES).assign(came=times[1]), arrived="came"
    )
    assert found.credit.tolist() == [0] * 6 + [1] * 6


def test_a_time_that_is_not_understood_is_refused():
    with pytest.raises(InputError, match='row 1, column "came": "3/4/25" is not a time'):
        copies(table(MESSAGES).assign(came="3/4/25"), arrived="came")


def test_another_answer_or_another_subject_is_new_work():
    messages = {"what time is it in paris": "time", "what time is it in tokyo": "time"}
    assert (
        copies(table(messages), table(dict.fromkeys(messages, "weather"), "bob")).credit.tolist() == [1] * 4
    )


OWN = {f"how {word} is the frame": "size" for word in ("tall", "wide", "long", "heavy", "stiff", "old")}
LONGER = {f"{message} and i am upset": answer for message, answer in MESSAGES.items()}


@pytest.mark.parametrize("own", [{}, OWN])
@pytest.mark.parametrize("change", [lambda text: text.rpartition(" ")[0], str.upper, lambda text: text + "?"])
def test_a_later_seller_earns_nothing_by_shortening_or_respelling_anothers_rows(own, change):
    taken = {change(message): answer for message, answer in LONGER.items()}
    found = copies(table(LONGER), table(own | taken, "bob"))
    assert found.credit.tolist() == [1] * (6 + len(own)) + [0] * 6


def test_padding_with_anothers_rows_earns_nothing_and_is_said():
    pool = pd.concat([table(OWN, "bob"), table(MESSAGES), table(MESSAGES, "bob")])
    run = market.value(pool, validation=table(HELD))
    assert run.table("examples").credit.tolist() == [1] * 12 + [0] * 6
    assert "work of bob is taken for copies" in run.warnings[0] and proofglass.verify(run).ok


def test_a_rater_who_did_more_items_is_no_reseller():
    differing = MESSAGES | {"my chain snapped on a hill": "refund"}
    assert copies(table(MESSAGES), table(differing | OWN, "bob")).credit.sum() == 13
    assert copies(table(MESSAGES), table(differing | OWN, "bob")).credit.min() == 0.5
    three = copies(table(MESSAGES), table(MESSAGES, "bob"), table(MESSAGES | OWN, "cy"))
    assert three.credit.tolist() == [1 / 3] * 18 + [1] * 6


TOWNS = {"Lyon": "Europe", "Graz": "Europe", "Turin": "Europe", "Osaka": "Asia", "Pune": "Asia"}


def test_questions_that_fill_in_one_template_are_no_copies_and_filler_still_is():
    form = "Tell me where the town {} is on the world map"
    validation = table({"Cork": "Europe", "Hue": "Asia"}, form=form)
    padding = table({"Lyon": "Europe", "Hue": "Asia"}, form=form + " please")
    found = copies(table(TOWNS, form=form), padding, validation=validation, paraphrases=False)
    assert found.flags == [""] * 5 + ["duplicate", "validation copy"]


def test_records_spelt_out_as_text_are_no_copies():
    fields = product(("man", "woman"), ("sales", "farming", "care"), ("school", "college"), ("Peru", "Chad"))
    records = {
        "A {} who works in {} went to {} and comes from {}".format(*record): "rich" if place % 3 else "poor"
        for place, record in enumerate(fields)
    }
    pool = table(records)
    assert copies(pool[4:], validation=pool[:4], paraphrases=False).credit.tolist() == [1] * 20


@pytest.mark.parametrize("order", [1, -1])
def test_raters_share_equally_whatever_their_exports_do_to_spaces_and_case(order):
    spaced = table(MESSAGES, "bob", "{} \r\n").assign(answer=lambda rows: rows.answer.str.title())
    assert copies(*[table(MESSAGES), spaced][::order]).credit.tolist() == [1 / 2] * 12
    upper = table({message.upper(): answer for message, answer in MESSAGES.items()}, "cy")
    assert copies(*[table(MESSAGES), spaced, upper][::order]).credit.tolist() == [1 / 3] * 18
