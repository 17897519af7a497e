"""Results as text for the terminal."""

from collections.abc import Mapping
from typing import Any

import click

from dcsim.cli.output import note, print_table

Result = Mapping[str, Any]


def _note_filling(result: Result) -> None:
    if result["filled_share"]:
        note(f"{result['filled_share']:.1%} of the CPU values were carried over short gaps.")


def print_simulation(result: Result) -> None:
    _note_filling(result)
    sites = [(f"site {site}", totals) for site, totals in enumerate(result["sites"])]
    amounts = ("reward", "work_served", "link_cost", "overload")
    header = ["reward", "work", "link cost", "overload", "served", "utilisation", *result["jobs"]]
    print_table(
        ["", *header],
        [
            [
                name,
                *(f"{totals[amount]:,.1f}" for amount in amounts),
                *(f"{totals[share]:.1%}" for share in ("served_share", "utilisation")),
                *(f"{count:,}" for count in totals["jobs"].values()),
            ]
            for name, totals in [*sites, ("total", result)]
        ],
    )
    causes = [
        f"{cause.replace('_', ' ')} {jobs['low']:,} low and {jobs['high']:,} high"
        for cause, jobs in result["lost"].items()
        if any(jobs.values())
    ]
    if causes:
        click.echo(f"Lost, by cause and priority: {'; '.join(causes)}.")
    click.echo(
        "Work served and overload are in core-hours. Amounts are per episode; "
        f"jobs are counted over all {result['episodes']:,}.\n"
        f"{result['decisions']:,} decisions in {result['seconds']:.2f} s. "
        f"Digest {result['digest'][:16]}."
    )


def print_training(result: Result) -> None:
    _note_filling(result["test"])
    split, seconds = result["process_seconds"], result["seconds"]
    shares = [f"{name} {part / sum(split.values()):.0%}" for name, part in split.items()]
    sent = [f"{kind} {size / 1e6:,.2f}" for kind, size in result["bytes_sent"].items()]
    click.echo(
        f"{result['agent']} earns {result['reward']:,.2f} an episode "
        f"over {result['test']['episodes']} held-out episodes.\n"
        f"{result['episodes']:,} episodes, {result['decisions']:,} decisions and "
        f"{result['updates']:,} updates in {seconds:.1f} s "
        f"({result['decisions'] / seconds:,.0f} decisions a second; {', '.join(shares)}).\n"
        f"{result['messages']:,} messages. MB sent: {', '.join(sent) or 0}.\n"
        f"Digest {result['digest'][:16]}."
    )


def print_tuning(result: Result) -> None:
    note(
        f"{result['episodes']:,} episodes in {result['seconds']:.1f} s. On other arrivals of the "
        f"training span the reward went from {result['untuned_validation_reward']:,.2f} "
        f"to {result['validation_reward']:,.2f}."
    )
    click.echo(result["policy"])


def print_comparison(result: Result) -> None:
    from dcsim.study import presentation

    _note_filling(result)
    for table in presentation.comparison_tables(result):
        print_table(table.header, table.rows)
        click.echo(click.wrap_text(table.caption, width=100) + "\n")
    click.secho(result["verdict"], bold=True)
