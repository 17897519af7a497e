"""The units that a column's name or its cells can state, for each kind of quantity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property


@dataclass(frozen=True)
class Units:
    """`known` gives each unit's size in the first one, and the words that name it in a header.

    `suffixes` has the size of each ending that a cell can have. `option` states the unit.
    `wrapping` is a pattern for text around a cell's number that says nothing of its size.
    """

    option: str | None
    known: Mapping[str, tuple[Fraction | int, str]]
    suffixes: Mapping[str, float] = field(default_factory=dict)
    wrapping: str | None = None

    @cached_property
    def words(self) -> dict[str, str]:
        return {word: unit for unit, (_, words) in self.known.items() for word in words.split()}

    def size(self, unit: str) -> Fraction:
        return Fraction(self.known[unit][0])

    def by_likelihood(self, usual: float, most: float) -> list[str]:
        """Return the units, first the largest in which `usual` is at most `most` of the first."""
        fitting = [unit for unit in self.known if usual * self.size(unit) <= most]
        best = max((unit for unit in fitting if self.size(unit) <= 1), key=self.size, default=None)
        return sorted(self.known, key=lambda unit: unit != best)

    def is_unit(self, words: Sequence[str], place: int) -> bool:
        """A letter or `min` is a unit only at the end, unlike in `m_1` and `min_runtime`."""
        word = words[place]
        short = word == "min" or (len(word) == 1 and word != "%")
        return word in self.words and (not short or place == len(words) - 1)

    def named(self, words: Sequence[str]) -> str | None:
        """Return the unit that a name's last telling word gives."""
        places = [place for place in range(len(words)) if self.is_unit(words, place)]
        return self.words[words[places[-1]]] if places else None


PERCENT = "% pct percent precent percentage perc"
MILLI = "m milli millis millicores millicpu millicpus mcpu mcores"
# As in Slurm's gpu:a100:4(S:0-1), or in 4x A100
GPU_WRAPPING = (
    r"^(?:gres[/:])?gpu(?::[^:=,(]*[a-zA-Z][^:=,(]*)?[:=]|\([A-Z]+:[^)]*\)$| ?[x×] [A-Z][^,;+]*$"
)
_BYTES = {"k": 2.0**-20, "m": 2.0**-10, "g": 1.0, "t": 2.0**10}

TIME = Units(
    "duration_unit",
    {
        "s": (1, "s sec secs second seconds"),
        "ms": (Fraction(1, 10**3), "ms msec millis milliseconds"),
        "us": (Fraction(1, 10**6), "us µs usec micros microseconds"),
        "ns": (Fraction(1, 10**9), "ns nanos nanoseconds"),
        "m": (60, "min mins minute minutes"),
        "h": (3_600, "h hr hrs hour hours he"),
        "d": (86_400, "days"),
    },
    {"m": 60, "d": 86_400, "day": 86_400},
)
TIME = replace(
    TIME,
    suffixes={word: float(TIME.size(unit)) for word, unit in TIME.words.items()}
    | {**TIME.suffixes},
)
CORES = Units(
    "cpu_unit",
    {
        "cores": (1, ""),
        "percent": (Fraction(1, 100), PERCENT),
        "millicores": (Fraction(1, 1_000), MILLI),
    },
    {"m": 1e-3, "u": 1e-6, "n": 1e-9} | dict.fromkeys(("core", "cores", "vcpu", "vcpus"), 1),
)
CARDS = Units(
    None,
    {"cards": (1, ""), "percent": (Fraction(1, 100), PERCENT), "milli": (Fraction(1, 1000), MILLI)},
    wrapping=GPU_WRAPPING,
)
# Memory is sold and reported in powers of two, whether or not the unit has an i.
MEMORY = Units(
    "memory_unit",
    {
        "gib": (1, "gib gb gi g gigabytes"),
        "tib": (2**10, "tib tb"),
        "mib": (Fraction(1, 2**10), "mib mb mi megabytes"),
        "kib": (Fraction(1, 2**20), "kib kb kilobytes"),
        "bytes": (Fraction(1, 2**30), "b bytes"),
    },
    {start + end: size for start, size in _BYTES.items() for end in ("", "i", "b", "ib")},
)
# A machine's usage. Cores in use become a share once they are divided by the machine's.
USAGE = Units(
    "cpu_unit",
    {
        "percent": (1, PERCENT),
        "fraction": (100, "fraction frac ratio"),
        "cores": (100, "cores"),
        "millicores": (Fraction(1, 10), MILLI),
        "core-percent": (1, ""),
    },
)
OF_CORES = ("cores", "millicores", "core-percent")
SHARE = Units(None, {unit: USAGE.known[unit] for unit in ("percent", "fraction")})
POWER = Units(None, {"w": (1, "w watt watts"), "kw": (1_000, "kw kilowatts")}, {"w": 1, "kw": 1000})
NUMBER = Units(None, {"ones": (1, "")})
