"""From a config as it was typed to the one that runs, with the defaults that a user's data sets."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dcsim.errors import UserError
from dcsim.scenario.config import Config
from dcsim.scenario.config_file import Tree, TypedConfig, merge, override, preset_tree, validate
from dcsim.scenario.config_tables import MAX_SITES
from dcsim.scenario.fields import cycle, listed, word
from dcsim.scenario.inventory import Stock, in_order, read_stock
from trace_tools.machine import site_key

if TYPE_CHECKING:
    from trace_tools.job_table import JobTable

# The keys that take a table by site's name, with what a site gets that the table leaves out.
BY_NAME: dict[str, Tree] = {
    "sites": {"add": 0, "buy": {}, "cores": None},
    "background": {"scale": 1},
    "arrivals": {"scale": 1, "load": None},
    "energy": dict.fromkeys(("idle_w", "peak_w", "gpu_w", "price", "carbon")) | {"pue": 1},
}


def job_table(typed: TypedConfig) -> "JobTable | None":
    arrivals = typed.table("arrivals")
    if "table" not in arrivals or arrivals.get("kind", "replay") != "replay":
        return None
    from dcsim.scenario.recorded import open_table  # and with it pyarrow

    return open_table(str(arrivals["table"]))


def is_record(typed: TypedConfig, table: "JobTable | None") -> bool:
    """A table with dates or sites, or for a queue, is a record unless the user asks for a load."""
    if table is None or typed.table("arrivals").get("stay"):
        return False
    from dcsim.scenario.recorded import has_dates

    arrivals = typed.table("arrivals")
    if isinstance(said := arrivals.get("record"), bool):
        return said
    scaled = typed.sets("arrivals", "load") and word(arrivals["load"]) != "as-recorded"
    queued = typed.table("service").get("kind") == "queued"
    own_clock = has_dates(table) or table.site_names or arrivals.get("start")
    return not scaled and bool(queued or own_clock)


def without_unfit_preset(typed: TypedConfig, hosts: Mapping[str, int]) -> TypedConfig:
    """A preset's machines give way to the user's: their inventory, or the sites of their files."""
    sites = typed.preset.get("sites", {})
    if typed.sets("sites", "inventory"):
        unfit = sites.keys() & {"count", "machines", "cores", "names"}
    else:
        own = typed.sets("sites", "cores") or (
            hosts and typed.table("background").get("source") != "none"
        )
        unfit = sites.keys() & {"inventory"} if own else set()
        if (table := job_table(typed)) and is_record(typed, table) and any(table.site_names):
            unfit |= sites.keys() & {"count"}
    kept = {key: value for key, value in sites.items() if key not in unfit}
    return typed.model_copy(update={"preset": typed.preset | {"sites": kept}}) if unfit else typed


def configure(typed: TypedConfig, hosts: Mapping[str, int]) -> Config:
    """Validate a config. `hosts` has the number of machines at each site that the trace names."""
    table, sites = job_table(typed), typed.table("sites")
    record = is_record(typed, table)
    if len(hosts) < 2 and typed.table("arrivals").get("kind") == "switching":
        hosts = {}
    sizes = {site_key(name): count for name, count in hosts.items()}
    if stock := read_stock(typed):
        defaults = _stock_sites(stock, hosts, sites, table.site_names if record and table else ())
    else:
        defaults = _trace_sites(hosts, sizes, sites) if hosts else {}
    if record and table and not defaults:
        defaults = _table_sites([name for name in table.site_names if name], sites)
        defaults |= _trace_sites(hosts, sizes, defaults | sites) if hosts and defaults else {}

    by_name = [
        key for key in ("price", "carbon") if isinstance(typed.table("energy").get(key), dict)
    ]
    names = listed((defaults | sites).get("names") or [])
    tree = _for_sites(typed.preset, len(names) or sites.get("count") or (1 if stock else 0))
    if typed.table("service").get("kind") == "queued":  # whose episodes are far larger
        fleet = preset_tree("fleet")
        tree = {key: fleet[key] for key in ("learning", "learners", "search")} | tree
    for layer in typed.layers:
        tree = merge(tree, _in_site_order(layer, tree, names))
    if isinstance(tree.get("sites", {}), dict):
        tree = tree | {"sites": defaults | tree.get("sites", {})}
    if isinstance(energy := tree.get("energy"), dict):
        rates = {
            key: _by_column(key, energy[key], names)
            for key in ("price", "carbon")
            if key in energy and key not in by_name
        }
        tree = tree | {"energy": energy | rates}
    if record:  # a preset's rate and priorities are made up
        own = {"load": "as-recorded", "high_share": 0}
        own = {key: value for key, value in own.items() if not typed.sets("arrivals", key)}
        tree = merge(tree, {"arrivals": own})
    return _with_all_hosts(validate(Config, tree, typed.source), sizes)


def _for_sites(preset: Tree, count: Any) -> Tree:
    """Cut a preset's values by site to the sites that there are."""
    for table, keys in BY_NAME.items() if isinstance(count, int) and count > 0 else ():
        own = preset.get(table, {})
        cut = {key: own[key][:count] for key in (*keys, "shift") if isinstance(own.get(key), list)}
        preset = merge(preset, {table: cut}) if cut else preset
    return preset


def _stock_sites(
    stock: Stock, hosts: Mapping[str, int], sites: Tree, job_sites: Sequence[str]
) -> Tree:
    """An inventory's sites stand. One that names none is the one site of the trace or the jobs."""
    names = [site.name for site in stock if site.name]
    if not names and not sites.get("count"):
        names = list(hosts or filter(None, job_sites))
        if len(names) > 1:
            raise UserError(
                f"sites.inventory does not say which machines are at {', '.join(names[:5])}: give "
                "it a site column, or import the other files with --columns site=@none"
            )
    count: int = sites["count"] if isinstance(sites.get("count"), int) else len(names) or 1
    names = listed(sites.get("names") or (names[:count] if count <= len(names) else []))
    own = in_order(stock, list(map(str, names)), max(1, min(len(names) or count, MAX_SITES)))
    defaults: Tree = {"count": len(own), "machines": [len(site.kinds) for site in own]}
    return defaults | ({"names": names} if names else {}) | ({"shift": "0s"} if hosts else {})


def _trace_sites(hosts: Mapping[str, int], sizes: Mapping[str, int], sites: Tree) -> Tree:
    """A trace's sites stand unless the config lays out others: by count, or by its own list."""
    names = listed(sites.get("names") or list(hosts))
    machines = sites["machines"] if isinstance(sites.get("machines"), list) else [1] * len(names)
    by_id = any(isinstance(site, list) for site in machines)
    if not sites.get("names") and (sites.get("count") or by_id or len(machines) != len(names)):
        return {}
    counts = [sizes.get(site_key(name), 1) for name in names]
    return {"names": names, "machines": counts} | ({} if by_id else {"shift": "0s"})


def _table_sites(names: Sequence[str], sites: Tree) -> Tree:
    names = list({site_key(name): name for name in names}.values())
    if not names or sites.get("names"):
        return {}
    return {"names": names} | ({} if "machines" in sites else {"count": len(names)})


def _with_all_hosts(config: Config, sizes: Mapping[str, int]) -> Config:
    """A site of the trace keeps its services, so another count only adds or removes machines."""
    if not (config.holds and config.sites.names):
        return config
    wanted = zip(config.site_names, cycle(config.sites.machines, config.site_count), strict=True)
    machines = [
        sizes.get(site_key(n), site) if isinstance(site, int) else site for n, site in wanted
    ]
    recorded = [site if isinstance(site, int) else len(site) for site in machines]
    if recorded == config.recorded_counts:
        return config
    add = [count - own for count, own in zip(config.mixed_counts, recorded, strict=True)]
    return override(config, {"sites": {"machines": machines, "add": add}})


def _in_site_order(layer: Tree, earlier: Tree, names: Sequence[Any]) -> Tree:
    """Turn values such as `add = {austin = 5}` into lists. Other sites keep what they had."""
    for table, keys in BY_NAME.items():
        own, before = layer.get(table), earlier.get(table)
        for key, default in keys.items() if isinstance(own, dict) else ():
            if isinstance(by_name := layer[table].get(key), dict):
                old = before.get(key, default) if isinstance(before, dict) else default
                values = _by_site(f"{table}.{key}", by_name, listed(old), names)
                layer = layer | {table: layer[table] | {key: values}}
    return layer


def _by_site(path: str, by_name: Tree, old: Sequence[Any], names: Sequence[Any]) -> list[Any]:
    values = dict(zip(map(site_key, names), cycle(old or [None], len(names)), strict=True))
    known = ", ".join(map(str, names)) or "not named here, so give a list"
    for name in by_name.keys() - values.keys():
        raise UserError(f"{path} names the site {name!r}, and the sites are {known}")
    if None in (values := merge(values, by_name)).values():
        raise UserError(f"{path} needs a value for each of the sites {known}")
    return list(values.values())


def _by_column(key: str, rates: Any, names: Sequence[Any]) -> Any:
    """A series in a column that is named after a site goes to that site, wherever it is listed."""
    sites = list(map(site_key, names))
    columns = [site_key(str(rate).partition(" --")[0].rpartition(":")[2]) for rate in listed(rates)]
    if sites and set(sites) <= set(columns):
        return [listed(rates)[columns.index(site)] for site in sites]
    for name, site, column in zip(names, sites, cycle(columns or [""], len(sites)), strict=True):
        if column in sites and column != site and len(columns) > 1:
            raise UserError(
                f"energy.{key} would give {name} the column of another site: name each site, as in "
                f'{key} = {{{name} = "file.csv:column"}}'
            )
    return rates
