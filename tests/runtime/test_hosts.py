"""A combiner and sites over TCP on this machine."""

import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import zmq

import dcsim as api
from dcsim.runtime.backends.hosts import host_sites, join_combiner
from dcsim.runtime.messages import Hello
from dcsim.runtime.plan import Limits
from dcsim.runtime.wire import session, transport
from dcsim.runtime.wire.codec import encode
from dcsim.scenario.config_file import read_config
from dcsim.scenario.loading import resolve
from tests.launching import Launch, free_address, rounds_saved, wait_for

CONFIG = read_config("regions", {"sites.count": 2, "episode": "1h"})


def test_hosts_with_their_own_traces_survive_a_lost_site_with_the_local_digest(dcsim, tmp_path):
    config = ["regions", "--set=sites.count=2", "--set=tick=10m", "--silence=2s"]
    dcsim("trace", "synth", "-o", whole := tmp_path / "whole.parquet")
    train = "train", *config, "--trace", whole, "-o", tmp_path / "local", "--runtime", "inline"
    digest = dcsim.json(*train)["digest"]
    machines = api.load_scenario("regions", whole).machine_ids
    for site in (0, 1):
        ids = ",".join(machines[site])
        dcsim("trace", "select", whole, "--ids", ids, "-o", tmp_path / f"{site}.parquet")
    dcsim("keys", "--sites", 2, "-o", tmp_path)
    assert {stat.S_IMODE(key.stat().st_mode) for key in tmp_path.glob("*.key")} == {0o600}

    def start(stack):
        address, run = free_address(), tmp_path / "run"
        commands = [
            [
                "site",
                *config,
                "--connect",
                address,
                "--key",
                tmp_path / f"site-{site}.key",
                "--trace",
                tmp_path / f"{site}.parquet",
                "-o",
                tmp_path / f"site{site}",
            ]
            for site in (0, 1)
        ]
        hub = [
            "combiner",
            *config,
            "--bind",
            address,
            "--key",
            tmp_path / "combiner.key",
            "-o",
            run,
        ]
        commands.insert(1, [*hub, "--checkpoint-every=0s", "--json"])
        return [stack.enter_context(Launch(*command)) for command in commands]

    with ExitStack() as stack:
        first, hub, second = start(stack)
        wait_for(lambda: rounds_saved(tmp_path / "run") >= 2, "a checkpoint")
        second.launcher.send_signal(signal.SIGSTOP)
        for status, _, errors in (hub.finish(), first.finish()):
            assert status == 1
            assert "site 1 has been silent" in errors
            assert "again as before" in errors
    with ExitStack() as stack:
        first, hub, second = (launch.finish() for launch in start(stack))
    assert (first[0], hub[0], second[0]) == (0, 0, 0)
    assert "Carrying on from the checkpoint" in hub[2]
    assert hub[1]["digest"] == digest
    assert not (tmp_path / "site0").exists()


class Hosting:
    """A combiner in a thread, which waits for two sites and then simulates."""

    def __init__(self, pool, folder):
        self.pool, self.folder, self.address, self.news = pool, folder, free_address(), []
        self.keys, *self.site_keys = transport.new_keys(2)
        self.result, self.sites = pool.submit(self.combine), {}
        wait_for(lambda: self.news, "the combiner")

    def combine(self):
        with host_sites(CONFIG, self.address, self.keys, Limits(), self.news.append) as (
            made,
            runtime,
        ):
            return api.simulate(made, "overflow", runtime=runtime)

    def join(self, keys, config=CONFIG):
        return self.pool.submit(
            join_combiner, config, None, self.address, keys, Limits(), self.folder
        )

    def admit(self, site):
        self.sites[site] = self.join(self.site_keys[site])
        wait_for(lambda: any(f"Site {site} has joined" in news for news in self.news), "the site")


@pytest.fixture
def hosting(tmp_path):
    """Whatever a test throws at the combiner, the real sites must get their result afterwards."""
    with ThreadPoolExecutor(5) as pool:
        hosting = Hosting(pool, tmp_path)
        yield hosting
        for site in {0, 1} - hosting.sites.keys():
            hosting.admit(site)
        local = api.simulate(resolve(CONFIG), "overflow")
        assert hosting.result.result(60)["digest"] == local["digest"]


def test_an_unlisted_key_and_a_wrong_combiner_are_refused(hosting):
    other_hub, stranger, _ = transport.new_keys(2)
    unlisted = stranger.model_copy(update={"peers": (hosting.keys.public,)})
    misdirected = hosting.site_keys[0].model_copy(update={"peers": (other_hub.public,)})
    for keys in (unlisted, misdirected):
        with pytest.raises(api.UserError, match="handshake failed"):
            hosting.join(keys).result(30)
    assert len(hosting.news) == 1


def test_a_client_with_no_key_is_never_heard(hosting):
    with zmq.Context() as context, context.socket(zmq.DEALER) as client:
        client.linger = 0
        with client.get_monitor_socket(transport.REFUSALS | transport.HANG_UPS) as failures:
            client.connect(f"tcp://{hosting.address}")
            client.send(encode(Hello(0)))
            assert failures.poll(10_000)
        assert not client.poll(300)
    assert len(hosting.news) == 1


def test_the_handshake_says_why_it_refuses(hosting):
    first, second = hosting.site_keys
    with pytest.raises(api.RunError, match="its config differs"):
        hosting.join(first, CONFIG.changed({"seed": 1})).result(30)
    with pytest.raises(api.RunError, match="its key is not that of"):
        hosting.join(first.model_copy(update={"site": 1})).result(30)
    with (
        transport.open_line(f"tcp://{hosting.address}", second, listens=False) as line,
        pytest.raises(api.RunError, match="speaks protocol 99 and the combiner 3"),
    ):
        session.serve(line, Hello(1, "an offer of another form", 99), None, Limits(), remote=True)
    hosting.admit(0)
    with pytest.raises(api.RunError, match="site 0 is already there"):
        hosting.join(first).result(30)


def test_a_key_that_others_can_read_is_refused(dcsim, tmp_path):
    dcsim("keys", "--sites", 2, "-o", tmp_path)
    assert "--force" in dcsim.error("keys", "--sites", 2, "-o", tmp_path)
    (tmp_path / "site-0.key").chmod(0o644)
    command = "site", "thesis", "--connect", free_address(), "--key"
    assert "chmod 600" in dcsim.error(*command, tmp_path / "site-0.key")
    assert "wrong file" in dcsim.error(*command, tmp_path / "combiner.key")


def test_sites_with_their_own_exports_replay_a_record_as_one_host_would(company, tmp_path):
    outage = [{"site": "dallas", "start": "2024-05-07 18:00", "duration": "4h"}]
    changes = {"outages": outage, "sites.add.poznan": -1}
    typed, address = read_config(company.config, changes), free_address()
    hub, *keys = transport.new_keys(3)
    with ThreadPoolExecutor(3) as pool:
        for key, (name, usage) in zip(keys, company.usage.groupby("site"), strict=True):
            (folder := tmp_path / name).mkdir()
            own = company.but(folder, usage=usage).trace
            pool.submit(join_combiner, typed, own, address, key, Limits(), folder)
        with host_sites(typed, address, hub, Limits(), print) as (scenario, runtime):
            hosted = api.simulate(scenario, "overflow", runtime=runtime)
    local = api.simulate(company.scenario(**changes), "overflow")
    assert hosted["digest"] == local["digest"]
    assert hosted["background_unserved"] == local["background_unserved"] > 0
