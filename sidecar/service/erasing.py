"""Erases a person's data on request: from the store, from every replica's spool, and from what is yet to come."""

import time
from collections.abc import Iterator

from sidecar.model.interaction import Record
from sidecar.model.metrics import Notice
from sidecar.read.values import as_label
from sidecar.service.pipeline import Pipeline
from sidecar.store import erasure, judge_examples
from sidecar.store.database import Tx

_SOON_SECONDS = 15  # a trace that closes within this time is dropped then, and need not be read twice


class Erased(Record, frozen=True):
    traces: int  # that the store or this replica's spool held
    wiped: bool  # no copy is left in the store's files
    note: str | None  # why not
    examples: int  # that the judge was using, so that it now has a new version


class Eraser:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._db = pipeline, pipeline.db
        self._followed = 0  # the last erasure that this replica has applied to its own files
        self._unwiped: str | None = None

    def erase(self, trace_id: str | None, conversation_id: str | None, user_id: str | None = None) -> Erased:
        pipeline = self._pipeline
        conversation_id = as_label(conversation_id)  # as it was read from the span, which may have shortened it
        asked = {trace_id} if trace_id else set()
        forms = pipeline.masker.stored_forms(conversation_id) if conversation_id else ()
        users = pipeline.masker.stored_forms(user_id) if (user_id := as_label(user_id)) else ()
        if users:
            with self._db.read() as tx:  # a long search, which must not hold up the writers
                asked |= erasure.traces_of_user(tx, users)
        untraced = 0
        # The store comes first, so that no replica can store it from here on.
        with self._db.write() as tx:
            examples = len(judge_examples.adopted(tx))
            for form in forms:
                asked |= erasure.traces_of_conversation(tx, form)
                untraced += erasure.erase_untraced(tx, form)
            if users:
                untraced += erasure.erase_untraced_of_user(tx, users)
                erasure.erase_ownerless_comments(tx)
            found = erasure.erase_traces(tx, sorted(asked))
            examples -= len(judge_examples.adopted(tx))
            # Only today's form can still arrive, and a hash of the others would confirm a guess.
            erasure.remember(tx, asked, forms[:1], self._db.instance, time.time())
        found |= pipeline.discard_erased(asked)
        if conversation_id:
            found |= pipeline.discard_erased(pipeline.assembler.ids(), conversation_id.encode())
        pipeline.stages.judging.forget_scores()
        pipeline.quarantine.erase(found | asked, conversation_id)
        self._unwiped = note = self._db.scrub()
        return Erased(len(found) + untraced, note is None, note, examples)

    def follow(self, now: float) -> None:
        """Finish a wipe that a reader held up, and clear this replica's files of what others were asked to erase."""
        if self._db.holds_deleted:
            self._db.scrub(0.05)
        with self._db.read() as tx:
            news = erasure.since(tx, self._followed, self._db.instance)
        pipeline = self._pipeline
        if news.trace_ids:
            pipeline.discard_erased(news.trace_ids)
            pipeline.quarantine.erase(news.trace_ids, None)
            pipeline.stages.judging.forget_scores()
        if news.conversation_at:
            pipeline.discard_erased(pipeline.assembler.ids(due_after=time.monotonic() + _SOON_SECONDS), b"")
            # Only a hash of the id gets here, and a trace that could not be read does not say whose it is.
            pipeline.quarantine.drop_older(news.conversation_at)
        self._followed = news.last_id

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        if self._unwiped and self._db.holds_deleted:
            yield Notice(
                "warning", f"An erasure is not finished. {self._unwiped}", "Let that reader finish, or end it."
            )
