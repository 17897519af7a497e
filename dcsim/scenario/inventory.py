"""A fleet's machines as `sites.inventory` lists them: in a file, or in the config itself."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from dcsim.errors import UserError
from dcsim.scenario.config_file import TypedConfig, explained
from dcsim.scenario.config_tables import MAX_MACHINES
from dcsim.scenario.site_tables import MachineRow, MachineType, Sites
from trace_tools.machine import site_key
from trace_tools.tables.options import split_source

if TYPE_CHECKING:
    from trace_tools.inventory import Inventory

MAX_MODELS = 30


class SiteStock(BaseModel):
    """One site's machines."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # "" where the inventory names no site
    types: tuple[MachineType, ...]
    kinds: tuple[int, ...]  # each machine's position in `types`
    machines: tuple[str, ...] = ()  # their names, where all have one

    @property
    def labels(self) -> list[str]:
        """The types' names. Those that are missing or shared get the type's number."""
        keys = Counter(site_key(each.type) for each in self.types)
        return [
            own.type if own.type and keys[site_key(own.type)] == 1 else f"{own.type or 'type'}{n}"
            for n, own in enumerate(self.types, 1)
        ]


Stock = tuple[SiteStock, ...]


def read_stock(typed: TypedConfig) -> Stock:
    """Return the sites in the order of their first mention, or none."""
    if (given := typed.table("sites").get("inventory")) is None:
        return ()
    rows = given if isinstance(given, list | tuple) else [given]
    if not (given and (isinstance(given, str | Path) or all(isinstance(r, dict) for r in rows))):
        raise UserError(
            f"sites.inventory is {given!r}: give a file, or rows as in [{{ cores = 64 }}]"
        )
    try:
        listed = Sites(inventory=given).inventory or ()
    except ValidationError as error:
        raise explained(error, typed.source, "sites") from None
    if not isinstance(listed, str):
        return _by_site(listed, "sites.inventory")
    file = split_source(listed)[0]
    if not file.exists():
        raise UserError(f"sites.inventory: there is no file {file}")
    return _read(listed, file.absolute(), file.stat().st_ctime_ns, file.stat().st_size)


@lru_cache(maxsize=1)
def _read(source: str, file: Path, changed_ns: int, size: int) -> Stock:
    from trace_tools.inventory import read_inventory  # and with it pyarrow

    table = read_inventory(source)
    if len(table) > MAX_MACHINES:
        raise UserError(f"{file} has {len(table):,} machines, and the limit is {MAX_MACHINES:,}")
    try:
        rows = list(_rows(table, count=1))
        offers = list(_rows(table.offers, count=0)) if table.offers else []
    except ValidationError as error:
        raise explained(error, str(file)) from None
    sites = {site_key(row.site) for row in rows}
    rows += [row for row in offers if row.cost and site_key(row.site) in sites]
    return _by_site(rows, str(file))


def _rows(table: "Inventory", count: int) -> Iterator[MachineRow]:
    given = {key: getattr(table, key, None) for key in MachineRow.model_fields}
    columns = {key: values.tolist() for key, values in given.items() if values is not None}
    for values in zip(*columns.values(), strict=True):
        known = (pair for pair in zip(columns, values, strict=True) if not _is_nan(pair[1]))
        yield MachineRow(**dict(known), count=count)


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _by_site(rows: Sequence[MachineRow], source: str) -> Stock:
    for key in ("site", "memory_gib"):
        if len({bool(getattr(row, key)) for row in rows}) > 1:
            raise UserError(f"{source} gives {key} for only some machines: give it for all or none")
    if len({row.gpu_model.casefold() for row in rows if row.gpus}) > MAX_MODELS:
        raise UserError(f"{source} has more models of GPU than the limit of {MAX_MODELS}")
    if sum(row.count for row in rows) > MAX_MACHINES:
        raise UserError(f"{source} has more machines than the limit of {MAX_MACHINES:,}")
    sites: dict[str, list[MachineRow]] = {}
    for row in rows:
        sites.setdefault(site_key(row.site), []).append(row)
    return tuple(_site(own, source) for own in sites.values())


def _site(rows: Sequence[MachineRow], source: str) -> SiteStock:
    keys, types, kinds = list(MachineType.model_fields), dict[tuple[Any, ...], int](), list[int]()
    for row in rows:
        kind = types.setdefault(tuple(getattr(row, key) for key in keys), len(types))
        kinds += [kind] * row.count
    if not kinds:
        raise UserError(f"{source} leaves {rows[0].site or 'the site'} with no machine")
    present = [row for row in rows if row.count]
    named = all(row.machine and row.count == 1 for row in present)
    return SiteStock(
        name=rows[0].site,
        types=tuple(MachineType(**dict(zip(keys, each, strict=True))) for each in types),
        kinds=tuple(kinds),
        machines=tuple(row.machine for row in present) if named else (),
    )


def in_order(stock: Stock, names: Sequence[str] | None, count: int) -> Stock:
    """Return the stock of each of a config's sites. Unnamed sites take the listed ones in turn."""
    by_key = {site_key(site.name): site for site in stock}
    if not (stock and names and stock[0].name):
        return tuple(stock[site % len(stock)] for site in range(count)) if stock else ()
    if missing := [name for name in names if site_key(name) not in by_key]:
        raise UserError(
            f"sites.inventory has no machine at {missing[0]!r}. Its sites are "
            + ", ".join(site.name for site in stock)
        )
    return tuple(by_key[site_key(name)] for name in names)
