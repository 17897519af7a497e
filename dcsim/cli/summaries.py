"""Results as text for the terminal."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import click

from dcsim.cli.output import note, print_json, print_table, say
from dcsim.report.capacity_sentences import capacity_advice, capacity_warnings, paragraphs
from dcsim.report.capacity_tables import capacity_tables
from dcsim.report.numbers import is_cluster
from dcsim.report.planning import sweep_shortage, sweep_table, sweep_verdict
from dcsim.report.sentences import (
    as_json,
    comparison_shortage,
    comparison_verdict,
    earnings,
    filling,
    losses,
    simulation_verdict,
    throughput,
    training_effort,
)
from dcsim.report.tables import WIDTH, Table, comparison_tables, site_tables
from dcsim.study.results import (
    Basis,
    Capacity,
    Comparison,
    Result,
    Simulation,
    Sweep,
    Training,
    Tuning,
)


def _note_filling(result: Basis) -> None:
    for sentence in filling(result):
        note(sentence)


def _print_tables(tables: Sequence[Table]) -> None:
    for table in tables:
        for number, part in enumerate(table.parts()):
            if number:
                say()
            print_table(part.header, part.rows)
        say(click.wrap_text(table.caption, width=WIDTH) + "\n")


def _simulation(result: Simulation) -> None:
    _note_filling(result)
    verdict, tables = simulation_verdict(result.policy, result), site_tables(result)
    if is_cluster(result):
        say(f"{verdict}\n", bold=True)
        _print_tables(tables)
    else:
        say(verdict, bold=True)
        _print_tables([replace(tables[0], caption=" ".join([*losses(result), tables[0].caption]))])
    where = "inline" if result.processes == 1 else f"across {result.processes} processes"
    say(f"{result.decisions:,} decisions {where} {throughput(result)} Digest {result.digest[:16]}.")


def _training(result: Training) -> None:
    _note_filling(result.test or Basis())
    if result.test and is_cluster(result.test):
        say(f"{earnings(result)}\n", bold=True)
        _print_tables(site_tables(result.test))
    else:
        say(earnings(result))
    say("\n".join([*training_effort(result), f"Digest {result.digest[:16]}."]))


def _tuning(result: Tuning) -> None:
    note(
        f"{result.episodes:,} episodes in {result.seconds:.1f} s. On other arrivals of the "
        f"training span the reward went from {result.untuned_validation_reward:,.2f} "
        f"to {result.validation_reward:,.2f}."
    )
    say(result.policy)


def _print_study(shortage: Sequence[str], tables: Sequence[Table], verdict: Sequence[str]) -> None:
    """Services that go short lead the answer, and are not said again in the verdict."""
    lead = " ".join(shortage)
    if lead:
        say(f"{lead}\n", bold=True)
    _print_tables(tables)
    say("\n".join(verdict).removeprefix(lead).lstrip(), bold=True)


def _comparison(result: Comparison) -> None:
    _note_filling(result)
    _print_study(
        comparison_shortage(result), comparison_tables(result), [comparison_verdict(result)]
    )


def _sweep(result: Sweep) -> None:
    table, verdict = sweep_table(result), sweep_verdict(result)
    _print_study(sweep_shortage(result), [table], verdict)


def _capacity(result: Capacity) -> None:
    _note_filling(result)
    tables, verdict = [*capacity_tables(result).values()], list(map(" ".join, paragraphs(result)))
    _print_study(capacity_warnings(result), tables, verdict)
    for advice in capacity_advice(result):
        note(advice)


PRINTERS: dict[type, Callable[[Any], None]] = {
    Capacity: _capacity,
    Comparison: _comparison,
    Simulation: _simulation,
    Sweep: _sweep,
    Training: _training,
    Tuning: _tuning,
}


def show(result: Result, in_json: bool = False) -> None:
    if in_json:
        print_json(as_json(result))
    else:
        PRINTERS[type(result)](result)
