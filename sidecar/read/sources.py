"""Documents that an app pasted into a prompt, where no span says what was retrieved.

The judge holds an answer to its sources alone, so a block counts only if the prompt marks it as something to answer
from. A line such as "Context: the user is on a phone" does not.
"""

import re
import sys

from msgspec import Struct

from sidecar.model.memo import Memo


def _starting_with(letters: str, pattern: str) -> re.Pattern[str]:
    """`re` skips quickly to the next of some letters, but would try a list of phrases at every character."""
    return re.compile(rf"[{letters}](?<=(?={pattern})(?s:.))")


_DOCUMENTS = (
    r"documents?|docs|sources|passages|excerpts|articles|snippets|search[ _]results|knowledge(?:[ _]base)?|references"
    r"|dokumente|quellen|documentos|fuentes|参考资料|参考文档|资料|文档"
)
_CONTEXT = r"contexts?|information|facts|kontext|contexte|contexto|上下文|已知信息"
_QUESTION = r"(?:user |customer )?(?:question|query)|frage|pregunta|问题"
_NAMED = rf"(?:(?:retrieved|relevant|reference|supporting)[ _])?(?:(?P<documents>{_DOCUMENTS})|{_CONTEXT})"
_TAG = re.compile(rf"<(?P<tag>{_NAMED})(?: [^<>]{{0,200}})?>", re.IGNORECASE)
_HEADING = re.compile(
    rf"\n[#* ]{{0,6}}{_NAMED}(?: information is below\.)?\**(?:[:\uff1a]\**\s*|\n+)(?:-{{3,}}\n)?", re.IGNORECASE
)
# An order to answer from what follows, to the end of its line.
_ORDER = _starting_with(
    "abru",
    r"(?:answer|respond|reply|use|using|based|rely)\b[^.\n]{0,60}"
    r"\b(?:only|these|this|the following|the provided|the given)\b"
    rf"[^.\n]{{0,30}}\b(?:{_DOCUMENTS}|{_CONTEXT})\b"
    rf"|(?:answer|respond|reply)\b[^.\n]{{0,40}}\b(?:from|using|on|with) (?:the|this) (?:{_DOCUMENTS}|{_CONTEXT})\b",
)
_ASKED = re.compile(rf"\n[#* ]{{0,6}}(?:{_QUESTION})\**[:\uff1a]\**\s*|<(?:{_QUESTION})>", re.IGNORECASE)
_AFTER_QUESTION = re.compile(r"\n[#* ]{0,6}(?:helpful )?answer\**:|</(?:question|query)>", re.IGNORECASE)
# A block in a tag of any name, and then one last line: a label and a question.
_ANY_TAG = re.compile(r"</([^\s<>]{1,40})>\s*\n[^\n:\uff1a<]{1,24}[:\uff1a][ \t]*([^\n]+[?\uff1f\u061f])\s*$")
_NO_SOURCES = re.compile(r"(?i)instruct|rule|example|histor|conversation|chat|system|persona|role|task|format|user")
_BRIEFING = _starting_with(
    "CcTtYy\n",
    r"(?i:\b(?:you(?: are|'re| work| will| must| should| help)|your (?:task|job|role|goal)|the (?:user|customer)s?\b"
    r"|today is|current (?:date|time))|\n#+ (?:rules|instructions|task|tone|style|format|guidelines|output))",
)
_SHORTEST, _SHORTEST_BARE = 60, 150  # characters
_INSTRUCTIONS = 600  # an order stands within this many characters of the start or the end


class Pasted(Struct):
    texts: list[str]
    question: str | None  # where the same message goes on to name it


def pasted(system: str | None, prompt: str | None) -> Pasted | None:
    in_prompt = _block(prompt, system or "", is_system=False) if prompt and "\n" in prompt else None
    if in_prompt := in_prompt or (_tagged(prompt) if prompt and "</" in prompt else None):
        return in_prompt
    texts = _in_system_prompts.of(system) if system and "\n" in system else ()
    return Pasted(list(texts), None) if texts else None


def _in_system(system: str) -> tuple[str, ...]:
    found = _block(system, "", is_system=True)
    return tuple(found.texts) if found else ()


_in_system_prompts = Memo(_in_system, lambda texts: sum(map(sys.getsizeof, texts)), megabytes=1)


def _tagged(prompt: str) -> Pasted | None:
    found = _ANY_TAG.match(prompt, prompt.rfind("</"))
    if not found or _NO_SOURCES.search(found[1]):
        return None
    text = prompt[: found.start()].partition(f"<{found[1]}>")[2].strip()
    return Pasted([text], found[2]) if len(text) >= _SHORTEST and not _BRIEFING.search(text, 0, _INSTRUCTIONS) else None


def _block(text: str, instructions: str, is_system: bool) -> Pasted | None:
    text = f"\n{text}"
    tag = _TAG.search(text)
    mark = tag or _HEADING.search(text)
    around = f"{instructions[:_INSTRUCTIONS]}\n{text[:_INSTRUCTIONS]}\n{text[-_INSTRUCTIONS:]}" if mark else ""
    if mark:
        start, end = mark.end(), text.rfind(f"</{tag['tag']}>") if tag else len(text)
    elif (start := text.find(":\n", 0, _INSTRUCTIONS) + 2) > 1:
        around, end = text[text.rfind("\n", 0, start - 1) : start], len(text)  # the line that leads into a list
    else:
        return None
    *_, asked = None, *_ASKED.finditer(text, end if tag else start)
    if asked and not tag:
        end = asked.start()
    is_marked = mark is not None and (asked is not None or mark["documents"] is not None)
    # Under a bare "Context", an app may as well describe the assistant's situation.
    if mark and is_system and end - start >= _SHORTEST_BARE:
        is_marked |= not _BRIEFING.search(text, start, start + _INSTRUCTIONS)
    if end - start < _SHORTEST or not (is_marked or _ORDER.search(around.lower())):
        return None
    question = _AFTER_QUESTION.split(text[asked.end() :], maxsplit=1)[0].strip() if asked else None
    return Pasted([text[start:end].strip()], question or None)
