"""A capacity study's page: the decision, its picture, the assumptions, and how it moves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dcsim.report import capacity_sentences as sentences
from dcsim.report.blocks import Block, Chart, Headline, Listing, Report, Section
from dcsim.report.canvas import INK, ORANGE, Clock, label, number, panels
from dcsim.report.capacity_tables import capacity_tables
from dcsim.report.numbers import roughly, short
from dcsim.report.provenance import assumed
from dcsim.report.stored import StoredRun
from dcsim.scenario.fields import DAY_S
from dcsim.storage.tables import DEMAND
from dcsim.study.results import Capacity

AROUND_S = 2 * DAY_S  # on each side of the peak
MOST_SITES = 7  # that get a panel
SERVICES, JOBS = "#7faedf", "#cfe0f3"
UNITS = {"cores": "cores", "memory_gib": "GiB of memory", "gpus": "GPUs"}


def capacity_report(run: StoredRun, result: Capacity) -> Report:
    tables, (title, *effects) = capacity_tables(result), sentences.decision(result)
    survival, shortage = sentences.survival(result), sentences.capacity_shortage(result)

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
        [*survival, *shortage],
        sentences.against_local(result),
        sentences.method(result),
    ]
    return Report(
        "Capacity", title, sections, _headline(result), [" ".join(own) for own in lead if own]
    )


def _headline(result: Capacity) -> list[Headline]:
    if (best := result.best) is None or best.machines is None:
        return []
    today, own = sentences.years(result, best)
    less_work = sentences.does_less(best.outcome, best.today)

    def of(
        value: float | None, before: float | None, unit: str, compares: bool = True
    ) -> list[Headline]:
        if value is None or before is None:
            return []
        write = short if unit == "machines" else roughly
        change = f"{'+' if value > before else '−'}{write(abs(value - before))} against today"
        return [
            Headline(
                write(value),
                unit,
                "" if not compares else "as today" if value == before else change,
            )
        ]

    tonnes = [kg and kg / 1000 for kg in (own.co2_kg, today.co2_kg)]
    return [
        *of(best.machines, result.configured, "machines"),
        *of(own.money, today.money, f"a year for {own.paid_for}", not (less_work and own.energy)),
        *of(tonnes[0], tonnes[1], "tonnes of CO2 a year", not less_work),
    ]


def demand_chart(demand: pd.DataFrame, result: Capacity, headroom: float) -> Chart:
    """Draw the days around the peak: for each site, or with each site lost."""
    names, best = result.site_names or [], result.best
    curves = demand.pivot(index="time_s", columns="site").drop(columns="site_name")
    total = curves["service_cores"].sum(axis=1) + curves["job_cores"].sum(axis=1)
    middle_s = result.worst_loss.start_s if result.worst_loss else total.idxmax()
    around_s = max(AROUND_S / 2, result.outage_s * 1.5) if result.outage_s else AROUND_S
    curves = curves.loc[middle_s - around_s : middle_s + around_s]
    times_s, everyone = curves.index.to_numpy(), list(range(len(names)))
    clock = Clock(float(demand["time_s"].min()), float(demand["time_s"].max()))
    fleets = {"today": result.today} | (
        {"recommended": best} if best and sentences.purchases(result, best) else {}
    )
    changes = np.abs(np.subtract((best or result.today).by_site or 0, result.configured_by_site))
    chosen = sorted(np.argsort(-changes, kind="stable")[:MOST_SITES].tolist())

    # Each view has a title, a resource, the sites that it adds up, and any that is lost.
    views: list[tuple[str, str, list[int], int | None]] = []
    for site in chosen:
        binds = result.peaks[site].binds if result.peaks else "cores"
        lost = (f"Losing {names[site]}", "cores", everyone, site)
        views.append(lost if result.outage_s else (names[site], binds, [site], None))
    if len(names) > 1 and not result.outage_s:
        views += [
            ("All sites", each, everyone, None) for each in dict.fromkeys(v[1] for v in views)
        ]

    figure, plots = panels(len(views), 2.5, most_columns=3 if len(views) in (3, 5, 6) else 2)
    since_s = times_s - middle_s
    down = (since_s >= 0) & (since_s < (result.outage_s or 0))
    for axes, (title, resource, sites, lost_site) in zip(plots, views, strict=True):
        services = curves["service_cores"][sites].sum(axis=1).to_numpy() * (resource == "cores")
        _draw_demand(
            axes, clock(times_s), services, curves[f"job_{resource}"][sites].sum(axis=1).to_numpy()
        )
        for (name, fleet), style in zip(fleets.items(), ((INK, "--"), (ORANGE, "-")), strict=False):
            sizes = np.array(fleet.usable[resource])
            left = sizes[sites].sum() - down * (0 if lost_site is None else sizes[lost_site])
            axes.step(
                clock(times_s),
                left,
                color=style[0],
                linestyle=style[1],
                where="post",
                linewidth=1.4,
                label=f"capacity, {name}",
            )
        axes.set(title=f"{label(title)}: {UNITS[resource]}", ylim=(0, None), xmargin=0)
    clock.label(figure, plots, "since the start of the span")
    keys = {
        text: key
        for axes in plots
        for key, text in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(keys.values(), keys, loc="outside upper right", ncols=len(keys))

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
    if len(chosen) < len(names):
        caption += f" These are the {len(chosen)} sites that change most."
    return Chart("demand", figure, caption)


def _draw_demand(axes: Axes, times: np.ndarray, services: np.ndarray, jobs: np.ndarray) -> None:
    if services.any():
        axes.fill_between(times, services, color=SERVICES, linewidth=0, label="services")
    axes.fill_between(times, services, services + jobs, color=JOBS, linewidth=0, label="jobs")
    axes.yaxis.set_major_formatter(number)
    axes.grid(axis="y")
