"""Searching a real store."""

from urllib.parse import parse_qsl

from sidecar.checks.checker import BUILT_IN
from sidecar.config import Settings
from sidecar.explore.search import search
from sidecar.explore.search_filter import FilterReader, given
from sidecar.masking.masker import Masker
from sidecar.model.interaction import DIMENSIONS

NOW = 1_800_000_000.0
MASKER = Masker(Settings().masking)


def read(db, address):
    reader = FilterReader(db, MASKER, (*DIMENSIONS, "tenant"), BUILT_IN, ("accuracy", "safety"))
    return reader.read(given(parse_qsl(address), ()), NOW)


def find(db, address="", limit=50, seconds=60):
    """Every match, page by page."""
    wanted = read(db, address)
    page = search(db, wanted, None, limit, seconds)
    found = list(page.answers)
    while page.next is not None:
        page = search(db, wanted, page.next, limit, seconds)
        found += page.answers
    return found


def outputs(db, address=""):
    return [one.evidence.interaction.output for one in find(db, address)]
