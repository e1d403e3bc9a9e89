"""The words of many texts at once, as arrays of hashes. That takes a quarter of the time of Python's own sets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sidecar.checks.words import spaced
from sidecar.model.text import composed

Array = NDArray[Any]

# Odd numbers whose bits are well spread.
_NEXT_PIECE, _NEXT_WORD, _MIX = map(np.uint64, (0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0x9E3779B97F4A7C15))
_PIECE = 7  # bytes. With the eighth left empty, a product spreads every one of them.
_FIRST_BYTES = np.array([256**count - 1 for count in range(_PIECE + 1)], np.uint64)
_LONGEST = 140  # bytes of a word that count
_SLOTS = 1 << 16


class Tokens(NamedTuple):
    """Words, stems, characters or pairs of those, in the order of their texts."""

    of: Array  # the number of each one's text
    hashes: Array

    @classmethod
    def characters(cls, texts: Sequence[str], bits: int) -> "Tokens":
        """The code units of UTF-16 or UTF-32."""
        parts = [composed(text).encode(f"utf-{bits}-le", "replace") if text else b"" for text in texts]
        units = np.frombuffer(b"".join(parts), f"<u{bits // 8}")
        return cls(np.repeat(np.arange(len(parts)), [len(part) * 8 // bits for part in parts]), units.astype(np.uint64))

    def places(self) -> Array:
        """Where each stands in its own text."""
        counts = np.bincount(self.of)
        return np.arange(len(self.of)) - np.repeat(np.cumsum(counts) - counts, counts)

    def where(self, wanted: Array) -> "Tokens":
        at = np.flatnonzero(wanted)
        return Tokens(self.of[at], self.hashes[at])

    def pairs(self, wanted: Array | bool = True) -> "Tokens":
        """Of each with the next in its text."""
        pairs = Tokens(self.of[1:], self.hashes[:-1] * _NEXT_WORD + self.hashes[1:])
        return pairs.where((self.of[:-1] == self.of[1:]) & wanted)

    def look_up(self, *known: "Tokens") -> tuple[Array, Array]:
        """For each: whether it is the first such token in its text, and whether `known` lacks it for that text.

        One sort brings equal tokens together. Ours carry their place in the lowest bits, so the known ones come first.
        """
        size = len(self.of)
        bits = np.uint64(size.bit_length())
        *theirs, keys = [(each.hashes * _MIX + each.of.view(np.uint64)) * _MIX for each in (*known, self)]
        merged = np.concatenate([np.zeros(1, np.uint64), *_maybe_among(keys, theirs), keys]) >> bits << bits
        merged[len(merged) - size :] |= np.arange(1, size + 1, dtype=np.uint64)
        merged.sort()
        places = (merged & np.uint64(2 ** int(bits) - 1)).view(np.int64)
        ours = np.flatnonzero(places != 0)
        unlike_the_last = (merged[ours] ^ merged[ours - 1]) >> bits != 0
        opens = unlike_the_last | (places[ours - 1] == 0)
        first, new, place = np.empty(size, bool), np.empty(size, bool), places[ours] - 1
        first[place], new[place] = opens, unlike_the_last[opens][np.cumsum(opens) - 1]
        return first, new


def _maybe_among(keys: Array, others: Sequence[Array]) -> list[Array]:
    """Leaves out most of the others that are not among `keys`, which is quicker than to sort them."""
    bits = len(keys).bit_length() + 3
    held, shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
    held[(keys >> shift).view(np.int64)] = True
    return [each.take(np.flatnonzero(held.take((each >> shift).view(np.int64)))) for each in others]


class Words(NamedTuple):
    """Where each word stands in the bytes of some texts."""

    raw: bytes
    of: Array
    starts: Array
    lengths: Array

    @classmethod
    def split(cls, texts: Sequence[str]) -> "Words":
        """The texts are in lower case."""
        parts = list(map(spaced, texts))
        raw = b" ".join([b"", *parts, b" " * 8])
        in_word = np.frombuffer(raw, np.uint8) != ord(" ")
        edges = np.flatnonzero(in_word[1:] != in_word[:-1])
        starts = edges[::2] + 1
        ends_of_texts = np.cumsum([0, *(len(part) + 1 for part in parts)])
        of = np.repeat(np.arange(len(parts)), np.diff(np.searchsorted(starts, ends_of_texts, "right")))
        return cls(raw, of, starts, edges[1::2] - edges[::2])

    def where(self, wanted: Array) -> "Words":
        at = np.flatnonzero(wanted)
        return Words(self.raw, self.of[at], self.starts[at], self.lengths[at])

    def cut(self, sizes: Array) -> "Words":
        """To at most so many bytes, which are given for each text."""
        return self._replace(lengths=np.minimum(self.lengths, sizes[self.of]))

    def without_last(self, letter: str) -> "Words":
        """Those that end in it."""
        some = self.where(np.frombuffer(self.raw, np.uint8)[self.starts + self.lengths - 1] == ord(letter))
        return some._replace(lengths=some.lengths - 1)

    def tokens(self) -> Tokens:
        eight_bytes_at = np.ndarray(len(self.raw) - 7, "<u8", self.raw, strides=(1,))
        return Tokens(self.of, _hashed(eight_bytes_at, self.starts, self.lengths, _LONGEST))


def _hashed(eight_bytes_at: Array, starts: Array, lengths: Array, room: int) -> Array:
    """As an inner function it would refer to itself, and keep the texts until the rare collection of cycles."""
    hashes: Array = eight_bytes_at[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    if room > _PIECE and len(long := np.flatnonzero(lengths > _PIECE)):
        rest = _hashed(eight_bytes_at, starts[long] + _PIECE, lengths[long] - _PIECE, room - _PIECE)
        hashes[long] += rest * _NEXT_PIECE
    return hashes


class WordList:
    """A few hundred words, with a table in which no two share a slot."""

    def __init__(self, words: Sequence[bytes]) -> None:
        self._hashes = Words.split([b" ".join(words).decode()]).tokens().hashes
        self._factor = _MIX
        while len(np.unique(self._slots(self._hashes))) < len(words):
            self._factor = np.uint64(int(self._factor) * int(_MIX) % 2**64)
        self._places = np.zeros(_SLOTS, np.uint16)
        self._places[self._slots(self._hashes)] = np.arange(len(words))

    def _slots(self, hashes: Array) -> Array:
        return (hashes * self._factor >> np.uint64(48)).view(np.int64)

    def find(self, tokens: Tokens) -> tuple[Array, Array]:
        """Whether each is in the list, and at which place if so."""
        places = self._places[self._slots(tokens.hashes)]
        return self._hashes.take(places) == tokens.hashes, places
