"""A capacity study's page: the decision, its picture, the assumptions, and how it moves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dcsim.report import capacity_sentences as sentences
from dcsim.report.blocks import Block, Chart, Headline, Listing, Report, Section
from dcsim.report.canvas import INK, ORANGE, Clock, label, number, panels
from dcsim.report.capacity_bills import as_today, compares_energy, years
from dcsim.report.capacity_tables import capacity_tables
from dcsim.report.numbers import roughly, short
from dcsim.report.provenance import assumed
from dcsim.report.stored import StoredRun
from dcsim.scenario.fields import DAY_S
from dcsim.storage.tables import DEMAND
from dcsim.study.results import Capacity, Inventory

AROUND_S = 2 * DAY_S  # on each side of the peak
MOST_SITES = 7  # that get a panel
SERVICES, JOBS = "#7faedf", "#cfe0f3"
UNITS = {"cores": "cores", "memory_gib": "GiB of memory", "gpus": "GPUs"}


def capacity_report(run: StoredRun, result: Capacity) -> Report:
    tables, (title, *effects) = capacity_tables(result), sentences.decision(result)
    survival, warnings = sentences.survival(result), sentences.capacity_warnings(result)

    def shown(*names: str) -> list[Block]:
        return [tables[name] for name in names if name in tables]

    chart = demand_chart(run.table(DEMAND), result, run.scenario.config.headroom)
    tuned = [Listing(row.tuned, f"{row.name} as tuned") for row in result.policies if row.tuned]
    details: list[Block] = [
        *shown("capacity", "purchases", "losses", "service", "year", "peaks"),
        *tuned,
    ]
    sections = [
        Section(
            "Demand against capacity", [chart, *filter(None, [" ".join(sentences.binding(result))])]
        ),
        assumed(run, result),
        Section("With more or less demand", shown("sensitivity")),
        Section("The figures", [*details, *sentences.capacity_advice(result)]),
    ]
    lead = [
        effects,
        [*survival, *warnings],
        sentences.against_local(result),
        sentences.method(result),
        sentences.terms(result),
    ]
    return Report(
        "Capacity", title, sections, _headline(result), [" ".join(own) for own in lead if own]
    )


def _headline(result: Capacity) -> list[Headline]:
    if (best := result.best) is None or best.machines is None:
        return []
    today, own = years(result, best)
    compares = compares_energy(best.outcome, as_today(result, best))
    headlines = [
        Headline(short(best.machines), "machines", _change(best.machines, result.configured, short))
    ]
    if own.money is not None:
        before = today.money if compares else today.machines if own.energy is None else None
        change = "" if before is None else _change(own.money, before, roughly)
        headlines.append(Headline(roughly(own.money), f"a year for {own.paid_for}", change))
    if own.co2_kg:
        tonnes = own.co2_kg / 1000
        change = _change(tonnes, today.co2_kg / 1000, roughly) if compares and today.co2_kg else ""
        headlines.append(Headline(roughly(tonnes), "tonnes of CO2 a year", change))
    return headlines


def _change(value: float, before: float, write: Callable[[float], str]) -> str:
    if value == before:
        return "as today"
    return f"{'+' if value > before else '−'}{write(abs(value - before))} against today"


class View(NamedTuple):
    """One panel of the chart."""

    title: str
    resource: str
    sites: list[int]  # that it adds up
    lost: int | None = None


def _views(result: Capacity) -> list[View]:
    """Show the sites that change most. One that doesn't shows what binds at the first of those."""
    names = result.site_names or []
    everyone = list(range(len(names)))
    changes = np.abs(
        np.subtract((result.best or result.today).by_site or 0, result.configured_by_site)
    )
    ranked = np.argsort(-changes, kind="stable")[:MOST_SITES].tolist()
    if result.outage_s:
        return [View(f"Losing {names[n]}", "cores", everyone, n) for n in sorted(ranked)]
    binds = [peak.binds for peak in result.peaks] or ["cores"] * len(names)
    views = [View(names[n], binds[n if changes[n] else ranked[0]], [n]) for n in sorted(ranked)]
    resources = dict.fromkeys(view.resource for view in views if len(names) > 1)
    return [*views, *(View("All sites", resource, everyone) for resource in resources)]


def demand_chart(demand: pd.DataFrame, result: Capacity, headroom: float) -> Chart:
    """Draw the days around the peak: for each site, or with each site lost."""
    views, best = _views(result), result.best
    curves = demand.pivot(index="time_s", columns="site").drop(columns="site_name")
    total = curves[f"job_{views[0].resource}"].sum(axis=1)
    if views[0].resource == "cores":
        total += curves["service_cores"].sum(axis=1)
    middle_s = result.worst_loss.start_s if result.worst_loss else total.idxmax()
    around_s = max(AROUND_S / 2, result.outage_s * 1.5) if result.outage_s else AROUND_S
    curves = curves.loc[middle_s - around_s : middle_s + around_s]
    clock = Clock(float(demand["time_s"].min()), float(demand["time_s"].max()))
    times, since_s = clock(curves.index.to_numpy()), curves.index.to_numpy() - middle_s
    down = (since_s >= 0) & (since_s < (result.outage_s or 0))
    lines: list[tuple[str, Inventory, str, str]] = [("today", result.today, INK, "--")]
    if best and sentences.purchases(result, best):
        lines.append(("recommended", best, ORANGE, "-"))

    figure, plots = panels(len(views), 2.5, most_columns=3 if len(views) in (3, 5, 6) else 2)
    for axes, view in zip(plots, views, strict=True):
        jobs = curves[f"job_{view.resource}"][view.sites].sum(axis=1).to_numpy()
        services = curves["service_cores"][view.sites].sum(axis=1).to_numpy()
        _draw_demand(axes, times, services if view.resource == "cores" else 0 * services, jobs)
        for name, fleet, colour, dashes in lines:
            sizes = np.array(fleet.usable[view.resource])
            lost = np.where(down, 0 if view.lost is None else sizes[view.lost], 0)
            left, text = sizes[view.sites].sum() - lost, f"capacity, {name}"
            axes.step(times, left, dashes, color=colour, where="post", linewidth=1.4, label=text)
        axes.set(title=f"{label(view.title)}: {UNITS[view.resource]}", ylim=(0, None), xmargin=0)
    clock.label(figure, plots, "since the start of the span")
    keys = {
        text: key
        for axes in plots
        for key, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(keys.values(), keys, loc="outside upper right", ncols=len(keys))
    return Chart("demand", figure, _caption(result, headroom))


def _caption(result: Capacity, headroom: float) -> str:
    caption = (
        "Jobs are drawn where and when they were submitted. "
        "Those above the line must wait, go elsewhere or be lost."
    )
    if result.outage_s:
        caption = (
            "All sites' demand, against the capacity that is left. "
            "The services must stay below the line, and jobs above it can't run."
        )
    if headroom:
        caption += f" Jobs leave {headroom:.0%} of each machine free for the services to rise into."
    if len(result.configured_by_site) > MOST_SITES:
        caption += f" These are the {MOST_SITES} sites that change most."
    return caption


def _draw_demand(axes: Axes, times: np.ndarray, services: np.ndarray, jobs: np.ndarray) -> None:
    if services.any():
        axes.fill_between(times, services, color=SERVICES, linewidth=0, label="services")
    axes.fill_between(times, services, services + jobs, color=JOBS, linewidth=0, label="jobs")
    axes.yaxis.set_major_formatter(number)
    axes.grid(axis="y")
