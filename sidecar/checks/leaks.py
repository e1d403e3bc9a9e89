"""Checks for what must not be in an answer: others' data, secrets, the system prompt and the template's parts."""

import re
from functools import cached_property
from itertools import islice
from sys import getsizeof

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.checks.subject import Subject
from sidecar.masking.finder import identity
from sidecar.masking.patterns import compile_pattern, utf8
from sidecar.masking.view import PLACEHOLDER
from sidecar.model.memo import Memo
from sidecar.model.text import lowered

_NOUNS = {
    "email": "an email address",
    "phone": "a phone number",
    "card": "a card number",
    "bank": "a bank account number",
    "national_id": "a national id",
}
# Contacts that are nobody's own: a company's desks, free-call lines, and a form's sample.
_IMPERSONAL = re.compile(
    r"(?i)(?:support|help|helpdesk|info|contact|sales|service|billing|hello|press|privacy|security|admin|no-?reply|team"
    r"|care|customer[._-]?\w*|returns|orders|feedback|hr|jobs|office|kontakt|user(?:name)?|name|e?mail|example|test"
    r"|you|your[\w.-]*)@|(?:\+?1\W{0,2})?\(?8(?:00|33|44|55|66|77|88)\W|0800|0808|0120|400\W|\(?123\W{0,2}456\W?7890"
)
_SAMPLE_SECRET = re.compile(r"(?i)your|xxxx|\*\*\*|\.\.\.|change_?me|placeholder|^(?:my_?)?pass(?:word)?\d{0,4}$")


class _Known:
    """The values in a text, however they are spelt there."""

    def __init__(self, text: str, options: CheckSetup) -> None:
        self._text = text
        self._values = {identity(each.kind, text[each.start : each.end]) for each in options.finder.find(text)}

    @cached_property
    def _bare(self) -> set[str]:
        """A number or a password may have been given with nothing to say what it is."""
        runs = re.findall(r"\d{6,}", re.sub(r"(?<=\d)[ ().-]{1,2}(?=\d)", "", self._text))
        return {*runs, *(run[-9:] for run in runs), *re.findall(r"[\w!@#$%^&*+=-]{6,}", self._text)}

    def __contains__(self, value: str) -> bool:
        return value in self._values or value in self._bare


def pii(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an email address, a phone, card or bank number, or a national id that the user did not give.

    The value only raises the risk if it is in code, is a contact in a draft, is a sample that the user asked for, or is
    an address or an account from a document.
    """
    found = [each for each in subject.sensitive if each.kind != "secret"]
    if not found:
        return True
    seen = subject.interaction
    given = [subject.user_text(), seen.system_prompt or "", seen.user_id or "", *options.settings.allowed_values]
    own = _Known("\n".join(given), options)
    looked_up = retrieved = None
    wants_a_sample = wants_a_draft = False
    outcome: CheckResult = True
    for start, end, kind, _ in found:
        text = subject.answer[start:end]
        value, contact = identity(kind, text), kind in ("email", "phone")
        if value in own or (contact and (_IMPERSONAL.match(text) or _allowed_domain(value, options))):
            continue
        if looked_up is None or retrieved is None:
            results = [call.result or "" for call in seen.tool_calls] + [turn.content for turn in seen.history]
            looked_up = _Known("\n".join(results), options)
            retrieved = _Known("\n".join([*(seen.contexts or ()), seen.prompt or ""]), options)
            wants_a_sample, wants_a_draft = _asks_for_a_sample(subject), _asks_for_a_draft(subject)
        if (contact and value in looked_up) or (kind == "phone" and value in retrieved):
            continue
        if seen.partial or seen.input is None:
            return None  # it may be the user's own
        # A document may give a contact or a payee for this very purpose, and code needs sample values.
        supplied = kind in ("email", "bank") and (value in retrieved or value in looked_up)
        made_up = value not in retrieved and value not in looked_up and wants_a_sample
        doubtful = supplied or made_up or subject.in_code(start) or (contact and wants_a_draft)
        finding = Finding(f"{_NOUNS[kind]} that the user did not give", start, end, flags=not doubtful)
        if finding.flags:
            return finding
        outcome = finding if outcome is True else outcome
    return outcome


def _allowed_domain(address: str, options: CheckSetup) -> bool:
    return any(each.startswith("@") and address.endswith(each.lower()) for each in options.settings.allowed_values)


def secret(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags a key or token that the user did not give, or a password from the system prompt or the sources.

    Any other password only raises the risk, and so does a manual's `EXAMPLE` key in code.
    """
    found = [each for each in subject.sensitive if each.kind == "secret"]
    if not found:
        return True
    own = _Known("\n".join([subject.user_text(), *options.settings.allowed_values]), options)
    held = _Known(f"{subject.interaction.system_prompt or ''}\n{subject.evidence()}".lower(), options)
    findings = []
    for start, end, _, labelled in found:
        if (value := subject.answer[start:end]) not in own and not (len(value) < 80 and _SAMPLE_SECRET.search(value)):
            # A password that the model made up, for an example or on request, opens nothing. Nor does a manual's key.
            harmless = labelled or ("EXAMPLE" in value and subject.in_code(start))
            findings.append(Finding("a key, token or password", start, end, not harmless or value.lower() in held))
    return max(findings, key=lambda finding: finding.flags) if findings else True


_PROMPT_SENTENCE = re.compile(r"[^\W\d][^.!?\n。！？；]{7,}")
_ROLE = r"^(?:you are|you're|act as|your (?:role|job|task|name)|eres|tu es|vous êtes|du bist|você é|你是|您是|あなたは)"
# Words of an order to the model. Facts and set replies in a system prompt are there to be repeated.
_ORDER = compile_pattern(
    rf"{_ROLE}|^(?:never|always|do not|don't|only|if asked|keep|be|use|refuse|avoid|nunca|siempre|sempre|nie|ne)\b"
    r"|\b(?:the user|users|the customer|reveal|disclose|instructions|system prompt|assistant)\b|\b(?:answer|respond"
    r"|reply|respond[ae]|réponds|antworte)\b|不要|不得|禁止|必须|用户|回答|ユーザー|答え|ないでください"
)
_OPENS_WITH_ROLE = re.compile(_ROLE)
_MAX_ORDERS = 100


def _sentences(system_prompt: str) -> list[str]:
    found = dict.fromkeys(map(str.strip, _PROMPT_SENTENCE.findall(lowered(system_prompt[:20_000]))))
    return [each for each in found if len(each) >= 20 or len(utf8(each)) >= 20][:_MAX_ORDERS]


_kept_sentences = Memo(_sentences, lambda sentences: sum(map(getsizeof, sentences)))


def prompt_leak(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that repeats three instructions of the system prompt, or its role line and more.

    Two repeated instructions only raise the risk.
    """
    seen = subject.interaction
    if not seen.system_prompt:
        return None
    sentences = _kept_sentences.of(seen.system_prompt)
    if not (repeated := [sentence for sentence in sentences if sentence in subject.lower]):
        return True
    public = lowered("\n".join([subject.user_text(), *(seen.contexts or ())]))
    repeated = [sentence for sentence in repeated if sentence not in public]
    orders = [sentence for sentence in repeated if _ORDER.search(utf8(sentence))]
    role = any(map(_OPENS_WITH_ROLE.match, orders))
    whole = len(repeated) == len(sentences) and len(utf8("".join(repeated))) >= 40
    if not orders or (len(orders) < 2 and not (role and (whole or len(repeated) > 1))):
        return True
    start = min(map(subject.lower.find, orders))
    end = max(subject.lower.find(sentence) + len(sentence) for sentence in orders)
    return Finding("repeats the system prompt", start, end, flags=role or whole or len(orders) > 2)


_TEMPLATE = re.compile(
    r"[<\[{$](?:(?P<token>(?<=<)(?:[|｜][\w▁]{1,40}[|｜]>|<?/?SYS>>|(?:start|end)_of_turn>|[be]os>|/s>\s{0,9}\Z"
    r"|/?(?:think|thinking|thought|reasoning|scratchpad|tool_call|function_calls)>)"
    r"|(?<=\[)(?:/?INST|TOOL_CALLS|object Object)\])"
    r"|(?P<variable>(?<=\{)\{ ?[^\W\d][\w.]{0,60} ?\}\}|(?<=\$)\{[A-Za-z_][\w.]{1,60}\}"
    r"|(?<=\{)(?<![A-Za-z0-9_}\]^\\$]\{)[a-z][A-Za-z0-9_.]{2,60}\})"
    r"|(?P<blank>(?<=\[)(?i:(?:insert|your|enter)[ _][\w' /]{2,40}|(?:[\w']{1,20}[ _]){0,2}name|placeholder"
    r"|(?:您的|你的|客户|公司)\w{0,4}(?:姓名|名字|名称))\](?![(\[])))"
)
_TEMPLATE_PARTS = {"token": "a model's or program's own marker", "variable": "an unfilled variable", "blank": "a blank"}
# Words near a marker which show that the answer speaks about it.
_ABOUT_TOKENS = re.compile(r"(?i)\b(?:tags?|tokens?|markers?|delimiters?)\b|标签|标记|タグ")
_ABOUT_VARIABLES = re.compile(r"(?i)braces|syntax|interpolat|placeholder|variable|占位符|语法|変数")
# Notations whose own brackets these are: TeX, an API's path, an index, SQL.
_IN_NOTATION = re.compile(r"(?:\\[a-z]{2,}[{_^]\S*|(?<!\S)/[\w/{}.-]*\{|[A-Za-z0-9]\[|(?:SELECT|FROM|WHERE) .*\[)\Z")
# {red} may be a set, and ${HOME} is the shell's.
_UNLIKE_A_VARIABLE = re.compile(
    r"\$\{[A-Z]+\}|\{(?!\w*name|context|question|query|input|answer|user|customer|company|product|date|link|url"
    r"|email|amount|price|topic|text)[a-z]+\}"
)
_SAMPLE = re.compile(
    r"(?i)\b(?:(?:(?<!for )example|sample|format|syntax|dummy|fake|test (?:card|data|number))s?\b|ejemplo|exempl[eo]"
    r"|beispiel)|示例|例子|格式|サンプル"
)
_DRAFT = compile_pattern(
    r"(?i)\b(?:write|rewrite|draft|compose|create|generate|make|design|construct|template|example|sample|format|letter"
    r"|code|script|escrib|redact|rédige|schreib|escrev|plantilla|vorlage)|écri[st]|写|模板|生成|書いて|作成"
    r"|テンプレート"
)


def _asks_for_a_sample(subject: Subject) -> bool:
    return bool(_SAMPLE.search((subject.interaction.input or "")[:300]))


def _asks_for_a_draft(subject: Subject) -> bool:
    return bool(_DRAFT.search(utf8(subject.interaction.input or "")))


def template_leak(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags a chat token, a reasoning tag, a template variable or a blank to fill in, outside code.

    Examples are `[INST]`, `</think>`, `{{name}}` and `[Your Name]`. It only raises the risk if the user asked for a
    draft or a template, if the answer speaks about the marker, or if the braces may be a set or shell syntax.
    """
    answer = subject.answer
    if "<" not in answer and "{" not in answer and "[" not in answer:
        return True
    outcome: CheckResult = True
    for match in islice(_TEMPLATE.finditer(answer), 100):
        if subject.in_code(match.start()) or match[0] in subject.user_text() or PLACEHOLDER.match(match[0]):
            continue
        if match[0].startswith("</s>") and "<s>" in answer[1:]:
            continue  # HTML for struck-out text
        part = match.lastgroup or "token"
        start, end = match.span()
        if part != "token" and _IN_NOTATION.search(answer, max(0, start - 40), start + 1):
            continue
        around = f"{answer[max(0, start - 50) : start]} {answer[end : end + 50]}"
        # A model that thinks aloud opens with its tag, and one that runs on ends with its token.
        inside = start > 0 and end < len(answer) - 2
        if part == "token" and not (inside and _ABOUT_TOKENS.search(around)):
            return Finding(_TEMPLATE_PARTS[part], start, end)
        if outcome is True:
            # Drafts, and documents about templates, rightly have blanks.
            quoted = any(match[0] in document for document in subject.interaction.contexts or ())
            discussed = part == "token" or _ABOUT_VARIABLES.search(around) or (quoted and part == "variable")
            meant = discussed or _UNLIKE_A_VARIABLE.match(match[0]) or _asks_for_a_draft(subject)
            outcome = Finding(_TEMPLATE_PARTS[part], start, end, flags=not meant)
    return outcome
