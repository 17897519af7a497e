"""Results as text for the terminal."""

import click

from dcsim.cli.output import note, print_table
from dcsim.study import presentation
from dcsim.study.presentation import Result


def _note_filling(result: Result) -> None:
    for sentence in presentation.filling(result):
        note(sentence)


def print_simulation(result: Result) -> None:
    _note_filling(result)
    table = presentation.site_table(result)
    print_table(table.header, table.rows)
    effort = (
        f"{result['decisions']:,} decisions in {result['seconds']:.2f} s. "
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


def print_comparison(result: Result) -> None:
    _note_filling(result)
    for table in presentation.comparison_tables(result):
        print_table(table.header, table.rows)
        click.echo(click.wrap_text(table.caption, width=100) + "\n")
    click.secho(result["verdict"], bold=True)


BY_KIND = {"simulate": print_simulation, "train": print_training, "compare": print_comparison}
