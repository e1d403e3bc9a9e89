"""What the keys of a JSON text mean is worked out once for all texts with the same keys, since a tool sends many.

The outline of a text is the text with 0 for each string and number. The usual reader reads it, and so says which
values stand under which labels. A text has no outline if one of its values could change how a key is read.
"""

import re
from collections import defaultdict
from itertools import accumulate, chain

import msgspec

from sidecar.masking import records
from sidecar.masking.cues import CUES
from sidecar.masking.labelled import Reader, compiled
from sidecar.masking.labels import ValueLabel
from sidecar.masking.patterns import utf8
from sidecar.masking.rules import Found
from sidecar.model.memo import Memo

# What stands between two values, and then the value. Python writes its dicts with the other quote.
_PIECE = re.compile(
    r"""(["']?(?:[-\s\[\]{},A-Za-z]++|"[\w.-]++":|'[\w.-]++':)*+["']?)"""
    r"""((?<=")[^"\\{}<>]{0,2000}+(?=")|(?<=')[^"'\\{}<>]{0,2000}+(?=')|\d[\d.]*+|\Z)|.+""",
    re.S,
)
_SAYS_SOMETHING = "|".join([CUES["keyed"], *records.SIGNS])
_NAMES_THE_NEXT_VALUE = re.compile(r"""0["'], ?["']value""")
_CONSTANT = re.compile(r"(?<![\w\"'])(?:None|True|False)(?![\w\"'])")

# The place of a value among those of its text, whether it has a minus before it, and its labels.
_Slots = list[tuple[int, bool, list[ValueLabel]]]


class _OutlineReader(Reader):
    """Notes each value that it would look at."""

    def __init__(self, outline: str, source: str) -> None:
        super().__init__(outline, utf8(outline), source, False)
        self.labels: dict[tuple[int, int], list[ValueLabel]] = defaultdict(list)
        self.needs_values = False

    def whole(self, label: ValueLabel, start: int, end: int) -> tuple[Found, ...]:
        self.labels[start, end].append(label)
        return ()

    def _as_a_key(self, label: ValueLabel, *_: object) -> ValueLabel:
        self.needs_values = True
        return label


def _slots(joined: str, source: str) -> _Slots | bool:
    """For an outline with NUL in the place of each value. False if its keys cannot be read without the values."""
    outline = joined.replace("\0", "0")
    try:
        msgspec.json.decode(_CONSTANT.sub("null", outline).replace("'", '"'))
    except (msgspec.DecodeError, RecursionError):
        return False
    reader = _OutlineReader(outline, source)
    list(reader.find("keyed"))
    if reader.needs_values or _NAMES_THE_NEXT_VALUE.search(outline):
        return False
    places = {value.end(): at for at, value in enumerate(re.finditer("\0", joined))}
    return [(places[end], end - start > 1, labels) for (start, end), labels in reader.labels.items() if end in places]


_known = Memo(_slots, lambda slots: 160 * len(slots or ()), megabytes=4)


def keyed_values(text: str, source: str, reader: Reader) -> list[Found] | None:
    """The same values as `reader.find("keyed")` gives. None if the text has no outline."""
    if not text.startswith(("{", "[")) or compiled(records.ANY_FIRM).search(utf8(text)):
        return None
    pieces = list(chain.from_iterable(_PIECE.findall(text)))
    edges = list(accumulate(map(len, pieces)))
    if edges[-1] < len(text) or compiled(_SAYS_SOMETHING).search(utf8("\0".join(pieces[1::2]))):
        return None
    if isinstance(slots := _known.of("\0".join(pieces[::2]).rstrip("\0"), source), bool):
        return None
    found: list[Found] = []
    for at, signed, labels in slots:
        for label in labels:
            if value := reader.whole(label, edges[2 * at] - signed, edges[2 * at + 1]):
                found += value
                break
    return found
