"""Chromium and Firefox under WebDriver, which times a person's presses inside the browser's own driver."""

import os
import shutil

import pytest

from tests.browser import OFFLINE

_FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on PATH")


def start(name):
    """Start a browser on PATH, or skip the test. Both programs are named, so that Selenium downloads nothing.

    Firefox is in the dark scheme and Chromium in the light one, so that each is tested.
    """
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions() if name == "firefox" else webdriver.ChromeOptions()
    options.enable_bidi = True
    options.add_argument("--headless")
    if name == "firefox":
        options.binary_location = _program("firefox-esr", "firefox")
        for preference, value in {**_FIREFOX_OFFLINE, "ui.systemUsesDarkTheme": 1}.items():
            options.set_preference(preference, value)
        return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))
    options.binary_location = _program("chromium", "chromium-browser", "google-chrome")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*OFFLINE, *["--no-sandbox"] * is_root]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))


class Person:
    """Someone at the rating page, who looks before they press unless told otherwise."""

    def __init__(self, driver):
        self.driver = driver

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def gesture(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        def holds(_):
            return condition() if callable(condition) else self.evaluate(condition)

        WebDriverWait(self.driver, 30, 0.05).until(holds, f"Never true: {condition}")

    def text(self):
        return self.evaluate("document.body.innerText")

    def sees(self, *texts):
        self.wait(lambda: all(text in self.text() for text in texts))

    def button(self, label):
        return self.driver.find_element("xpath", f'//button[starts-with(normalize-space(), "{label}")]')

    def pause(self):
        """Take the time that reading takes."""
        self.gesture().pause(0.45).perform()

    def click(self, label):
        self.pause()
        self.evaluate_on(self.button(label), "scrollIntoView({block: 'nearest'})")
        self.gesture().click(self.button(label)).perform()

    def press(self, key):
        self.pause()
        self.gesture().send_keys(key).perform()

    def evaluate_on(self, element, member):
        return self.driver.execute_script(f"return arguments[0].{member}", element)

    def resize(self, width, height):
        window = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=window, viewport={"width": width, "height": height})

    def begin(self, link, *, blurred=False):
        self.driver.get(link)
        self.sees("Before you start")
        if not blurred:
            self.evaluate("document.getElementById('blur').checked = false")
        self.gesture().click(self.button("Start")).perform()
        self.sees("Item ")

    def is_on_screen(self, id):
        """Whether the element is wholly in the window, and nothing covers it."""
        return self.driver.execute_script(
            """const found = document.getElementById(arguments[0]), box = found.getBoundingClientRect();
            return box.top >= 0 && box.bottom <= innerHeight + 1 && box.right <= innerWidth + 1
                && found.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))""",
            id,
        )
