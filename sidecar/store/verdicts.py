"""How judge jobs ended. The numbers outlive the text."""

from collections.abc import Iterable, Sequence

from msgspec import json
from msgspec.structs import replace

from sidecar.model.interaction import Record
from sidecar.model.verdict import Judged, NoVerdict, Verdict, values_of
from sidecar.store import answer_index
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Tx

_scores = json.Decoder(dict[str, float]).decode


class WeightedScores(Record, frozen=True):
    """What a drawn interaction adds to the estimates."""

    received_at: float
    weight: float
    scores: dict[str, float] | None  # None if the judge gave no verdict


class StoredResult(Record, frozen=True):
    verdict: Verdict | None = None
    error: NoVerdict | None = None


def add(tx: Tx, judged: Judged, kind: str, version: str, now: float) -> None:
    stored, result = judged.stored, judged.result
    interaction = stored.checked.interaction
    verdict, error = (result, None) if isinstance(result, Verdict) else (None, result)
    scores = verdict and json.encode(values_of(verdict.scores)).decode()
    place = (stored.id, kind, interaction.trace_id, interaction.service, version, stored.received_at, now)
    columns = "interaction_id, kind, trace_id, service, version, received_at, judged_at, weight, scores"
    tx.insert(f"verdicts ({columns})", [(*place, judged.weight, scores)])
    tx.run("INSERT INTO verdict_texts VALUES (?, ?, ?)", stored.id, kind, pack(StoredResult(verdict, error)))
    if verdict:
        answer_index.add_verdict(tx, stored.id, verdict)


def of_interactions(tx: Tx, ids: Iterable[int]) -> dict[int, Verdict | NoVerdict]:
    """Those whose content is retained. The last turn of a conversation also shows the conversation's scores."""
    found: dict[int, Verdict | NoVerdict] = {}
    sql = "SELECT interaction_id, body FROM verdict_texts WHERE interaction_id IN ({}) ORDER BY kind DESC"
    for id_, body in tx.among(sql, ids):
        result, turn = unpack(body, StoredResult), found.get(id_)
        if isinstance(turn, Verdict):
            if (more := result.verdict) and more.version == turn.version:
                found[id_] = replace(turn, scores=turn.scores | more.scores, failed=turn.failed or more.failed)
        elif either := result.verdict or result.error:
            found[id_] = either
    return found


def has_turn(tx: Tx, interaction_id: int) -> bool:
    sql = "SELECT 1 FROM verdicts WHERE interaction_id = ? AND kind <> 'conversation'"
    return tx.one(sql, interaction_id) is not None


def latest(tx: Tx, service: str, version: str, kind: str, limit: int) -> list[WeightedScores]:
    """Newest first, in the order of the traffic and not of the verdicts, which favours those that come quickly."""
    rows = tx.all(
        "SELECT received_at, weight, scores FROM verdicts WHERE service = ? AND version = ? AND kind = ? "
        "ORDER BY interaction_id DESC LIMIT ?",
        service,
        version,
        kind,
        limit,
    )
    return [WeightedScores(at, weight, scores and _scores(scores)) for at, weight, scores in rows]


def erase(tx: Tx, trace_ids: Sequence[str]) -> None:
    ids = tx.among("DELETE FROM verdicts WHERE trace_id IN ({}) RETURNING interaction_id", trace_ids)
    tx.among("DELETE FROM verdict_texts WHERE interaction_id IN ({}) RETURNING 1", [id_ for (id_,) in ids])


def prune(tx: Tx, numbers_before: float, limit: int) -> int:
    """Delete up to `limit` old rows whose interaction is gone. Their texts went with it, and are quicker to ask."""
    gone = "NOT EXISTS (SELECT 1 FROM verdict_texts t WHERE t.interaction_id = v.interaction_id)"
    old = f"SELECT id FROM verdicts v WHERE judged_at < ? AND {gone} LIMIT ?"
    return tx.change(f"DELETE FROM verdicts WHERE id IN ({old})", numbers_before, limit)


def last_id(tx: Tx) -> int:
    return tx.value("SELECT MAX(id) FROM verdicts") or 0


def services_after(tx: Tx, last_id: int) -> set[str]:
    return {service for (service,) in tx.all("SELECT service FROM verdicts WHERE id > ?", last_id)}
