"""Bytes over ZeroMQ: a ROUTER at the combiner and a DEALER at each site.

Each end sends an empty frame as a heartbeat, from a thread of its own. So a peer that is busy for
long is still heard, and one that is stopped, dead or cut off is not. A long message
travels in pieces, each of which counts as a heartbeat, so that a slow link is not a silent one.
"""

import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from socket import create_connection
from time import monotonic
from typing import NamedTuple

import zmq
from zmq.utils.monitor import recv_monitor_message

from dcsim.errors import RunError, UserError
from dcsim.runtime.wire.keys import Keys

MAX_MESSAGE_BYTES = 1 << 30
PIECE_BYTES = 1 << 16
PIECE = struct.Struct("!cQQ")  # MARK, the piece's offset and the message's size
MARK = b"\xc1"  # no message starts with this byte, so by itself it is a malformed one
LINGER_MS = 1000
PULSE_S = 0.25
MORE_WITHOUT_WAITING = zmq.DONTWAIT | zmq.SNDMORE
HUB = b""  # the one peer of a site
REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
HANG_UPS = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
WATCHED = REFUSALS | HANG_UPS | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED


class Received(NamedTuple):
    peer: bytes
    data: bytes  # empty for a heartbeat, or while a message is not whole yet
    key: str | None  # the sender's public key, if it was asked for


class Dialling:
    """What has become of a site's attempts to connect."""

    def __init__(self, monitor: zmq.Socket, endpoint: str) -> None:
        self._monitor, self._endpoint = monitor, endpoint
        self._connected = self._broke = self._refused = self._greeted = False
        self._hang_ups = 0

    def _catch_up(self) -> None:
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._connected, self._greeted, self._hang_ups = True, False, 0
            elif event == zmq.EVENT_DISCONNECTED:
                self._broke, self._connected = self._broke or self._connected, False
            elif event == HANG_UPS:
                self._hang_ups += 1
            else:
                self._refused = True

    def broke(self) -> bool:
        """Say whether a connection has ended since the last call, and perhaps lost messages."""
        self._catch_up()
        broke, self._broke = self._broke, False
        return broke

    def refused(self) -> bool:
        """Say whether the other end has turned down this one's key, or is not who it should be.

        A combiner with another key just hangs up, and so does a port forwarder with nothing
        behind it. So hang-ups count only between two signs that ZeroMQ is listening there.
        """
        self._catch_up()
        if self._hang_ups >= 3:
            before, greeted = self._greeted, self._greets()
            self._catch_up()
            self._refused |= before and greeted and self._hang_ups >= 3
            self._greeted, self._hang_ups = greeted, 0
        return self._refused

    def _greets(self) -> bool:
        host, _, port = self._endpoint.removeprefix("tcp://").rpartition(":")
        with suppress(OSError), create_connection((host.strip("[]"), int(port)), 5) as connection:
            return connection.recv(1) == b"\xff"  # how ZeroMQ's greeting starts
        return False


class Line:
    """A socket that one thread uses, and on which a second sends heartbeats."""

    def __init__(self, socket: zmq.Socket, dialling: Dialling | None = None) -> None:
        self._socket, self.dialling, self._routes = socket, dialling, socket.type == zmq.ROUTER
        self._lock, self._next_pulse = threading.Lock(), 0.0
        self.waited_s = 0.0  # in `receive`
        self._heard_at: dict[bytes, float] = {}
        self._unreachable: set[bytes] = set()
        self._partial: dict[bytes, bytearray] = {}

    def watch(self, peer: bytes) -> None:
        """Send this peer heartbeats, and count its silence from now."""
        with self._lock:
            self._heard_at[peer] = self.waited_s

    def forget(self, peer: bytes) -> None:
        with self._lock:
            self._heard_at.pop(peer, None)
            self._partial.pop(peer, None)
            self._unreachable.discard(peer)

    def heard_at_s(self, peer: bytes) -> float:
        return self._heard_at[peer]

    def reaches(self, peer: bytes) -> bool:
        self.send(peer, b"")
        return peer not in self._unreachable

    def cut_off(self) -> list[bytes]:
        """Return the peers whose connection has ended, once their last words have been read."""
        return [peer for peer in self.silent(2 * PULSE_S) if peer in self._unreachable]

    def silent(self, limit_s: float) -> list[bytes]:
        """Only time spent listening counts, so a run that was suspended as a whole goes on."""
        return [peer for peer, at in self._heard_at.items() if self.waited_s - at > limit_s]

    def send(self, peer: bytes, data: bytes) -> None:
        if len(data) > MAX_MESSAGE_BYTES:
            raise RunError(
                f"a message of {len(data):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}: "
                "shorten the episode, or lower learning.round_episodes or learning.buffer"
            )
        with self._lock:
            if len(data) <= PIECE_BYTES:
                self._send(peer, data)
                return
            for at in range(0, len(data), PIECE_BYTES):
                self._send(peer, PIECE.pack(MARK, at, len(data)) + data[at : at + PIECE_BYTES])

    def _send(self, peer: bytes, data: bytes) -> None:
        try:
            if self._routes:
                self._socket.send(peer, MORE_WITHOUT_WAITING)
            self._socket.send(data, zmq.DONTWAIT)
        except zmq.ZMQError as error:  # no queue is ever full, so these mean "no connection"
            if error.errno != (zmq.EHOSTUNREACH if self._routes else zmq.EAGAIN):
                raise
            self._unreachable.add(peer)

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
            received = Received(peer, self._whole(peer, frame.bytes), key)
            while frame.more:  # no dcsim sends a second frame: make the message malformed
                frame, received = self._socket.recv(copy=False), Received(peer, MARK, key)
        self.waited_s += min(monotonic() - started, 2 * PULSE_S)
        if received and received.peer in self._heard_at:
            self._heard_at[received.peer] = self.waited_s
        return received

    def _whole(self, peer: bytes, data: bytes) -> bytes:
        """Return the message that this frame is or completes, and otherwise nothing."""
        if not data.startswith(MARK) or len(data) <= PIECE.size:
            return data
        _, at, size = PIECE.unpack_from(data)
        so_far = self._partial.pop(peer, bytearray()) if at else bytearray()
        if at != len(so_far):  # its start went down with an earlier connection
            return b""
        so_far += memoryview(data)[PIECE.size :]
        if not len(so_far) <= size <= MAX_MESSAGE_BYTES:
            return MARK
        if len(so_far) == size:
            return bytes(so_far)
        self._partial[peer] = so_far
        return b""


@contextmanager
def open_line(
    endpoint: str, keys: Keys | None, listens: bool, name: bytes | None = None
) -> Iterator[Line]:
    """Bind the combiner's end or connect a site's. Only a private ipc endpoint has no keys.

    The listening end knows this one by `name`, and otherwise by one that it makes up.
    """
    assert keys or endpoint.startswith("ipc://")
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        if keys and listens:
            stack.enter_context(_authenticator(context, keys))
        socket = stack.enter_context(context.socket(zmq.ROUTER if listens else zmq.DEALER))
        socket.linger, socket.rcvtimeo = LINGER_MS, int(1000 * PULSE_S)
        socket.maxmsgsize, socket.ipv6 = MAX_MESSAGE_BYTES + 1024, "[" in endpoint
        socket.sndhwm = 0  # no limit: what waits is one question or answer, and heartbeats
        if name:
            socket.routing_id = name
        dialling = None
        if keys:
            socket.curve_publickey = keys.public.encode()
            socket.curve_secretkey = keys.secret.encode()
        if listens:
            socket.router_mandatory = True
        if keys and listens:
            socket.curve_server, socket.zap_domain = True, b"dcsim"  # the authenticator is running
        elif keys:
            socket.curve_serverkey = keys.peers[0].encode()
            dialling = Dialling(stack.enter_context(socket.get_monitor_socket(WATCHED)), endpoint)
        try:
            (socket.bind if listens else socket.connect)(endpoint)
        except zmq.ZMQError as error:
            raise UserError(f"can't {'bind' if listens else 'use'} {endpoint}: {error}") from None
        line = Line(socket, dialling)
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
