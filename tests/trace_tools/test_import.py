"""Binning, accounting and the safety of the output."""

import gzip
import io
import tarfile
from collections import defaultdict

import numpy as np
import pytest

from trace_tools import atomic
from trace_tools.errors import TraceError
from trace_tools.tables import sources
from trace_tools.tables.reader import MALFORMED
from trace_tools.usage import binning
from trace_tools.usage.importer import import_usage


def official(machine, time, cpu, rest="90,,,40.5,30.25,-1"):
    return f"{machine},{time},{cpu},{rest}\n"


GOOD = "".join(official("m_1", 10 * tick, 40) for tick in range(30))


def tarred(**members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(f"{name}.csv")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 1_000)
    monkeypatch.setattr(binning, "RUN_SAMPLES", 400)
    monkeypatch.setattr(binning, "BATCH_SAMPLES", 300)
    monkeypatch.setattr(atomic, "IN_MEMORY_BYTES", 2_000)


def test_bins_are_means_on_the_traces_own_clock(run_import):
    rows = [("m_2", 1499, 30), ("m_10", 900, 7), ("m_2", 1200, 10), ("m_2", 2100, 100)]
    result = run_import("".join(official(*row) for row in [*rows, ("m_2", 1200, 50)]))
    assert result.bins == [("m_10", 900, 7), ("m_2", 1200, 30), ("m_2", 2100, 100)]
    assert (result.report.rows.read, result.report.machines, result.report.bins) == (5, 2, 3)


@pytest.mark.parametrize("order", ["shuffled", "by time", "by machine"])
@pytest.mark.parametrize("machines", [3, 300])
@pytest.mark.usefixtures("small_blocks")
def test_any_row_order_agrees_with_a_plain_group_by(run_import, order, machines):
    rows = np.random.default_rng(0).integers([machines, 5_000, 101], size=(2_000, 3)).tolist()
    if order != "shuffled":
        rows.sort(key=lambda row: row[order == "by time"])
    samples = defaultdict(list)
    for machine, time, cpu in rows:
        samples[f"m_{machine}", time // 60 * 60].append(cpu)
    result = run_import("".join(official(f"m_{m}", t, c) for m, t, c in rows), step_s=60)
    assert result.bins == [(*key, np.float32(np.mean(cpu))) for key, cpu in sorted(samples.items())]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (official("m_2", 50, -1), "CPU marked invalid (-1 or 101)"),
        (official("m_1", 50, 101), "CPU marked invalid (-1 or 101)"),
        (official("m_1", 50, 250), "CPU outside 0 to 100%"),
        (official("m_1", 50, ""), "no CPU value"),
        (official("m_1", 50, "#REF!"), "CPU unreadable"),
        (official("m_1", "soon", 5), "time missing or unreadable"),
        (official("m_1", 10**17, 5), "time negative or too large"),
        (official("m_1", -10, 5), "time negative or too large"),
        (official(" ", 50, 5), "no machine id"),
        (official("Average", 145, 40), "a row of totals"),
        (official('"m_1', 50, 5), MALFORMED),
        (official("m_1", 50, 5, rest='90,,,1,2,"3'), MALFORMED),
        ("m_1,50,5\n", MALFORMED),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.usefixtures("small_blocks")
def test_a_bad_line_costs_one_row_and_is_shown(run_import, line, reason, newline):
    result = run_import((GOOD + "\n" + GOOD + line + GOOD * 2 + line + GOOD).replace("\n", newline))
    assert result.bins == [("m_1", 0, 40)]
    assert result.skipped == {reason: 2}
    assert (result.report.rows.read, result.report.rows.used) == (152, 150)
    first = result.report.rows.skipped[reason]
    assert (first.line, first.text) == (62, line.removesuffix("\n"))


@pytest.mark.usefixtures("small_blocks")
def test_binary_junk_and_an_endless_line_cost_a_row_each(run_import):
    good = GOOD.encode() * 2
    result = run_import(good + b"\xff\xfe\x00\n" + good + b"x" * 9_000 + b"\n" + good)
    assert (result.report.rows.used, result.skipped) == (180, {MALFORMED: 2})


def test_a_stray_time_needs_no_room_for_the_bins_between(run_import):
    result = run_import(GOOD + official("m_1", 4_000_000_000, 7), step_s=1)
    assert result.bins[-2:] == [("m_1", 290, 40), ("m_1", 4_000_000_000, 7)]


def test_a_mostly_unusable_file_fails(run_import):
    with pytest.raises(TraceError, match=r"31 of 61 rows.*outside 0 to 100%.*line 31"):
        run_import(GOOD + official("m_1", 0, 2400) * 31)


def test_a_file_without_a_sample_fails(run_import):
    with pytest.raises(TraceError, match="no usable CPU sample"):
        run_import(official("m_1", 0, -1))


def test_compressed_files_and_archives_are_read_in_place(run_import):
    assert run_import(gzip.compress(GOOD.encode()), name="a.csv.gz").bins == [("m_1", 0, 40)]
    archive = tarred(usage=GOOD, web="time,cpu\n0,12\n")
    assert run_import(archive, name="a.tar.gz").bins == [("m_1", 0, 40), ("web", 0, 12)]


@pytest.mark.parametrize("lost", [4, 60])
def test_a_truncated_archive_fails(run_import, lost):
    with pytest.raises(TraceError, match="cut short"):
        run_import(tarred(usage=GOOD)[:-lost], name="a.tar.gz")


def test_files_of_one_name_are_not_merged_into_one_machine(tmp_path):
    paths = [tmp_path / "cpu.csv", tmp_path / "cpu.txt"]
    for path in paths:
        path.write_text("time,cpu\n0,12\n")
    with pytest.raises(TraceError, match="would make them one machine"):
        import_usage(paths, tmp_path / "out.parquet", step_s=300)


def test_an_interrupted_import_keeps_the_old_output_and_leaves_nothing(tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.parquet"
    source.write_text(GOOD)
    output.write_text("old")

    def interrupt_while_writing(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_usage([source], output, step_s=10, force=True, progress=interrupt_while_writing)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [source, output]


def test_an_input_is_never_overwritten(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text(GOOD)
    with pytest.raises(TraceError, match="also an input"):
        import_usage([source], source, step_s=10, force=True)
