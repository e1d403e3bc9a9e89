"""Small helpers for text. Most make anyone's text safe for a store, a terminal, a header or a spreadsheet."""

import re
from hashlib import sha256
from typing import TypeVar
from unicodedata import normalize

import msgspec

# Escaped backslashes and whole pairs are matched too, so that the scan never starts in the middle of one.
_SURROGATE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
T = TypeVar("T")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# Text that already has apostrophes before such a start gets one more, so that an import can always take one off.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")


def clean(text: str) -> str:
    """JSON can carry NUL and half of a surrogate pair, which no store can."""
    return _NOT_TEXT.sub("\ufffd", text)


def one_line(text: str, most: int = 300) -> str:
    """With nothing that a terminal would obey or XML cannot hold."""
    cut = text if len(text) <= most else f"{text[: most - 1]}…"
    return " ".join("".join(character if character.isprintable() else " " for character in cut).split())


def fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()


def escape_formula(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def without_lone_surrogates(document: str) -> str:
    """Mend the JSON of a sender that cut a text in the middle of an emoji."""
    if "\\ud" not in document and "\\uD" not in document:
        return document
    return _SURROGATE.sub(lambda match: r"\ufffd" if match[1] else match[0], document)


def by_word(words: dict[T, str]) -> dict[str, T]:
    """Turn a table from each meaning to its words into one from each word to its meaning."""
    return {word: meaning for meaning, listed in words.items() for word in listed.split()}


def composed(text: str) -> str:
    """With each accent joined to its letter. Text from a PDF or a Mac often has them apart."""
    return normalize("NFC", text)


def lowered(text: str) -> str:
    """Lower case with every character in its place."""
    return text.replace("İ", "I").lower()


def letters(text: str) -> str:
    """Its letters and digits, in lower case."""
    return lower if (lower := text.lower()).isalnum() else "".join(filter(str.isalnum, lower))


def fingerprint(*parts: object) -> str:
    return sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:12]
