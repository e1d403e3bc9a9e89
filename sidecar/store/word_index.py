"""Lets a search for words pass over whole blocks of answers without unpacking them.

Each run of four bytes in a block's text sets one bit, chosen by a hash. A term can be in the block only if the bits
of all its runs are set. So this works for parts of words and for any script, and like `answer_index` it only rules
answers out. A block that has no bits yet rules out nothing.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sidecar.model.search import words_of
from sidecar.store import contents, state
from sidecar.store.database import Tx

BLOCK = 64  # ids. This and the hash are part of the stored format.
_RUN = 4  # bytes
# Every size in bytes is 125 times a power of two, so that rows fill the database's pages.
_MOST_BITS, _LEAST_BITS = 125 << 12, 125 << 3
_FULLEST = 0.33  # the share of the bits that may be set
_PIECE = 100_000  # characters that are hashed at a time
_READ_BLOCKS = 256  # by one statement
_OF_BLOCK = "FROM contents WHERE id >= ? AND id < ?"


class WordBlock(NamedTuple):
    number: int
    answers: int
    bits: bytes


def _hashes(text: str) -> Any:
    import numpy as np

    data = text.encode()
    runs = np.ndarray(max(len(data) - _RUN + 1, 0), "<u4", data, strides=(1,))
    return (runs * np.uint32(2654435761) >> 13) * np.uint32(125) >> 7  # below _MOST_BITS


def _bits(texts: Iterable[str]) -> bytes:
    """Folded in half for as long as that leaves room, so that little text takes little disk."""
    import numpy as np

    bits, text = np.zeros(_MOST_BITS, bool), "\0".join(texts)
    for start in range(0, len(text), _PIECE):
        bits[_hashes(text[start : start + _PIECE + _RUN])] = True
    while len(bits) > _LEAST_BITS:
        folded = np.logical_or(*bits.reshape(2, -1))
        if np.count_nonzero(folded) > _FULLEST * len(folded):
            break
        bits = folded
    return np.packbits(bits, bitorder="little").tobytes()


@lru_cache(maxsize=8)
def _places(terms: tuple[str, ...]) -> list[tuple[int, int]]:
    """The byte and the bit of each run."""
    return [divmod(place, 8) for term in terms for place in _hashes(term).tolist()]


def narrow(tx: Tx, terms: tuple[str, ...], floor: int, before: int) -> tuple[list[range], int]:
    """The ids below `before` that may have all terms, highest first, and the id where it stopped: `floor`, or above."""
    if not terms or not (places := _places(terms)):
        return [range(floor, before)], floor
    sql = "SELECT block, bits FROM word_index WHERE block BETWEEN ? AND ? ORDER BY block DESC LIMIT ?"
    rows = tx.all(sql, floor // BLOCK, (before - 1) // BLOCK, _READ_BLOCKS)
    if len(rows) == _READ_BLOCKS:
        floor = max(floor, rows[-1][0] * BLOCK)
    stretches = []
    for block, bits in rows:
        if bits and not all(bits[at % len(bits)] >> bit & 1 for at, bit in places):
            stretches.append(range((block + 1) * BLOCK, before))
            before = block * BLOCK
    return list(filter(None, [*stretches, range(floor, before)])), floor


def _due(tx: Tx, limit: int) -> list[int]:
    """Those that were emptied, and then new ones. The block of the newest answer may still grow."""
    found = [block for (block,) in tx.all("SELECT block FROM word_index WHERE LENGTH(bits) = 0 LIMIT ?", limit)]
    last, newest = tx.all("SELECT (SELECT MAX(block) FROM word_index), (SELECT MAX(id) FROM contents)")[0]
    last = -1 if last is None else last
    while len(found) < limit:
        first = tx.value("SELECT MIN(id) FROM contents WHERE id >= ?", (last + 1) * BLOCK)
        if first is None or (last := first // BLOCK) == newest // BLOCK:
            break
        found.append(last)
    return found


def work_out(tx: Tx, limit: int) -> list[WordBlock]:
    """Up to `limit` of the blocks that need their bits. It only reads, so that nothing waits for it."""
    found = []
    for block in _due(tx, limit):
        rows = tx.all(f"SELECT body {_OF_BLOCK}", block * BLOCK, (block + 1) * BLOCK)
        found.append(WordBlock(block, len(rows), _bits(words_of(contents.text(body)) for (body,) in rows)))
    return found


def put(tx: Tx, blocks: Sequence[WordBlock]) -> None:
    """One that has lost an answer since `work_out` is left empty, since erased text must leave no trace."""
    numbers = [block.number for block in blocks]
    counts = ", ".join([f"(SELECT COUNT(*) {_OF_BLOCK})"] * len(numbers))
    [held] = tx.all(f"SELECT {counts}", *(edge * BLOCK for number in numbers for edge in (number, number + 1)))
    rows = [(one.number, one.bits * (now == one.answers)) for one, now in zip(blocks, held, strict=True) if now]
    _replace(tx, numbers, rows)


def forget(tx: Tx, ids: Iterable[int]) -> None:
    """These answers are being deleted."""
    filled = tx.among(
        "SELECT block FROM word_index WHERE LENGTH(bits) > 0 AND block IN ({})", {i // BLOCK for i in ids}
    )
    if filled:
        _replace(tx, [block for (block,) in filled], [(block, b"") for (block,) in filled])


def _replace(tx: Tx, numbers: Iterable[int], rows: Sequence[tuple[int, bytes]]) -> None:
    freed = sum(
        size for (size,) in tx.among("DELETE FROM word_index WHERE block IN ({}) RETURNING LENGTH(bits)", numbers)
    )
    tx.insert("word_index", rows)
    state.put(tx, "word_index", size(tx) - freed + sum(len(bits) for _, bits in rows))


def size(tx: Tx) -> int:
    return state.get(tx, "word_index", int) or 0
