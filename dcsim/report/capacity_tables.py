"""A capacity study as tables of text."""

from collections.abc import Mapping, Sequence

from dcsim.model.metrics import METRICS
from dcsim.report.capacity_bills import Year
from dcsim.report.capacity_sentences import RESOURCES, purchases, what_binds
from dcsim.report.cluster_sentences import noun
from dcsim.report.numbers import cluster_figure, percent, short
from dcsim.report.savings import falls_behind
from dcsim.report.tables import Cells, Table
from dcsim.study.results import Capacity, Inventory, Sized, Verdict
from trace_tools.durations import format_duration, format_moment

SERVICE = ("wait_mean_s", "wait_p95_s", "wait_p99_s", "wait_max_s", "late_share", "offloaded_share")
TODAY = "(today)"


def _figure(name: str, value: float) -> str:
    is_served = METRICS[name].is_share and METRICS[name].better == "higher"
    return percent(value, 2) if is_served else cluster_figure(METRICS[name], value)


def _table(
    name: str, rows: Sequence[Mapping[str, str]], caption: str, records: Sequence[Cells]
) -> Table:
    """Leave out the columns that are empty in every row."""
    header = [
        key
        for key in dict.fromkeys(k for row in rows for k in row)
        if any(row.get(key) for row in rows)
    ]
    return Table(
        name, header, [[row.get(key, "") for key in header] for row in rows], caption, records
    )


def _count(value: float | None) -> str:
    return "" if value is None else short(value)


def _sites(result: Capacity, fleet: Inventory) -> dict[str, str]:
    """A site's name must not take the place of another column's."""
    return {
        f"{name} ": f"{count:,}"
        for name, count in zip(result.site_names or (), fleet.by_site or (), strict=False)
    }


def fleets_table(result: Capacity) -> Table:
    by_load = result.find == "load"

    def written(value: float | None) -> str:
        return "out of reach" if value is None else f"{value:.3g} ×" if by_load else f"{value:,}"

    def cells(row: Sized) -> dict[str, str]:
        found = ("over " if row.at_least else "") + written(
            row.load_factor if by_load else row.machines
        )
        interval = (
            " to ".join(map(written, row.ci)).replace("to out of reach", "or more")
            if any(row.ci)
            else ""
        )
        own = {
            "policy": row.name,
            "load" if by_load else "machines": found,
            "95% interval": interval,
        }
        own |= {noun(METRICS[name]): _figure(name, value) for name, value in row.metrics.items()}
        return own | _sites(result, row) | {"saved": _count(row.saved)}

    rows, over = list(map(cells, result.policies)), f"{result.episodes:,} episodes."
    over = f"one replay. Intervals are over its {result.blocks}." if result.blocks else over
    lost = ", with any one site lost" if result.outage_s else ""
    caption = f"For {result.target} and all of the services' demand{lost}, over {over}"
    if by_load:
        caption += " The load is a multiple of the config's."
    else:
        rows.append(
            {"policy": TODAY, "machines": f"{result.configured:,}"} | _sites(result, result.today)
        )
    records: list[Cells] = [
        {
            "policy": row.name,
            "machines": row.machines,
            "load_factor": row.load_factor,
            **row.metrics,
        }
        for row in result.policies
    ]
    return _table("capacity", rows, caption, records)


def _fleets(result: Capacity) -> list[tuple[str, Inventory, Verdict]]:
    """Return each policy's fleet, and today's under the recommended policy."""
    sized = [(row.name, row, row.outcome) for row in result.policies if row.outcome]
    row = result.best or result.policies[-1]
    today = {f"(today, {row.name})": row.today}
    if result.before_growth:
        today = {"(today)": result.before_growth, "(today's, new demand)": row.today}
    return [*sized, *((label, result.today, own) for label, own in today.items())]


def service_table(result: Capacity) -> Table:
    fleets = _fleets(result)
    names = [
        name
        for name in SERVICE
        if name in fleets[0][2].totals and "wait_mean_s" in fleets[0][2].totals
    ]
    rows = [
        {"fleet": label} | {noun(METRICS[n]): _figure(n, own.totals[n]) for n in names}
        for label, _, own in fleets
    ]
    records = [
        {"fleet": label} | {name: own.totals[name] for name in names} for label, _, own in fleets
    ]
    caption = "A job waits from its submission to the start of the run that it finishes."
    return _table("service", rows if names else [], caption, records)


def year_table(result: Capacity) -> Table:
    years = {label: Year.of(result, fleet, own) for label, fleet, own in _fleets(result)}
    rows = [
        {
            "fleet": label,
            "machines' cost": _count(year.machines),
            "energy cost": _count(year.energy),
        }
        | {"tonnes of CO2": _count(year.co2_kg and year.co2_kg / 1000)}
        for label, year in years.items()
    ]
    pue = "/".join(f"{each:g}" for each in dict.fromkeys(result.pue))
    caption = "For a year." + (
        f" Energy goes on at the rate of the days that count, with a PUE of {pue}." if pue else ""
    )
    if pue and any(falls_behind(own.totals) for _, _, own in _fleets(result)):
        caption += " A fleet that evicts too much to keep up has no such rate."
    records = [{"fleet": label} | year._asdict() for label, year in years.items()]
    return _table("year", rows if any(map(any, years.values())) else [], caption, records)


def purchases_table(result: Capacity) -> Table:
    changes = purchases(result, result.best) if result.best and result.best.by_type else []
    rows = [
        {"site": site, "type": kind, "machines": f"{count:+,}"} for site, kind, count in changes
    ]
    records = [{"site": site, "type": kind, "machines": count} for site, kind, count in changes]
    how = (
        "bought by type" if result.priced else "added in a site's own mix, as some type has no cost"
    )
    removed = " They are removed in a site's own mix." if any(n < 0 for _, _, n in changes) else ""
    return _table(
        "purchases", rows, f"The changes to today's fleet. Machines are {how}.{removed}", records
    )


def losses_table(result: Capacity) -> Table:
    row, rows, records = result.best or result.policies[-1], [], []
    fleets = {"today's": row.today, "recommended": row.outcome if purchases(result, row) else None}
    for label, verdict in fleets.items():
        for loss in verdict.losses if verdict else ():
            unserved = loss.totals["background_unserved"] * (result.span_episodes or 1)
            named = {"fleet": label, "site lost": loss.site, "from": format_moment(loss.start_s)}
            own = {"survives": "yes" if loss.met else "no", "services unserved": short(unserved)}
            rows.append(
                named | own | {noun(METRICS[n]): _figure(n, loss.totals[n]) for n in row.metrics}
            )
            records.append(
                named
                | {"met": loss.met, "unserved": unserved}
                | {n: loss.totals[n] for n in row.metrics}
            )
    length = format_duration(result.outage_s or 0)
    caption = (
        f"Under {row.name}, with each site down for {length}. Unserved services are in core-hours."
    )
    return _table("losses", rows, caption, records)


def peaks_table(result: Capacity) -> Table:
    has, rows = (result.best or result.today).usable, []
    for site, peak in enumerate(result.peaks):
        rows.append(row := {"site": peak.site, "services' cores": _count(peak.services or None)})
        for name, sizes in has.items():
            title = "memory, GiB" if name == "memory_gib" else RESOURCES[name]
            row[title] = f"{short(round(peak.demand[name], 1))} of {short(round(sizes[site], 1))}"
        row["binds"] = what_binds(result, site)
    caption = (
        "The peak of each site's demand, if every job started there on arrival, against what the "
        f"{'recommended' if result.best else 'present'} fleet has. Cores include the services'."
    )
    records = [
        {"site": peak.site, "binds": peak.binds, "service_cores": peak.services}
        | {f"peak_{name}": peak.demand[name] for name in has}
        | {name: sizes[site] for name, sizes in has.items()}
        for site, peak in enumerate(result.peaks)
    ]
    return _table("peaks", rows, caption, records)


def sensitivity_table(result: Capacity) -> Table:
    fleets = {each.factor: each.fleet for each in result.sensitivity}
    fleets |= {1: result.best} if fleets else {}
    rows = []
    for factor, fleet in sorted(fleets.items(), key=lambda pair: pair[0]):
        rows.append(
            row := {
                "demand": "as planned" if factor == 1 else f"{factor - 1:+.0%}",
                "machines": "out of reach",
            }
        )
        if fleet and fleet.machines:
            row |= {
                "machines": f"{fleet.machines:,}",
                "against today": f"{fleet.machines - result.configured:+,}",
            }
            row |= _sites(result, fleet) | {"machines' cost a year": _count(fleet.cost)}
    caption = (
        f"Under {result.recommended}, with the services and the jobs both scaled. "
        "The other two fleets meet the targets as well, but come from a rougher search."
    )
    records = [
        {"factor": factor, "machines": fleet and fleet.machines, "cost": fleet and fleet.cost}
        for factor, fleet in fleets.items()
    ]
    return _table("sensitivity", rows, caption, records)


def capacity_tables(result: Capacity) -> dict[str, Table]:
    """Return those that have rows, by name."""
    makers = [fleets_table, losses_table]
    if result.find != "load":
        makers += [purchases_table, service_table, year_table, peaks_table, sensitivity_table]
    return {table.name: table for table in (make(result) for make in makers) if table.rows}
