"""Words and scripts, by operations on bytes: a Python loop over words would cost more than all the checks."""

import re

from sidecar.masking.patterns import utf8
from sidecar.model.text import composed

_SPACED = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_MARKS = "’‘“”„«»–—…•¿¡°\xa0\u202f।،؟"
_NOT_LETTERS = bytes(byte for byte in range(256) if not (byte < 128 and chr(byte).isalpha()))
_KANA = re.compile("[ぁ-ゖァ-ヺ]")
# By the high byte of a UTF-16 code unit. The weight is about how many Latin letters a character is worth.
_SCRIPTS = (
    ("Greek", [0x03], 1),
    ("Cyrillic", [0x04], 1),
    ("Hebrew or Armenian", [0x05], 1),
    ("Arabic", [0x06], 1),
    ("an Indic script", range(0x09, 0x0E), 1),
    ("Thai or Lao", [0x0E], 1),
    ("Burmese or Georgian", [0x10], 1),
    ("Ethiopic", [0x12, 0x13], 2),
    ("Khmer", [0x17], 1),
    ("Chinese", [0x30, *range(0x4E, 0xA0)], 3),
    ("Korean", [0x11, *range(0xAC, 0xD8)], 2),
)
_SCRIPT_OF_BLOCK = bytes(
    next((index for index, script in enumerate(_SCRIPTS) if block in script[1]), 255) for block in range(256)
)
_NO_SCRIPT = bytes(block for block in range(256) if _SCRIPT_OF_BLOCK[block] == 255)
UNSPACED = frozenset({"Chinese", "Japanese", "Korean", "Thai or Lao", "Khmer"})  # Korean joins particles to words


def spaced(lower: str) -> bytes:
    """With a space in place of all that is no part of a word."""
    if not lower.isascii():
        lower = composed(lower)
        for mark in _MARKS:
            if mark in lower:
                lower = lower.replace(mark, " ")
    return utf8(lower).translate(_SPACED)


def words(lower: str) -> list[bytes]:
    return spaced(lower).split()


def vocabulary(text: str) -> frozenset[bytes]:
    return frozenset(words(text.lower()))


def _latin_letters(raw: bytes) -> int:
    return len(raw.translate(None, _NOT_LETTERS))


def scripts(text: str) -> dict[str, int]:
    """How much of the text each script holds. Chinese characters count as Japanese when kana stand among them."""
    amounts = {"Latin": _latin_letters(utf8(text))}
    if not text.isascii():
        blocks = text.encode("utf-16-le", "replace")[1::2].translate(_SCRIPT_OF_BLOCK, _NO_SCRIPT)
        while blocks:
            name, _, weight = _SCRIPTS[blocks[0]]
            rest = blocks.translate(None, blocks[:1])
            amounts[name] = weight * (len(blocks) - len(rest))
            blocks = rest
        if "Chinese" in amounts and len(_KANA.findall(text, 0, 120)) >= 2:
            amounts["Japanese"] = amounts.pop("Chinese")
    return amounts


def main_script(text: str) -> str:
    if text.isascii():
        return "Latin"
    raw = utf8(text)
    if _latin_letters(raw) >= 2 * (len(raw) - len(text)):
        return "Latin"  # a few accents or curly quotes: no script weighs as much as twice its extra bytes
    amounts = scripts(text)
    return max(amounts, key=amounts.__getitem__)
