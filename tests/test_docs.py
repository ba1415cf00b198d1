"""The manual: its tutorial, run as it is written, and its links."""

import re
import shlex
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.commands import ROOT, summary
from tests.support.servers import Server

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("cluster/*.md")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [code for kind, code in BLOCK.findall((ROOT / "docs" / page).read_text()) if kind == language]


def commands(block):
    return [shlex.split(line) for line in block.replace("\\\n", " ").splitlines()]


def python(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def numbers(text):
    return [float(number.replace(",", "")) for number in re.findall(r"-?\d[\d,]*\.?\d*", text)]


def comparison(output):
    """Reads the mean return, and the lower end of its lead over the baseline, from `paceline eval`."""
    found = re.search(r"Mean return (\S+).*\n.*difference is \S+ \(95% interval (\S+)", output)
    return numbers(" ".join(found.groups()))


def test_the_tutorial_beats_its_rule_before_and_after_demand_changes(tmp_path):
    simulator, deployment = blocks("tutorial.md", "python")
    assert (ROOT / "examples/stock_keeping.py").read_text().endswith(simulator)
    (tmp_path / "stock_keeping.py").write_text(simulator)
    train, dashboard, compare, export = commands("".join(blocks("tutorial.md", "bash")))

    python(tmp_path, "-m", *train)
    assert summary(tmp_path / "runs/shop")["warnings"] == []
    with closing(Server(dashboard[1], tmp_path / dashboard[2])) as server:
        assert "stock_keeping:Shop" in server.get("/state").text
    usual, lead = comparison(python(tmp_path, "-m", *compare))
    assert usual == pytest.approx(comparison(*blocks("tutorial.md", "text"))[0], rel=0.1) and lead > 500
    python(tmp_path, "-m", *export)
    for_saturday, for_monday = numbers(python(tmp_path, "-c", deployment))
    assert for_saturday > 2 * for_monday

    example = commands(blocks("starting-points.md", "bash")[0])
    grid, _, _, last = (python(tmp_path, "-m", *command) for command in example)
    outdated = {row[0]: row[1] for row in map(numbers, grid.splitlines()[-2:])}
    tuned, lead = comparison(last)
    assert outdated[100] == usual
    assert tuned > outdated[160] + 300 and lead > 500


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_to_a_file_or_a_heading_leads_somewhere():
    links = [
        (page, page.parent, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)]+)\)", BLOCK.sub("", page.read_text()))
    ]
    sources = [*ROOT.glob("paceline/**/*.py"), *ROOT.glob("paceline/**/*.yaml"), *ROOT.glob("examples/*.py")]
    links += [
        (source, ROOT, link)
        for source in sources
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source.read_text())
    ]
    broken = []
    for source, folder, link in links:
        name, _, anchor = link.partition("#")
        target = folder / name if name else source
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{source.relative_to(ROOT)}: {link}")
    assert links and broken == []
