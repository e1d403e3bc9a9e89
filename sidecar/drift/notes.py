"""The little that the drift tests need of an answer, so that a backlog stays small."""

import zlib
from collections.abc import Sequence

from msgspec.structs import astuple

from sidecar.model.alarm import COMPLAINTS, Slices
from sidecar.model.interaction import SIGNALS, Interaction, Record, Stored
from sidecar.stats.drift_samples import Observations

_GOLDEN_RATIO = 0.6180339887  # its multiples spread any run of ids evenly


class AnswerNote(Record, frozen=True):
    id: int
    service: str
    received_at: float
    asker: int
    slices: Slices
    outcome: tuple[tuple[str, ...], tuple[str, ...]]  # the checks that passed, and those that failed
    signals: tuple[float | None, ...]


def asker_of(interaction: Interaction) -> int:
    question, user = interaction.question_hash, interaction.user_id
    return zlib.crc32(user.encode(), question) if user and question else question


def note_of(stored: Stored) -> AnswerNote:
    checked = stored.checked
    seen, failed = (
        checked.interaction,
        tuple([failure.check for failure in checked.failures]) if checked.failures else (),
    )
    slices = tuple(seen.slices.items())
    return AnswerNote(
        stored.id, seen.service, stored.received_at, asker_of(seen), slices, (checked.passed, failed), checked.signals
    )


def checks_and_signals(notes: Sequence[AnswerNote]) -> tuple[Observations, Observations]:
    # A batch is stored by when its requests began, which puts the slow ones first, where they would look like a change.
    mixed = sorted(notes, key=lambda note: (note.received_at, note.id * _GOLDEN_RATIO % 1))
    ids, _, times, askers, slices, outcomes, signals = zip(*map(astuple, mixed), strict=True)
    checks = sorted({name for passed, failed in set(outcomes) for name in passed + failed})
    results = {
        (passed, failed): [1.0 if name in failed else 0.0 if name in passed else None for name in checks]
        for passed, failed in set(outcomes)
    }
    return (
        Observations(times[0], checks, [results[outcome] for outcome in outcomes], slices, ids, askers, times=times),
        Observations(times[0], list(SIGNALS), signals, slices, ids, askers, times=times),
    )


def feedback(notes: Sequence[AnswerNote], complained: Sequence[Stored], now: float) -> Observations:
    """A complaint comes later than its answer, and counts as a sample of its own. Its asker is the user alone."""
    users = [zlib.crc32((stored.checked.interaction.user_id or "").encode()) for stored in complained]
    every = [*notes, *map(note_of, complained)]
    values = [[0.0]] * len(notes) + [[1.0]] * len(complained)
    slices, ids = [note.slices for note in every], [note.id for note in every]
    return Observations(now, [COMPLAINTS], values, slices, ids, [0] * len(notes) + users)
