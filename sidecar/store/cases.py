"""Review cases, their own copies of the text, and the wordings that triage folds by."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from msgspec.structs import astuple, replace

from sidecar.model.interaction import Interaction
from sidecar.model.review import Case, CaseFilter, Evidence
from sidecar.model.search import search_terms, searchable
from sidecar.model.text import clean
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Row, Tx, containing, marks

_FIELDS = Case.__struct_fields__
_SELECT = f"SELECT {', '.join(f'c.{name}' for name in _FIELDS)} FROM cases c "
_FREE = "c.held_until <= ? AND c.service = COALESCE(?, c.service) "
_NOT_BY = "AND NOT EXISTS (SELECT 1 FROM reviews r WHERE r.case_id = c.id AND r.reviewer = ? AND r.outcome {}) "
_NEW_TO = _NOT_BY.format("IS NOT NULL")
_UNANSWERED = "c.state IN ('waiting', 'skipped') "
_DROPPABLE = _UNANSWERED + "AND c.audited = 0 AND c.held_until <= ? "


def id_of(interaction: Interaction) -> str:
    return id_of_key(interaction.key)


def id_of_key(key: str) -> str:
    """The same from either lane. The letter keeps a spreadsheet from reading it as a number."""
    return "c" + blake2b(key.encode(), digest_size=8).hexdigest()


def _cases(rows: Iterable[Row]) -> list[Case]:
    return [Case(*row) for row in rows]


def _first(tx: Tx, condition: str, *parameters: Any) -> Case | None:
    row = tx.one(f"{_SELECT}WHERE {condition} LIMIT 1", *parameters)
    return Case(*row) if row else None


def new(evidence: Evidence, now: float, *, audited: bool = False) -> Case:
    interaction = evidence.interaction
    names = (id_of(interaction), interaction.service, interaction.trace_id, evidence.stored.id)
    return Case(*names, opened_at=now, last_seen_at=now, audited=int(audited))


def add(tx: Tx, case: Case, evidence: Evidence) -> None:
    interaction = evidence.interaction
    tx.run(f"INSERT INTO cases ({', '.join(_FIELDS)}) VALUES ({marks(_FIELDS)})", *astuple(case))
    texts = (case.id, case.trace_id, interaction.input, interaction.output, interaction.error)
    search = clean(searchable("\n".join(filter(None, texts))))
    conversation = interaction.conversation_id
    tx.run("INSERT INTO case_texts VALUES (?, ?, ?, ?)", case.id, conversation, search, pack(evidence))


def change(tx: Tx, case: Case, **fields: Any) -> Case:
    changed = {name: value for name, value in fields.items() if getattr(case, name) != value}
    if changed:
        tx.run(f"UPDATE cases SET {' = ?, '.join(changed)} = ? WHERE id = ?", *changed.values(), case.id)
    return replace(case, **changed)


def add_to_priority(tx: Tx, case_id: str, amount: float) -> None:
    tx.run("UPDATE cases SET priority = priority + ? WHERE id = ?", amount, case_id)


def get(tx: Tx, case_id: str) -> Case | None:
    return _first(tx, "c.id = ?", case_id)


def many(tx: Tx, ids: Iterable[str]) -> dict[str, Case]:
    return {case.id: case for case in _cases(tx.among(_SELECT + "WHERE c.id IN ({})", ids))}


def of_trace(tx: Tx, trace_id: str) -> list[Case]:
    return _cases(tx.all(_SELECT + "WHERE c.trace_id = ? ORDER BY c.interaction_id", trace_id))


def evidence(tx: Tx, case_id: str) -> Evidence:
    return unpack(tx.value("SELECT body FROM case_texts WHERE id = ?", case_id), Evidence)


def copies(tx: Tx, ids: Iterable[str]) -> list[Evidence]:
    return [unpack(body, Evidence) for (body,) in tx.among("SELECT body FROM case_texts WHERE id IN ({})", ids)]


def set_evidence(tx: Tx, case_id: str, evidence: Evidence) -> None:
    tx.run("UPDATE case_texts SET body = ? WHERE id = ?", pack(evidence), case_id)


def held_by(tx: Tx, holder: str) -> list[Case]:
    """Also those whose lease is over, as long as nobody else has taken them."""
    return _cases(tx.all(_SELECT + "WHERE c.holder = ? ORDER BY c.id", holder))


def next_in_triage(tx: Tx, state: str, reviewer: str, service: str | None, now: float) -> Case | None:
    condition = f"c.state = ? AND c.kind IS NOT NULL AND {_FREE}{_NEW_TO} ORDER BY c.priority DESC, c.opened_at DESC"
    return _first(tx, condition, state, now, service, reviewer)


def next_owed_audit(tx: Tx, since: float, reviewer: str, service: str | None, now: float) -> Case | None:
    """One that was drawn, and has no verdict yet."""
    unskipped = _NOT_BY.format("= 'skipped'")
    condition = f"c.audited = 1 AND c.blind_bad IS NULL AND c.opened_at >= ? AND {_FREE}{unskipped}"
    return _first(tx, condition, since, now, service, reviewer)


def _next_opinion(tx: Tx, condition: str, value: object, reviewer: str, service: str | None, now: float) -> Case | None:
    """A further opinion is worth having only if it is blind."""
    unopened = "AND NOT EXISTS (SELECT 1 FROM opened o WHERE o.case_id = c.id AND o.reviewer = ?)"
    condition += f" AND {_FREE}{_NEW_TO}{unopened} ORDER BY c.answered_at DESC"
    return _first(tx, condition, value, now, service, reviewer, reviewer)


def next_answered(tx: Tx, state: str, reviewer: str, service: str | None, now: float) -> Case | None:
    return _next_opinion(tx, "c.state = ?", state, reviewer, service, now)


def next_unconfirmed(tx: Tx, since: float, reviewer: str, service: str | None, now: float) -> Case | None:
    return _next_opinion(tx, "c.unconfirmed = 1 AND c.answered_at >= ?", since, reviewer, service, now)


def states(tx: Tx, now: float) -> dict[tuple[str, str], int]:
    """The number of cases by service and state."""
    counts = {
        (service, state): n for service, state, n in tx.all("SELECT service, state, COUNT(*) FROM cases GROUP BY 1, 2")
    }
    for service, state in tx.all("SELECT service, state FROM cases WHERE holder IS NOT NULL AND held_until > ?", now):
        counts[service, state] -= 1
        counts[service, "in_review"] = counts.get((service, "in_review"), 0) + 1
    return counts


def unanswered_triage(tx: Tx) -> list[str]:
    rows = tx.all(f"SELECT c.id FROM cases c WHERE {_UNANSWERED} AND c.kind IS NOT NULL ORDER BY 1")
    return [case_id for (case_id,) in rows]


def listed(tx: Tx, wanted: CaseFilter, now: float) -> list[str]:
    """The ids of the matches: open cases in the order of the queue, then the last answered."""
    conditions: list[tuple[Any, ...]] = [("c.service = COALESCE(?, c.service)", wanted.service)]
    if wanted.state:
        conditions.append(("CASE WHEN c.held_until > ? THEN 'in_review' ELSE c.state END = ?", now, wanted.state))
    if wanted.kind:
        conditions.append(("'+' || c.kind || '+' LIKE ? ESCAPE '!'", containing(f"+{wanted.kind}+")))
    if wanted.label:
        label = {"good": 0, "bad": 1, "none": -1}[wanted.label]
        conditions.append(("CASE WHEN c.state = 'disputed' THEN -1 ELSE COALESCE(c.bad, -1) END = ?", label))
    for word in search_terms(wanted.search or ""):
        in_text = "EXISTS (SELECT 1 FROM case_texts t WHERE t.id = c.id AND t.search LIKE ? ESCAPE '!')"
        in_notes = "EXISTS (SELECT 1 FROM golden_cases g WHERE g.trace_id = c.trace_id AND g.words LIKE ? ESCAPE '!')"
        conditions.append((f"(LOWER(c.reason) LIKE ? ESCAPE '!' OR {in_text} OR {in_notes})", *[containing(word)] * 3))
    where = " AND ".join(sql for sql, *_ in conditions)
    order = "COALESCE(c.answered_at, 1e18) DESC, c.priority DESC, c.opened_at DESC, c.id"
    parameters = [value for _, *values in conditions for value in values]
    return [case_id for (case_id,) in tx.all(f"SELECT c.id FROM cases c WHERE {where} ORDER BY {order}", *parameters)]


def browse(tx: Tx, wanted: CaseFilter, offset: int, limit: int, now: float) -> tuple[int, list[Case]]:
    """The number of matches, and one page of them."""
    ids = listed(tx, wanted, now)
    page = ids[offset : offset + limit]
    found = many(tx, page)
    return len(ids), [found[case_id] for case_id in page]


def kinds(tx: Tx) -> list[str]:
    rows = tx.all("SELECT DISTINCT kind FROM cases WHERE kind IS NOT NULL")
    return sorted({name for (kind,) in rows for name in kind.split("+")})


def count_of_kind(tx: Tx, service: str, kind: str, since: float) -> int:
    sql = "SELECT COUNT(*) FROM cases WHERE service = ? AND kind = ? AND opened_at >= ?"
    return int(tx.value(sql, service, kind, since))


def disagreements(tx: Tx, service: str | None, since: float, limit: int) -> list[Case]:
    condition = "c.disagreed = 1 AND c.service = COALESCE(?, c.service) AND c.answered_at >= ?"
    return _cases(tx.all(f"{_SELECT}WHERE {condition} ORDER BY c.answered_at DESC LIMIT ?", service, since, limit))


def drop_overflow(tx: Tx, service: str, keep: int, now: float) -> int:
    """Drop the least urgent of a service's unanswered triage entries."""
    waiting = tx.value(f"SELECT COUNT(*) FROM cases c WHERE c.service = ? AND {_DROPPABLE}", service, now)
    if waiting <= keep:
        return 0
    least = f"SELECT c.id FROM cases c WHERE c.service = ? AND {_DROPPABLE} ORDER BY c.priority, c.opened_at LIMIT ?"
    return tx.change(f"DELETE FROM cases WHERE id IN ({least})", service, now, waiting - keep)


def drop_stale(tx: Tx, before: float, now: float) -> list[str]:
    """Drop cases that nobody has answered in time. Gives the service of each that triage had taken."""
    stale = f"SELECT c.id FROM cases c WHERE {_UNANSWERED} AND c.held_until <= ? AND c.last_seen_at < ?"
    rows = tx.all(f"DELETE FROM cases WHERE id IN ({stale}) RETURNING service, kind", now, before)
    return [service for service, kind in rows if kind]


def stop_waiting(tx: Tx, before: float) -> None:
    """Where no second opinion has come in time, the first stands."""
    tx.run("UPDATE cases SET state = 'done' WHERE state = 'second_opinion' AND answered_at < ?", before)
