"""Erases a person's data from every table that can hold a copy of an interaction, or anything about one."""

from collections.abc import Sequence

from sidecar.model.text import clean
from sidecar.store import audit, interactions, judge_jobs, masking, verdicts
from sidecar.store.database import Tx

# These hold their own copies, which outlive retention. An imported one may have no trace.
_COPIES = ("audit_pool", "golden_cases", "drift_cases")
# A case takes its text, reviews, wordings and draws with it.
_BY_TRACE = (*_COPIES, "cases", "case_examples", "feedback", "fingerprints")


def traces_of_conversation(tx: Tx, conversation_id: str) -> set[str]:
    found = set(interactions.traces_of_conversation(tx, conversation_id))
    for table in (*_COPIES, "cases JOIN case_texts USING (id)"):
        rows = tx.all(f"SELECT trace_id FROM {table} WHERE conversation_id = ?", clean(conversation_id))
        found.update(trace_id for (trace_id,) in rows)
    return found - {""}


def erase_traces(tx: Tx, trace_ids: Sequence[str]) -> None:
    trace_ids = list(filter(None, trace_ids))
    interactions.erase(tx, trace_ids)
    judge_jobs.erase(tx, trace_ids)
    verdicts.erase(tx, trace_ids)
    for table in _BY_TRACE:
        tx.among(f"DELETE FROM {table} WHERE trace_id IN ({{}}) RETURNING 1", trace_ids)
    audit.revise(tx, None)


def erase_untraced(tx: Tx, conversation_id: str) -> int:
    """The turns of a conversation that have no trace. Returns the number of golden cases among them."""
    sql = "DELETE FROM {} WHERE conversation_id = ? AND trace_id = ''"
    erased = {table: tx.run(sql.format(table), clean(conversation_id)) for table in _COPIES}
    masking.prune(tx)
    return erased["golden_cases"]
