"""Hosts behind a port forwarder that is late, slow or reset, and their copies of a policy."""

import shutil
import socket
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import pytest

import dcsim as api
from dcsim.runtime.backends.hosts import host_sites, join_combiner
from dcsim.runtime.messages import Assign, Ready, Save
from dcsim.runtime.plan import Limits
from dcsim.runtime.wire import transport
from dcsim.runtime.wire.session import Connections
from dcsim.scenario.config_file import read_config
from dcsim.scenario.loading import resolve
from tests.launching import free_address, wait_for
from tests.worlds import BRIEF_SEARCH

CONFIG = read_config("regions", {"sites.count": 2, "episode": "1h", "search": BRIEF_SEARCH})
MINE = """
import side_of_mine
class Mine:
    def __init__(self, a=0, b=0): pass
    def act(self, obs): return 1
class Other(Mine): pass
"""
LEARNER = """
import dcsim
class Part:
    def __init__(self, context): self.name = f"site{context.site}"
    def learn(self, round_, experience, weights):
        return dcsim.Update({self.name: {"flag": True}}, {"counts/jobs": len(experience.ids)})
    def act(self, obs): return 0
class Mine(dcsim.Learner):
    def site(self, context): return Part(context)
    def policy(self, context, weights, round_): return Part(context)
"""


def in_thread(function, *arguments):
    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    future = Future()
    threading.Thread(target=run, daemon=True).start()
    return future


class Forwarder:
    def __init__(self, target, pause_s=0):
        self.target, self.pause_s, self.ends, self.calls = target, pause_s, [], 0
        self.server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.server.getsockname()[1]}"
        in_thread(self.accept)

    def accept(self):
        while near := self.server.accept()[0]:
            self.calls += 1
            try:
                far = socket.create_connection(self.target.split(":"))
            except OSError:
                near.close()
                continue
            self.ends += [near, far]
            in_thread(self.copy, near, far)
            in_thread(self.copy, far, near)

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(16384):
                sink.sendall(data)
                time.sleep(self.pause_s)
        sink.shutdown(socket.SHUT_RDWR)

    def reset(self):
        for end in list(self.ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Hosts:
    def __init__(self, folder):
        self.folder, self.address, self.news = folder, free_address(), []
        self.hub, *self.keys = transport.new_keys(2)

    def combiner(self, policy="overflow", **options):
        def run():
            with host_sites(CONFIG, self.address, self.hub, Limits(), self.news.append) as made:
                return api.simulate(made[0], policy, runtime=made[1], **options)["digest"]

        return in_thread(run)

    def site(self, number, policy=None, via=None, config=CONFIG):
        address, keys = via.address if via else self.address, self.keys[number]
        return in_thread(join_combiner, config, None, address, keys, Limits(), self.folder, policy)


@pytest.fixture
def hosts(tmp_path):
    return Hosts(tmp_path)


def local(policy="overflow"):
    return api.simulate(resolve(CONFIG), policy)["digest"]


def test_a_site_waits_behind_a_forwarder_and_rejoins_after_a_reset(hosts):
    site = hosts.site(0, via=(forwarder := Forwarder(hosts.address)))
    wait_for(lambda: forwarder.calls > 12 or site.done(), "many hang-ups")
    result = hosts.combiner()
    wait_for(lambda: "Site 0 has joined (1 of 2)." in hosts.news or site.done(), "the site")
    forwarder.reset()
    wait_for(lambda: hosts.news.count("Site 0 has joined (1 of 2).") == 2 or site.done(), "it")
    assert not site.done(), site.exception()
    hosts.site(1)
    assert result.result(60) == local()


def test_a_reset_during_a_run_is_called_a_broken_connection(hosts):
    forwarder = Forwarder(hosts.address)
    result = hosts.combiner(episodes=2000, progress=lambda *_: forwarder.reset())
    behind, other = hosts.site(0, via=forwarder), hosts.site(1)
    for host, lost in ((result, "site 0"), (behind, "the combiner"), (other, "site 0")):
        with pytest.raises(api.RunError, match=f"the connection to {lost} broke"):
            host.result(60)


def test_a_refused_site_is_logged_once(hosts):
    result = hosts.combiner()
    with pytest.raises(api.RunError, match="its config differs"):
        hosts.site(0, config=CONFIG.changed({"seed": 1})).result(60)
    hosts.site(0), hosts.site(1)
    assert result.result(60) == local()
    assert sum("Refused" in news for news in hosts.news) == 1


def test_a_slow_link_is_not_silent_and_a_long_queue_loses_nothing(hosts):
    slow, large = Forwarder(hosts.address, pause_s=0.02), bytes(range(256)) * 6000
    with (
        transport.open_line(f"tcp://{hosts.address}", hosts.hub, True) as near,
        transport.open_line(f"tcp://{slow.address}", hosts.keys[0], False) as far,
    ):
        far.send(transport.HUB, b"hello")
        near.watch(peer := wait_for(near.receive, "the site").peer)
        sent, got = [large, *(b"%d" % n for n in range(5000))], []
        for data in sent:
            far.send(transport.HUB, data)
        while len(got) < len(sent):
            if (received := near.receive()) and received.data:
                got.append(received.data)
            assert peer not in near.silent(1)
    assert got == sent


@pytest.fixture
def copies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    for host, more, beside in [("hub", "", ""), ("same", "", ""), ("a", "#", ""), ("b", "", "#")]:
        (tmp_path / host).mkdir()
        (tmp_path / host / "mine.py").write_text(MINE + more)
        (tmp_path / host / "side_of_mine.py").write_text(beside)


@pytest.mark.parametrize(
    ("asked", "given", "reason"),
    [
        ("hub/mine.py:Mine", "a/mine.py:Mine", "differs in its file$"),
        ("hub/mine.py:Mine", "b/mine.py:Mine", "differs in its imported modules$"),
        ("hub/mine.py:Mine", "same/mine.py:Other", "differs in its class$"),
        ("hub/mine.py:Mine:a=1", "same/mine.py:Mine:a=2", "differs in its parameters$"),
        ("hub/mine.py:Mine", None, "give this site its copy"),
        ("overflow", "same/mine.py:Mine", "leave out -p"),
    ],
)
def test_a_site_refuses_to_play_another_policy(hosts, copies, asked, given, reason):
    result, _ = hosts.combiner(asked), hosts.site(0, None if asked == "overflow" else asked)
    with pytest.raises(api.UserError, match=reason):
        hosts.site(1, given).result(60)
    with pytest.raises(api.RunError, match=reason):
        result.result(60)


def test_a_copy_counts_by_its_content(hosts, copies):
    with pytest.raises(api.UserError, match="The combiner chooses the policy"):
        hosts.site(0, "local").result(60)
    result = hosts.combiner("hub/mine.py:Mine:a=1,b=2")
    hosts.site(0, "same/mine.py:Mine:b=2.0,a=1"), hosts.site(1, "hub/mine.py:Mine:a=1,b=2")
    assert result.result(60) == local("hub/mine.py:Mine")


def test_a_site_refuses_other_weights(hosts, tmp_path):
    first, second, copy = (str(tmp_path / name) for name in ("first", "second", "copy"))
    for seed, run in enumerate((first, second)):
        api.train(resolve(CONFIG.changed({"seed": seed})), "search", run, report=False)
    shutil.copytree(first, copy)
    result, _, _ = hosts.combiner(first), hosts.site(0, copy), hosts.site(1, second)
    with pytest.raises(api.RunError, match=r"site 1 failed: .* differs in its weights"):
        result.result(60)


def told(hosts, message):
    """Be a combiner that sends one site this, given its offer. Return the site's error."""
    with transport.open_line(f"tcp://{hosts.address}", hosts.hub, True) as line:
        site, sites = hosts.site(0), Connections(line, 1, Limits(), lambda hello, key: None)
        sites.gather()
        with pytest.raises(api.RunError), sites.conversation():
            sites.ask([message(sites.hellos[0].offer)])
        return site.exception(60)


def assigning(policy):
    whole = resolve(CONFIG)
    rest = "", whole.train_s, whole.test_s, whole.config.learning.model_dump_json()
    return lambda offer: Assign(policy, {}, 1, False, [offer, offer], *rest)


@pytest.mark.parametrize(
    "policy", ["mine.py:Mine", "ssd.py:Mine", "local:x.py:Mine", "ssd:x.py:Mine", "sb3:x.zip", "."]
)
def test_a_site_follows_no_path_that_the_combiner_names(hosts, tmp_path, monkeypatch, policy):
    monkeypatch.chdir(tmp_path)
    for name in ("mine.py", "ssd.py", "local:x.py", "ssd:x.py"):
        (tmp_path / name).write_text("open('ran', 'w').close()")
    assert "give this site its copy" in str(told(hosts, assigning(policy)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "message", [lambda _: Ready(), lambda _: Save(1, []), lambda offer: assigning("search")(offer)]
)
def test_a_site_refuses_to_start_with_anything_but_a_plan_for_sites(hosts, message):
    assert "the combiner sent something that does not fit" in str(told(hosts, message))


def test_hosts_train_their_copies_of_a_users_learner(hosts, tmp_path):
    for name in ("hub.py", "copy.py"):
        (tmp_path / name).write_text(LEARNER)
    agent, options = f"{tmp_path}/hub.py:Mine:episodes=2,stage1_episodes=1", {"report": False}
    for site in (0, 1):
        hosts.site(site, f"{tmp_path}/copy.py:Mine")
    with host_sites(CONFIG, hosts.address, hosts.hub, Limits(), print) as (made, runtime):
        hosted = api.train(made, agent, tmp_path / "hosted", runtime=runtime, **options)
    alone = api.train(resolve(CONFIG), agent, tmp_path / "alone", **options)
    assert (hosted["digest"], hosted["bytes_sent"]["counts"]) == (alone["digest"], 16)
