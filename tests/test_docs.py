"""The manual's `sh` and `python` blocks run as written, each page in an empty folder.

A `text` block is a file to save, or else an excerpt of what the block before it printed.
"""

import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(sh|python|text|toml)\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
TIMING = re.compile(r"in [\d.,]+ s \([^)]*\)")


def run_commands(dcsim, block):
    printed = ""
    for line in block.replace("\\\n", " ").splitlines():
        command, _, redirect = line.partition(" > ")
        program, *arguments = shlex.split(command, comments=True)
        assert program == "dcsim", "a command that tests can't run goes in a `console` block"
        result = dcsim(*arguments)
        printed += result.stderr + result.stdout
        if redirect:
            Path(redirect).write_text(result.stdout)
    return printed


def run_python(block, names):
    with redirect_stdout(io.StringIO()) as printed:
        exec(block, names)
    return printed.getvalue()


def without_timings_or_padding(text):
    return " ".join(TIMING.sub("in some time", text).split())


def values(numbers):
    return [float(number.replace(",", "")) for number in numbers]


def is_printed(shown, printed):
    """Numbers may differ by 2%, as they do between kinds of machine."""
    shown, printed = without_timings_or_padding(shown), without_timings_or_padding(printed)
    pattern = f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(shown)))
    expected = pytest.approx(values(NUMBER.findall(shown)), rel=0.02)
    return any(values(found.groups()) == expected for found in re.finditer(pattern, printed))


def not_printed(excerpt, printed):
    """An excerpt may leave out whole sentences and rows, so each is looked for by itself."""
    pieces = re.split(r"\n|(?<=\.) ", excerpt.strip())
    return [piece for piece in pieces if not is_printed(piece, printed)]


@pytest.mark.parametrize(
    ("excerpt", "passes"),
    [
        ("easy 1,010 -4.5%", True),
        ("easy 1,030 -4.5%", False),
        ("easy 1,000 +4.5%", False),
        ("fcfs 1,000 -4.5%", False),
        ("easy wins. 30 decisions in 9.9 s (3 decisions a second).", True),
        ("easy wins. 40 decisions in 0.1 s (300 decisions a second).", False),
    ],
)
def test_an_excerpt_needs_the_printed_words_and_numbers(excerpt, passes):
    printed = """
        fcfs   2,000  baseline
        easy   1,000     -4.5%
        easy wins. Jobs are made up.
        30 decisions in 0.1 s (300 decisions a second).
    """
    assert (not_printed(excerpt, printed) == []) == passes


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(sh|python|text)", page.read_text())],
    ids=lambda page: page.name,
)
def test_a_page_runs(dcsim, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, names = "", {}
    for file, language, block in BLOCK.findall(page.read_text()):
        if file:
            Path(file).write_text(block)
        elif language == "python":
            printed = run_python(block, names)
        elif language == "sh":
            printed = run_commands(dcsim, block)
        elif language == "text" and page.name != "README.md":  # it shows `dcsim demo`, not run here
            assert not_printed(block, printed) == [], printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        file, _, anchor = target.partition("#")
        linked = page.parent / (file or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
