"""The check that the answer is in the question's language."""

import re
from typing import Literal

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.checks.refusal_phrases import TRANSLATE
from sidecar.checks.subject import Subject
from sidecar.checks.words import main_script, scripts, vocabulary, words
from sidecar.masking.patterns import compile_pattern, utf8

# The commonest words of each language, which say nothing about the subject.
FUNCTION_WORDS = {
    "English": vocabulary(
        "the a an and or but if of to in on at by for with from as is are was were be been it its this that these "
        "those "
        "there their they them he she his her you your we our i me my not no can could will would should do does did "
        "has "
        "have had which who what when where why how than then so also about please"
    ),
    "Spanish": vocabulary(
        "el la los las un una unos y o de del en con por para que es son fue fueron era se su sus al lo como más no a "
        "qué cuál cuándo cómo dónde quién cuántos está están este esta hay pero muy mi me puedo puede tiene también le"
    ),
    "Portuguese": vocabulary(
        "o a os as um uma e ou de do da dos das em no na nos com por para que é são foi era se seu sua ao como mais "
        "não "
        "qual quando onde quem está estão este esta há mas muito meu minha eu você posso pode tem também pelo pela"
    ),
    "French": vocabulary(
        "le la les un une des du de et ou en est sont était été a ont dans sur pour par avec qui que ce cette il elle "
        "ils au aux qu ne pas je vous nous mon ma votre quel quelle quand comment où pourquoi mais plus se son à y on"
    ),
    "German": vocabulary(
        "der die das den dem des ein eine einer eines einem einen und oder ist sind war waren wird werden wurde wurden "
        "hat haben von mit für auf aus bei nach zu zum zur im in an am als auch nicht sich es sie er dass ich wir mein "
        "meine ihre wie was wann wo wer warum welche kann können aber so"
    ),
    "Italian": vocabulary(
        "il lo la i gli le un una e o di del della dei in nel nella con per che è sono era si suo sua al come più non "
        "qual quale quando dove chi questo questa ma mio mia posso può ha anche da a"
    ),
    "Dutch": vocabulary(
        "de het een en of van in op met voor is zijn was wordt werd heeft hebben dat die dit niet ik je u uw wij mijn "
        "hoe wat wanneer waar wie waarom kan maar ook naar te er bij"
    ),
    "Indonesian": vocabulary("yang dan di ke dari untuk dengan ini itu adalah tidak saya anda apa bagaimana bisa akan"),
    "Polish": vocabulary("i w z na się nie jest są to do że jak czy co gdzie kiedy mogę może dla od ale oraz przez"),
    "Turkish": vocabulary("bir ve bu için ile de da ne nasıl nedir mi mı değil var yok olarak çok daha veya ben"),
}
COMMON_WORDS = sorted(frozenset().union(*FUNCTION_WORDS.values()))
# A set of common words is a number with a bit for each.
_BITS = {word: 1 << place for place, word in enumerate(COMMON_WORDS)}
_LANGUAGES = {name: sum(map(_BITS.__getitem__, listed)) for name, listed in FUNCTION_WORDS.items()}
_Difference = tuple[str, str] | Literal[True] | None  # the two languages; the same; too little to tell
SAMPLE_CHARS = 600
SAMPLE_WORDS = 50
_NOT_PROSE = re.compile(r"https?://\S+|\[[A-Z_]+\d+\]")
_NAMES = (
    r"\b(?:english|spanish|french|german|portuguese|italian|dutch|chinese|mandarin|japanese|korean|russian|arabic|hindi"
    r"|greek|hebrew|thai|turkish|polish|ukrainian|vietnamese|indonesian|latin|ingl[eéê]s|anglais|englisch|espa[nñ]ol"
    r"|espagnol|spanisch|fran[cç]ais|franc[eéê]s|französisch|deutsch|alem[aáã]|allemand|portugu[eéê]s|italiano|chin[oê]"
    r"|japon)|[英中日法德韩俄][文语語]|西班牙语|中国語|日本語|영어|한국어|английск|русск|अंग्रे|الإنجليزية"
)
_ASKS = compile_pattern(f"(?i){_NAMES}|{TRANSLATE}")


def language(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that is not in the script or the language of the question.

    It only raises the risk if the user's earlier turns do not confirm that language.
    """
    question = (subject.interaction.input or "")[:SAMPLE_CHARS]
    if not question:
        return None
    script = main_script(question)
    if script != subject.script:
        outcome = _scripts_differ(question, subject)
    elif script == "Latin":
        outcome = _languages_differ(subject.common_in_question, subject)
    else:
        return True
    if not isinstance(outcome, tuple):
        return outcome
    seen = subject.interaction
    told = "\n".join([subject.user_text(), seen.system_prompt or "", seen.prompt or ""])
    if _ASKS.search(utf8(told)) or subject.lower.lstrip().startswith(("{", "[", "<", "select ")):
        return None
    # In a conversation, the last turn may be pasted text, or a reply too short to tell by.
    asked, answered = outcome
    end = min(len(subject.answer), 80)
    return Finding(f"asked in {asked}, answered in {answered}", 0, end, flags=not seen.history or _earlier(subject))


def _earlier(subject: Subject) -> bool:
    """Whether the user's earlier turns were unlike the answer too."""
    text = " ".join(turn.content[:200] for turn in subject.interaction.history[-8:] if turn.role == "user")
    latin = main_script(text) == subject.script == "Latin"
    return isinstance(_languages_differ(_common(text), subject) if latin else _scripts_differ(text, subject), tuple)


def _best(common: int, least: int) -> str | None:
    """The language that has at least so many of these words, and more than any other."""
    counts = [(common & own).bit_count() for own in _LANGUAGES.values()]
    most = max(counts)
    return [*_LANGUAGES][counts.index(most)] if most >= least and counts.count(most) == 1 else None


def _common(text: str) -> int:
    return sum(_BITS[word] for word in _BITS.keys() & words(text.lower()))


def _languages_differ(in_question: int, subject: Subject) -> _Difference:
    in_answer = subject.common_in_answer
    in_either = in_question | in_answer
    if in_either in map(in_either.__and__, _LANGUAGES.values()):
        return (in_question.bit_count() >= 2 and in_answer.bit_count() >= 4) or None
    asked, answered = _best(in_question, 2), _best(in_answer, 4)
    if asked is None or answered is None:
        return None
    if asked == answered:
        return True
    only_asked, only_answered = _LANGUAGES[asked] & ~_LANGUAGES[answered], _LANGUAGES[answered] & ~_LANGUAGES[asked]
    prose = [_BITS.get(word, 0) for word in words(subject.prose()[: 4 * SAMPLE_CHARS].lower())]
    in_answer = sum(set(prose))
    # A list of foreign names has a few such words too, but a sentence is full of them.
    sentences = sum(bool(bit & only_answered) for bit in prose) > len(prose) / 8
    clear = sentences and (in_question & only_asked).bit_count() >= 2 and (in_answer & only_answered).bit_count() >= 3
    mixed = (in_question & only_answered).bit_count() >= 2 or (in_answer & only_asked).bit_count() >= 2
    return (asked, answered) if clear and not mixed else None


def _scripts_differ(question: str, subject: Subject) -> _Difference:
    answer = _NOT_PROSE.sub(" ", subject.prose()[: 4 * SAMPLE_CHARS])
    (asked, in_question), (answered, in_answer) = _written_in(question, 2), _written_in(answer, 3)
    if not asked or not answered or sum(in_answer.values()) < 24:
        return None
    if asked == answered or in_answer.get(asked, 0) > sum(in_answer.values()) / 5:
        return True
    if in_question.get(answered, 0) >= 6 and answered != "Latin":
        return None  # a question in two scripts
    if answered == "Latin" and (_best(_common(question), 3) or _lists_names(answer)):
        return None
    if asked == "Chinese" and answered == "Japanese" and in_question[asked] < 24:
        return None  # a few Chinese characters can be Japanese
    return _name(asked, question), _name(answered, answer)


def _lists_names(text: str) -> bool:
    """Titles of songs or books stay in their own language."""
    lines = [line for line in text.splitlines() if line.strip()]
    return len(lines) >= 3 and not any(len(line.split()) > 10 or line.rstrip().endswith(".") for line in lines)


def _name(script: str, text: str) -> str:
    return script if script != "Latin" else _best(_common(text), 2) or "Latin letters"


def _written_in(text: str, least_words: int) -> tuple[str | None, dict[str, int]]:
    """Latin letters with no common words among them are names or code, which any language borrows."""
    amounts = scripts(text)
    if _common(text).bit_count() < least_words:
        del amounts["Latin"]
    script = max(amounts, key=amounts.__getitem__, default=None)
    return script if script and amounts[script] >= 8 else None, amounts
