"""The conversation between the combiner and its sites: joining, asking, and noticing a loss."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dcsim.errors import EXPECTED, LostError, RunError, UserError
from dcsim.runtime.messages import Message, decode, encode
from dcsim.runtime.plan import Care
from dcsim.runtime.protocol import PROTOCOL_VERSION, check
from dcsim.runtime.transport import HUB, Line

Vet = Callable[[dict[str, Any], str | None], str | None]  # (hello, key) -> why it is refused


def failure(name: str, error: BaseException) -> Message:
    """Say what ended a process, in a way that every other can pass on as it is."""
    if isinstance(error, RunError):
        reason = str(error)
    elif isinstance(error, KeyboardInterrupt):
        reason = f"{name} was interrupted"
    else:
        what = error if isinstance(error, EXPECTED) else "".join(traceback.format_exception(error))
        reason = f"{name} failed: {what}"
    return Message("failed", {"reason": reason, "lost": isinstance(error, LostError)})


def raise_failure(message: Message) -> None:
    if message.subject == "failed":
        raise (LostError if message.values["lost"] else RunError)(message.values["reason"])


def _read(data: bytes, sender: str, trusted: bool) -> Message:
    message = decode(data, sender)
    if not trusted:
        check(message, sender)
    raise_failure(message)
    return message


def _silence(name: str, care: Care) -> LostError:
    return LostError(
        f"{name} has been silent for {care.silence_s:g} s: it has stopped, or the link is down"
    )


class Sites:
    """The combiner's end. With `vet` the sites are on other hosts, and may join at any time."""

    def __init__(self, line: Line, count: int, care: Care, vet: Vet | None = None) -> None:
        self.line, self.count, self.care, self.vet = line, count, care, vet
        self.numbers: dict[bytes, int] = {}
        self.hellos: dict[int, dict[str, Any]] = {}

    def gather(self, tell: Callable[[str], None] = lambda news: None) -> None:
        self.line.watch(unheard := b"the sites that have yet to join")
        while len(self.numbers) < self.count:
            received = self.line.receive(with_key=bool(self.vet))
            if received and received.data and received.peer in self.numbers:
                self._drop(received.peer, tell)  # it has nothing to say yet but that it gives up
            elif received and received.data:
                tell(self._admit(*received))
                self.line.watch(unheard)
            for peer in self.line.silent(self.care.silence_s):
                if not self.vet:
                    missing = min(set(range(self.count)) - self.hellos.keys())
                    raise _silence(f"site {self.numbers.get(peer, missing)}", self.care)
                if peer != unheard:
                    self._drop(peer, tell)
        self.line.forget(unheard)
        self.peers = sorted(self.numbers, key=self.numbers.__getitem__)

    def _drop(self, peer: bytes, tell: Callable[[str], None]) -> None:
        self.line.forget(peer)
        del self.hellos[site := self.numbers.pop(peer)]
        tell(f"Site {site} has left.")

    def _admit(self, peer: bytes, data: bytes, key: str | None) -> str:
        try:
            hello = decode(data, "a site")
            if (version := hello.values.get("protocol")) != PROTOCOL_VERSION:
                raise RunError(
                    f"the site speaks protocol {version} and the combiner {PROTOCOL_VERSION}: "
                    "install the same dcsim on both"
                )
            check(Message("hello", hello.values), "a site")
            site = hello.values["site"]
            if reason := self.vet and self.vet(hello.values, key):
                raise RunError(reason)
            if site in self.hellos:
                raise RunError(f"site {site} is already there")
        except RunError as error:
            refusal = RunError(f"the combiner refused this site: {error}")
            self.line.send(peer, encode(failure("the combiner", refusal)))
            return f"Refused a site: {error}."
        self.numbers[peer], self.hellos[site] = site, hello.values
        self.line.watch(peer)
        return f"Site {site} has joined ({len(self.numbers)} of {self.count})."

    def ask(self, messages: list[Message]) -> list[Message]:
        """Send each site its message, and return their replies in the order of the sites."""
        for peer, message in zip(self.peers, messages, strict=True):
            self.line.send(peer, encode(message))
        replies: dict[bytes, Message] = {}
        while len(replies) < self.count:
            received = self.line.receive()
            if received and received.data and received.peer in self.numbers:
                sender = f"site {self.numbers[received.peer]}"
                replies[received.peer] = _read(received.data, sender, trusted=not self.vet)
                continue
            if received and received.data:
                refusal = RunError("the combiner refused this site: every site is already there")
                self.line.send(received.peer, encode(failure("the combiner", refusal)))
            for peer in self.line.silent(self.care.silence_s):
                if peer not in replies or messages[0].subject != "goodbye":
                    raise _silence(f"site {self.numbers[peer]}", self.care)
        return [replies[peer] for peer in self.peers]

    @contextmanager
    def conversation(self) -> Iterator[None]:
        """Part with the sites at the end, or tell them why the run broke off."""
        try:
            yield
        except BaseException as error:
            for peer in self.numbers:
                self.line.send(peer, encode(failure("the combiner", error)))
            raise
        self.ask([Message("goodbye")] * self.count)


def serve(
    line: Line,
    hello: dict[str, Any],
    handle: Callable[[Message], Message],
    care: Care,
    remote: bool = False,
) -> None:
    """Join the combiner and answer it until it says goodbye. A remote one may start at any time."""
    line.send(HUB, encode(Message("hello", {"protocol": PROTOCOL_VERSION} | hello)))
    if heard := not remote:
        line.watch(HUB)
    try:
        while True:
            received = line.receive()
            if received and not heard:
                heard = True
                line.watch(HUB)
            if received and received.data:
                message = _read(received.data, "the combiner", trusted=not remote)
                if message.subject == "goodbye":
                    return line.send(HUB, encode(message))
                line.send(HUB, encode(handle(message)))
            elif not heard and line.refused():
                raise UserError("the handshake failed: this key and the combiner's are not one set")
            elif line.silent(care.silence_s):
                raise _silence("the combiner", care)
    except BaseException as error:
        line.send(HUB, encode(failure(f"site {hello['site']}", error)))
        raise
