"""The conversation between the combiner and its sites: joining, asking, and noticing a loss."""

import math
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from dcsim.errors import EXPECTED, LostError, RunError, UserError
from dcsim.runtime.messages import PROTOCOL_VERSION, Failed, Goodbye, Hello, Message, Opening
from dcsim.runtime.plan import Limits
from dcsim.runtime.wire.codec import decode, encode
from dcsim.runtime.wire.transport import HUB, PULSE_S, Line, Received

Vet = Callable[[Hello, str | None], str | None]  # (hello, key) -> why it is refused


def failure(name: str, error: BaseException) -> Failed:
    """Say what ended a process, in a way that every other can pass on as it is."""
    if isinstance(error, RunError):
        reason = str(error)
    elif isinstance(error, KeyboardInterrupt):
        reason = f"{name} was interrupted"
    else:
        what = error if isinstance(error, EXPECTED) else "".join(traceback.format_exception(error))
        reason = f"{name} failed: {what}"
    return Failed(reason, lost=isinstance(error, LostError))


def read(data: bytes, sender: str, kind: Any = Message) -> Any:
    """Decode what a process sent, and raise it if it is its failure."""
    if isinstance(message := decode(data, kind, sender), Failed):
        raise (LostError if message.lost else RunError)(message.reason)
    return message


def _silence(name: str, limits: Limits) -> LostError:
    return LostError(
        f"{name} has been silent for {limits.silence_s:g} s: it has stopped, or the link is down"
    )


def _broken(name: str) -> LostError:
    return LostError(
        f"the connection to {name} broke: it has ended or was started again, or the link was reset"
    )


class _Claim(NamedTuple):
    """A hello for a site that has joined before. It may be a second copy, or the same one anew."""

    hello: Hello
    at_s: float


class Connections:
    """The combiner's end. With `vet` the sites are on other hosts, and may join at any time."""

    def __init__(
        self,
        line: Line,
        count: int,
        limits: Limits,
        vet: Vet | None = None,
        tell: Callable[[str], None] = lambda news: None,
    ) -> None:
        self.line, self.count, self.limits, self.vet, self.tell = line, count, limits, vet, tell
        self.numbers: dict[bytes, int] = {}
        self.hellos: dict[int, Hello] = {}
        self.claims: dict[bytes, _Claim] = {}
        self.greetings: dict[bytes, bytes] = {}  # one may come twice after a broken connection
        self.replies: list[deque[Message]] = [deque() for _ in range(count)]
        self.unanswered = 0  # messages to each site whose replies `ask` has yet to return

    def gather(self) -> None:
        self.line.watch(unheard := b"the sites that have yet to join")
        while len(self.numbers) < self.count or not self._all_there():
            if received := self._receive():  # it has nothing to say yet but that it gives up
                self._drop(received.peer)
            for peer, error in self._lost().items():
                if not self.vet:
                    raise error
                self._drop(peer)
            for peer, claim in list(self.claims.items()):
                if claim.hello.site not in self.hellos:
                    self._admit(peer, self.claims.pop(peer).hello)
                    self.line.watch(unheard)
            if not self.vet and unheard in self.line.silent(self.limits.silence_s):
                missing = min(set(range(self.count)) - self.hellos.keys())
                raise _silence(f"site {missing}", self.limits)
        self.line.forget(unheard)
        self.peers = sorted(self.numbers, key=self.numbers.__getitem__)

    def _all_there(self) -> bool:
        """A site that has left just now must not be taken for one that is waiting."""
        return not self.vet or all(map(self.line.reaches, self.numbers))

    def _admit(self, peer: bytes, hello: Hello) -> None:
        self.numbers[peer], self.hellos[hello.site] = hello.site, hello
        self.line.watch(peer)
        self.tell(f"Site {hello.site} has joined ({len(self.numbers)} of {self.count}).")

    def _drop(self, peer: bytes) -> None:
        self.line.forget(peer)
        del self.hellos[site := self.numbers.pop(peer)]
        self.tell(f"Site {site} has left.")

    def _lost(self) -> dict[bytes, LostError]:
        """On one machine it is for the launcher to say how a process has ended."""
        silent, cut_off = self.line.silent(self.limits.silence_s), self.line.cut_off()
        names = {p: f"site {self.numbers[p]}" for p in silent + cut_off if p in self.numbers}
        return {
            peer: _broken(name) if self.vet and peer in cut_off else _silence(name, self.limits)
            for peer, name in names.items()
            if self.vet or peer in silent
        }

    def _receive(self) -> Received | None:
        """Wait a moment for a message from a site that has joined, and deal with any other."""
        received = self.line.receive(with_key=bool(self.vet))
        if self.claims:
            self._refuse_copies(after_s=4 * PULSE_S)
        if not received or not received.data:
            return None
        if received.peer in self.numbers:
            return None if received.data == self.greetings.get(received.peer) else received
        self._consider(*received)
        return None

    def _consider(self, peer: bytes, data: bytes, key: str | None) -> None:
        try:
            opening = decode(data, Opening, "a site, perhaps of another dcsim,")
            if opening.type != Hello.__name__:  # last words: refused, or of a broken connection
                self.claims.pop(peer, None)
                return
            if (version := opening.protocol) != PROTOCOL_VERSION:
                raise RunError(
                    f"the site speaks protocol {version} and the combiner {PROTOCOL_VERSION}: "
                    "install the same dcsim on both"
                )
            hello = decode(data, Hello, "a site")
            if reason := self.vet and self.vet(hello, key):
                raise RunError(reason)
            self.claims[peer], self.greetings[peer] = _Claim(hello, self.line.waited_s), data
        except RunError as error:
            self._refuse(peer, str(error))

    def _refuse_copies(self, after_s: float) -> None:
        """Refuse each claim whose site was still heard this long after the claim came."""
        heard_at_s = {site: self.line.heard_at_s(peer) for peer, site in self.numbers.items()}
        for peer, (hello, at_s) in list(self.claims.items()):
            if heard_at_s.get(hello.site, -math.inf) >= at_s + after_s:
                del self.claims[peer]
                self._refuse(peer, f"site {hello.site} is already there")

    def _refuse(self, peer: bytes, reason: str) -> None:
        refusal = RunError(f"the combiner refused this site: {reason}")
        self.line.send(peer, encode(failure("the combiner", refusal)))
        self.tell(f"Refused a site: {reason}.")

    def send(self, messages: list[Message]) -> None:
        """Send each site its message. `ask` returns the replies."""
        for peer, message in zip(self.peers, messages, strict=True):
            self.line.send(peer, encode(message))
        self.unanswered += 1

    def ask(self, messages: list[Message]) -> list[Message]:
        """Send each site its message, if any. Return the oldest replies, in the sites' order."""
        if messages:
            self.send(messages)
        queues = self.replies
        while not all(queues):
            if received := self._receive():
                site = self.numbers[received.peer]
                queues[site].append(read(received.data, f"site {site}"))
                if len(queues[site]) > self.unanswered:
                    raise RunError(f"site {site} sent a message that it was not asked for")
                continue
            for peer, error in self._lost().items():
                if not (queues[self.numbers[peer]] and Goodbye() in messages):
                    raise error
        self.unanswered -= 1
        return [queue.popleft() for queue in queues]

    @contextmanager
    def conversation(self) -> Iterator[None]:
        """Part with the sites at the end, or tell them why the run broke off."""
        try:
            yield
        except BaseException as error:
            for peer in self.numbers:
                self.line.send(peer, encode(failure("the combiner", error)))
            raise
        self.ask([Goodbye()] * self.count)
        self._refuse_copies(after_s=0)


def serve(
    line: Line,
    hello: Hello,
    handle: Callable[[Message], Message],
    limits: Limits,
    remote: bool = False,
) -> None:
    """Join the combiner and answer it until it says goodbye.

    A remote one may start at any time, and until its first question also start again.
    """
    line.send(HUB, greeting := encode(hello))
    if heard := not remote:
        line.watch(HUB)
    begun = False
    try:
        while True:
            received = line.receive()
            if received and not heard:
                heard = True
                line.watch(HUB)
            if received and received.data:
                message, begun = read(received.data, "the combiner"), True
                if isinstance(message, Goodbye):
                    return line.send(HUB, encode(message))
                line.send(HUB, encode(handle(message)))
            elif not received and line.dialling and line.dialling.broke():
                if begun:
                    raise _broken("the combiner")
                heard = False
                line.forget(HUB)
                line.send(HUB, greeting)
            elif not heard and line.dialling and line.dialling.refused():
                raise UserError("the handshake failed: this key and the combiner's are not one set")
            elif line.silent(limits.silence_s):
                raise _silence("the combiner", limits)
    except BaseException as error:
        line.send(HUB, encode(failure(f"site {hello.site}", error)))
        raise
