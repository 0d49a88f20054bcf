"""The rating page in Chromium and Firefox, at a person's pace. What counts is what the database holds afterwards."""

import itertools
import threading
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from proofglass import raters
from proofglass.core.blocks import Passage
from proofglass.labelling import records
from proofglass.labelling.form import Form, Item
from proofglass.labelling.pictures import Picture
from proofglass.labelling.server import Collection
from proofglass.labelling.store import Store
from tests.accessibility import serious_findings
from tests.labelling import browsers
from tests.labelling.support import CLIENT, served, state

ENTER, TAB, LEFT, RIGHT = "\ue006", "\ue004", "\ue012", "\ue014"
RATERS = [f"r{k}" for k in range(8)]
LONG = "\n".join(f"Line {k} of a long text." for k in range(80))
SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"><rect width="9" height="9" style="fill:red"/></svg>'


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with browsers.start(request.param) as driver:
        yield driver


@pytest.fixture
def person(browser):
    person = browsers.Person(browser)
    person.resize(1000, 800)
    return person


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Serve three items with two questions, unless told otherwise."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def serve(text="Some text", image="", **options):
            items = pd.DataFrame({"item": list("abc"), "text": text, "image": image})
            options = {"raters": RATERS, "questions": ["To you?", "To others?"], "port": 0} | options
            return stack.enter_context(served(raters.collect(items, **options)))

        yield serve


@pytest.fixture
def stall(monkeypatch):
    """Make a method of the server wait from now on, until the returned event is set."""
    released = threading.Event()

    def stall(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: released.wait(60) and original(*given))
        return released

    yield stall
    released.set()


def given(rater="r0", which="history"):
    return [own.rating for own in getattr(records.read(Path("ratings.sqlite")), which) if own.rater == rater]


def in_quick_succession(person, server, gesture, **options):
    """Make a gesture on a new rater's first item, and return that rater.

    A busy machine can stretch a pause of the gesture into one that a person could mean. It is then made again.
    """
    for rater in RATERS:
        person.begin(server.links[rater], **options)
        person.evaluate(
            "(window.times = []) && ['keydown', 'mousedown'].forEach((kind) =>"
            " addEventListener(kind, (event) => times.push(event.timeStamp)))"
        )
        person.pause()
        gesture().perform()
        times = person.evaluate("times")
        assert len(times) > 1
        if max(later - earlier for earlier, later in itertools.pairwise(times)) < 280:
            person.sees("Saved")
            person.pause()
            return rater
    raise AssertionError("The browser never made the gesture at its pace.")


def held(person, key, seconds):
    gesture = person.gesture()
    for _ in range(int(seconds / 0.1)):
        gesture.key_down(key).pause(0.1)
    return gesture.key_up(key)


@pytest.mark.parametrize("questions", [["To you?", "To others?"], ["To you?"]], ids=["question", "item"])
@pytest.mark.parametrize("device", ["mouse", "keys"])
def test_a_double_click_or_press_does_not_answer_the_next(questions, device, person, study):
    def twice():
        if device == "mouse":
            return person.gesture().click(person.button("Very")).pause(0.12).click()
        return person.gesture().send_keys("4").pause(0.12).send_keys("4")

    assert given(in_quick_succession(person, study(questions=questions), twice)) == ["Very"]


@pytest.mark.parametrize("key", [ENTER, "4"], ids=["enter", "digit"])
def test_a_key_that_is_held_for_two_seconds_answers_once(key, person, study):
    def hold():
        person.evaluate_on(person.button("Very"), "focus()")
        return held(person, key, 2)

    assert given(in_quick_succession(person, study(), hold)) == ["Very"]


def test_space_scrolls_after_a_click_and_answers_nothing(person, study):
    person.begin(study(LONG, questions=["To you?"]).links["r0"])
    person.click("Very")
    person.sees("Item 2 of 3")
    assert person.evaluate("scrollY") == 0
    person.press(" ")
    person.wait("scrollY > 100")
    person.press(ENTER)
    person.pause()
    assert given() == ["Very"]


def test_an_item_that_was_never_shown_cannot_be_rated_and_its_markup_stays_text(person, study):
    person.begin(study("<b>bold</b>", questions=["To you?"]).links["r0"], blurred=True)
    blur = "getComputedStyle(document.getElementById('text')).filter"
    person.press("1")
    person.sees("Show the item to answer", "<b>bold</b>")
    assert "blur" in person.evaluate(blur)
    person.press("b")
    assert person.evaluate(blur) == "none"
    person.press("4")
    person.sees("Item 2 of 3")
    assert ("blur" in person.evaluate(blur), given()) == (True, ["Very"])


def test_an_image_is_blurred_until_it_is_shown(person, study):
    Image.new("RGB", (9, 9), "red").save("a.png")
    person.begin(study(image="a.png", questions=["To you?"]).links["r0"], blurred=True)
    person.wait("document.images.length")
    blur = "getComputedStyle(document.getElementById('image')).filter"
    assert "blur" in person.evaluate(blur)
    person.press("b")
    assert person.evaluate(blur) == "none"


def test_back_and_next_lose_nothing_and_a_change_keeps_its_history(person, study):
    person.begin(study().links["r0"])
    person.sees("Item 1 of 3", "Question 1 of 2")
    person.press("4")
    person.sees("Question 2 of 2", "Saved: “Very” for item 1, question 1.")
    person.press("2")
    person.sees("Item 2 of 3")
    person.gesture().send_keys(RIGHT, LEFT, LEFT).perform()
    person.sees("Item 1 of 3", "Question 1 of 2", "Your saved answer: Very")
    person.click("Next")
    person.sees("Your saved answer: A little")
    person.press("3")
    person.sees("Item 2 of 3")
    person.gesture().send_keys(LEFT, LEFT).perform()
    person.click("Skip")
    person.sees("Item 2 of 3", "is kept")
    assert (given(), given(which="answers")) == (["Very", "A little", "Somewhat"], ["Very", "Somewhat"])


def test_skip_passes_over_the_whole_item_and_a_reload_resumes(person, study):
    server = study()
    person.begin(server.links["r0"])
    person.press("s")
    person.sees("Item 2 of 3", "Question 1 of 2", "Skipped item 1.")
    person.press("1")
    person.sees("Question 2 of 2")
    person.press("s")
    person.sees("Item 3 of 3")
    server.shutdown()
    person.press("5")
    person.sees("not saved")
    person.begin(study(port=server.server_port).links["r0"])
    person.sees("Item 3 of 3")
    person.press("s")
    person.sees("Thank you", "Answered: 1. Skipped: 5.")
    assert given() == [None, None, "Not at all", None, None, None]


def test_a_second_tab_is_told_of_the_first_tabs_answer(person, study):
    link, tabs = study().links["r0"], person.driver
    person.begin(link)
    first = tabs.current_window_handle
    tabs.switch_to.new_window("tab")
    person.begin(link)
    person.press("4")
    person.sees("Saved")
    tabs.close()
    tabs.switch_to.window(first)
    person.press("1")
    person.sees("not saved", "“Very” was saved from another tab")
    assert given() == ["Very"]
    person.press("1")
    person.sees("Saved")
    assert (given(), given(which="answers")) == (["Very", "Not at all"], ["Not at all"])


def test_no_image_is_rated_while_it_loads_or_if_it_is_broken(person, study, stall):
    Image.new("RGB", (80, 80), "red").save("a.png")
    person.begin(study(["x", "y", "z"], "a.png", questions=["To you?"]).links["r0"])
    person.wait("document.images.length")
    released = stall(Picture, "read")
    person.press("4")
    person.sees("Item 2 of 3", "You can answer once the image is here.")
    person.press("1")
    assert person.evaluate("document.images.length") == 0
    Path("a.png").rename("away.png")
    released.set()
    person.sees("could not be loaded")
    person.click("Not at all")
    Path("away.png").rename("a.png")
    person.click("Load the image again")
    person.wait("document.images.length")
    person.press("2")
    person.sees("Item 3 of 3")
    assert given() == ["Very", "A little"]


def test_svg_and_bmp_files_are_shown(person, study):
    Image.new("RGB", (80, 80), "red").save("a.bmp")
    Image.new("RGB", (80, 80), "red").save("a.webp", lossless=True)
    Path("a.svg").write_text(SVG)
    person.begin(study("", ["a.bmp", "a.svg", "a.webp"], questions=["To you?"]).links["r0"])
    for number in (1, 2, 3):
        person.sees(f"Item {number} of 3")
        person.wait("document.images.length")
        person.driver.find_element("id", "image").screenshot("shot.png")
        assert Image.open("shot.png").convert("RGB").getpixel((40, 40)) == (255, 0, 0)
        person.press("1")
    person.sees("Thank you")


def test_a_digit_stores_the_rating_that_shows_it(person, study):
    person.begin(study(scale=list("01234")).links["r0"])
    person.press("3")
    person.sees("Question 2 of 2")
    for key in "50":
        person.press(key)
    person.sees("Item 2 of 3")
    assert given() == ["3", "0"]


@pytest.mark.parametrize(
    ("scale", "keys"),
    [
        ("No,Unsure,Yes", "123"),
        ("5,4,3", "543"),
        ("0 (none),1 (some)", "01"),
        ("-1,0,1", ""),
        ("0,0.5,1", ""),
        ("0,5,10", ""),
        ("Never,1-2 times,More", ""),
    ],
)
def test_a_scale_has_keys_only_if_none_can_mislead(scale, keys):
    assert Form(questions=["?"], scale=scale.split(",")).keys == [list(keys)]


def test_each_question_has_its_own_ratings_and_keys(person, study):
    person.begin(study(scale=[list("01234"), ["No", "Yes"]]).links["r0"])
    person.press("3")
    person.sees("Question 2 of 2", "Yes")
    for key in "1y":  # Someone who takes 1 for yes must not store "No".
        person.press(key)
    person.sees("Item 2 of 3")
    person.click("0")
    person.sees("Question 2 of 2")
    person.click("No")
    person.sees("Item 3 of 3")
    person.press(LEFT)
    person.sees("Your saved answer: No")
    assert person.evaluate_on(person.button("No"), "ariaPressed") == "true"
    assert given() == ["3", "Yes", "0", "No"]


def test_turning_the_blur_off_shows_the_item_and_a_press_that_is_too_soon_is_not_dropped_in_silence(
    person, study
):
    person.begin(study().links["r0"], blurred=True)
    person.pause()
    person.driver.find_element("id", "blur").click()
    # No pause can be timed to fall between a double press and a considered one, so the page's own change sets it off.
    person.evaluate(
        "new MutationObserver(() => document.dispatchEvent(new KeyboardEvent('keydown', {key: 's'})))"
        ".observe(document.getElementById('question'), {childList: true})"
    )
    person.press("4")
    person.sees("Question 2 of 2", "Saved: “Very”", "too soon")
    assert given() == ["Very"]


def test_on_a_phone_a_hung_server_is_seen_at_once_and_a_late_save_is_not_overwritten(person, study, stall):
    person.resize(360, 640)
    person.begin(study(LONG).links["r0"])
    released = stall(Store, "save")
    person.evaluate(
        "(window.said = []) && new MutationObserver(() => said.push(document.querySelector('footer').innerText))"
        ".observe(document.querySelector('footer'), {childList: true, subtree: true})"
    )
    person.click("Very")
    person.sees("not saved")
    assert person.evaluate("said")[0].strip() == "Saving…"
    assert person.is_on_screen("problem") and person.evaluate("document.documentElement.scrollWidth") <= 360
    person.evaluate("scrollTo(0, 0)")
    assert person.is_on_screen("problem")
    released.set()
    person.wait(given)
    person.click("A little")
    person.sees("“Very” was saved")
    assert given() == ["Very"]


def test_a_link_works_without_its_last_slash_and_a_wrong_one_says_so(person, study):
    link = study().links["r0"]
    person.begin(link.removesuffix("/"))
    person.driver.get(link[:-5])
    person.sees("This link is not known")


def test_the_page_works_by_tab_and_enter_and_axe_finds_nothing_serious(person, study):
    def check():
        assert serious_findings(person.evaluate) == []

    Image.new("RGB", (80, 80), "red").save("a.png")
    server = study(image="a.png", questions=["To you?"])
    person.driver.get(server.links["r0"])
    person.sees("may be offensive")
    check()
    person.press(ENTER)
    person.wait("document.images.length")
    check()
    person.press(TAB + ENTER)
    person.press(TAB + TAB + ENTER)
    person.sees("Saved: “A little”")
    person.gesture().send_keys(LEFT, "b").perform()
    person.pause()
    check()
    for number in (2, 3):
        person.press("s")
        person.sees(f"Item {number} of 3")
        person.wait("document.images.length")
    server.shutdown()
    person.press("s")
    person.sees("not saved")
    check()
    study(image="a.png", questions=["To you?"], port=server.server_port)
    person.press("s")
    person.sees("Thank you")
    check()
    person.evaluate("document.querySelector('#done').append(new Image(9, 9))")
    assert "image-alt" in serious_findings(person.evaluate)[0]


def test_another_method_can_have_conversations_and_highlighted_tokens_rated_blind(person, tmp_path):
    passages = [
        Passage(label="Prompt", tokens=["Is it raining?"], weights=()),
        Passage(label="Reply", tokens=["It ", "pours", "."], weights=[0, 2, 0]),
    ]
    items, database = [Item(id="autoencoder/17", passages=passages)], tmp_path / "blind.sqlite"
    form = Form(questions=["One idea?"], scale=["No", "Yes"], blurred=False, blind=True)
    with served(Collection(form, items, {"ann": items}, database, host="127.0.0.1", port=0)) as server:
        person.begin(server.links["ann"], blurred=True)
        person.sees("Prompt", "Is it raining?", "It pours.")
        assert person.evaluate("[...document.querySelectorAll('mark')].map((m) => m.innerText)") == ["pours"]
        person.press("2")
        person.sees("Thank you")
        assert state(server, "ann") and "autoencoder" not in CLIENT.get(server.links["ann"] + "state").text
    assert records.read(database).answers[0][:4] == ("autoencoder/17", "ann", "One idea?", "Yes")
