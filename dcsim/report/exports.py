"""A table as CSV, Markdown and LaTeX. In each, a policy's name stays text."""

import csv
import io
import re
from collections.abc import Sequence

from dcsim.report.tables import Table
from dcsim.text import printable

FORMULA_STARTS = ("=", "+", "-", "@")
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[*"}  # a row's \\ would take these in
    | {
        "\\": r"\textbackslash{}",
        "~": r"$\sim$",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def as_csv(table: Table) -> str:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(cell, table.records[0]))
    writer.writerows(map(cell, record.values()) for record in table.records)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", printable(text))

    header, *rows = ([escaped(cell) for cell in row] for row in (table.header, *table.rows))
    first, *widths = (max(3, *map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
    lines = [
        "| " + " | ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) + " |"
        for row in (header, rule, *rows)
    ]
    return "\n".join([*lines, "", escaped(table.caption), ""])


def as_latex(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(LATEX_ESCAPES))

    def line(cells: Sequence[str]) -> str:
        name, *numbers = map(escaped, cells)
        signed = (re.sub(r"(?<![^ (])-(?=\d)", "$-$", number) for number in numbers)
        return "    " + " & ".join([name, *signed]) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{escaped(table.caption)}}}\smallskip",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"    \toprule",
        line(table.header),
        r"    \midrule",
        *map(line, table.rows),
        r"    \bottomrule",
        r"  \end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
