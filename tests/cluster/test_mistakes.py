"""A mistake in an inventory or in a cluster's settings is named before anything runs."""

import pytest

SMALL = {"batch": ["episode=1d"], "packing": [], "fleet": ["episode=2h", "warmup=0s"]}


def command(preset, *settings):
    sets = (f"--set={each}" for each in (*SMALL.get(preset, ()), *settings))
    return "simulate", preset, "-p", "local", "--episodes", 1, "--runtime", "inline", *sets


@pytest.mark.parametrize(
    ("inventory", "message"),
    [
        ("[]", "give a file, or rows"),
        ("3", "give a file, or rows"),
        ("[64, 64]", "give a file, or rows"),
        ("machines.csv", "there is no file machines.csv"),
        ("[{count=2}]", "cores: this is required"),
        ("[{cores=0}]", "cores: must be greater than or equal to 1"),
        ("[{cores=8,gpu=1}]", "gpu is not a key"),
        ("[{cores=8,gpus=0.5}]", "gpus: must be a valid integer"),
        ("[{cores=8,memory_gib=4},{cores=8}]", "memory_gib for only some machines"),
        ("[{cores=8,site='a'},{cores=8}]", "site for only some machines"),
        ("[{cores=8,site='a'},{cores=8,site='b',count=0}]", "leaves b with no machine"),
        ("[{cores=8,count=100000},{cores=8}]", "the limit of 100,000"),
        (f"[{','.join(f'{{cores=8,gpus=1,gpu_model={n}}}' for n in range(31))}]", "limit of 30"),
    ],
    ids=lambda text: text[:40],
)
def test_in_an_inventory(dcsim, inventory, message):
    assert message in dcsim.error(*command("batch", f"sites.inventory={inventory}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host,ram\na,3\n", "has no cores column"),
        ("site,cores\na,200\n,200\n", "site for only some machines"),
        ("cores,memory_gib\n200,\n200,64\n", "line 2: memory missing"),
    ],
)
def test_in_an_inventory_file(dcsim, text, message, tmp_path):
    (file := tmp_path / "machines.csv").write_text(text)
    assert message in dcsim.error(*command("batch", f"sites.inventory={file}"))


@pytest.mark.parametrize(
    ("preset", "setting", "message"),
    [
        ("batch", "service.order=lifo", "'lifo' is no order"),
        ("batch", "service.placement=fgd", "needs machines and jobs that have some"),
        ("batch", "service.headroom=1", "less than or equal to 0.9"),
        ("batch", "arrivals.classes=[{cores=0}]", "a class needs cores or GPUs"),
        ("batch", "arrivals.classes=[{cores=0,gpus=1}]", "lists no machine with any"),
        ("batch", "sites.add=-1", "leaves site 0 with no machine"),
        ("packing", "service.kind=queued", 'needs service.kind = "held"'),
        ("packing", "arrivals.classes=[{cores=1}]", "some of them with gpus"),
        ("fleet", "sites.names=['mars']", "no machine at 'mars'"),
        ("fleet", "service.kind=held", 'slack needs service.kind = "queued"'),
        ("fleet", "energy.forecast=perfect", "'yesterday' or 'exact'"),
        ("thesis", "service.kind=queued", "jobs that don't switch"),
    ],
)
def test_in_a_setting(dcsim, preset, setting, message):
    assert message in dcsim.error(*command(preset, setting))


def test_plain_jobs_that_fit_nowhere_are_announced(dcsim):
    run = command("batch", "arrivals.classes=[]", "arrivals.duration=1h")
    assert "over 128 cores fit on no machine" in dcsim(*run, "--set=arrivals.cores=[1,200]").output
    assert "fit on no machine" not in dcsim(*run, "--set=arrivals.cores=[1,128]").output
