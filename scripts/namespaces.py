"""Run a combiner and two sites in three network namespaces, cut the links, and carry on.

sudo python -m scripts.namespaces
"""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.launching import Launch, rounds_saved, wait_for

CONFIG = ["thesis", "--silence", "3s"]
HUB, *SITES = (f"dcsim-{os.getpid()}-{name}" for name in ("hub", "site0", "site1"))


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


def connect(stack: ExitStack) -> None:
    """Give each site a cable of its own to the combiner, and no other route."""
    for namespace in (HUB, *SITES):
        ip(f"netns add {namespace}")
        stack.callback(ip, f"netns delete {namespace}")
    for site, namespace in enumerate(SITES):
        ip(f"-n {HUB} link add cable{site} type veth peer name cable netns {namespace}")
        ip(f"-n {HUB} address add 10.77.{site}.1/24 dev cable{site}")
        ip(f"-n {namespace} address add 10.77.{site}.2/24 dev cable")
        ip(f"-n {namespace} link set cable up")
        ip(f"-n {HUB} link set cable{site} up")


def start(stack: ExitStack, folder: Path) -> list[Launch]:
    hub = ["combiner", *CONFIG, "--bind", "*:5555", "--key", folder / "combiner.key"]
    commands = {HUB: [*hub, "-o", folder / "run", "--checkpoint-every", "0s", "--json"]}
    for site, namespace in enumerate(SITES):
        own = ["--key", folder / f"site-{site}.key", "-o", folder / namespace]
        commands[namespace] = ["site", *CONFIG, "--connect", f"10.77.{site}.1:5555", *own]
    return [
        stack.enter_context(Launch(*command, before=["ip", "netns", "exec", namespace]))
        for namespace, command in commands.items()
    ]


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        connect(stack)
        stack.enter_context(Launch("keys", "--sites", 2, "-o", folder)).launcher.wait()
        local = stack.enter_context(Launch("train", *CONFIG, "-o", folder / "local", "--json"))
        digest = local.finish()[1]["digest"]

        launches = start(stack, folder)
        wait_for(lambda: rounds_saved(folder / "run") >= 20, "a checkpoint")
        ip(f"-n {HUB} link set cable1 down")
        for launch in launches:
            status, _, errors = launch.finish()
            assert status == 1, errors
            print(*errors.splitlines()[-2:])

        ip(f"-n {HUB} link set cable1 up")
        hub, *sites = (launch.finish() for launch in start(stack, folder))
        assert [status for status, _, _ in (hub, *sites)] == [0, 0, 0], hub[2]
        assert "Carrying on from the checkpoint" in hub[2]
        assert hub[1]["digest"] == digest
        print(f"Resumed to the local digest, {digest[:16]}.")


if __name__ == "__main__":
    main()
