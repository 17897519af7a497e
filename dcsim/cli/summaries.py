"""Results as text for the terminal."""

from collections.abc import Sequence

import click

from dcsim.cli.output import note, print_table
from dcsim.study import planning_tables, presentation
from dcsim.study.presentation import Result, Table


def _note_filling(result: Result) -> None:
    for sentence in presentation.filling(result):
        note(sentence)


def print_simulation(result: Result) -> None:
    _note_filling(result)
    table = presentation.site_table(result)
    print_table(table.header, table.rows)
    effort = (
        f"{result['decisions']:,} decisions {presentation.throughput(result)} "
        f"Digest {result['digest'][:16]}."
    )
    click.echo("\n".join([*presentation.losses(result), table.caption, effort]))


def print_training(result: Result) -> None:
    _note_filling(result.get("test", {}))
    earnings = presentation.earnings(result)
    digest = f"Digest {result['digest'][:16]}."
    click.echo("\n".join([earnings, *presentation.training_effort(result), digest]))


def print_tuning(result: Result) -> None:
    note(
        f"{result['episodes']:,} episodes in {result['seconds']:.1f} s. On other arrivals of the "
        f"training span the reward went from {result['untuned_validation_reward']:,.2f} "
        f"to {result['validation_reward']:,.2f}."
    )
    click.echo(result["policy"])


def _print_study(tables: Sequence[Table], verdict: Sequence[str]) -> None:
    for table in tables:
        print_table(table.header, table.rows)
        click.echo(click.wrap_text(table.caption, width=100) + "\n")
    click.secho("\n".join(verdict), bold=True)


def print_comparison(result: Result) -> None:
    _note_filling(result)
    _print_study(presentation.comparison_tables(result), [result["verdict"]])


def print_sweep(result: Result) -> None:
    _print_study([planning_tables.sweep_table(result)], planning_tables.sweep_verdict(result))


def print_capacity(result: Result) -> None:
    _print_study(
        [planning_tables.capacity_table(result)], [planning_tables.capacity_verdict(result)]
    )


BY_KIND = {
    "compare": print_comparison,
    "simulate": print_simulation,
    "sweep": print_sweep,
    "train": print_training,
}
