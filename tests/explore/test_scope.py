import pytest

from sidecar.explore.scope import read_scope
from sidecar.model.errors import UserError
from sidecar.model.scope import TrafficScope
from tests.support.answers import MASKER

NOW = 1_800_000_000.0


def read(query):
    return read_scope(query, ("release", "tenant"), MASKER, NOW)


@pytest.mark.parametrize("text", ["6h", "now-360m", "1799978400", "1799978400000", "2027-01-15T02:00:00Z"])
def test_the_ways_to_write_a_time(text):
    assert read({"from": text}).since == NOW - 6 * 3600


def test_an_address_holds_the_scope_and_a_blank_is_no_filter():
    scope = TrafficScope("shop", NOW - 0.5, NOW, {"tenant": "a&b", "release": ""})
    assert read(scope.query()) == scope
    assert read({"service": "", "from": " ", "slice.tenant": ""}) == TrafficScope()


def test_a_day_is_meant_to_its_end():
    scope = read({"from": "2027-01-15", "to": "2027-01-15"})
    assert scope.until - scope.since == 86_400


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"slice.tier": "a"}, "release, tenant"),
        ({"from": "soon"}, "`from`: 'soon'"),
        ({"from": "1h", "to": "2h"}, "later"),
    ],
)
def test_a_bad_filter_says_what_is_wrong(query, message):
    with pytest.raises(UserError, match=message):
        read(query)
