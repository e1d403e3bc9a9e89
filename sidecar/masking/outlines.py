"""A tool sends many JSON texts with the same keys, so what those keys mean is worked out once.

The outline of a text is the text with 0 for each string and number. The usual reader reads the outline, and so says
which values stand under which labels. A text has no outline if a value in it could change how a key is read.
"""

import re
from itertools import accumulate, chain

import msgspec

from sidecar.masking import cues, records
from sidecar.masking.labelled import Reader, compiled
from sidecar.masking.labels import ValueLabel
from sidecar.masking.patterns import utf8
from sidecar.masking.rules import Found
from sidecar.model.memo import Memo

_MAX_CHARS = 10_000  # a longer text seldom has the outline of another
# The keys and marks up to a value, and that value. Python writes its dicts with the other quote.
# A value with an escape, a brace or a tag ends the search, and the pieces then fall short of the text.
_PIECE = re.compile(
    r"""(["']?(?:[-\s\[\]{},A-Za-z]++|"[\w.-]++":|'[\w.-]++':)*+["']?)"""
    r"""((?<=")[^"\\{}<>]*+(?=")|(?<=')[^"'\\{}<>]*+(?=')|(?<!["'])\d[\d.]*+|\Z)|.+""",
    re.S,
)
_PYTHON_CONSTANT = re.compile(r"\b(?:None|True|False)\b")
# What the reader would heed inside a value, and across the end of one.
_INSIDE = "|".join([cues.CUES["keyed"], *records.SIGNS])
_ACROSS = f"{records.ANY_FIRM}|{cues.THEN_ITS_VALUE}"

# A value's place among those of its text, whether a minus stands before it, and a label that it stands under.
_Slot = tuple[int, bool, ValueLabel]
_NO_OUTLINE: list[_Slot] = []


class _OutlineReader(Reader):
    """Notes each value that it would look at, with the label."""

    def __init__(self, outline: str, source: str) -> None:
        super().__init__(outline, source, by_model=False)
        self.noted: dict[tuple[int, int, ValueLabel], None] = {}  # in order, and each once
        self.needs_values = False

    def whole(self, label: ValueLabel, start: int, end: int) -> tuple[Found, ...]:
        self.noted[start, end, label] = None
        return ()

    def _as_a_key(self, label: ValueLabel, *_: object) -> ValueLabel:
        self.needs_values = True
        return label


def _slots(between: str, source: str) -> list[_Slot]:
    """Takes an outline with NUL in the place of each value."""
    outline = between.replace("\0", "0")
    try:
        msgspec.json.decode(_PYTHON_CONSTANT.sub("null", outline).replace("'", '"'))
    except (msgspec.DecodeError, RecursionError):
        return _NO_OUTLINE
    reader = _OutlineReader(outline, source)
    if list(reader.find("keyed")) or reader.needs_values:
        return _NO_OUTLINE
    places = {value.end(): at for at, value in enumerate(re.finditer("\0", between))}
    return [(places[end], end - start > 1, label) for start, end, label in reader.noted if end in places]


_known = Memo(_slots, lambda slots: 80 * len(slots), megabytes=4)


def keyed_values(reader: Reader) -> list[Found] | None:
    """The values that `reader.find("keyed")` gives. None if the text has no outline."""
    text = reader.text
    if reader.by_model or len(text) > _MAX_CHARS or not text.startswith(("{", "[")):
        return None
    if compiled(_ACROSS).search(reader.raw):
        return None
    pieces = list(chain.from_iterable(_PIECE.findall(text)))
    edges = list(accumulate(map(len, pieces)))
    if edges[-1] < len(text) or compiled(_INSIDE).search(utf8("\0".join(pieces[1::2]))):
        return None
    if (slots := _known.of("\0".join(pieces[::2]).rstrip("\0"), reader.source)) is _NO_OUTLINE:
        return None
    return [
        each for at, signed, label in slots for each in reader.whole(label, edges[2 * at] - signed, edges[2 * at + 1])
    ]
