"""Drift alarms as messages for a Slack-compatible incoming webhook."""

from html import escape
from urllib.parse import quote, urlencode

import msgspec

from sidecar.model.alarm import Alarm
from sidecar.model.scope import TrafficScope

_TIMEOUT_SECONDS = 10
_MAX_EXAMPLES = 3
_POOR_SCORE = "3"
_TITLES = {"score": "Score", "check": "Check failure", "miss_rate": "Miss-rate", "judge": "Judge"}


def _text(value: str) -> str:
    """Service and release names come from spans, and `<!channel>` in one must not ring a whole team."""
    return escape(value, quote=False)


def _behind(alarm: Alarm, pages_url: str) -> str:
    """A link to the answers that the alarm is about."""
    if alarm.signal not in ("score", "check"):
        return f"<{pages_url}/judge?{urlencode({'service': alarm.service})}|The judge's misses>"
    until = alarm.ended_at if alarm.ended_at and alarm.ended_at > alarm.began_at + 1 else None
    scope = TrafficScope(alarm.service, alarm.began_at, until, dict([alarm.slice] if alarm.slice else []))
    poor = {"check": alarm.name} if alarm.signal == "check" else {"criterion": alarm.name, "max_score": _POOR_SCORE}
    return f"<{pages_url}/answers?{urlencode(scope.query() | poor)}|Answers>"


def message(alarm: Alarm, pages_url: str) -> dict[str, object]:
    """`text` is for people, and `status` and `alarm` are for programs."""
    subject = f"{_TITLES[alarm.signal]} drift in {_text(alarm.service)} ({_text(alarm.name)})"
    if alarm.ended_at is not None:
        links = [f"<{pages_url}/|Overview>", _behind(alarm, pages_url)]
        text = f":white_check_mark: *Ended: {subject}*\n{_text(alarm.summary)}\n{' · '.join(links)}"
    else:
        links = [_behind(alarm, pages_url)] + [
            f"<{pages_url}/traces/{quote(trace_id, safe='')}|Example {number}>"
            for number, trace_id in enumerate(alarm.examples[:_MAX_EXAMPLES], 1)
        ]
        text = f":rotating_light: *{subject}*\n{_text(alarm.summary)}\n{' · '.join(links)}"
    return {
        "text": text,
        "unfurl_links": False,
        "status": "firing" if alarm.ended_at is None else "resolved",
        "alarm": msgspec.structs.asdict(alarm),
    }


class Webhook:
    def __init__(self, url: str, pages_url: str) -> None:
        self._url = url
        self._pages_url = pages_url

    def send(self, alarm: Alarm) -> None:
        """Raises ConnectionError, with a message that leaves out the address."""
        import httpx2

        try:
            # Streamed, so that the reply's body is never read.
            body = message(alarm, self._pages_url)
            with httpx2.stream("POST", self._url, json=body, timeout=_TIMEOUT_SECONDS) as response:
                if not response.is_success:
                    raise ConnectionError(f"it answered {response.status_code}")
        except httpx2.HTTPError as error:
            raise ConnectionError(f"it did not answer ({type(error).__name__})") from None
