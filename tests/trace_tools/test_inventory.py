import pytest

from trace_tools.errors import TraceError
from trace_tools.inventory import read_inventory

CLEAN = (
    "site,type,count,cores,memory_gib,gpus,gpu_model,idle_w,peak_w,gpu_w,cost\n"
    "west,big,1,96,768,8,A100,300,650,350,30000\neast,small,2,48,256,0,,130,380,0,2500\n"
)
EXPECTED = {
    "site": ["west", "east", "east"],
    "type": ["big", "small", "small"],
    "cores": [96, 48, 48],
    "memory_gib": [768, 256, 256],
    "gpus": [8, 0, 0],
    "gpu_model": ["A100", "", ""],
    "idle_w": [300, 130, 130],
    "peak_w": [650, 380, 380],
    "gpu_w": [350, 0, 0],
    "cost": [30_000, 2_500, 2_500],
}


@pytest.fixture
def read(tmp_path):
    def run(text, options=""):
        (tmp_path / "fleet.csv").write_text(text)
        return read_inventory(f"{tmp_path / 'fleet.csv'}{options}")

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Our fleet\n\n" + CLEAN.upper().replace(",", ";").partition("\n")[0] + "\n"
        + CLEAN.replace(",", ";").partition("\n")[2] + "Total;;3;192;;;;;;;\n",
        "DC,SKU,Nodes,vCPUs,RAM,GPU count,GPU type,Idle [kW],Peak power (W),GPU TDP,Annual cost\n"
        "west,big,1,96,0.75T,8,A100,0.3,650,350,$30000\neast,small,2,48000m,256Gi,,,0.13,380,0,2500\n",
    ],
)  # fmt: skip
def test_each_machine_has_its_row_s_values(read, text):
    fleet = read(text)
    assert {name: getattr(fleet, name).tolist() for name in EXPECTED} == EXPECTED
    assert fleet.machine is None


def test_only_the_cores_are_needed_and_options_follow_the_name(read):
    fleet = read("box,size\na,8\nb,4\na,8\n", " --columns cores=size,machine=box,site=@file")
    assert (fleet.machine.tolist(), fleet.cores.tolist()) == (["a", "b"], [8, 4])
    assert (fleet.site.tolist(), fleet.gpus) == (["fleet"] * 2, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host,cores\na,8\nb,8\nc,\n", "line 4: cores missing"),
        ("host,cores,gpus\na,8,1\nb,8,1\nc,8,0.5\n", "line 4: gpus"),
        ("host,cores\na,8\na,16\n", "'a' twice"),
        ("host,cpu\na,32000\n", "--cpu-unit millicores"),
        ("host,sockets,cores\na,2,16\n", "each of column 2"),
        ("host,ram_gb\na,32\n", "no cores column"),
        ("cores,count\n8,9000000\n8,9000000\n", "18,000,000 machines"),
    ],
)
def test_a_doubtful_machine_stops_the_reading(read, text, message):
    with pytest.raises(TraceError, match=message):
        read(text)
