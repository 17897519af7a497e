"""The `dcsim trace` commands."""

from pathlib import Path

import click

from dcsim.cli.output import force_option


@click.group()
def trace() -> None:
    """Turn cluster traces into per-machine CPU series."""


@trace.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path))
@click.option("--step", default="5m")
@force_option
def import_(file: Path, output: Path, step: str, force: bool) -> None:
    """Import Alibaba's 2018 machine_usage table."""
    import io

    import numpy as np
    from pyarrow import csv

    from trace_tools.atomic import atomic_output
    from trace_tools.binning import SAMPLE, Binner, Samples
    from trace_tools.durations import parse_duration
    from trace_tools.series_file import write_series

    step_s = parse_duration(step)
    table = csv.read_csv(file, csv.ReadOptions(autogenerate_column_names=True))
    values = np.empty(len(table), SAMPLE)
    values["time_s"], values["cpu_pct"] = table["f1"].to_numpy(), table["f2"].to_numpy()
    ids = table["f0"].combine_chunks().dictionary_encode()
    binner = Binner(step_s, io.BytesIO())
    binner.add(Samples(ids.dictionary, ids.indices.to_numpy(), values))
    with atomic_output(output, force=force) as scratch:
        write_series(scratch, binner.machines(), step_s=step_s, source=file.name)
