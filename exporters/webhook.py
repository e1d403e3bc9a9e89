"""Incidents as messages for a Slack-compatible incoming webhook.

The sidecar posts JSON to `webhook.url` when an incident starts, when its kind or slice changes, and when it ends. A
message holds none of your users' text. Only incidents are sent this way. For a leaked secret or a fault of the sidecar
itself, you need [the alerts](#alerts).

Field | Content
- `text` | A message for Slack: what happened and to whom, what to do first, and links to the evidence.
- `status` | `firing` or `resolved`. A changed explanation is `firing` too.
- `incident` | The incident as [the API](#get-apiincidents) gives it, but without `terms`. Its `revision` is 0 in the
  first message.
- `alarm` | The incident's first alarm, as [the API](#get-apialarms) gives it. Here it ends when the incident ends.

If your server does not answer with a 2xx status within 10 seconds, the sidecar tries again for a day. The pause grows
from 5 seconds to 10 minutes. Messages survive a restart and keep their order, and a fleet sends each one once. A crash
just after sending can repeat a message.
"""

from html import escape
from urllib.parse import urlencode

from msgspec.structs import replace

from sidecar.model.incident import ENDINGS, Incident
from sidecar.model.interaction import complete
from sidecar.model.scope import TrafficScope

_TIMEOUT_SECONDS = 10


def _text(value: str) -> str:
    """Service and release names come from spans, and `<!channel>` in one must not ring a whole team."""
    return escape(value, quote=False)


def _links(incident: Incident, pages_url: str) -> str:
    links = [f"<{pages_url}/incidents/{incident.id}|Incident {incident.id}>"]
    if (poor := incident.poor_answers) is None:
        links.append(f"<{pages_url}/judge?{urlencode({'service': incident.service})}|The judge's misses>")
    else:
        until = incident.ended_at if incident.ended_at and incident.ended_at > incident.began_at + 1 else None
        scope = TrafficScope(incident.service, incident.began_at, until, incident.slice)
        links.append(f"<{pages_url}/answers?{urlencode(scope.query() | poor)}|Answers>")
    return " · ".join(links)


def message(incident: Incident, pages_url: str) -> dict[str, object]:
    """`text` is for people, and the rest is for programs. `alarm` is the first alarm, and ends with the incident."""
    if incident.ended_at is not None:
        lines = [f":white_check_mark: *Ended: {_text(incident.title)}*", ENDINGS.get(incident.ended_by or "", "")]
    else:
        head = ":mag: *Revised: " if incident.revision else ":rotating_light: *"
        lines = [f"{head}{_text(incident.title)}*", _text(incident.details), _text(incident.advice)]
    first = replace(incident.alarms[0], ended_at=incident.ended_at, ended_by=incident.ended_by)
    return {
        "text": "\n".join(filter(None, [*lines, _links(incident, pages_url)])),
        "unfurl_links": False,
        "status": "firing" if incident.ended_at is None else "resolved",
        "incident": complete(incident),
        "alarm": complete(first),
    }


class Webhook:
    def __init__(self, url: str, pages_url: str) -> None:
        self._url = url
        self._pages_url = pages_url

    def send(self, incident: Incident) -> None:
        """Raises ConnectionError, with a message that leaves out the address."""
        import httpx2

        try:
            # Streamed, so that the reply's body is never read.
            body = message(incident, self._pages_url)
            with httpx2.stream("POST", self._url, json=body, timeout=_TIMEOUT_SECONDS) as response:
                if not response.is_success:
                    raise ConnectionError(f"it answered {response.status_code}")
        except httpx2.HTTPError as error:
            raise ConnectionError(f"it did not answer ({type(error).__name__})") from None
