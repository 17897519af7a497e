"""Bytes over ZeroMQ: a ROUTER at the combiner and a DEALER at each site.

Each end sends an empty frame as a heartbeat, from a thread of its own. So a peer that is busy for
long is still heard, and one that is stopped, dead or cut off is not.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic
from typing import NamedTuple

import zmq
from zmq.utils.monitor import recv_monitor_message

from dcsim.errors import RunError, UserError
from dcsim.runtime.keys import Keys

MAX_MESSAGE_BYTES = 1 << 30
LINGER_MS = 1000
PULSE_S = 0.25
MORE_WITHOUT_WAITING = zmq.DONTWAIT | zmq.SNDMORE
HUB = b""  # the one peer of a site
REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
HANG_UPS = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL


class Received(NamedTuple):
    peer: bytes
    data: bytes  # empty for a heartbeat
    key: str | None  # the sender's public key, if it was asked for


class Line:
    """A socket that one thread uses, and on which a second sends heartbeats."""

    def __init__(self, socket: zmq.Socket, monitor: zmq.Socket | None = None) -> None:
        self._socket, self._monitor, self._routes = socket, monitor, socket.type == zmq.ROUTER
        self._lock, self._next_pulse, self._hang_ups = threading.Lock(), 0.0, 0
        self._waited_s = 0.0
        self._heard_at: dict[bytes, float] = {}

    def watch(self, peer: bytes) -> None:
        """Send this peer heartbeats, and count its silence from now."""
        with self._lock:
            self._heard_at[peer] = self._waited_s

    def forget(self, peer: bytes) -> None:
        with self._lock:
            del self._heard_at[peer]

    def silent(self, limit_s: float) -> list[bytes]:
        """Only time spent listening counts, so a run that was suspended as a whole goes on."""
        return [peer for peer, at in self._heard_at.items() if self._waited_s - at > limit_s]

    def send(self, peer: bytes, data: bytes) -> None:
        if len(data) > MAX_MESSAGE_BYTES:
            raise RunError(
                f"a message of {len(data):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}: "
                "shorten the episode, or lower learning.round_episodes or learning.buffer"
            )
        with self._lock:
            self._send(peer, data)

    def _send(self, peer: bytes, data: bytes) -> None:
        try:
            if self._routes:
                self._socket.send(peer, MORE_WITHOUT_WAITING)
            self._socket.send(data, zmq.DONTWAIT)
        except zmq.ZMQError as error:  # a peer that is gone is reported for its silence
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                raise

    def pulse(self) -> None:
        if monotonic() >= self._next_pulse:
            with self._lock:
                self._next_pulse = monotonic() + 2 * PULSE_S
                for peer in self._heard_at:
                    self._send(peer, b"")

    def receive(self, with_key: bool = False) -> Received | None:
        """Wait a moment for a message or a heartbeat."""
        self.pulse()
        started, received = monotonic(), None
        with self._lock, suppress(zmq.Again):
            peer = self._socket.recv() if self._routes else HUB
            frame = self._socket.recv(copy=False)
            key = str(frame["User-Id"]) if with_key else None
            received = Received(peer, frame.bytes, key)
            while frame.more:  # no dcsim sends a second frame: make the message malformed
                frame, received = self._socket.recv(copy=False), Received(peer, b"\xc1", key)
        self._waited_s += min(monotonic() - started, 2 * PULSE_S)
        if received and received.peer in self._heard_at:
            self._heard_at[received.peer] = self._waited_s
        return received

    def refused(self) -> bool:
        """Say whether the other end has turned down this one's key, or is not who it should be."""
        while self._monitor and self._monitor.poll(0):
            turned_down = recv_monitor_message(self._monitor)["event"] & REFUSALS
            self._hang_ups += 3 if turned_down else 1
        return self._hang_ups >= 3


@contextmanager
def open_line(endpoint: str, keys: Keys | None, listens: bool) -> Iterator[Line]:
    """Bind the combiner's end or connect a site's. Only a private ipc endpoint has no keys."""
    assert keys or endpoint.startswith("ipc://")
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        if keys and listens:
            stack.enter_context(_authenticator(context, keys))
        socket = stack.enter_context(context.socket(zmq.ROUTER if listens else zmq.DEALER))
        socket.linger, socket.rcvtimeo = LINGER_MS, int(1000 * PULSE_S)
        socket.maxmsgsize, socket.ipv6 = MAX_MESSAGE_BYTES + 1024, "[" in endpoint
        monitor = None
        if keys:
            socket.curve_publickey, socket.curve_secretkey = (
                keys.public.encode(),
                keys.secret.encode(),
            )
        if listens:
            socket.router_mandatory = True
        if keys and listens:
            socket.curve_server, socket.zap_domain = True, b"dcsim"  # the authenticator is running
        elif keys:
            socket.curve_serverkey = keys.peers[0].encode()
            monitor = stack.enter_context(socket.get_monitor_socket(REFUSALS | HANG_UPS))
        try:
            (socket.bind if listens else socket.connect)(endpoint)
        except zmq.ZMQError as error:
            raise UserError(f"can't {'bind' if listens else 'use'} {endpoint}: {error}") from None
        line = Line(socket, monitor)
        stack.enter_context(_heartbeats(line))
        yield line


@contextmanager
def _heartbeats(line: Line) -> Iterator[None]:
    def beat() -> None:
        while not closing.wait(PULSE_S):
            line.pulse()

    closing, thread = threading.Event(), threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        closing.set()
        thread.join()


@contextmanager
def _authenticator(context: zmq.Context, keys: Keys) -> Iterator[None]:
    """Admit only the listed keys. Without this, CURVE admits anyone who knows the combiner's."""
    from zmq.auth.thread import ThreadAuthenticator

    class Listed:
        def callback(self, domain: str, key: bytes) -> bool:
            return key.decode() in keys.peers

    authenticator = ThreadAuthenticator(context)
    authenticator.configure_curve_callback("dcsim", Listed())
    authenticator.start()
    try:
        yield
    finally:
        authenticator.stop()


def new_keys(sites: int) -> list[Keys]:
    """Make the combiner's keys and then each site's."""
    (hub, hub_secret), *pairs = (map(bytes.decode, zmq.curve_keypair()) for _ in range(sites + 1))
    theirs = [
        Keys(site=site, public=public, secret=secret, peers=(hub,))
        for site, (public, secret) in enumerate(pairs)
    ]
    listed = tuple(keys.public for keys in theirs)
    return [Keys(site=None, public=hub, secret=hub_secret, peers=listed), *theirs]
