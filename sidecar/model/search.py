"""What a search for answers asks for, and what it finds.

- The sidecar looks for your words in the question, the answer and the error. It does not search the sources, the tool
  calls or the history.
- A word also matches inside a longer word, so `refund` finds "Refunds". Chinese and Japanese need no spaces. Letter
  case does not matter, but accents do.
- Put a phrase in double quotes. In a shell, write `'"next business day"'`.
- The text is masked, so you cannot find an email address. Search for `[EMAIL` to find the answers that had one.
- A rare word of up to four letters, or a single Chinese character, can take a pass over all answers. So can any word
  while the word index is catching up, after an upgrade or very heavy traffic. Add a period or a slice to make it quick.
- A list of cases also searches each case's id, the reason why it was queued, and its notes in the golden set. It finds
  a case even after its answer has expired.
- A service, slice or id that does not exist is no error. It finds nothing.
"""

import math
import re
from typing import Literal

from sidecar.model.interaction import SIGNALS, Interaction, Record, Stored
from sidecar.model.review import Case, CaseFilter, Evidence
from sidecar.model.scope import TrafficScope
from sidecar.model.text import clean
from sidecar.model.verdict import Verdict

MAX_SEARCH = 200  # characters
MAX_LIMIT = 1000  # answers on a page of the API
MAX_SELECTED = 500  # that go to review or to the golden set at a time
MAX_EXPORTED = 10_000
_TERM = re.compile(r'["“”]([^"“”]+)["“”]|([^\s"“”]+)')


def searchable(text: str) -> str:
    """Models and phones write the curly apostrophe, and keyboards the straight one."""
    return text.casefold().replace("’", "'")


def search_terms(text: str) -> tuple[str, ...]:
    """Words, and phrases in quotes. Each is looked for anywhere in a text, so Chinese needs no spaces."""
    return tuple(phrase or word for phrase, word in _TERM.findall(searchable(clean(text))))


class AnswerText(Record, frozen=True):
    """The fields of an Interaction in which words are looked for. They are much quicker to read than all of it."""

    trace_id: str
    input: str | None = None
    output: str | None = None
    error: str | None = None


def words_of(seen: Interaction | AnswerText) -> str:
    return searchable(f"{seen.input or ''}\0{seen.output or ''}\0{seen.error or ''}")


class Bounds(Record, frozen=True):
    """Both ends are included."""

    name: str | None  # of a signal or a criterion; None for an answer's lowest score
    low: float = -math.inf
    high: float = math.inf

    def admit(self, value: float | None) -> bool:
        return value is not None and self.low <= value <= self.high


class AnswerFilter(Record, frozen=True):
    """All of it must hold. None or empty is any."""

    scope: TrafficScope = TrafficScope()
    terms: tuple[str, ...] = ()
    check: str | None = None  # it failed
    flagged: bool | None = None
    verdict: Literal["pass", "fail", "none"] | None = None
    score: Bounds | None = None
    signal: Bounds | None = None
    liked: bool | None = None  # by the user's feedback
    users: tuple[str, ...] = ()  # the forms in which one id may be stored
    conversations: tuple[str, ...] = ()  # likewise
    cases: CaseFilter | None = None  # only review cases, which outlive retention. It takes over the words

    def admits_words(self, seen: Interaction | AnswerText) -> bool:
        """This may run on a million answers."""
        text = words_of(seen) if self.terms else ""
        for term in self.terms:  # noqa: SIM110 - `all` would take a third longer
            if term not in text and term != seen.trace_id:
                return False
        return True

    def admits_answer(self, stored: Stored) -> bool:
        """By what was stored with it."""
        scope, checked = self.scope, stored.checked
        seen = checked.interaction
        return (
            self.admits_words(seen)
            and scope.service in (None, seen.service)
            and (scope.since is None or stored.received_at >= scope.since)
            and (scope.until is None or stored.received_at < scope.until)
            and all(seen.slices.get(name, "") == value for name, value in scope.slices.items())
            and (self.check is None or any(failure.check == self.check for failure in checked.failures))
            and self.flagged in (None, checked.flagged)
            and (self.signal is None or self.signal.admit(signals_of(stored)[self.signal.name or ""]))
            and (not self.users or seen.user_id in self.users)
            and (not self.conversations or seen.conversation_id in self.conversations)
        )

    def admits_opinions(self, verdict: Verdict | None, liked: bool | None) -> bool:
        """By what the judge and the user said of it later."""
        if self.score:
            scores = {name: score.value for name, score in verdict.scores.items()} if verdict else {}
            value = scores.get(self.score.name) if self.score.name else min(scores.values(), default=None)
            if not self.score.admit(value):
                return False
        return self.verdict in (None, verdict_word(verdict)) and self.liked in (None, liked)


def signals_of(stored: Stored) -> dict[str, float | None]:
    return dict(zip(SIGNALS, stored.checked.signals, strict=True))


def verdict_word(verdict: Verdict | None) -> str:
    return "none" if verdict is None else "fail" if verdict.failed else "pass"


class FoundAnswer(Record, frozen=True):
    evidence: Evidence
    liked: bool | None
    case: Case | None  # also one that no list may show


class SearchResult(Record, frozen=True):
    answers: tuple[FoundAnswer, ...]
    start: int  # the cursor that gives this page again, whatever arrives meanwhile
    next: int | None  # None at the end. A page that ran out of time has a cursor too, and may be empty
    searched: float  # the share of all answers that lies before `next`
    total: int | None  # of the matches, where that is known without a scan


class SelectionResult(Record, frozen=True):
    """What became of the answers that were sent to review or to the golden set."""

    added: int = 0
    already: int = 0  # they are there, or have been reviewed
    in_review: int = 0  # somebody has been given them
    gone: int = 0  # pruned or erased
    dropped: int = 0  # cases that a full queue let go, the least urgent first
