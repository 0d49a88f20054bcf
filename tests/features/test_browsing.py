"""The page of features, and the blind study."""

import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import proofglass
from proofglass import features
from proofglass.core.errors import InputError
from proofglass.features.model.corpus import first_rows, running_texts
from tests.accessibility import serious_findings
from tests.browser import chromium, open_page
from tests.features import tiny
from tests.support import copy_run, edit_result


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def test_the_page_is_searchable_offline_and_keeps_text_as_text(browser, tmp_path):
    words = ["</script><b>bold</b>", *tiny.WORDS[:20]]
    model = tiny.save(tiny.network(words=words), tmp_path / "model")
    (tmp_path / "text.txt").write_text("\n".join(tiny.passages(60, words=words)))
    run = features.browse(model, tmp_path / "text.txt", layer=1)
    with open_page(run.path("browse.html"), browser=browser) as tab:
        tab.page.fill("#search", "</script>")
        assert (
            words[0] in tab.page.locator("article").first.inner_text() and not tab.page.locator("b").count()
        )
        tab.page.fill("#search", "ff 7")
        assert tab.page.locator("article").count() == 1 and tab.page.locator("mark.peak").count() >= 10
        assert tab.page.locator(".histogram i").count() and tab.page.locator("code").count() == 8
        text = tab.page.locator(".corpus").first
        blur = "node => getComputedStyle(node).filter"
        assert "blur" in text.evaluate(blur)
        text.click()
        assert text.evaluate(blur) == "none"
        tab.page.fill("#search", "ff 6")
        assert "blur" in text.evaluate(blur)
        tab.page.check("#reveal")
        assert text.evaluate(blur) == "none"
        tab.page.fill("#search", "absent")
        assert tab.page.locator("article").count() == 0
    assert tab.requests == [] and tab.errors == [] and proofglass.verify(run).ok
    page = copy_run(run, tmp_path / "copy") / "browse.html"
    page.write_text(page.read_text().replace('"feature":7,', '"feature":8,'))
    edit_result(page.parent)
    assert proofglass.verify(page.parent).failures


def test_a_character_in_several_tokens_is_written_whole():
    text = "“It’s” 猫猫 🙂é"
    (row,) = first_rows(tiny.bytewise(), [text], 64)
    whole, cut = running_texts(tiny.bytewise(), [row[1:], row[2:-1]])
    assert whole == [part for char in text for part in (char, *[""] * (len(char.encode()) - 1))]
    assert "".join(cut) == text[1:-1]


def test_a_page_quotes_split_characters_and_finds_them(browser, tmp_path):
    model = tiny.save(tiny.network(vocab_size=257), tmp_path / "model")
    tiny.bytewise().save_pretrained(model)
    (tmp_path / "text.txt").write_text("\n".join(f"“{word}’s” 猫 é" for word in tiny.WORDS[:40]))
    for blind in (True, False):
        run = features.browse(model, tmp_path / "text.txt", layer=1, blind=blind, features=12)
        with open_page(run.path("browse.html"), browser=browser) as tab:
            lines = tab.page.locator("ul.corpus li").all_text_contents()
            assert all(line in (tmp_path / "text.txt").read_text() for line in lines)
            assert all(tab.page.locator("mark").all_text_contents())
            if not blind:
                tab.page.fill("#search", "猫")
                assert "on “猫”" in tab.page.locator("h2").first.inner_text()
                tab.page.fill("#search", "'s\"")
                assert tab.page.locator("article").count()


def test_a_search_ranks_by_activation_on_the_whole_word_and_a_feature_has_an_address(browser, tmp_path):
    words = ["cat", "education", *tiny.WORDS[:20]]
    network = tiny.network(words=words)
    model, texts = tiny.save(network, tmp_path / "model"), tiny.passages(60, words=words)
    (tmp_path / "text.txt").write_text("\n".join(texts))
    seen = []
    network.model.transformer.h[1].mlp.act.register_forward_hook(lambda *given: seen.append(given[2][0, 1:]))
    for text in texts:
        network.model(torch.tensor([[0, *(words.index(word) + 2 for word in text.split())]]))
    activations, is_cat = torch.cat(seen).numpy(), np.array(" ".join(texts).split()) == "cat"
    shares = np.rint(100 * activations[is_cat].max(0) / activations.max(0))
    page = features.browse(model, tmp_path / "text.txt", layer=1, out=tmp_path / "run").path("browse.html")
    with open_page(page, browser=browser) as tab:
        tab.page.fill("#search", "Cat")
        best = [
            re.search(r"ff (\d+) .*; (\d+)%", h).groups()
            for h in tab.page.locator("h2").all_inner_texts()[:8]
        ]
        assert [int(share) for _, share in best] == [shares[int(feature)] for feature, _ in best]
        assert [int(share) for _, share in best] == sorted(shares, reverse=True)[:8]
        tab.page.fill("#search", "educ")
        assert tab.page.locator("article").count() == 0
        tab.page.fill("#search", "cat")
        tab.page.locator("h2 a").first.click()
        address = tab.page.evaluate("location.href")
        assert serious_findings(tab.page.evaluate) == []
    with open_page(address, browser=browser) as other:
        assert other.page.locator("h2 a").all_inner_texts() == [f"ff {best[0][0]}"]
    assert tab.errors == other.errors == []


def test_a_page_says_when_it_holds_only_some_of_a_coder_s_features(world):
    run = features.browse(
        world.model, world.test, layer=1, coders={"sae": world.sae.folder}, tokens=600, features=50
    )
    (warning,) = run.warnings
    assert "50 of the 64 features of sae" in warning and warning in run.path("browse.html").read_text()
    assert "features of ff and" in run.answer and proofglass.verify(run).ok


CODERS = ["ff", "ff-topk", "sae", "random"]


@pytest.fixture(scope="module")
def blind(world):
    return features.browse(
        world.model, world.test, layer=1, coders={"sae": world.sae.folder}, blind=True, features=8
    )


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def test_every_blind_card_has_the_same_highlights_whatever_its_source(blind, browser):
    assert blind.table("features")["coder"].value_counts().to_dict() == dict.fromkeys(CODERS, 8)
    with open_page(blind.path("browse.html"), browser=browser) as tab:
        data = json.loads(tab.page.locator("#data").text_content())
        assert data.keys() == {"coders", "study", "ratings", "cards"}
        assert {key for card in data["cards"] for key in card} == {"item", "contexts"}
        tab.page.click("#more")
        marks = "cards => cards.map(c => [...c.querySelectorAll('mark')].map(m => m.cloneNode().outerHTML))"
        assert tab.page.locator("article").evaluate_all(marks) == 32 * [10 * ['<mark class="peak"></mark>']]
        assert serious_findings(tab.page.evaluate) == []
    assert proofglass.verify(blind).ok


def test_the_store_of_marks_is_left_alone_while_the_page_loads(blind, browser):
    with open_page(blind.path("browse.html"), browser=browser) as tab:
        tab.page.add_init_script("Storage.prototype.getItem = () => { window.asked = true; return null; }")
        tab.page.reload()
        assert not tab.page.evaluate("window.asked")
        tab.page.fill("#rater", "Ann")
        assert tab.page.evaluate("window.asked")


def test_raters_and_tabs_keep_their_own_marks(blind, browser):
    def mark(page, card, rating):
        page.locator("article").nth(card).get_by_label(rating).check()

    with open_page(blind.path("browse.html"), browser=browser) as tab:
        first, second = tab.page, tab.page.context.new_page()
        second.goto(first.url)
        assert first.get_by_label("conceptual").first.is_disabled()
        for page in (first, second):
            page.fill("#rater", '=A, "B"')
        mark(first, 1, "conceptual")
        mark(second, 2, "superficial")
        first.get_by_text("2 of 32 rated").wait_for()
        first.reload()
        first.fill("#rater", "Second")
        assert first.locator("fieldset input:checked").count() == 0
        mark(first, 1, "uninterpretable")
        others = saved(first)
        first.fill("#rater", '=A, "B"')
        rows = saved(first)
    assert [list(row.values())[:4] for row in rows + others] == [
        ["item-2", '\'=A, "B"', "conceptual", ""],
        ["item-3", '\'=A, "B"', "superficial", ""],
        ["item-2", "Second", "uninterpretable", ""],
    ]
    assert tab.errors == []
    run = features.study(blind, [pd.DataFrame(rows), pd.DataFrame(others)])
    assert (len(run.table("judgements")), run.claim("guessed").status) == (3, "unknown")
    assert "30 features of 32 had no rating" in run.warnings[0]


def ratings(blind, rater, rate, guess):
    key = blind.table("features")
    said = {"rating": key.coder.map(rate), "guess": key.coder.map(guess)}
    return pd.DataFrame({"item": key["item"], "rater": rater, **said})


def test_a_study_gives_the_conceptual_share_by_coder_and_whether_the_source_was_guessed(blind, tmp_path):
    def rate(coder):
        return "conceptual" if coder == "sae" else "superficial"

    ratings(blind, "a", rate, lambda coder: coder).to_csv(tmp_path / "a.csv", index=False)
    run = features.study(blind, tmp_path / "a.csv")
    assert [run.claim(f"{coder}/conceptual").value for coder in CODERS] == [0, 0, 1, 0]
    assert run.claim("sae/conceptual").interval == pytest.approx(stats.binomtest(8, 8).proportion_ci())
    assert run.answer.startswith("More features of sae than of ff are conceptual. Raters could guess")
    assert proofglass.verify(run).ok
    # Twenty raters who agree are no more features than one, and always to guess one coder is to know nothing.
    many = features.study(blind, [ratings(blind, f"r{n}", rate, lambda _: "sae") for n in range(20)])
    assert many.claim("sae/conceptual").interval == run.claim("sae/conceptual").interval
    assert (many.claim("sae/guessed").value, many.claim("guessed").value) == (1, 0.25)
    assert "not found to guess" in many.answer


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"study": "study-0"}, "another page"),
        ({"item": "item-99"}, "item-99"),
        ({"rating": "concept"}, 'Did you mean "conceptual"'),
        ({"rating": "superficial"}, "otherwise before"),
    ],
)
def test_ratings_that_do_not_fit_the_page_are_refused(blind, change, problem):
    sound = ratings(blind, "a", lambda _: "conceptual", lambda _: "")
    with pytest.raises(InputError, match=problem):
        features.study(blind, [sound, sound.assign(**change)])
