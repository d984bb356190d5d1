"""Drives the HTML report in headless Chromium, as a user would: by pointer and keys."""
import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1200,900"]
ROW_HEIGHT = 19

SETTLE = """
    const done = arguments[0];
    const check = () => document.body.ariaBusy === 'true' ? setTimeout(check, 2) : done();
    check();
"""


def program(name):
    path = os.environ.get(name.upper()) or shutil.which(name)
    assert path, f"{name} is not on PATH; install it, or set ${name.upper()}"
    return path


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with tempfile.TemporaryDirectory(prefix="perfd-browser-", ignore_cleanup_errors=True) as home:
        for flag in *FLAGS, f"--user-data-dir={home}", *["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        # The browser outlives the directory of the test that starts it.
        environment = {**os.environ, "HOME": home, "XDG_CACHE_HOME": home, "TMPDIR": home}
        service = Service(program("chromedriver"), env=environment)
        with webdriver.Chrome(service=service, options=options) as driver:
            driver.set_script_timeout(120)
            yield Page(driver)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path="report.html", fragment=""):
        self.driver.get("about:blank")
        self.driver.get(f"{Path(path).resolve().as_uri()}#{fragment}")
        return self.settle()

    def settle(self):
        self.driver.execute_async_script(SETTLE)
        return self

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def emulate(self, scheme="light", motion="reduce"):
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [
            {"name": "prefers-color-scheme", "value": scheme},
            {"name": "prefers-reduced-motion", "value": motion}]})

    @property
    def fragment(self):
        return self.script("return location.hash.slice(1)")

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.script("""return [...document.querySelectorAll(arguments[0])]
            .filter((e) => e.checkVisibility()).map((e) => e.textContent)""", selector)

    def text(self, selector):
        found, = self.texts(selector)
        return found

    def rows(self, selector):
        """The texts of the children of each element."""
        return self.script("""return [...document.querySelectorAll(arguments[0])]
            .map((row) => [...row.children].map((cell) => cell.textContent))""", selector)

    def click(self, text, selector="button"):
        """Clicks the first visible element of the selector that has exactly this text."""
        box = self.script("""
            const found = [...document.querySelectorAll(arguments[0])]
                .find((e) => e.textContent === arguments[1] && e.checkVisibility());
            found?.scrollIntoView({ block: 'center' });
            return found?.getBoundingClientRect();
        """, selector, text)
        assert box, f"no {selector} says {text!r}: {self.texts(selector)[:40]}"
        return self.click_at(box["x"] + min(20, box["width"] / 2), box["y"] + box["height"] / 2)

    def mouse(self, kind, x, y, **how):
        """Real input, as WebDriver's is, without that protocol's pauses."""
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent",
                                    {"type": f"mouse{kind}", "x": x, "y": y, **how})

    def click_at(self, x, y, times=1):
        for count in range(1, times + 1):
            for kind in "Pressed", "Released":
                self.mouse(kind, x, y, button="left", clickCount=count)
        return self.settle()

    def press(self, *keys):
        """Each argument is typed, and then drawn, in turn."""
        for key in keys:
            ActionChains(self.driver, duration=0).send_keys(key).perform()
            self.settle()
        return self

    def place(self, selector, across, down):
        """The point at a share of an element's width, so many pixels from its top."""
        box = self.script("return document.querySelector(arguments[0]).getBoundingClientRect()",
                          selector)
        return box["x"] + across * box["width"], box["y"] + down

    def place_of_frame(self, across, row):
        return self.place(".flame canvas", across, (row + 0.5) * ROW_HEIGHT)

    def click_frame(self, across, row, times=1):
        return self.click_at(*self.place_of_frame(across, row), times)

    def frame_at(self, across, row):
        """Hovers over the flame graph, and returns what the tooltip says, or None."""
        self.mouse("Moved", *self.place_of_frame(across, row))
        if not (name := self.texts(".tooltip .name")):
            return None
        figures, = self.rows(".tooltip dl")
        return {"name": name[0], **dict(zip(figures[::2], figures[1::2]))}

    def frame_color(self, across, row):
        """Red, green, blue and alpha, from above where a label would be."""
        return self.script("""
            const canvas = document.querySelector('.flame canvas');
            return [...canvas.getContext('2d').getImageData(
                arguments[0] * canvas.width, arguments[1], 1, 1).data];
        """, across, row * ROW_HEIGHT + 2)

    def drag_timeline(self, start, end):
        for kind, across in ("Pressed", start), ("Moved", end), ("Released", end):
            self.mouse(kind, *self.place(".lanes", across, 30), button="left", clickCount=1)
        return self.settle()

    def errors(self):
        """What has gone to the console as an error since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE"]

    def requests(self):
        """The URLs that report pages have asked for since the last call."""
        events = (json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance"))
        return [event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"
                and event["params"]["documentURL"].startswith("file:")]
