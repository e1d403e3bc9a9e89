"""Erases a person's data from every table that can hold a copy of an interaction, or anything about one."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

from sidecar.model.interaction import Interaction
from sidecar.model.search import AnswerFilter
from sidecar.model.text import clean
from sidecar.store import answer_index, audit, golden, interactions, judge_jobs, masking, trace_keys, verdicts
from sidecar.store.codec import has_field
from sidecar.store.database import Tx

# These hold their own copies, which outlive retention. An imported one may have no trace.
_COPIES = (
    *("audit_pool", "golden_cases", "golden_history", "drift_cases"),
    *("judge_examples", "kept_verdicts", "incident_quotes"),
)
# A case takes its text, reviews, wordings and draws with it.
_BY_TRACE = (*_COPIES, "cases", "case_examples", "feedback", "fingerprints", "opened")
# The copies that name their user. The others belong to one of these, or expire with their answer.
_NAMING_USERS = ("audit_pool", "golden_cases", "golden_history", "drift_cases", "judge_examples", "incident_quotes")
_STEP = 1000  # answers that are read at a time


class NewErasures(NamedTuple):
    last_id: int
    trace_ids: set[str]
    conversation_at: float  # when the last conversation among them was erased, or 0


def _name(conversation_id: str) -> str:
    return ":" + blake2b(clean(conversation_id).encode(), digest_size=16).hexdigest()


def remember(tx: Tx, trace_ids: Iterable[str], conversation_ids: Iterable[str], instance: str, now: float) -> None:
    names = [*sorted(trace_ids), *map(_name, conversation_ids)]
    tx.insert("erasures (name, instance, at)", [(name, instance, now) for name in names], "ON CONFLICT DO NOTHING")


def erased_among(tx: Tx, trace_ids: Iterable[str], held: Iterable[Interaction] = ()) -> set[str]:
    """The traces that were erased, and those that hold a masked interaction of an erased conversation."""
    if not tx.one("SELECT 1 FROM erasures LIMIT 1"):
        return set()
    named = [(id_, id_) for id_ in trace_ids] + [
        (_name(i.conversation_id), i.trace_id) for i in held if i.conversation_id
    ]
    found = {name for (name,) in tx.among("SELECT name FROM erasures WHERE name IN ({})", dict(named))}
    return {trace_id for name, trace_id in named if name in found}


def since(tx: Tx, last_id: int, instance: str) -> NewErasures:
    """What other replicas than this one were asked to erase."""
    rows = tx.all("SELECT id, name, at FROM erasures WHERE id > ? AND instance <> ? ORDER BY id", last_id, instance)
    return NewErasures(
        rows[-1][0] if rows else last_id,
        {name for _, name, _ in rows if not name.startswith(":")},
        max((at for _, name, at in rows if name.startswith(":")), default=0.0),
    )


def traces_of_conversation(tx: Tx, conversation_id: str) -> set[str]:
    found = set(interactions.traces_of_conversation(tx, conversation_id))
    for table in (*_COPIES, "cases JOIN case_texts USING (id)"):
        rows = tx.all(f"SELECT trace_id FROM {table} WHERE conversation_id = ?", clean(conversation_id))
        found.update(trace_id for (trace_id,) in rows)
    return found - {""}


def traces_of_user(tx: Tx, forms: tuple[str, ...]) -> set[str]:
    """Copies have no column for their user, so each one is read."""
    found, wanted, before = set(), AnswerFilter(users=forms), answer_index.retained_ids(tx).stop
    while before > 0:
        answers, before = answer_index.candidates(tx, wanted, before, _STEP)
        found |= {seen.trace_id for one in answers if (seen := one.checked.interaction).user_id in forms}
    for rows in (*(f"body FROM {table}" for table in _NAMING_USERS), "t.body FROM cases JOIN case_texts t USING (id)"):
        found |= {id_ for id_, body in tx.all(f"SELECT trace_id, {rows}") if has_field(body, "user_id", forms)}
    return found - {""}


def erase_traces(tx: Tx, trace_ids: Sequence[str]) -> set[str]:
    """Returns those of which something was held."""
    trace_ids = list(filter(None, trace_ids))
    held = trace_keys.retained(tx, trace_ids)
    interactions.erase(tx, trace_ids)
    judge_jobs.erase(tx, trace_ids)
    verdicts.erase(tx, trace_ids)
    golden.erase_histories(tx, "trace_id", trace_ids)
    for table in _BY_TRACE:
        rows = tx.among(f"DELETE FROM {table} WHERE trace_id IN ({{}}) RETURNING trace_id", trace_ids)
        held.update(trace_id for (trace_id,) in rows)
    audit.revise(tx, None)
    return held


def erase_untraced(tx: Tx, conversation_id: str) -> int:
    """The turns of a conversation that have no trace. Returns the number of golden cases among them."""
    golden.erase_histories(tx, "conversation_id", [conversation_id])
    sql = "DELETE FROM {} WHERE conversation_id = ? AND trace_id = ''"
    erased = {table: tx.change(sql.format(table), clean(conversation_id)) for table in _COPIES}
    masking.prune(tx)
    return erased["golden_cases"]


def erase_ownerless_comments(tx: Tx) -> None:
    """Once its answer is deleted, nothing says whose a comment is, and no page shows it. It may be anyone's."""
    rows = tx.all(
        "SELECT trace_id FROM feedback f WHERE comment IS NOT NULL AND service IS NOT NULL "
        "AND NOT EXISTS (SELECT 1 FROM cases c WHERE c.trace_id = f.trace_id) "
        "AND NOT EXISTS (SELECT 1 FROM audit_pool p WHERE p.trace_id = f.trace_id)"
    )
    commented = {trace_id for (trace_id,) in rows}
    ownerless = commented - trace_keys.retained(tx, commented)
    tx.among("UPDATE feedback SET comment = NULL WHERE trace_id IN ({}) RETURNING 1", ownerless)


def erase_untraced_of_user(tx: Tx, forms: tuple[str, ...]) -> int:
    """A user's imported cases that have no trace. Returns the number of golden cases among them."""

    def theirs(table: str, column: str) -> set[object]:
        rows = tx.all(f"SELECT {column}, body FROM {table} WHERE trace_id = ''")
        return {key for key, body in rows if has_field(body, "user_id", forms)}

    ids = theirs("golden_cases", "id")
    for table, column, keys in (
        ("golden_history", "case_id", ids | theirs("golden_history", "case_id")),
        ("judge_examples", "case_id", ids | theirs("judge_examples", "case_id")),
        ("kept_verdicts", "case_id", ids),
        ("golden_cases", "id", ids),
        ("drift_cases", "digest", theirs("drift_cases", "digest")),
    ):
        tx.among(f"DELETE FROM {table} WHERE {column} IN ({{}}) RETURNING 1", keys)
    masking.prune(tx)
    return len(ids)
