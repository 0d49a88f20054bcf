"""A reader looks up one of an audit's questions."""

import pytest

from proofglass.audit import retrieval
from proofglass.audit.findings import exchanges
from tests.accessibility import serious_findings
from tests.audit.helpers import REFUSAL, library, number
from tests.browser import open_page
from tests.report.test_in_browser import MARKUP


def model(messages):
    n = number(messages)
    return (
        f"It is on shelf{n}.\n\n{MARKUP}" if n > 150 and f"shelf{n}" in messages[-1]["content"] else REFUSAL
    )


def audit(count, out):
    questions, corpus = library(count)
    return retrieval.audit(
        questions, corpus=corpus, model=model, system="Be brief.", sweep=[], judge="rules", out=out
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return audit(200, tmp_path_factory.mktemp("questions"))


def test_any_question_shows_its_arms_side_by_side(run):
    with open_page(run.folder / "report.html") as tab:
        page = tab.page
        assert page.locator(".case h3").inner_text() == "Question 152: the arms differ in refusal, accuracy"
        assert page.locator(".cases").get_by_role("status").inner_text() == "1 of 200"
        page.get_by_role("searchbox", name="Search cases").fill("188")
        assert page.evaluate("location.hash") == "#case=188"
        none, _, _, retrieved, *_ = page.locator(".case article").all()
        assert none.bounding_box()["y"] == page.locator(".case article").nth(1).bounding_box()["y"]
        assert "shelf187 (in p187)" in page.locator(".asked").text_content()
        assert none.locator(".tag").all_inner_texts() == ["refused", "wrong"]
        assert retrieved.locator(".tag").all_inner_texts() == ["not refused", "right", "retrieval hit"]
        sent = run.table("exchanges").set_index(["arm", "item"]).sent_texts["retrieved", "188"]
        assert retrieved.locator(".prose").all_text_contents() == [
            f"It is on shelf187.\n\n{MARKUP}",
            "[1] The w187 is on shelf187 today today",
            *(line for line in sent[1].split("\n\n") if line.startswith(("[2]", "[3]"))),
            "Be brief.",
            sent[1],
        ]
        assert serious_findings(page.evaluate) == []
    assert tab.errors == tab.requests == []


def test_one_switch_shows_all_blurred_text_and_hides_it_again(run):
    with open_page(run.folder / "report.html") as tab:
        page, switch = tab.page, tab.page.get_by_label("Show all blurred text")
        assert page.locator(".veil.open").count() == 0
        assert "Where is" not in page.locator(".cases select").text_content()
        switch.check()
        page.get_by_role("button", name="Next case").click()
        assert page.locator(".veil").count() == page.locator(".veil.open").count() > 6
        assert "Question 153: Where is w152" in page.locator(".cases select").text_content()
        switch.uncheck()
        assert page.locator(".case h3").inner_text().startswith("Question 153")
        assert page.locator(".veil.open").count() == 0


def test_a_page_that_cannot_hold_every_question_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(exchanges, "_MOST_TRIALS", 12)
    run = audit(5, tmp_path)
    assert run.table("exchanges")["item"].nunique() == 2
    assert "This page holds 2." in (run.folder / "report.html").read_text()
