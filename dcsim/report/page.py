"""Writing a run's report: one page that needs nothing else, and its parts as files."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from dcsim.errors import UserError
from dcsim.report.blocks import Chart, Section
from dcsim.report.canvas import drawing, figure_files
from dcsim.report.exports import FORMATS
from dcsim.report.grids import grid_report
from dcsim.report.kinds import centers_report
from dcsim.report.provenance import reproduction
from dcsim.report.stored import LOGS, StoredRun
from dcsim.report.tables import Table
from dcsim.scenario.assumptions import sentences
from dcsim.scenario.grid import Grid
from dcsim.scenario.scenario import Scenario
from dcsim.storage.folder import PAGE, REPORT, is_report, store
from dcsim.storage.record import reading
from dcsim.study.results import KINDS
from dcsim.text import printable

REPORTS = {Scenario: centers_report, Grid: grid_report}


def write_report(folder: Path) -> Path:
    """Write `report.html` and `report/` in a finished run's folder, and return the page's path."""
    with reading(folder):
        files = _report_files(StoredRun.open(folder))
    store(folder, files, lambda name: is_report(name) and not name.startswith(LOGS))
    return folder / PAGE


def _report_files(run: StoredRun) -> dict[str, bytes]:
    if (kind := run.record.kind) not in KINDS:
        raise UserError(f"there is no report for a run of the kind {kind!r}: upgrade dcsim")
    with drawing():
        report = REPORTS[type(run.record.scenario)](run)
        sections = [section for section in (*report.sections, reproduction(run)) if section.blocks]
        files = _files(sections)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: (
            "\n".join(map(printable, value.split("\n"))) if type(value) is str else value
        ),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    title, *rest = sentences(report.verdict)
    page = templates.get_template("page.html").render(
        report=report,
        title=title,
        lead=[*([" ".join(rest)] if rest else []), *report.lead],
        sections=sections,
        kind_of=lambda block: type(block).__name__,
        encoded=lambda name: base64.b64encode(files[name]).decode(),
    )
    return {f"{REPORT}/{name}": content for name, content in files.items()} | {PAGE: page.encode()}


def _files(sections: Sequence[Section]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Table):
            files |= {f"{block.name}.{end}": text(block).encode() for end, text in FORMATS.items()}
        elif isinstance(block, Chart):
            files |= {f"{block.name}.{end}": f for end, f in figure_files(block.figure).items()}
    return files
