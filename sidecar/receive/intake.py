"""The one way in, for HTTP and gRPC: decode a request, put it on disk, and only then say yes."""

import gzip
import io
import logging
import queue
import threading
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable

import msgspec
import zstandard

from sidecar.config.service import IngestSettings
from sidecar.model.errors import UserError, where
from sidecar.receive import otlp
from sidecar.receive.assembly import Assembler, BacklogError
from sidecar.receive.otlp import OtlpSignal
from sidecar.receive.spool import Entry
from sidecar.store.counters import Tally

log = logging.getLogger(__name__)

ENCODINGS = ("identity", "gzip", "deflate", "zlib", "zstd")
# The Zstandard reader takes a body that was cut short for a whole one. Only after a whole one can it read this.
_ZSTD_END = b"\xff" * 64
_ZSTD_END_FRAME = zstandard.compress(_ZSTD_END)
_GROUP_BYTES = 1 << 20
_DISK_RETRY_SECONDS = 2


class Accepted(msgspec.Struct, frozen=True):
    rejected: int = 0  # spans or log records, for `partial_success`
    message: str = ""


class Refused(msgspec.Struct, frozen=True):
    reason: str  # as in `model.losses`
    message: str


class Denied(msgspec.Struct, frozen=True):
    """The caller may not do this."""

    status: int
    message: str


class Export(msgspec.Struct, frozen=True):
    body: bytes
    signal: OtlpSignal
    answer: Callable[[Accepted | Refused], object]
    is_json: bool = False
    encoding: str = "identity"


_BACKLOG = Refused("backlog", "The sidecar is behind, and its spool is full. Retry shortly.")
_DISK = Refused("disk", "The sidecar's disk is full or failing. Retry shortly.")


class Receiver(ABC):
    """Where HTTP and gRPC hand in their requests: the sidecar's intake, or the gate's capture."""

    def __init__(self, settings: IngestSettings) -> None:
        self.max_body = settings.max_body_mb << 20
        self.too_large = Refused(
            "too_large", f"The body is over {settings.max_body_mb} MiB (ingest.max_body_mb). Send smaller batches."
        )

    @abstractmethod
    def submit(self, export: Export) -> None:
        """Call `export.answer` once, from any thread."""

    def count(self, refused: Refused) -> None:  # noqa: B027
        """Told of each refusal."""

    def decode(self, export: Export) -> otlp.Decoded | Refused:
        try:
            body = self._inflate(export)
            return self.too_large if len(body) > self.max_body else otlp.decode(body, export.signal, export.is_json)
        except UserError as error:
            return Refused("undecodable", str(error))

    def _inflate(self, export: Export) -> bytes:
        """At most one byte past the limit."""
        try:
            if export.encoding == "gzip":
                return gzip.GzipFile(fileobj=io.BytesIO(export.body)).read(self.max_body + 1)
            if export.encoding == "zstd":
                frames = zstandard.ZstdDecompressor().stream_reader(
                    export.body + _ZSTD_END_FRAME, read_across_frames=True
                )
                body = io.BufferedReader(frames).read(self.max_body + len(_ZSTD_END) + 1)
                if len(body) <= self.max_body + len(_ZSTD_END) and not body.endswith(_ZSTD_END):
                    raise EOFError
                return body[: -len(_ZSTD_END)]
            if export.encoding in ("deflate", "zlib"):
                inflater = zlib.decompressobj()
                body = inflater.decompress(export.body, self.max_body + 1)
                if export.body and not inflater.eof and len(body) <= self.max_body:
                    raise EOFError
                return body
        except (OSError, EOFError, zlib.error, zstandard.ZstdError):
            raise UserError(f"The body is not whole {export.encoding} data, as Content-Encoding says.") from None
        return export.body


class Intake(Receiver):
    """One thread serves all senders. That bounds memory, and small requests share one sync."""

    def __init__(self, assembler: Assembler, settings: IngestSettings, tally: Tally) -> None:
        super().__init__(settings)
        self._assembler = assembler
        self._max_spans = settings.max_spans_per_trace
        self._tally = tally
        self._queue: queue.SimpleQueue[Export] = queue.SimpleQueue()
        self._encode = msgspec.msgpack.Encoder().encode
        self._disk_failed_at: float | None = None
        threading.Thread(target=self._serve, name="intake", daemon=True).start()

    def obstacle(self) -> Refused | None:
        """Why a request would be refused now."""
        if self._assembler.fullness >= 1:
            return _BACKLOG
        failed_at = self._disk_failed_at
        if failed_at is not None and time.monotonic() - failed_at < _DISK_RETRY_SECONDS:
            return _DISK
        try:
            return None if self._assembler.spool.has_room() else _DISK
        except OSError:
            return _DISK

    def count(self, refused: Refused) -> None:
        self._tally.count("requests_refused_total", refused.reason)

    def submit(self, export: Export) -> None:
        self._queue.put(export)

    def _serve(self) -> None:
        while True:
            self._serve_group()

    def _serve_group(self) -> None:
        entries: list[Entry] = []
        waiting: list[tuple[Callable[[Accepted | Refused], object], Accepted]] = []
        size = 0
        while not waiting or (size < _GROUP_BYTES and not self._queue.empty()):
            export = self._queue.get()
            start = len(entries)
            try:
                outcome = self._decode(export, entries)
            except Exception as error:  # the thread must live on, and the same body would fail again
                log.error("A body broke the decoder: %s.", where(error))
                outcome = Refused("undecodable", "The body could not be read as OTLP.")
            if isinstance(outcome, Refused):
                export.answer(outcome)
            else:
                waiting.append((export.answer, outcome))
                size += len(export.body) + sum(len(entry.payload) for entry in entries[start:])
        refused = self._write(entries) if entries else None
        for answer, accepted in waiting:
            answer(refused or accepted)

    def _decode(self, export: Export, entries: list[Entry]) -> Accepted | Refused:
        if self._assembler.fullness >= 1:
            return _BACKLOG  # before any work is spent on it
        if isinstance(decoded := self.decode(export), Refused):
            return decoded
        found = [Entry(id_, len(spans), self._encode(spans)) for id_, spans in decoded.traces.items()]
        entries += [entry for entry in found if entry.spans <= self._max_spans]
        reasons = []
        if decoded.rejected:
            self._tally.count("spans_dropped_total", "invalid", by=decoded.rejected)
            reasons.append(decoded.reason)
        if decoded.untraced:
            self._tally.count("spans_dropped_total", "no_trace_id", by=decoded.untraced)
            reasons.append("GenAI log records have no trace id. Make the model call inside a span.")
        if oversized := sum(entry.spans for entry in found if entry.spans > self._max_spans):
            self._tally.count("spans_dropped_total", "trace_too_large", by=oversized)
            reasons.append(f"A trace has over {self._max_spans} spans in one request (ingest.max_spans_per_trace).")
        return Accepted(decoded.rejected + decoded.untraced + oversized, " ".join(reasons))

    def _write(self, entries: list[Entry]) -> Refused | None:
        try:
            if not self._assembler.spool.has_room(sum(len(entry.payload) for entry in entries)):
                raise OSError("too little disk space is left")
            self._assembler.add(entries, time.monotonic())
        except BacklogError:
            return _BACKLOG
        except OSError as error:
            if self._disk_failed_at is None:
                log.error("Cannot write the spool, so senders are asked to retry: %s", error)
            self._disk_failed_at = time.monotonic()
            return _DISK
        self._disk_failed_at = None
        return None
