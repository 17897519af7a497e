"""The manual's `sh` and `python` blocks run as written, each page in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(sh|python|text|toml)\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def run_commands(dcsim, block):
    printed = ""
    for line in block.replace("\\\n", " ").splitlines():
        command, _, redirect = line.partition(" > ")
        program, *arguments = shlex.split(command, comments=True)
        assert program == "dcsim", "a command that tests can't run goes in a `console` block"
        printed += (output := dcsim(*arguments).stdout)
        if redirect:
            Path(redirect).write_text(output)
    return printed


def check_printed(answer, printed):
    """Numbers may differ by 2%, as they do between kinds of machine."""
    words, numbers = NUMBER.split(answer), NUMBER.findall(answer)
    found = re.findall("()" + f"({NUMBER.pattern})".join(map(re.escape, words)) + "()", printed)
    expected = pytest.approx([float(n.replace(",", "")) for n in numbers], rel=0.02)
    assert any([float(n.replace(",", "")) for n in each[1:-1]] == expected for each in found), (
        answer
    )


@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```(sh|python)", p.read_text())], ids=lambda p: p.name
)
def test_a_page_runs(dcsim, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, names = "", {}
    for file, language, block in BLOCK.findall(page.read_text()):
        if file:
            Path(file).write_text(block)
        elif language == "python":
            exec(block, names)
        elif language == "sh":
            printed += run_commands(dcsim, block)
        elif language == "text" and page.name == "capacity.md":
            for answer in re.split(r"(?<=\.)\s+", block.strip()):
                check_printed(" ".join(answer.split()), printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        file, _, anchor = target.partition("#")
        linked = page.parent / (file or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
