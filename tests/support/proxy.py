"""A TCP proxy before a test's own PostgreSQL. It notes each transaction's round trips, and can delay them."""

import selectors
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

_READY = b"Z\0\0\0\x05"  # the server's last message in a round trip. One more byte follows: I, if no transaction is on
_LOCK = "pg_advisory_xact_lock"
# A writing transaction is known by the first of these that it holds.
_KINDS = {
    "INTO interactions": "batch",
    "INTO verdicts": "verdict",
    "judge_jobs SET owner = $1": "claim",
    "drift_complaints WHERE": "drift test",
    "INTO tallies": "fold",
    "drift_cases SET readings": "frozen case",
}


@dataclass
class Transaction:
    trips: list = field(default_factory=lambda: [[]])  # the statements of each
    locked_at: float | None = None
    ended_at: float = 0.0
    pays: bool = False

    @property
    def kind(self):
        if self.locked_at is None:
            return "read"
        text = "\n".join(sql for trip in self.trips for sql in trip)
        return next((kind for sign, kind in _KINDS.items() if sign in text), "payment" if self.pays else "other write")

    def __str__(self):
        return "\n".join(f"{number}: {sql[:110]}" for number, trip in enumerate(self.trips, 1) for sql in trip)


class _Conversation:
    """Follows the messages of one connection."""

    def __init__(self, ended):
        self._ended, self._open = ended, Transaction()
        self._unread, self._tail, self._prepared, self._greeted = bytearray(), b"", {}, False

    def asked(self, data):
        if not self._greeted:  # the messages of the greeting have another form
            return
        self._unread += data
        while len(self._unread) >= (end := 1 + max(int.from_bytes(self._unread[1:5]), 4)):
            kind, body = chr(self._unread[0]), bytes(self._unread[5:end])
            del self._unread[:end]
            first, second, *_ = *body.split(b"\0", 2), b""
            if kind == "P":
                self._prepared[first] = second.decode()
            elif kind in "BQ":
                self._open.trips[-1].append(self._prepared[second] if kind == "B" else first.decode())
                self._open.pays |= b"judge_calls_total" in body

    def answered(self, data):
        self._tail = (self._tail + data[-6:])[-6:]
        if self._open.locked_at is None and _LOCK.encode() in data:  # it is the name of the result's column
            self._open.locked_at = time.monotonic()
        if self._tail == _READY + b"I":
            self._open.ended_at = time.monotonic()
            if self._greeted:
                self._ended(self._open)
            self._open, self._greeted = Transaction(), True
        elif self._tail.startswith(_READY):
            self._open.trips.append([])


class PostgresProxy:
    def __init__(self, url, delay=0.0):
        """`delay` is the seconds that are added to each round trip."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port, self._delay = urlsplit(url).port, delay
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.transactions = []  # as they end
        self.most_connections = 0
        self._clients = set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._clients):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._clients.add(client := self._listener.accept()[0])
                self.most_connections = max(self.most_connections, len(self._clients))
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        conversation = _Conversation(self.transactions.append)
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self._port)) as server,
            selectors.DefaultSelector() as selector,
        ):
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(each, selectors.EVENT_READ)
            while data := (source := selector.select()[0][0].fileobj).recv(1 << 18):
                if source is client:
                    due = time.monotonic() + self._delay
                    conversation.asked(data)
                    time.sleep(max(due - time.monotonic(), 0))
                    server.sendall(data)
                else:
                    conversation.answered(data)
                    client.sendall(data)
        self._clients.discard(client)
