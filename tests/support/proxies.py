"""Proxies on loopback: a stable address for Redis, and one in front of each broker that sees Kafka's requests."""

import socket
import struct
import threading
from contextlib import ExitStack, suppress
from enum import IntEnum
from typing import NamedTuple


class Proxy(ExitStack):
    """Passes bytes on to ``target``. A change of it leaves open connections where they are."""

    def __init__(self, target):
        super().__init__()
        self.target = target
        self._open = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.callback(lambda: self._hang_up(self._listener, *self._open))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with self._listener, suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

            def run(direction):
                with suppress(OSError):
                    direction()
                self._hang_up(client, server)

            self._open.add(client)
            requests, replies = self._directions(client, server)
            back = threading.Thread(target=run, args=(replies,), daemon=True)
            back.start()
            run(requests)
            back.join()
            self._open.discard(client)

    def _directions(self, client, server):
        def copy(source, sink):
            while data := source.recv(1 << 18):
                sink.sendall(data)

        return lambda: copy(client, server), lambda: copy(server, client)

    @staticmethod
    def _hang_up(*ends):
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Api(IntEnum):
    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    METADATA = 3
    OFFSET_FETCH = 9
    SASL_HANDSHAKE = 17
    API_VERSIONS = 18
    SASL_AUTHENTICATE = 36


class Request(NamedTuple):
    broker: int
    """Its place among the addresses."""
    api: int
    data: bytes


class Edit(NamedTuple):
    """What becomes of a request and of its reply. A function that returns None cuts the connection."""

    request: object = bytes
    reply: object = bytes


CUT = Edit(request=lambda _: None)
LOSE_REPLY = Edit(reply=lambda _: None)
SILENCE = Edit(request=lambda _: b"")


class KafkaProxy(ExitStack):
    """Brokers seem to be at ``servers``. ``rule`` gets each `Request`, and may return an `Edit`."""

    def __init__(self, servers):
        super().__init__()
        self.rule, self.edited = lambda request: None, []
        ports = [int(address.rpartition(":")[2]) for address in servers.split(",")]
        proxies = [self.enter_context(_BrokerProxy(port, place, self)) for place, port in enumerate(ports)]
        self.servers = ",".join(f"127.0.0.1:{proxy.port}" for proxy in proxies)
        # Wherever a reply names a broker, the port follows the host.
        self.addresses = {_address(proxy.target): _address(proxy.port) for proxy in proxies}

    def strike(self, api, edit, times=1, after=0):
        """Lets ``after`` requests of a kind pass, and edits the next ones."""
        turns = iter([None] * after + [edit] * times)
        self.rule, self.edited = lambda request: next(turns, None) if request.api == api else None, []


def _address(port):
    return b"127.0.0.1" + struct.pack(">i", port)


def _frames(source):
    with source.makefile("rb") as stream:
        while len(head := stream.read(4)) == 4:
            size = int.from_bytes(head)
            if len(frame := stream.read(size)) < size:
                return
            yield frame


class _BrokerProxy(Proxy):
    def __init__(self, target, place, kafka):
        self._place, self._kafka = place, kafka
        super().__init__(target)

    def _directions(self, client, server):
        edits, kafka = {}, self._kafka

        def requests():
            for frame in _frames(client):
                request = Request(self._place, int.from_bytes(frame[:2]), frame)
                if edit := kafka.rule(request):
                    kafka.edited.append(request.api)
                    edits[frame[4:8]], frame = edit.reply, edit.request(frame)
                if frame is None:
                    return
                if not frame:  # a broker answers in order, so nothing follows a request that hangs
                    while client.recv(1 << 16):
                        pass
                    return
                server.sendall(len(frame).to_bytes(4) + frame)

        def replies():
            for frame in _frames(server):
                if (frame := edits.pop(frame[:4], bytes)(frame)) is None:
                    return
                for real, proxied in kafka.addresses.items():
                    frame = frame.replace(real, proxied)
                client.sendall(len(frame).to_bytes(4) + frame)

        return requests, replies
