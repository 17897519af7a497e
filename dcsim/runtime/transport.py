"""Messages over ZeroMQ: a ROUTER at the combiner and a DEALER at each site."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import zmq

from dcsim.runtime.messages import Message, decode, encode

LINGER_MS = 2000


@contextmanager
def _socket(kind: int) -> Iterator[zmq.Socket]:
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger = LINGER_MS
        yield socket


@contextmanager
def gather_sites(endpoint: str, count: int) -> Iterator[Callable[[list[Message]], list[Message]]]:
    """Wait for the sites, and yield a function that asks each one thing and returns the replies."""
    with _socket(zmq.ROUTER) as socket:
        socket.router_mandatory = True
        socket.bind(endpoint)
        identities = [b"site%d" % site for site in range(count)]

        def replies() -> list[Message]:
            received = dict(socket.recv_multipart() for _ in identities)
            return [decode(received[identity]) for identity in identities]

        def ask(messages: list[Message]) -> list[Message]:
            for identity, message in zip(identities, messages, strict=True):
                socket.send(identity, zmq.SNDMORE)
                socket.send(encode(message))
            return replies()

        replies()
        yield ask
        ask([Message("goodbye")] * count)


def serve(endpoint: str, site: int, handle: Callable[[Message], Message]) -> None:
    """Answer the combiner until it says goodbye."""
    with _socket(zmq.DEALER) as socket:
        socket.routing_id = b"site%d" % site
        socket.connect(endpoint)
        socket.send(encode(Message("hello")))
        while (message := decode(socket.recv())).subject != "goodbye":
            socket.send(encode(handle(message)))
        socket.send(encode(message))
