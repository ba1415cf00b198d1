"""Headless Chromium."""

import shutil
from contextlib import ExitStack, closing

import pytest

from paceline.platform.cli import main
from tests.support.commands import require


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright  # Only the tests of the pages need it.

    expect.set_options(timeout=60_000)
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a new server's page. It must raise no error and ask for nothing from anywhere else."""
    from tests.support.servers import Server  # It needs the web's packages, which the GPU tests do without.

    problems = []
    with ExitStack() as stack:

        def open_page(*command, fragment="", **page_options):
            server = stack.enter_context(closing(Server(*command)))
            page = stack.enter_context(closing(browser.new_page(**page_options)))
            page.on("pageerror", lambda error: problems.append(error))
            page.on(
                "request", lambda request: request.url.startswith(server.url) or problems.append(request.url)
            )
            page.goto(server.link + fragment)
            return server, page

        yield open_page
    assert problems == []


@pytest.fixture
def open_report(browser, tmp_path_factory):
    """Writes the report of some folders, and opens it. It must raise no error and ask for nothing else."""
    problems = []
    with ExitStack() as stack:

        def open_page(*folders, **page_options):
            out = tmp_path_factory.mktemp("report") / "report.html"
            assert main(["report", *map(str, folders), "--out", str(out)]) == 0
            page = stack.enter_context(closing(browser.new_page(**page_options)))
            page.on("pageerror", lambda error: problems.append(error))
            page.on("request", lambda request: request.url == out.as_uri() or problems.append(request.url))
            page.goto(out.as_uri())
            return page

        yield open_page
    assert problems == []


@pytest.fixture
def both_pages(visit, open_report):
    """Opens a folder's dashboard and then its report."""
    return lambda folder, **options: (
        visit("dashboard", folder, **options)[1],
        open_report(folder, **options),
    )
