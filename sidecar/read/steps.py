"""What a dialect makes of a span."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from sidecar.model.interaction import Message
from sidecar.model.spans import Attributes, Event, Span
from sidecar.read.dialects.words import finish_reason
from sidecar.read.values import as_text, storable, structure


class StepKind(Enum):
    MODEL = auto()
    TOOL = auto()
    RETRIEVAL = auto()
    RUN = auto()  # one run of an agent, which serves one user turn
    CHAIN = auto()  # any other function whose input and output are recorded
    GUARD = auto()  # a guardrail or an evaluator
    ASIDE = auto()  # other work of a model that gives no answer, such as an embedding
    OTHER = auto()

    __hash__ = object.__hash__  # an enum's own is written in Python


# Looking up a member of an enum is slow in Python 3.11.
MODEL, TOOL, RETRIEVAL, RUN, CHAIN, GUARD, ASIDE, OTHER = StepKind
_MAX_WAITING = 256  # tool calls of one message


class ToolRequest(Struct, gc=False):
    """A model's request for a tool."""

    id: str | None
    name: str
    arguments: Any
    hosted: bool = False  # the provider runs it, within the same call


class ToolResult(Struct, gc=False):
    id: str | None
    text: str | None
    error: bool = False


class ChatMessage(Struct, gc=False):
    role: str
    text: str | None = None
    requests: list[ToolRequest] = []
    results: list[ToolResult] = []
    more: list[str] = []
    finish_reason: str | None = None
    hidden: bool = False  # it had a placeholder for its text
    media: bool = False  # it held an image, a sound or a file


def history_of(said: Iterable[ChatMessage], with_calls: bool = False) -> Iterator[Message]:
    """What the user, the model and the tools said, without instructions and reasoning."""
    waiting: list[ToolRequest] = []
    for each in said:
        if waiting and not each.results and not each.requests:
            yield from (_tool_message(request, "") for request in waiting)  # their results were not recorded
            waiting = []
        if each.text and each.role not in ("system", "reasoning", "tool"):
            yield Message(each.role, each.text)
        if with_calls:
            waiting += each.requests[: _MAX_WAITING - len(waiting)]
        for result in each.results:
            at = next((at for at, one in enumerate(waiting) if one.id == result.id or not (one.id and result.id)), None)
            if at is not None:
                yield _tool_message(waiting.pop(at), result.text or "")
            elif result.text:
                yield Message("tool", result.text)
    yield from (_tool_message(request, "") for request in waiting)


def _tool_message(request: ToolRequest, result: str) -> Message:
    return Message("tool", result, request.name, storable(structure(request.arguments)))


class Call(Struct, gc=False):
    """One call of a model. Dialects fill the first group of fields, and `settle` derives the rest."""

    inputs: list[ChatMessage] = []
    outputs: list[ChatMessage] = []
    system: str | None = None
    model: str | None = None
    request_model: str | None = None
    response_id: str | None = None
    finish: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    tools: Any = None  # unparsed, as only the answering call's are read
    response_format: Any = None
    forced: bool = False  # the request named the tool that the model must call
    ran_tools: bool = False  # the SDK ran the tools that the reply asks for, and went on to the answer
    variables: Any = None  # of the prompt template
    input_cut: bool = False
    output_cut: bool = False
    is_inferred: bool = False  # from a span of no known dialect

    asked_at: int = -1  # the place in `inputs` of the last user message
    prompt: str | None = None  # its text
    answer: str | None = None
    requests: list[ToolRequest] = []
    form: str = ""  # of its reply, once that has been looked at

    def settle(self, dropped: bool) -> None:
        systems = [self.system] if self.system else []
        for at, said in enumerate(self.inputs):
            if said.role == "user":
                self.asked_at, self.prompt = at, said.text or None
            elif said.role == "system" and said.text and said.text != self.system:
                systems.append(said.text)
        self.system = "\n".join(systems) if systems else None

        finish, blank, replied, is_whole = self.finish, True, False, False
        for said in self.outputs:
            finish = finish or said.finish_reason
            # Further choices (n > 1) are alternatives. Without a reason of their own they are pieces of one reply.
            if said.role != "assistant" or (is_whole and said.text is not None):
                continue
            if not replied:
                replied, is_whole = True, bool(said.finish_reason and said.text)
            self.requests += said.requests
            blank = blank and not (said.hidden or said.media)
            if said.text is not None:
                self.answer = said.text or self.answer or ""
        if self.ran_tools and self.answer:
            self.requests = []
        self.finish = finish_reason(finish)
        if not self.answer and (self.output_cut or not blank):
            self.answer = None
        elif self.answer is None and self.prompt is not None and not dropped and self._ended_blank(replied):
            self.answer = ""

    def deliver(self) -> None:
        """Take the arguments of its one request for a tool as its reply."""
        self.answer, self.requests, self.finish = as_text(self.requests[0].arguments), [], "stop"
        self.response_format = self.response_format or "json"

    def shorten(self, keep: int) -> None:
        """Let go of all but the last messages, once `settle` has taken what it needs from them."""
        if (extra := len(self.inputs) - keep) > 0:
            self.inputs, self.asked_at, self.input_cut = self.inputs[extra:], max(self.asked_at - extra, -1), True
        self.outputs = self.outputs[:keep]

    def _ended_blank(self, replied: bool) -> bool:
        """Libraries leave out an empty text, and so do those that were told to hide it. The token count tells."""
        if not replied and self.finish is None:
            return False
        if self.finish in ("length", "content_filter") or self.output_tokens is None:
            return bool(self.outputs)
        return self.output_tokens <= 4 or any(said.role == "reasoning" for said in self.outputs)

    @property
    def open(self) -> bool:
        """Whether the model asked the app for a tool, so that any text is not yet the answer."""
        if self.requests:
            return self.finish != "length" and not all(request.hosted for request in self.requests)
        return self.finish == "tool_calls"

    @property
    def any_model(self) -> str | None:
        return self.request_model or self.model

    @property
    def has_content(self) -> bool:
        return self.prompt is not None or self.answer is not None or bool(self.requests)

    def fill_from(self, other: "Call") -> None:
        """Take what is missing from another record of the same call."""
        if self.prompt is None and (other.prompt is not None or not self.inputs):
            self.inputs, self.asked_at, self.prompt = other.inputs, other.asked_at, other.prompt
            self.input_cut = other.input_cut or (self.input_cut and other.prompt is None)
        if not self.answer and other.answer is not None:
            self.answer = other.answer
        self.requests = self.requests or other.requests
        self.output_cut = self.output_cut or other.output_cut
        self.forced = self.forced or other.forced
        for name in _SHARED:
            if getattr(self, name) is None:
                setattr(self, name, getattr(other, name))


_SHARED = (
    *("system", "model", "request_model", "response_id", "finish", "input_tokens", "output_tokens"),
    *("tools", "response_format", "variables"),
)


class Step(Struct, eq=False):
    """A span as its dialect reads it, and its place in the trace. Steps never point downward."""

    span: Span
    attributes: Attributes
    events: tuple[Event, ...]
    start: int
    end: int
    error: str | None

    kind: StepKind = OTHER
    call: Call | None = None
    name: str | None = None  # of a tool or a component
    agent: str | None = None  # the name of the agent that it is a run of
    call_id: str | None = None
    # Unparsed, as most are never read: a function's arguments and result, a retrieval's query and documents.
    input: Any = None
    output: Any = None
    questions: tuple[list[str], list[str]] | None = None  # those in `input`, once parsed
    returned: tuple[str | None, bool] | None = None  # the text in `output`, likewise

    parent: "Step | None" = None
    top_id: str = ""  # the root, or the first ancestor that has not come
    request: "Step | None" = None  # the outermost span at or above it that serves a request
    wrappers: "tuple[Step, ...]" = ()  # the runs and chains above it, outermost first
    within: "Step | None" = None  # the nearest model call above it, with no tool between
    nested: bool = False  # it is part of a tool, a retrieval, a guard or an aside
    guards: bool = False  # it is part of a guard, or a call of a model that only moderates
    copies: "tuple[Step, ...]" = ()  # other records of the same call
    is_copy: bool = False
    hands_off: bool = False  # a tool that passes the user to another agent
