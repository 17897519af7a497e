"""What a run says first about an inventory, about jobs' other needs, and about queues."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from dcsim.scenario.arrival_tables import JobMix, TableJobs
from dcsim.scenario.config import Config
from dcsim.scenario.config_tables import Queued
from dcsim.scenario.fields import cycle
from dcsim.scenario.made_up_tariffs import PREFIX, is_made_up
from dcsim.scenario.needs import Hardware
from dcsim.scenario.scenario import Scenario
from dcsim.text import counted, some
from trace_tools.durations import format_duration

if TYPE_CHECKING:
    from dcsim.scenario.recorded import RecordedArrivals
    from trace_tools.job_table import JobTable


def inventory_notes(scenario: Scenario) -> Iterator[str]:
    config, fleet = scenario.config, scenario.fleet
    source = config.sites.inventory
    made_up = not scenario.typed.sets("sites", "inventory")
    name = Path(source).name if isinstance(source, str) else "sites.inventory"
    totals = {
        key: sum(own.column(key).sum() for own in fleet) for key in ("cores", "memory_gib", "gpus")
    }
    sizes = [f"{totals['cores']:,.0f} cores"]
    sizes += [f"{totals['memory_gib']:,.0f} GiB"] if totals["memory_gib"] else []
    sizes += [f"{totals['gpus']:,.0f} GPUs"] if totals["gpus"] else []
    machines = counted(sum(config.machine_counts), "machine")
    origin = "" if not scenario.stock else ", all made up" if made_up else f" from {name}"
    yield f"{counted(config.site_count, 'site')} with {machines}{origin}: {', '.join(sizes)}."
    if config.sites.names and config.site_count > 1:
        counts = zip(config.site_names, config.machine_counts, strict=True)
        yield f"In order: {', '.join(f'{site} ({count:,})' for site, count in counts)}."
    if scenario.stock and config.mixed_counts != [len(site.kinds) for site in scenario.stock]:
        yield "Machines are added or removed in each site's mix of types, for the same demand."
    if bought := sum(config.machine_counts) - sum(config.mixed_counts):
        yield f"That includes the {bought:,} of sites.buy, which bring no demand."
    if config.background.source == "trace":
        yield from _services(scenario)


def _services(scenario: Scenario) -> Iterator[str]:
    config = scenario.config
    trace = scenario.trace or "the built-in synthetic trace (pass --trace for a real one)"
    yield f"The services' load is from {'each site' if scenario.hosted else trace}."
    if not scenario.own_fleet:
        yield "Each machine takes the CPU percent of one of its machines, which are used in turn."
    elif not scenario.hosted:
        pairs = zip(scenario.stock, scenario.machine_ids, strict=True)
        if unmatched := [own.name for own, ids in pairs if set(own.machines) != set(ids)]:
            yield (
                f"At {some(unmatched)} the inventory does not name the trace's machines, so their "
                "demand is spread over its own."
            )
    if any(each.memory_gib for site in scenario.stock for each in site.types):
        yield "The services take cores only: jobs may use all memory."
    if config.headroom:
        yield f"Placement keeps {config.headroom:.0%} of each machine's cores free for them."


def job_notes(scenario: Scenario) -> Iterator[str]:
    config, settings = scenario.config, scenario.config.arrivals
    hardware = Hardware.of(config, scenario.fleet)
    if isinstance(settings, TableJobs):
        from dcsim.scenario.recorded import open_table

        yield from _table_notes(scenario, open_table(settings.table), hardware)
    elif (classes := getattr(settings, "classes", None)) and not config.problem.arrivals:
        yield "The jobs are made up by arrivals.classes: give your own as arrivals.table."
        memory, gpus = any(each.memory_gib for each in classes), any(each.gpus for each in classes)
        yield from _left_out(hardware, memory=memory, gpus=gpus, models=False)
    if settings.stay:
        resource = "GPUs" if hardware.has_gpus else "cores"
        load = some([f"{each:g}" for each in getattr(settings, "load", ())])
        yield (
            f"Jobs come in a random order, and are then drawn again until they ask for {load} "
            f"times the {resource}. None leaves, and one that fits nowhere is lost."
        )
    if (needs := scenario.arrivals.needs) is not None and config.has_resources:
        yield from _unable(scenario, hardware.able(needs))
    elif config.queues and isinstance(settings, JobMix) and not config.problem.arrivals:
        most = max(each.cores for each in hardware.types if each.machines)
        if settings.cores[1] > most:
            yield (
                f"Jobs of over {most:g} cores fit on no machine, and count as lost. Those of "
                "arrivals.classes would be split."
            )


def _left_out(hardware: Hardware, *, memory: bool, gpus: bool, models: bool) -> Iterator[str]:
    asked = {
        "memory": memory and not hardware.has_memory,
        "GPUs": gpus and not hardware.has_gpus,
        "GPU models": models and not any(hardware.models),
    }
    if left_out := [name for name, lacking in asked.items() if lacking]:
        yield f"No machine declares {' or '.join(left_out)}, so those requests are left out."


def _table_notes(scenario: Scenario, table: "JobTable", hardware: Hardware) -> Iterator[str]:
    memory, gpus = table.memory_gib is not None, table.gpus is not None and bool(table.gpus.any())
    yield from _left_out(hardware, memory=memory, gpus=gpus, models=any(table.gpu_model_names))
    if table.deadline_s is not None and not scenario.config.queues:
        yield "The table's deadlines are left out: only queued jobs have any."
    if not table.cores.all() and hardware.has_gpus and not scenario.config.arrivals.stay:
        yield "In the work of a job without cores, a GPU counts as a core."


def _unable(scenario: Scenario, able: np.ndarray) -> Iterator[str]:
    rows = getattr(scenario.arrivals, "rows", np.arange(len(able)))
    is_table = isinstance(scenario.config.arrivals, TableJobs)
    if len(never := rows[able == 0]):
        jobs = (
            counted(len(never), "job") if is_table else f"{len(never) / len(able):.2%} of the jobs"
        )
        named = is_table and not scenario.config.arrivals.stay
        where = f" (rows {some(list(map(str, never[:1000])), len(never))}, from 0)" if named else ""
        yield f"{jobs} could never fit at any site, and count as lost{where}."
    homes = getattr(scenario.arrivals, "site", None)
    if scenario.config.queues and homes is not None:
        away = (able > 0) & (able >> homes.astype(np.uint64) & np.uint64(1) == 0)
        if count := np.count_nonzero(away):
            yield f"{count:,} never fit at their own site, and go to the nearest where they do."


def queue_notes(scenario: Scenario) -> Iterator[str]:
    config, tick = scenario.config, format_duration(scenario.config.tick_s)
    yield "Jobs wait until they fit, and a run goes on until all have ended."
    if scenario.record and config.tick_s > 1:
        yield f"A job waits at least until the next tick of {tick} begins."
        yield "Its slowdown, and whether it meets a deadline, go by its length in whole ticks."
    table = getattr(scenario.arrivals, "table", None)
    if table and table.estimate_s is None:
        yield "The table has no estimates, so policies know each job's duration."
    if table and (table.deadline_s is None or np.isnan(table.deadline_s).any()):
        slack = format_duration(config.arrivals.slack_s)
        yield f"A job without a deadline is late if it waits over {slack} (arrivals.slack)."
        if scenario.record and config.arrivals.slack_s < config.tick_s - 1:
            yield "One that starts in its first tick never is."
    if scenario.record and table:
        yield from _late_anyway(scenario, table)
    yield from _unset(scenario.config)
    step_s = scenario.load_step_s(scenario.whole_s)
    if config.background.source == "trace" and step_s > config.tick_s:
        yield f"The services' load moves every {format_duration(step_s)}."
    if config.energy:
        yield "A job that counts does so with all its energy, whenever it runs."


def _late_anyway(scenario: Scenario, table: "JobTable") -> Iterator[str]:
    """Count the tasks of a record that no policy could end in time."""
    arrivals = cast("RecordedArrivals", scenario.arrivals)
    if table.deadline_s is None or arrivals.needs is None:
        return
    late = arrivals.needs["deadline"] < arrivals.duration
    possible = (table.arrival_s + table.duration_s <= table.deadline_s)[arrivals.rows]
    if count := int(late.sum()):
        yield f"{counted(count, 'task')} would be late even on an empty cluster."
    if count := int((late & possible).sum()):
        yield f"For {count:,} of them that is due to the tick alone."


def _unset(config: Config) -> Iterator[str]:
    """Name the defaults that decide a queue's result."""
    service = config.service
    if isinstance(service, Queued) and not (service.wait_penalty or service.late_penalty):
        yield "Waiting costs no reward: set service.wait_penalty or service.late_penalty."
    if config.background.source == "trace" and not config.headroom:
        yield "With no service.headroom, any rise of the services on a full machine evicts a job."


def sleep_note(scenario: Scenario) -> str:
    config = scenario.config
    wake = format_duration(config.to_ticks(getattr(config.energy, "wake_s", 0)) * config.tick_s)
    note = (
        f"Under sleep, a machine that is off draws nothing and takes {wake} to wake (energy.wake)."
    )
    if config.background.source == "trace":
        note += " Its services move to the site's other machines, at once and at no cost."
    return note


def energy_notes(scenario: Scenario) -> Iterator[str]:
    energy = scenario.config.energy
    if made_up := [
        key for key in ("price", "carbon") if any(map(is_made_up, getattr(energy, key, ())))
    ]:
        yield f"Made up, in the shape of real grids: energy.{' and energy.'.join(made_up)}."
        yield from _borrowed_grids(scenario.config, made_up[-1])
    if energy and set(energy.pue) != {1}:
        yield f"Power is scaled by a PUE of {some([f'{pue:g}' for pue in energy.pue])}."


def _borrowed_grids(config: Config, key: str) -> Iterator[str]:
    """Say whose made-up series a site has, where it is not named after that grid."""
    rates = cycle(getattr(config.energy, key), config.site_count)
    grids = [
        (site, rate.removeprefix(PREFIX).rpartition("-")[0])
        for site, rate in zip(config.site_names, rates, strict=True)
        if is_made_up(rate)
    ]
    if others := [f"{site} as {grid}" for site, grid in grids if site.casefold() != grid]:
        yield f"They treat {some(others)}."
