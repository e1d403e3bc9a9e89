"""The examples that reviewers have proposed for the judge, or adopted."""

from sidecar.model.interaction import Interaction
from sidecar.model.teaching import JudgeExample, KeptExample
from sidecar.model.text import clean
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Tx


def add(tx: Tx, kept: KeptExample, about: Interaction) -> None:
    """It replaces an earlier example of the same case."""
    example = kept.example
    delete(tx, example.service, example.case_id)
    ids = clean(example.service), clean(example.case_id), clean(about.trace_id)
    row = (*ids, about.conversation_id and clean(about.conversation_id), kept.step, pack(kept))
    tx.insert("judge_examples (service, case_id, trace_id, conversation_id, step, body)", [row])


def update(tx: Tx, kept: KeptExample) -> None:
    sql = "UPDATE judge_examples SET step = ?, body = ? WHERE service = ? AND case_id = ?"
    tx.run(sql, kept.step, pack(kept), clean(kept.example.service), clean(kept.example.case_id))


def delete(tx: Tx, service: str, case_id: str) -> bool:
    return bool(
        tx.change("DELETE FROM judge_examples WHERE service = ? AND case_id = ?", clean(service), clean(case_id))
    )


def of_service(tx: Tx, service: str) -> list[KeptExample]:
    """In the order in which they were proposed, which is the order in which the judge sees them."""
    rows = tx.all("SELECT body FROM judge_examples WHERE service = ? ORDER BY id", clean(service))
    return [unpack(body, KeptExample) for (body,) in rows]


def adopted(tx: Tx, service: str | None = None) -> list[JudgeExample]:
    where, values = ("", []) if service is None else ("AND service = ?", [clean(service)])
    rows = tx.all(f"SELECT body FROM judge_examples WHERE step IS NOT NULL {where} ORDER BY id", *values)
    return [unpack(body, KeptExample).example for (body,) in rows]


def services_with_proposals(tx: Tx) -> list[str]:
    return sorted(service for (service,) in tx.all("SELECT DISTINCT service FROM judge_examples WHERE step IS NULL"))
