"""Settings of the listener, of ingestion, of retention, and of what the sidecar sends out by itself."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr, field_validator

from sidecar.config.section import SecretHeaders, Section, is_web_address


class ServerSettings(Section):
    """These settings say where the sidecar listens, and who may use it."""

    host: str = "127.0.0.1"
    """The sidecar listens on this address. On any address other than loopback, it asks for both tokens."""
    port: int = Field(4318, ge=0, le=65535)
    """This port serves OTLP/HTTP, the pages, the API and `/metrics`."""
    grpc_port: int = Field(4317, ge=0, le=65535)
    """This port serves OTLP/gRPC. 0 turns gRPC off."""
    ingest_token: SecretStr | None = Field(None, min_length=1)
    """Apps must send this token with their traces and their feedback. If it is needed and you set none, the sidecar
    makes one, prints it once, and keeps it in the file `ingest-token` in the data folder. A token that you set is
    needed on loopback too."""
    reviewer_token: SecretStr | None = Field(None, min_length=1)
    """This token opens the pages and the API. If it is needed and you set none, the sidecar makes one, prints it once,
    and keeps it in the file `reviewer-token` in the data folder. A token that you set is needed on loopback too."""
    public_url: str | None = None
    """People reach the pages at this address, such as `https://quality.example.com`. It takes no path. Links in alerts
    start with it. If it is not a local address, the sidecar asks for both tokens."""

    @field_validator("public_url")
    @classmethod
    def _host_alone(cls, url: str | None) -> str | None:
        if url is not None and not (is_web_address(url, plain=True) and urlsplit(url).path in ("", "/")):
            raise ValueError("write it as in https://quality.example.com, with no path")
        return url

    @property
    def url(self) -> str:
        """Where people reach the pages."""
        return self.public_url.rstrip("/") if self.public_url else self.own_url

    @property
    def own_url(self) -> str:
        host = "127.0.0.1" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


class IngestSettings(Section):
    """These settings say how long the sidecar waits for spans, and how much it accepts. Spans wait in the spool, a
    queue on disk, until their trace is read."""

    settle_seconds: float = Field(10, ge=0)
    """A complete trace is read when no span has come for this long. A trace that lacks its root or its model call waits
    three times as long. Keep it above your exporter's delay, which is usually 5 seconds."""
    max_wait_seconds: PositiveFloat = 900
    """An unfinished trace, such as one that waits for a tool, is read when no span has come for this long. A trace that
    never stops getting spans is read after twice this time."""
    max_body_mb: int = Field(64, ge=1, le=1024)
    """An OTLP request may have this many MiB, both before and after decompression."""
    max_spool_mb: PositiveFloat = 1024
    """When the spool has this many MiB, senders get status 503 and try again. The spool never takes more than a third
    of its volume."""
    max_pending_traces: PositiveInt = 100_000
    """When this many traces wait to be read, senders get status 503 and try again."""
    max_spans_per_trace: PositiveInt = 10_000
    """One request may hold this many spans of a trace, and more are rejected. A trace that grows past this number, or
    past `ingest.max_body_mb`, is read in pieces."""
    max_label_values: PositiveInt = 50
    """This many services keep their own name in the metrics, and so do this many models and releases. The rest count as
    `other`. The same limit applies to the values of each dimension, where the rest count as `(other)`."""


class RetentionSettings(Section):
    """These settings say how long answers are kept. Reviews and golden cases have their own copies, and never
    expire."""

    days: PositiveFloat = 14
    """Answers are kept for this many days."""
    max_mb: PositiveFloat = 2048
    """The kept answers may take this many MiB. Past that, the largest services lose their oldest answers first."""
    dedupe_hours: PositiveFloat = 24
    """A trace that is sent again within this time counts once, even if its text is already deleted. Remembering a trace
    takes about 130 bytes."""


def _web_address(value: SecretStr) -> SecretStr:
    if not is_web_address(url := value.get_secret_value().strip()):
        raise ValueError("it must be an http:// or https:// address")
    return SecretStr(url)


Address = Annotated[SecretStr, AfterValidator(_web_address)]


class WebhookSettings(Section):
    """A webhook tells you about incidents, and needs no Prometheus."""

    url: Address | None = None
    """The sidecar posts each incident to this address, as JSON that Slack can show. The address is kept out of logs and
    messages."""


class EventsSettings(Section):
    """The sidecar can send each result to your tracing back end, as an OpenTelemetry log event."""

    endpoint: Address | None = None
    """Events go to this OTLP/HTTP address, which you may write with or without `/v1/logs`. With no address, none are
    sent."""
    headers: SecretHeaders = Field(default_factory=dict)
    """These headers are sent with the events. You can also set one by itself, as in
    `SIDECAR_EVENTS__HEADERS__AUTHORIZATION`."""
    passed_checks: bool = False
    """`true` also sends an event for each check that passed. That makes about ten times as many events."""
    explanations: bool = True
    """`true` sends the checks' evidence and the judge's reasons. They are masked, but they may quote the answer."""
