"""The text of the retained answers. A system prompt or a list of tools that comes again is stored once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256

from msgspec import Raw, msgpack
from msgspec.structs import replace

from sidecar.model.interaction import Checked, Record, Stored, ToolSpec
from sidecar.model.search import AnswerText
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Row, Tx

# For a statement that calls the table `c`: the columns that `answers` reads, and about what deleting a row frees.
COLUMNS = (
    "c.body, (SELECT r.body FROM repeats r WHERE r.digest = c.system_prompt), "
    "(SELECT r.body FROM repeats r WHERE r.digest = c.tools)"
)
SIZE = (
    "LENGTH(c.body) + (SELECT COALESCE(SUM(LENGTH(r.body) / r.uses), 0) FROM repeats r "
    "WHERE r.digest IN (c.system_prompt, c.tools))"
)
# What a ledger row, its index entries and unused space in pages add to the compressed content.
ROW_OVERHEAD = 250
_REPEAT_OVERHEAD = 80
_WORTH_SHARING = 200  # bytes
_ADD_USES = "ON CONFLICT (digest) DO UPDATE SET uses = repeats.uses + excluded.uses"
_encode = msgpack.Encoder().encode

Sizes = list[tuple[str, int]]  # services, each with some bytes of its own
_Part = tuple[str, bytes]  # a service, and its system prompt or its tools in MessagePack


class _OnlyText(Record, frozen=True):
    interaction: AnswerText


def text(body: bytes) -> AnswerText:
    return unpack(body, _OnlyText).interaction


def answers(rows: Iterable[Row]) -> Iterator[Stored]:
    """From rows of an id, the time of receipt and COLUMNS."""
    repeated = cache(unpack)
    for id_, received_at, body, system_prompt, tools in rows:
        checked = unpack(body, Checked)
        if system_prompt or tools:
            seen = checked.interaction
            whole = replace(
                seen,
                system_prompt=repeated(system_prompt, str) if system_prompt else seen.system_prompt,
                tools=repeated(tools, tuple[ToolSpec, ...]) if tools else seen.tools,
            )
            checked = replace(checked, interaction=whole)
        yield Stored(id_, received_at, checked)


def add(tx: Tx, batch: Sequence[Stored]) -> Sizes:
    turns = [stored.checked.interaction for stored in batch]
    prompts = [(seen.service, _encode(seen.system_prompt)) for seen in turns]
    # The reader gives all answers that declare the same tools the same object.
    encoded = {key: _encode(tools) for key, tools in {id(seen.tools): seen.tools for seen in turns}.items()}
    toolsets = [(seen.service, encoded[id(seen.tools)]) for seen in turns]
    digests, sizes = _share(tx, Counter(prompts + toolsets), (prompts[0], toolsets[0]))
    rows = []
    for stored, seen, prompt, tools in zip(
        batch, turns, map(digests.get, prompts), map(digests.get, toolsets), strict=True
    ):
        own = replace(seen, system_prompt=None if prompt else seen.system_prompt, tools=None if tools else seen.tools)
        body = pack(replace(stored.checked, interaction=own))
        # No NULL, so that PostgreSQL can use one prepared statement for every batch.
        rows.append((stored.id, seen.service, prompt or b"", tools or b"", body))
        sizes.append((seen.service, len(body) + ROW_OVERHEAD))
    tx.insert("contents (id, service, system_prompt, tools, body)", rows)
    return sizes


def _share(tx: Tx, uses: Counter[_Part], firsts: Sequence[_Part]) -> tuple[dict[_Part, bytes], Sizes]:
    """Count the uses of the parts that are worth a row of their own. Gives their digests, and the sizes of new rows.

    A part that never comes again is cheaper within its answer. So a new one gets a row if the batch has it twice, or
    has it first, which serves an app whose batches are of one answer.
    """
    digests = {part: sha256(_encode(part)).digest()[:16] for part in uses if len(part[1]) >= _WORTH_SHARING}
    held = {digest for (digest,) in tx.among("SELECT digest FROM repeats WHERE digest IN ({})", digests.values())}
    shared = {part: digest for part, digest in digests.items() if digest in held or uses[part] > 1 or part in firsts}
    rows = [
        (digest, part[0], uses[part], b"" if digest in held else pack(Raw(part[1]))) for part, digest in shared.items()
    ]
    tx.insert("repeats", rows, _ADD_USES)
    return shared, [(service, len(body) + _REPEAT_OVERHEAD) for _, service, _, body in rows if body]


def delete(tx: Tx, ids: Sequence[int]) -> tuple[int, Sizes]:
    """Gives how many of them there were, and what was freed."""
    gone = tx.among("DELETE FROM contents WHERE id IN ({}) RETURNING service, LENGTH(body), system_prompt, tools", ids)
    uses = Counter(digest for _, _, *digests in gone for digest in digests if digest)
    tx.insert("repeats", [(digest, "", -count, b"") for digest, count in uses.items()], _ADD_USES)
    unused = tx.among("DELETE FROM repeats WHERE uses <= 0 AND digest IN ({}) RETURNING service, LENGTH(body)", uses)
    sizes = [(service, size + ROW_OVERHEAD) for service, size, *_ in gone]
    return len(gone), sizes + [(service, size + _REPEAT_OVERHEAD) for service, size in unused]
