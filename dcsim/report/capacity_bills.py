"""What a capacity study's fleets cost and emit in a year, and which of that can be compared."""

from typing import NamedTuple

from dcsim.report.numbers import mass, roughly, yearly
from dcsim.report.savings import falls_behind
from dcsim.study.results import Capacity, Inventory, Sized, Verdict


class Year(NamedTuple):
    """What a fleet costs and emits in a year, where that is known."""

    machines: float | None
    energy: float | None
    co2_kg: float | None

    @classmethod
    def of(cls, result: Capacity, fleet: Inventory, verdict: Verdict | None) -> "Year":
        totals = verdict.totals if verdict and not falls_behind(verdict.totals) else {}
        energy = map(totals.get, ("energy_cost", "co2_kg"))
        return cls(fleet.cost, *(yearly(result, value) if value else None for value in energy))

    @property
    def money(self) -> float | None:
        known = [part for part in (self.machines, self.energy) if part is not None]
        return sum(known) if known else None

    @property
    def paid_for(self) -> str:
        parts = {"machines": self.machines, "energy": self.energy}
        return " and ".join(name for name, part in parts.items() if part is not None)


def years(result: Capacity, best: Sized) -> tuple[Year, Year]:
    """Return today's fleet's and the recommended one's, under the recommended policy."""
    today = Year.of(result, result.today, as_today(result, best))
    return today, Year.of(result, best, best.outcome)


def as_today(result: Capacity, row: Sized) -> Verdict:
    """Return how today's fleet fares with today's demand."""
    return result.before_growth or row.today


def compares_energy(own: Verdict | None, other: Verdict | None) -> bool:
    """Not where a lower bill could come from serving less, or a fleet has no yearly one."""
    if not (own and other) or falls_behind(own.totals) or falls_behind(other.totals):
        return False
    return own.totals["served_share"] >= other.totals["served_share"] - 1e-3


def difference(own: Year, other: Year, with_energy: bool) -> list[str]:
    """Write how one fleet's year differs from another's."""
    if not with_energy:
        own, other = (each._replace(energy=None, co2_kg=None) for each in (own, other))
    said = []
    if own.money is not None and other.money is not None and (more := own.money - other.money):
        said.append(
            f"costs {roughly(abs(more))} {'more' if more > 0 else 'less'} in {own.paid_for}"
        )
    if own.co2_kg and other.co2_kg and (more := own.co2_kg - other.co2_kg):
        said.append(f"emits {mass(abs(more))} {'more' if more > 0 else 'less'} CO2")
    return said
