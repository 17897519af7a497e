"""A config's [sites], with the rows of its inventory."""

from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    field_serializer,
    field_validator,
)

from dcsim.scenario.config_tables import MAX_MACHINES, MAX_SITES
from dcsim.scenario.fields import (
    Amount,
    ConfigTable,
    Duration,
    PerSite,
    PoolCores,
    listed,
    sparse,
    word,
)
from trace_tools.durations import format_duration
from trace_tools.machine import site_key

Purchase = tuple[tuple[str, Annotated[int, Field(ge=0, le=MAX_MACHINES)]], ...]
Gpus = Annotated[int, Field(ge=0, le=100_000)]


class MachineType(ConfigTable):
    """Without power figures, a machine has those of [energy]."""

    type: Annotated[str, BeforeValidator(str)] = ""
    """A name for this kind of machine, by which `sites.buy` adds more."""
    cores: PoolCores
    """The cores of one machine."""
    memory_gib: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """Its memory."""
    gpus: Gpus = 0
    """Its number of cards."""
    gpu_model: Annotated[str, BeforeValidator(str)] = ""
    """Their model, for jobs that run only on some."""
    idle_w: Amount | None = None
    """Its watts when idle. Default: that of `[energy]`"""
    peak_w: Amount | None = None
    """Its watts with all cores busy. Default: that of `[energy]`"""
    gpu_w: Amount | None = None
    """The watts of each busy card. Default: that of `[energy]`"""
    cost: Amount | None = None
    """What it costs a year."""


class MachineRow(MachineType):
    """A machine, or several of one kind."""

    site: Annotated[str, BeforeValidator(str)] = ""
    """The name of its site."""
    machine: Annotated[str, BeforeValidator(str)] = ""
    """Its name. A machine that the trace also names gets its own series."""
    count: int = Field(1, ge=0, le=MAX_MACHINES)
    """How many such machines there are. With 0, it is a type that can be bought."""


class Sites(ConfigTable):
    """The sites and their machines.

    A trace with a [site column](model.md#your-own-fleet), or an inventory, sets other defaults:
    its own sites, with all their machines.
    """

    inventory: str | Annotated[tuple[MachineRow, ...], Field(min_length=1)] | None = sparse(None)
    """[The machines](clusters.md#machines): a file, relative to the config, or a list of the rows
    below."""
    count: int | None = Field(None, ge=1, le=MAX_SITES)
    """The number of sites. Default: as many as are listed or named, or else 4"""
    machines: PerSite[int | tuple[str, ...]] = (4, 3, 3, 2)
    """Per site: a number of machines, or a list of their ids in the trace."""
    names: PerSite[Annotated[str, BeforeValidator(str)]] | None = None
    """The sites' names, which also pick and order the sites of your files. Default: those in your
    files"""
    add: PerSite[int] = (0,)
    """Per site: more machines for the same demand or, below 0, fewer."""
    buy: PerSite[Purchase] = sparse(((),))
    """Per site: more machines by their type in the inventory, as in `{berlin = {large = 3}}`."""
    cores: PerSite[PoolCores] | None = None
    """Per site: the cores of each machine. Where the trace has sizes, the services keep the load in
    cores that they had. Not with an inventory. Default: the trace's, or 96"""
    shift_s: PerSite[Duration] | None = None
    """Per site: how much later its day is. `spread` spaces the sites evenly over 24 hours. A shift
    must be shorter than a `busiest` span. Default: `spread`, or `0s` on your own fleet"""

    @field_validator("inventory", mode="wrap")
    @classmethod
    def _file_or_rows(cls, value: Any, handler: Any) -> Any:
        """Report a row's own fault, and not that it is no file's name."""
        is_rows = isinstance(value, list | tuple | dict)
        return handler(tuple(map(MachineRow.model_validate, listed(value))) if is_rows else value)

    @field_validator("buy", mode="before")
    @classmethod
    def _by_type(cls, value: Any) -> Any:
        if not all(isinstance(site, dict | tuple) for site in listed(value)):
            raise ValueError("give each site's machines by type, as in {berlin = {large = 3}}")
        return [tuple(dict(site).items()) for site in listed(value)]

    @field_serializer("buy")
    def _as_tables(self, value: tuple[Purchase, ...]) -> Any:
        return list(map(dict, value))

    @field_validator("machines", mode="before")
    @classmethod
    def _counts_or_ids(cls, value: Any) -> Any:
        for site in listed(value):
            counted = type(site) is int and site > 0
            named = isinstance(site, list | tuple) and site and all(type(i) is str for i in site)
            if not (counted or named):
                raise ValueError(
                    f"{site!r} is neither a count above 0 nor a list of ids: "
                    'give each site one of them, as in [3, ["m_1", "m_2"]]'
                )
        return value

    @field_validator("shift_s", mode="before")
    @classmethod
    def _spread(cls, value: Any) -> Any:
        return None if word(value) == "spread" else value

    @field_serializer("shift_s")
    def _named(self, value: tuple[int, ...] | None) -> Any:
        return list(map(format_duration, value)) if value else "spread"

    @field_validator("names")
    @classmethod
    def _distinct(cls, value: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if value and len(set(map(site_key, value))) < len(value):
            raise ValueError("a name is given twice")
        return value
