"""Replies that were paid for are not asked for again."""

import gc
import re

import pandas as pd
import pytest

from proofglass import InputError
from proofglass.audit import AuditOptions, retrieval
from proofglass.core import resuming
from proofglass.models import Budget, Limits, ModelOptions
from tests.models.servers import Raw, completion, serve

QUESTIONS = pd.DataFrame({"question": [f"What is {n}?" for n in range(20)]})
CORPUS = pd.DataFrame({"text": ["Numbers count things."]})


def audit(server, budget=None, **shared):
    connection = ModelOptions(base_url=server.url, limits=Limits(concurrency=1))
    options = AuditOptions(connection=connection, budget=Budget(calls=budget))
    return retrieval.audit(
        QUESTIONS, model="openai:a", corpus=CORPUS, arms=["none"], options=options, **shared
    )


@pytest.mark.parametrize("by_name", [False, True])
def test_a_run_without_a_folder_keeps_its_replies_when_the_credit_ends(by_name):
    with serve(lambda _: Raw(402) if len(server.seen) == 31 else completion("Four.")) as server:
        with pytest.raises(InputError) as caught:
            audit(server)
        kept = re.search("out='(.*)'", str(caught.value))[1]
        del caught
        gc.collect()
        assert not audit(server, out=kept if by_name else None).incomplete
        assert len(server.seen) == 41


def test_an_incomplete_run_resumes_where_it_was_saved(tmp_path):
    with serve(lambda _: completion("Four.")) as server:
        saved = audit(server, budget=25).save(tmp_path / "run")
        assert saved.incomplete
        assert not audit(server, out=saved.folder).incomplete
        assert len(server.seen) == 40


def test_a_group_of_options_may_have_grown_with_an_upgrade_and_not_otherwise():
    before, now = (
        {"setting sampling": {"samples": 1}},
        {"edition": 2, "setting sampling": {"samples": 1, "new": 0}},
    )
    assert resuming._changes(before, now) == []
    assert resuming._changes({"setting sampling": {"samples": 2}}, now) == ["setting sampling"]
    assert resuming._changes(before | {"edition": 2}, now) == ["setting sampling"]
