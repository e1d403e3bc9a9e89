"""What a model call shows of its job: whether it talks to the user, or works for the app on the side.

All of this is read from content, so it counts only where the settings and the spans leave the answer open.
"""

import re
import sys
from typing import Any

from sidecar.model.memo import Memo
from sidecar.read.dialects.functions import ANSWER_KEYS, texts_in
from sidecar.read.dialects.words import model_size
from sidecar.read.steps import Call, Step
from sidecar.read.values import occurs, structure

_OPENING = 48  # prompts that begin alike come from one template, whatever was pasted in further down
_QUOTE = 80  # this much of a text is enough to tell that it was quoted
_MAX_REMARKS = 16
_JOB = re.compile(
    r"\b(?:(?:give|write|generate|create|make|suggest|produce|propose)s?\b[^.\n]{0,40}\b(?:title|subject line|tags)"
    r"|(?:suggest|propose|generate|write|list|predict)s?\b[^.\n]{0,40}"
    r"\b(?:questions|follow-?ups|to ask|ask next|quick replies)"
    r"|(?:make|write|generate|rewrite|rephrase|reformulate|condense|turn|expand)s?\b[^.\n]{0,60}"
    r"\b(?:search quer|standalone question)|(?:rewrite|rephrase|reformulate)s? the (?:user's )?(?:question|query)"
    r"|(?:summari[sz]e|summary of|name|title)s? (?:the|this) (?:\w+ )?(?:conversation|chat|exchange|dialog)"
    r"|(?:extract|update)s?\b[^.\n]{0,40}\b(?:memor(?:y|ies)|preferences|about the (?:user|customer))"
    r"|(?:review|check|grade|rate|score|evaluate|judge|critique|verify|moderate)s? (?:the|this|whether|if)\b"
    r"[^.\n]{0,30}\b(?:reply|answer|response|draft|message|input|output)"
    r"|(?:pick|choose|select|decide)s?\b[^.\n]{0,20}\bnext (?:worker|agent|speaker|role)"
    r"|classif(?:y|ies|ier)|guardrail|critic\b|(?:give|provide)s? (?:\w+ )?feedback\b"
    r"|titel\b|titre\b|t[ií]tulo\b|titolo\b|заголов)|标题|タイトル|제목"
)
# Instructions that name a side job and also this are those of an assistant or an editor.
_ANSWERS = re.compile(
    r"you are [^.\n]{0,40}\b(?:assistant|support)\b(?! (?:that|who|which))"
    r"|\banswer (?:the|their) (?:user|customer|quest)"
    r"|\b(?:write|produce|give|return|output|compose) (?:the|a|an) (?:final|corrected|improved|revised)"
)
_JOB_NAME = re.compile(
    r"(?<![a-z])(?:title|titler|guard|guardrails?|moderation|critic|grader|evaluator|scorer|classif(?:y|ier)"
    r"|suggest(?:er|ions?)|follow.?ups?)(?![a-z])"
)
# A reviewer may rewrite a draft, or only remark on it.
_REVIEW = re.compile(
    r"(?<![a-z])(?:review(?:er)?|checker|fact.?check|verif(?:y|ier)|validator|judge|auditor|critique|point out)"
    r"(?![a-z])"
)
_WRITER = re.compile(r"(?:writer|editor|responder|synthesi[sz]er|answer)(?: agent)?$")
_SENTENCES = re.compile(r"\s*(?:[^.\n]*[.\n]?){2}")
_SENTENCE_END = re.compile(r"[.!?:\u3002\uff01\uff1f\u0964\u061f](?:\W|$)|[\u3002\uff01\uff1f]")
_VERDICT = re.compile(
    r"\W*(?:(?:APPROVED?|REJECT(?:ED)?|PASS|FAIL|(?:UN)?SAFE|TERMINATE|FINISH|LGTM)\b"
    r"|(?i:approved?|(?:un)?safe|pass|fail|ok|true|false)\W*$)"
)
_VERDICT_KEY = re.compile(
    r"(?i)safe|flag|score|verdict|grade|rating|next|route|intent|approv|pass|allow|block|violat|title|^is_?[a-z]|label"
)
_SPEAKER = re.compile(r"\b(assistant|ai|bot)\W{1,16}(content\W{1,8})?$", re.IGNORECASE)


def role(call: Call) -> str:
    return (call.system or "")[:_OPENING]


def is_from_one_template(one: str, other: str) -> bool:
    return one[:_OPENING] == other[:_OPENING]


def states_a_side_job(instructions: str | None) -> bool:
    """Whether they open by asking for a title, a category, a verdict, a search query, a summary or suggestions."""
    return _side_jobs.of(instructions[:240]) if instructions else False


def _is_a_side_job(instructions: str) -> bool:
    if not (opening := _SENTENCES.match(instructions.lower())):
        return False
    return _JOB.search(opening[0]) is not None and _ANSWERS.search(opening[0]) is None


_side_jobs = Memo(_is_a_side_job, lambda _: 0, megabytes=1)
_names = Memo(lambda name: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower(), sys.getsizeof, megabytes=1)
_job_names = Memo(lambda name: _JOB_NAME.search(_names.of(name)) is not None, lambda _: 0, megabytes=1)


def names_a_side_job(step: Step) -> bool:
    return _job_names.of(step.agent or step.span.name[:100])


def may_only_remark(step: Step, call: Call) -> bool:
    """Whether its agent's name or its instructions make it a reviewer, with no order to write the final text."""
    opening = (call.system or "")[:_QUOTE].lower()
    is_a_reviewer = any(map(_REVIEW.search, (opening, *(_name(one) for one in step.wrappers[-1:] if one.agent))))
    return is_a_reviewer and not _ANSWERS.search((call.system or "")[:240].lower())


def is_told_to_answer(step: Step, call: Call) -> bool:
    names = (_name(one).replace("_", " ") for one in step.wrappers[-1:])
    return any(map(_WRITER.match, names)) or _ANSWERS.search((call.system or "")[:240].lower()) is not None


def is_smaller(call: Call, other: Call) -> bool:
    """Apps give side jobs to cheaper models, though a cheap one may also reword an answer."""
    return bool(call.any_model and other.any_model and model_size(call.any_model) < model_size(other.any_model))


def checks(call: Call, earlier: Call) -> bool:
    """Whether a smaller model was shown the earlier text, with a question about it for its instructions."""
    is_asked = (call.system or "").rstrip().endswith(("?", "\uff1f", "\u061f"))
    return is_asked and is_smaller(call, earlier) and was_given(call, earlier.answer)


def may_reword(call: Call, earlier: Call) -> bool:
    """Whether it was given the earlier text and nothing else, and wrote no more lines than that had."""
    text = (earlier.answer or "").strip()
    return (call.prompt or "").strip() == text and (call.answer or "").strip().count("\n") <= text.count("\n")


def _name(step: Step) -> str:
    return _names.of(step.agent or step.span.name[:100])


def form(call: Call) -> str:
    """One of prose, label, questions and data. A call that failed, or is still at work, is taken to write prose."""
    call.form = call.form or _form(call)
    return call.form


def is_a_verdict(call: Call) -> bool:
    text = call.answer or ""
    return form(call) == "label" and (_VERDICT.match(text) is not None or "{" in text or call.open)


def _form(call: Call) -> str:
    if call.open:
        return _form_of_data(structure(call.requests[0].arguments)) if call.forced and call.requests else "prose"
    if not (text := (call.answer or "").strip()):
        return "prose"
    if type(data := structure(text.removeprefix("```json").strip("`\n"))) in (dict, list):
        return _form_of_data(data)
    if _are_questions([line for line in text[:2000].splitlines() if line.strip() and not line.endswith(":")]):
        return "questions"
    is_short = text.count(" ") < 10 and len(text.encode()) < 80
    return "label" if _VERDICT.match(text) or (is_short and not _SENTENCE_END.search(text)) else "prose"


def _form_of_data(data: Any) -> str:
    if type(data) is not dict:
        return "questions" if type(data) is list and _are_questions(data) else "data"
    if any(type(data.get(key)) is str and " " in data[key] for key in ANSWER_KEYS):
        return "prose"
    if any(type(value) is list and _are_questions(value) for value in data.values()):
        return "questions"
    has_words = any(type(value) not in (bool, int, float) and " " in str(value) for value in data.values())
    return "data" if has_words and not any(map(_VERDICT_KEY.search, data)) else "label"


def _are_questions(items: list[Any]) -> bool:
    return len(items) > 1 and all(type(item) is str and item.rstrip(' "*').endswith(("?", "\uff1f")) for item in items)


def _quote(text: str | None) -> str:
    """Its first line, if that says enough: line breaks and quotes are often escaped on the way."""
    opening = (text or "").strip()[:_QUOTE]
    line = opening.partition("\n")[0].partition('"')[0].partition("'")[0]
    return line if len(line) >= _QUOTE // 3 else opening


def holds(whole: str, text: str | None) -> bool:
    return bool(quote := _quote(text)) and occurs(quote, whole)


def was_given(call: Call, text: str | None) -> bool:
    if not (quote := _quote(text)):
        return False
    read = (text for said in call.inputs for text in (said.text, *(result.text for result in said.results)))
    return occurs(quote, call.system or "") or any(text and occurs(quote, text) for text in read)


def was_shown_a_transcript(call: Call, answer: str | None) -> bool:
    """Whether it was given the answer within one message, as what the assistant said."""
    quote = _quote(answer)
    for text in (call.system, call.prompt):
        if quote and text and (at := text.find(quote)) >= 0:
            return _SPEAKER.search(text, max(at - 48, 0), at) is not None
    return False


def follows(call: Call, earlier: Call) -> bool:
    """Whether its user message comes straight after the earlier call's answer."""
    if call.asked_at < 1 or earlier.open or earlier.asked_at == call.asked_at:
        return False
    said = call.inputs[call.asked_at - 1]
    return said.role == "assistant" and bool(said.text) and (said.text or "").strip() == (earlier.answer or "").strip()


def is_relayed(call: Call, earlier: Call) -> bool:
    """Whether its user message is no person's, but ends with what the earlier call wrote."""
    written = (earlier.answer or "").strip()
    return " " in written and (call.prompt or "").rstrip().endswith(written)


def passes_on_remarks(call: Call, earlier: Call) -> bool:
    """Whether its user message quotes what the earlier call wrote, as when a draft is sent back with a review."""
    if is_a_question(earlier):
        return False
    remarks = [text for text in texts_in(earlier.answer)[:_MAX_REMARKS] if len(text) >= _QUOTE // 5]
    return any(holds(call.prompt or "", text) and not was_given(earlier, text) for text in remarks)


def has_results(call: Call, earlier: Call) -> bool:
    asked = {request.id for request in earlier.requests}
    return any(result.id in asked for said in call.inputs for result in said.results)


def is_a_question(call: Call) -> bool:
    text = (call.answer or "").strip()
    return text.endswith(("?", "\uff1f")) and not _SENTENCE_END.search(text[:-1])


def may_lead_on(call: Call) -> bool:
    """Whether it reads like a first step, such as a rewritten question, with the answer still to come."""
    return is_a_question(call) or form(call) != "prose" or states_a_side_job(call.system or call.prompt)
