import pytest
from msgspec.structs import replace
from pydantic import ValidationError

from exporters.webhook import message
from sidecar.config import describe
from sidecar.config.service import EventsSettings, WebhookSettings
from sidecar.model.alarm import Alarm

ALARM = Alarm(7, "shop", "score", "accuracy", 4.4, 3.8, 10.0, 20.0, "It fell by 0.6.", examples=("a", "b", "c", "d"))


def test_a_start_links_to_the_answers_and_an_end_says_so():
    assert message(ALARM, "http://q")["text"].splitlines() == [
        ":rotating_light: *Score drift in shop (accuracy)*",
        "It fell by 0.6.",
        "<http://q/answers?service=shop&from=10&criterion=accuracy&max_score=3|Answers> · "
        "<http://q/traces/a|Example 1> · <http://q/traces/b|Example 2> · <http://q/traces/c|Example 3>",
    ]
    assert "<http://q/judge?service=shop|" in message(replace(ALARM, signal="judge"), "http://q")["text"]
    ended = message(replace(ALARM, ended_at=30.0), "http://q")
    assert ended["status"] == "resolved" and "Ended: Score drift" in ended["text"]
    check = replace(ALARM, signal="check", name="pii", slice=("tenant", "a&b|c"), ended_at=30.0)
    assert "?service=shop&from=10&to=30&slice.tenant=a%26b%7Cc&check=pii|" in message(check, "http://q")["text"]


def test_names_from_spans_stay_text():
    text = message(replace(ALARM, service="<!channel> & |co", summary="Release <http://x|y>."), "http://q")["text"]
    assert "&lt;!channel&gt; &amp; |co" in text and "Release &lt;http://x|y&gt;." in text
    assert "service=%3C%21channel%3E+%26+%7Cco&from=" in text


@pytest.mark.parametrize(
    "url", ["hooks.example/private", "ftp://private", "http://", "http://h:private", "http://a private"]
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(ValidationError) as caught:
        WebhookSettings(url=url)
    assert describe(caught.value) == "Bad setting url: it must be an http:// or https:// address"


def test_a_secret_that_was_read_from_a_file_loses_its_newline():
    settings = EventsSettings(endpoint="http://collector:4318\n", headers={"x-key": "key\n"})
    assert settings.endpoint.get_secret_value() == "http://collector:4318"
    assert settings.headers["x-key"].get_secret_value() == "key"
    with pytest.raises(ValidationError, match="one line of ASCII"):
        EventsSettings(headers={"x-key": "two\nlines"})
