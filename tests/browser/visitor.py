"""A person at a browser, whose every page must be free of errors."""

import contextlib
import re

from playwright.sync_api import expect

from tests.support.daemon import call
from tests.support.world import wait_for

PASSWORD = "a quiet corner"
PHONE = {"width": 360, "height": 740}
_WATCH_THE_POLICY = "addEventListener('securitypolicyviolation', (e) => console.error(e.violatedDirective))"


class Visitor:
    def __init__(self, browser, url, **options):
        self.url = url
        self.context = browser.new_context(**options)
        self.context.add_init_script(_WATCH_THE_POLICY)
        self.page = self.context.new_page()
        self._errors, self._excuses = [], []
        self.page.on("console", lambda message: message.type == "error" and self._errors.append(message.text))
        self.page.on("pageerror", lambda error: self._errors.append(str(error)))

    def excuse(self, pattern):
        """Chromium logs each refused request as an error, also one that the test is about."""
        self._excuses.append(pattern)

    @property
    def errors(self):
        return [error for error in self._errors if not any(re.search(each, error) for each in self._excuses)]

    def open(self, path):
        self.page.goto(self.url + path)

    def fill_before_the_script(self, path, fields):
        with self.before_the_script(path):
            self.fill(fields)

    @contextlib.contextmanager
    def before_the_script(self, path):
        """Open a page as on a slow line, where it is there before its script."""
        script, held = "**/js/pages/*", []
        self.page.route(script, lambda route: held.append(route))
        with self.page.expect_request(script):
            self.page.goto(self.url + path, wait_until="commit")
        yield
        held[0].continue_()
        self.page.wait_for_load_state()
        self.page.unroute(script)

    def press(self, name, within=None):
        button = (within or self.page).get_by_role("button", name=name, exact=True)
        button.wait_for()
        self.page.wait_for_load_state()
        button.click()

    def fill(self, fields, within=None):
        for label, value in fields.items():
            (within or self.page).get_by_label(label, exact=True).fill(str(value))

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    def submit(self, button, fields=None):
        """Complete the open dialog."""
        self.fill(fields or {}, self.dialog)
        self.press(button, self.dialog)
        expect(self.dialog).to_have_count(0)

    def sign_in(self, name, password=PASSWORD):
        self.fill({"Name": name, "Password": password})
        self.press("Sign in")
        expect(self.page.get_by_role("navigation", name="Main")).to_be_visible()
        self.page.wait_for_load_state()  # its script has run

    def add(self, *releases):
        self.press("Add NZB")
        files = [
            {"name": f"{each.name}.nzb", "mimeType": "text/xml", "buffer": each.nzb} for each in releases
        ]
        self.dialog.get_by_label("NZB files").set_input_files(files)
        self.submit("Add to the queue")

    def row(self, name, among="queue"):
        return self.page.locator(f"#{among} > li", has_text=name)

    def sees_queue(self, *names):
        expect(self.page.locator("#queue h3")).to_have_text(list(names))

    def fits_a_phone(self):
        size = self.page.viewport_size
        self.page.set_viewport_size(PHONE)
        width = self.page.evaluate("document.documentElement.scrollWidth")
        self.page.set_viewport_size(size)
        return width <= PHONE["width"]


def setup_path(daemon):
    return wait_for(lambda: re.search(r"/setup\?token=[\w-]+", daemon.log))[0]


def set_up(daemon):
    call(
        daemon,
        "POST",
        "/api/setup",
        token=setup_path(daemon).partition("=")[2],
        name="admin",
        password=PASSWORD,
    )
