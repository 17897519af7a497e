"""Ids that name a statistic, and ids that nearly match."""

import pytest

from trace_tools.inventory import read_inventory


@pytest.fixture
def inventory(tmp_path):
    def run(text):
        (tmp_path / "i.csv").write_text(text)
        return read_inventory(tmp_path / "i.csv")

    return run


def long(cpu):
    rows = (f"{name},{time},{pct}" for time in (0, 300) for name, pct in cpu.items())
    return "\n".join(["host,time,cpu_pct", *rows])


@pytest.mark.parametrize(
    ("name", "pct"),
    [("Median", 30), ("max", 70), ("MIN", 20), ("p95", 66), ("Std Dev", 26), ("Fleet peak", 70)],
)
def test_a_statistic_is_no_machine(run_import, name, pct):
    cpu = {"m1": 20, "m2": 30, "m3": 70, name: pct}
    wide = f"time,{','.join(cpu)}\n0,20,30,70,{pct}\n300,20,30,70,{pct}\n"
    for imported in map(run_import, (long(cpu), wide)):
        assert {own[0] for own in imported.bins} == {"m1", "m2", "m3"}
        assert imported.skipped == {"a row of totals": 2}


@pytest.mark.parametrize("cpu", [{"max": 20, "moritz": 30}, {"p49": 20, "p50": 30}, {"max": 20}])
def test_a_machine_may_have_a_statistics_name(run_import, cpu):
    assert {own[0] for own in run_import(long(cpu)).bins} == cpu.keys()


def test_an_inventory_ends_before_its_statistics(inventory):
    assert inventory("host,cores\na,8\nb,32\nMedian,20\nMin,8\nmax,32\n").cores.tolist() == [8, 32]
    assert inventory("type,cores\nsmall,8\nstd,32\nmax,64\n").cores.tolist() == [8, 32, 64]


def test_spaces_around_an_id_are_dropped_and_other_letter_case_is_said(run_import, inventory):
    usage = run_import(long({"web1": 20, " web1 ": 20, "WEB1": 30}))
    fleet = inventory("host,cores\nweb1,8\n web1 ,8\nWEB1,8\n")
    assert (usage.report.machines, len(fleet)) == (2, 2)
    for report in (usage.report, fleet.report):
        assert any("'web1'" in note and "'WEB1'" in note for note in report.notes)
