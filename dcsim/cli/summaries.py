"""Results as text for the terminal."""

from collections.abc import Sequence

import click

from dcsim.cli.output import note, print_table, say
from dcsim.study import planning_tables, presentation
from dcsim.study.presentation import Result, Table


def _note_filling(result: Result) -> None:
    for sentence in presentation.filling(result):
        note(sentence)


def print_simulation(result: Result) -> None:
    _note_filling(result)
    say(presentation.simulation_verdict(result["policy"], result), bold=True)
    table = presentation.site_table(result)
    print_table(table.header, table.rows)
    effort = (
        f"{result['decisions']:,} decisions {presentation.throughput(result)} "
        f"Digest {result['digest'][:16]}."
    )
    say("\n".join([*presentation.losses(result), table.caption, effort]))


def print_training(result: Result) -> None:
    _note_filling(result.get("test", {}))
    earnings = presentation.earnings(result)
    digest = f"Digest {result['digest'][:16]}."
    say("\n".join([earnings, *presentation.training_effort(result), digest]))


def print_tuning(result: Result) -> None:
    note(
        f"{result['episodes']:,} episodes in {result['seconds']:.1f} s. On other arrivals of the "
        f"training span the reward went from {result['untuned_validation_reward']:,.2f} "
        f"to {result['validation_reward']:,.2f}."
    )
    say(result["policy"])


def _print_study(shortage: Sequence[str], tables: Sequence[Table], verdict: Sequence[str]) -> None:
    """Services that go short lead the answer, and are not said again in the verdict."""
    lead = " ".join(shortage)
    if lead:
        say(f"{lead}\n", bold=True)
    for table in tables:
        print_table(table.header, table.rows)
        say(click.wrap_text(table.caption, width=100) + "\n")
    say("\n".join(verdict).removeprefix(lead).lstrip(), bold=True)


def print_comparison(result: Result) -> None:
    _note_filling(result)
    unserved = result["policies"][0].get("background_unserved", 0)
    shortage = presentation.shortage(unserved, result.get("span_episodes"))
    _print_study(shortage, presentation.comparison_tables(result), [result["verdict"]])


def print_sweep(result: Result) -> None:
    table, verdict = planning_tables.sweep_table(result), planning_tables.sweep_verdict(result)
    _print_study(planning_tables.sweep_shortage(result), [table], verdict)


def print_capacity(result: Result) -> None:
    _note_filling(result)
    table = planning_tables.capacity_table(result)
    _print_study(planning_tables.capacity_shortage(result), [table], [result["verdict"]])
    for advice in planning_tables.capacity_advice(result):
        note(advice)


BY_KIND = {
    "compare": print_comparison,
    "simulate": print_simulation,
    "sweep": print_sweep,
    "train": print_training,
}
