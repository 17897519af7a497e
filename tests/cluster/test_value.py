"""`value-fit`: what it knows of the demand, and that it learns to pack more than `fgd`."""

import numpy as np
import pytest

from dcsim.api import compare, simulate, tune
from dcsim.model.cluster.value import demand
from dcsim.scenario.needs import CARD, NEEDS, Empty, Hardware
from scripts.validate import dcsim
from tests.worlds import scenario

SIZE = {"cores": 64, "memory_gib": 256, "gpus": 4}


def test_a_job_spreads_its_demand_over_the_cards_that_it_may_use():
    hardware = Hardware([Empty(0, 1, 64, 256, 2, 1), Empty(0, 2, 64, 256, 3, 2)], ["a", "b"])
    needs = np.zeros(3, NEEDS)
    needs["each_gpus"], needs["pieces"], needs["models"] = (
        [CARD // 2, CARD, 0],
        [2, 3, 1],
        [1, 3, 1],
    )
    needs["each_cores"], needs["each_memory"] = [1, 6, 50], [8, 8, 99]
    scarcity, cores, memory = demand(needs, hardware)
    # 1 GPU is asked of the 2 cards of `a`, and 3 of all 8: 7/8 and 3/8 a card, against 4/8.
    assert scarcity.tolist() == [0.75, -0.25]
    assert (cores, memory) == (20 / 4, 40 / 4)


def test_it_keeps_a_scarce_model_for_the_jobs_that_need_it(tmp_path):
    source, table = tmp_path / "jobs.csv", str(tmp_path / "jobs.parquet")
    source.write_text("cores,memory_gib,gpus,gpu_models\n" + "4,8,1,\n" * 30 + "4,8,1,rare\n" * 10)
    dcsim("trace", "jobs", source, "--requests-only", "-o", table)
    machines = [SIZE | {"count": 7, "gpu_model": "plain"}, SIZE | {"count": 3, "gpu_model": "rare"}]
    played = scenario("packing", sites__inventory=machines, arrivals__table=table, arrivals__load=1)
    blind = "value-fit:scarce_whole=0,usable=0"
    shares = [simulate(played, own, episodes=4)["gpu_allocated"] for own in ("value-fit", blind)]
    assert shares[0] == 1 > shares[1]


def test_fitting_packs_more_on_other_shuffles_than_fgd_and_its_own_start():
    sizes = {0.16: 2, 0.23: 5, 0.32: 8, 0.47: 20, 0.59: 3, 0.65: 6, 0.81: 24}
    classes = [{"share": share, "cores": 4, "gpus": gpus} for gpus, share in sizes.items()]
    played = scenario("packing", search__generations=8, arrivals__classes=classes)
    policies = {"fgd": "fgd", "fitted": tune(played, "value-fit")["policy"]}
    fgd, fitted = compare(played, policies, episodes=10)["policies"]
    untrained = simulate(played, "value-fit", episodes=10)
    assert fitted["metrics"]["gpu_allocated"]["vs_baseline_ci"][0] > 0.005
    assert fgd["gpu_allocated"] < untrained["gpu_allocated"] < fitted["gpu_allocated"] - 0.003
    assert fitted["reward"] == pytest.approx(1580 * fitted["gpu_allocated"])  # what tuning raises
