"""Headless Chromium."""

import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.commands import require
from tests.support.servers import Server

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a new server's page. It must raise no error and ask for nothing from anywhere else."""
    problems = []
    with ExitStack() as stack:

        def open_page(*command, fragment="", **page_options):
            server = stack.enter_context(closing(Server(*command)))
            page = stack.enter_context(closing(browser.new_page(**page_options)))
            page.on("pageerror", lambda error: problems.append(error))
            page.on(
                "request", lambda request: request.url.startswith(server.url) or problems.append(request.url)
            )
            page.goto(server.url + fragment)
            return server, page

        yield open_page
    assert problems == []
