"""Chromium, for the tests of what people see in a browser."""

import shutil
from contextlib import contextmanager

PROGRAMS = ("chromium-headless-shell", "chromium", "google-chrome")
"""The first has no toolbar, which the others build for each test's window at the cost of over a second."""


@contextmanager
def chromium(needs):
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    needs(program, "Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
