"""What is read back from disk is checked before it is believed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import dcsim as api
from tests.launching import DCSIM

ROOT = Path(__file__).parents[2]
STUDY = "-plocal", "-poverflow", "--episodes=48", "-o", "st"
LISTS = pytest.mark.parametrize("listed", [True, False], ids=["with hashes", "without"])


def test_a_damaged_or_swapped_part_is_done_again(dcsim, tiny):
    first = dcsim.json("compare", tiny, *STUDY)
    damaged, other = sorted(Path("st/parts").glob("evaluate-*"))
    whole = damaged.read_bytes()
    for content in (whole[:1000] + bytes(512) + whole[1512:], other.read_bytes(), whole[:-1]):
        damaged.write_bytes(content)
        again = dcsim.json("compare", tiny, *STUDY)
        assert again["policies"] == first["policies"]
        assert again["parts_reused"] == len(list(Path("st/parts").glob("*.part"))) - 1


def test_parts_are_not_reused_once_the_code_has_changed(tiny):
    shutil.copytree(ROOT / "trace_tools", "site/trace_tools")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(["site", str(ROOT)])}

    def reused():
        command = [
            DCSIM,
            "sweep",
            tiny,
            "--vary=seed=0",
            "-plocal",
            "--episodes=2",
            "-o",
            "st",
            "--json",
        ]
        printed = subprocess.run(command, env=environment, check=True, capture_output=True).stdout
        return json.loads(printed)["parts_reused"]

    assert (reused(), reused()) == (0, 1)
    with Path("site/trace_tools/resample.py").open("a") as file:
        file.write("ROUNDING = 2\n")
    assert reused() == 0


@pytest.mark.parametrize(
    ("version", "damage"),
    [
        (2, np.zeros_like),
        (2, lambda a: a * np.nan),
        (2, lambda a: a + 1e-3),
        (1, np.zeros_like),
        (1, lambda a: a * np.nan),
    ],
)
def test_damaged_weights_are_refused(dcsim, tiny, version, damage):
    api.train(api.load_scenario(tiny), "ssd", "run", report=False)
    with safe_open("run/weights.safetensors", "numpy") as file:
        about = json.loads(file.metadata()["dcsim"])
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if version == 1:
        about = {key: value for key, value in about.items() if key != "checksum"} | {
            "format_version": 1
        }
    command = "simulate", tiny, "-prun", "--runtime=inline", "--episodes=1"
    save_file(arrays, "run/weights.safetensors", {"dcsim": json.dumps(about)})
    dcsim(*command)
    layer = next(key for key, array in arrays.items() if array.ndim == 2)
    save_file(
        arrays | {layer: damage(arrays[layer])},
        "run/weights.safetensors",
        {"dcsim": json.dumps(about)},
    )
    assert "is damaged" in dcsim.error(*command)


@LISTS
@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record.pop("result"),
        lambda record: record.update(scenario=[]),
        lambda record: record["result"].update(test=None, reward="much", seconds=0),
        lambda record: record.update(kind=["train"]),
    ],
)
def test_an_edited_record_is_named(dcsim, tiny, listed, edit):
    api.train(api.load_scenario(tiny), "search", "run", report=False)
    Path("run/report.html").touch()
    if not listed:
        Path("run/.dcsim-files.json").unlink()
    edit(record := json.loads(Path("run/run.json").read_text()))
    Path("run/run.json").write_text(json.dumps(record))
    assert "edited" in dcsim.error("report", "run")
    if listed or record.get("scenario"):
        assert "edited" in dcsim.error("resume", "run")


@LISTS
def test_a_foreign_table_is_named(dcsim, tiny, listed):
    api.train(api.load_scenario(tiny), "search", "run", report=False)
    if not listed:
        Path("run/.dcsim-files.json").unlink()
    pd.DataFrame({"a": [1]}).to_parquet("run/learning.parquet")
    for options in ((), ("--tensorboard",)):
        assert "damaged" in dcsim.error("report", "run", *options)


def test_a_study_is_no_policy(dcsim, tiny):
    dcsim("compare", "maze", "--set=grid.size=6", "-prandom", "-poptimal", "-o", "st")
    assert "no trained run" in dcsim.error("compare", "maze", "--set=grid.size=6", "-pst")
    assert "has no weights" in dcsim.error("simulate", tiny, "-pst")


def test_resume_refuses_a_changed_price_file(dcsim, tiny):
    Path("price.csv").write_text("time,price\n07:00,0.3\n22:00,0.1\n")
    energy = {"idle_w": 1, "peak_w": 2, "price": "price.csv"}

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train(
            api.load_scenario(tiny, None, {"energy": energy}), "ssd", "run", progress=interrupt
        )
    Path("price.csv").write_text("time,price\n07:00,0.4\n22:00,0.1\n")
    assert "price.csv has changed" in dcsim.error("resume", "run")
    Path("price.csv").write_text("Time;Price\n07:00;0,3\n22:00;0,1\n")
    dcsim("resume", "run")
