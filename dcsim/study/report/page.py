"""Writing a run's report: one page that needs nothing else, and its parts as files."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from dcsim.errors import UserError
from dcsim.study.folder import reading
from dcsim.study.ownership import PAGE, REPORT, is_report
from dcsim.study.presentation import Table
from dcsim.study.report.blocks import Chart, Section
from dcsim.study.report.canvas import drawing, figure_files
from dcsim.study.report.exports import FORMATS
from dcsim.study.report.grids import grid_report
from dcsim.study.report.kinds import KINDS
from dcsim.study.report.provenance import reproduction
from dcsim.study.report.stored import LOGS, StoredRun, store
from dcsim.text import printable


def write_report(folder: Path) -> Path:
    """Write `report.html` and `report/` in a finished run's folder, and return the page's path."""
    with reading(folder):
        files = _report_files(StoredRun.open(folder))
    store(folder, files, lambda name: is_report(name) and not name.startswith(LOGS))
    return folder / PAGE


def _report_files(run: StoredRun) -> dict[str, bytes]:
    if (kind := run.record.get("kind")) not in KINDS:
        raise UserError(f"there is no report for a run of the kind {kind!r}: upgrade dcsim")
    with drawing():
        report = (grid_report if "grid" in run.record["scenario"] else KINDS[kind])(run)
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
    page = templates.get_template("page.html").render(
        report=report,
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
