"""Headless Chromium, for the tests of the page."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


@contextmanager
def chromium(tmp_path_factory):
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "these tests need chromium and chromedriver"
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "window-size=1280,1000", f"user-data-dir={tmp_path_factory.mktemp('browser')}",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    home = {name: str(tmp_path_factory.mktemp("home"))
            for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")}
    service = Service(programs[1], env={**os.environ, **home})
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, page):
        self.driver.get(page.as_uri())
        # The first frame draws the charts again, which would undo what a test had done by then.
        self.await_frames()

    def await_frames(self):
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)",
            selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def rows(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".map(row => [...row.children].map(cell => cell.textContent))", selector)

    def press(self, within, label):
        self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".find(one => one.innerText.startsWith(arguments[1]))", f"{within} button", label
        ).click()

    def narrow(self, width):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})

    def tap(self, element, x):
        """A finger goes down and up, `x` pixels from the element's left edge."""
        box = self.driver.execute_script(
            "arguments[0].scrollIntoView(); return arguments[0].getBoundingClientRect()", element)
        point = {"x": box["x"] + x, "y": box["y"] + box["height"] / 2}
        for kind, points in (("touchStart", [point]), ("touchEnd", [])):
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent",
                                        {"type": kind, "touchPoints": points})
        self.await_frames()

    def focused(self):
        return self.driver.switch_to.active_element.text

    def legend(self, dimension):
        return {row[1]: row[-1] for row in self.rows(f"#chart-{dimension} .legend button")}
