"""What a page is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from dcsim.report.tables import Table


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Listing:
    text: str
    folded_under: str | None = None


Block = str | Table | Chart | Listing  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Headline:
    value: str
    unit: str
    change: str


@dataclass(frozen=True)
class Report:
    title: str
    verdict: str
    sections: Sequence[Section]
    headlines: Sequence[Headline] = ()
    lead: Sequence[str] = ()  # paragraphs between the verdict and the first section
