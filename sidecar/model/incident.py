"""An incident is what a person is told: the alarms of one event, with one explanation."""

from typing import Literal

from sidecar.model.alarm import Alarm
from sidecar.model.interaction import Record
from sidecar.model.slices import SliceFigure

IncidentKind = Literal["retrieval", "questions", "answers", "tools", "usage", "judge", "unknown"]

# For each kind: what happened, why we think so, and what to do first. The reason must fit an ended incident too.
KINDS: dict[str, tuple[str, str, str]] = {
    "retrieval": (
        "Retrieval got worse",
        "The sources were missing, or did not match the questions.",
        "Check the index, the embedding model and the retriever's filters.",
    ),
    "questions": (
        "People ask something new",
        "The new questions got bad answers, and the old ones were answered as well as before.",
        "Add documents or instructions for the new subject. A rollback will not help.",
    ),
    "answers": (
        "Answers got worse",
        "The same kinds of question, with the same kinds of source, were answered better before.",
        "Read a few examples, and look for a change in the prompt, the model or the release.",
    ),
    "tools": (
        "Tools fail or loop",
        "More tool calls failed, or were repeated many times in one request.",
        "Read the tool calls of an example, then check that tool and the agent's limit on steps.",
    ),
    "usage": (
        "Requests cost more",
        "Latency, tokens or tool calls rose, and no fall in quality was found.",
        "Look for a longer prompt, more sources or a slower model. If it is intended, accept it.",
    ),
    "judge": (
        "The judge changed",
        "It scored the same frozen cases differently, so the app may be as good as before.",
        "Pin the judge model to a dated version and run `sidecar calibrate`.",
    ),
    "unknown": (
        "Quality changed",
        "The cause is not known yet.",
        "Read the examples. The explanation is revised as more answers come.",
    ),
}
ENDINGS = {
    "recovery": "The figures are back at their baselines.",
    "reset": "The new level was accepted.",
    "new_judge": "A new judge took over, and its scores start new baselines.",
    "silence": "No more traffic came.",
}
POOR_SCORE = 3
# A release often brings a new prompt or model with it, and is what gets rolled back, so it comes first.
DEPLOYED = ("release", "prompt_version", "model")


class FigureChange(Record, frozen=True):
    """A figure in the incident's slice, or in the whole service if it names none."""

    kind: Literal["score", "flagged", "complaints", "check", "signal"]
    name: str
    before: float | None
    since: float
    rest: float | None  # the other traffic in the same period
    count: int  # the answers or verdicts behind `since`


class Incident(Record, frozen=True):
    """It holds no user text, so it may leave through a webhook."""

    id: int  # that of its first alarm
    service: str
    began_at: float
    raised_at: float
    summary: str = ""
    kind: IncidentKind = "unknown"
    slice: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    severity: Literal["critical", "warning"] = "warning"
    share: float | None = None  # of the traffic since it began: the slice's, or that of the new questions
    arrived: dict[str, str] = {}  # noqa: RUF012 - a release, prompt or model that came with it, and is not blamed
    prompt_changed: bool = False  # the system prompt of the failing answers is not that of before
    figures: tuple[FigureChange, ...] = ()  # those that alarmed, the most telling first
    checks: tuple[FigureChange, ...] = ()  # those that fail most often
    alarms: tuple[Alarm, ...] = ()  # oldest first
    revision: int = 0  # how often people were told of a new kind or slice
    told_at: float | None = None  # when people first heard of it
    explained_at: float = 0.0
    ended_at: float | None = None
    ended_by: str | None = None  # as for its last alarm
    eased: bool = False  # the latest answers look healthy, so the figures stay as they were

    @property
    def where(self) -> str:
        return slice_words(self.slice)

    @property
    def title(self) -> str:
        return f"{KINDS[self.kind][0]} in {self.service}" + (f", for {self.where}" if self.slice else "")

    @property
    def details(self) -> str:
        """The summary without its first sentence, which is the title."""
        return self.summary.removeprefix(f"{self.title}. ")

    @property
    def main_alarm(self) -> Alarm:
        """It gives the size of an incident that has no figures by slice."""
        return next((alarm for alarm in self.alarms if alarm.signal == "judge"), self.alarms[0])

    @property
    def why(self) -> str:
        return KINDS[self.kind][1] + " The system prompt has changed." * self.prompt_changed

    @property
    def advice(self) -> str:
        if self.eased:
            return "The latest answers look healthy again. The incident ends by itself once that is sure."
        deployed = {name: value for name, value in self.slice.items() if name in DEPLOYED}
        if deployed and self.kind == "answers":
            return f"Read a few examples. If they are bad, take the affected traffic off {slice_words(deployed)}."
        return KINDS[self.kind][2]

    @property
    def poor_answers(self) -> dict[str, str] | None:
        """The filter of `/answers` that finds them. None if the incident is about the evaluation."""
        lead = next(filter(None, map(figure_of, self.alarms)), None)
        lead = SliceFigure(self.figures[0].kind, self.figures[0].name) if self.figures else lead
        if lead is None or self.kind == "judge":
            return None
        if lead.kind == "signal":
            moved = self.figures[0] if self.figures else None
            edge = {"min_signal" if lead.worse > 0 else "max_signal": f"{moved.since:.4g}"} if moved else {}
            return {"signal": lead.name, **edge}
        return {
            "score": {"criterion": lead.name, "max_score": str(POOR_SCORE)},
            "check": {"check": lead.name},
            "flagged": {"flagged": "1"},
            "complaints": {"feedback": "negative"},
        }[lead.kind]


class Quote(Record, frozen=True):
    """Users' words from one answer, kept for an incident's page. Each is erased with its trace.

    `before` and `since` answers with the same `group` have like questions. A `prompt` has only the changed lines.
    """

    role: Literal["asked", "before", "since", "reason", "prompt_before", "prompt_since"]
    trace_id: str
    conversation_id: str | None
    received_at: float
    text: str  # the question, the judge's reason, or lines of the system prompt
    group: int = 0
    answer: str = ""
    source: str | None = None  # the start of what was retrieved
    findings: tuple[str, ...] = ()  # its failed checks, and the incident's figure
    tools: dict[str, int] = {}  # noqa: RUF012 - how often each was called
    terms: dict[str, int] = {}  # noqa: RUF012 - those of the incident's terms that the question has, with their ranks
    count: int = 0  # how many failing answers had a reason like this one
    user_id: str | None = None


def terms_of(quotes: list[Quote]) -> list[str]:
    """A term needs two questions, so it never shows what one person wrote after the others were erased."""
    found = [(rank, term) for quote in quotes for term, rank in quote.terms.items()]
    return [term for rank, term in sorted(set(found)) if found.count((rank, term)) > 1]


def slice_words(slices: dict[str, str]) -> str:
    return " with ".join(f"{name.replace('_', ' ')} {value}" for name, value in slices.items())


def figure_of(alarm: Alarm) -> SliceFigure | None:
    """None for an alarm about the evaluation, which has no figure by slice."""
    if alarm.signal == "feedback":
        return SliceFigure("complaints", "complaints")
    return None if alarm.signal == "miss_rate" or alarm.signal == "judge" else SliceFigure(alarm.signal, alarm.name)
