"""The ways in which a label stands beside its value, as RE2 patterns. `labelled` reads the value at each match."""

from typing import NamedTuple

from sidecar.masking.labels import NUMBERS, PERSONAL, VARIANTS, Strength, pattern, rough

_QUOTE = r"""\\*["']"""
THEN_ITS_VALUE = rf"""(?:{_QUOTE}, ?{_QUOTE}value|["']?\r?\n +value)"""  # in a list of names and values
_ASSIGNS = (
    rf"(?:(?:[ _-]?\d\d?|[_-]?{VARIANTS})?{THEN_ITS_VALUE}?(?:{_QUOTE})?\]?[*`]*[ \t]*(?:=>|:=?|=|：)"
    r"""|\d?(?: [\w:]+="[^"<>]*")*>|\** *\|)"""
)
IS = (
    r"(?:(?i:is|was|are|ist|lautet|es|est|é|should be|will be|to|as)(?: (?:now|still|actually))?[ :\n]"
    r"|['’]s |是|为|為|は|を|改成|改为|[은는])"
)
FILLER = (
    r"""(?i:[\s"'`*:=#._：?-]|number|num|no|nr|nummer|n[uú]m[eé]ro|n[°º]|is|at|on|me|us|ist|lautet|es|est|le"""
    r"|al|au|unter|é|号码|號碼|字號|号|號|番号|是|为|為|は|번호|[은는])*"
)
MINE = r"(?i:\b(?:my|our|meine?|mi|mon|ma|meu|minha|his|her)(?: (?:new|current|old|full|correct|\w+'s))? |我的?|私の)"
YOURS = r"(?i:\byour(?: (?:new|current|old|full))? |[您你]的)"
INTRODUCES = {
    "name": "my name's|me llamo|je m'appelle|ich hei(?:ß|ss)e|me chamo|我叫",
    "address": "i live at|i(?:'ve| have)? moved to|(?:ship|deliver|send|mail) (?:it|them|this|my order) to"
    "|我家?住在?|寄到",
    "birth_date": "i was born(?: on)?|geboren am|nací el|je suis née? le|nasci em|我出生于",
}
# The lead of the cue "number", since most texts have one of its words.
_A_DOCUMENT = r"[A-Z]\d[A-Z\d]{6}"
LONG_NUMBER = rf"\d(?:[ ().-]{{0,2}}\d){{5}}|[A-Z]\d{{4}}|{_A_DOCUMENT}"

_ALL: tuple[Strength, ...] = ("sure", "loose", "weak")
_NEAR: tuple[Strength, ...] = ("sure", "loose", "hint")
_SECRETS = ("secret", "pin", "")
_PLACES = ("address", "birth_date", "ip")
_SOME_WORDS = r"(?:[ ,.?-]+[A-Za-z'’]+){0,10}[ ,.:#?-]+"
_A_NUMBER = rf"[A-Z]{{0,6}}(?:[ -]?[+(]?\d(?:[ ().-]{{0,2}}\d){{3}}|{_A_DOCUMENT})"
_AFTER_A_PASSWORD = rf"(?: (?:for|of|on) [\w@.-]+(?: \w+)?)?[ *`]*{IS}| ?[A-Za-z!@#$%^&*._-]{{0,30}}\d| [\"'“]"
_STARTS_A_PLACE = r"""[\s"'*]*(?:[\dA-ZÀ-Þ〒昭平令]|[^\x00-\x7f]{1,6}[省市区區县県都府道路街町村])"""
_SIGNS_OFF = r"[ (-]+(?i:office|fax|mobile|cell|home|work|phone|tel|direct)(?:[)\n\r,|\\\x00]| *$)"
_NEXT_COLUMN = r'\d?"?(?:[,;\t]"?\w| +\||\r?\n)'
_INTRODUCES = f"(?i:{'|'.join(INTRODUCES.values())})"

ANY_LABEL = pattern(None, _ALL)
EVERY_LABEL = pattern(None, (*_ALL, "hint"))
ASKS = rf"{YOURS}{ANY_LABEL}[^.!?。？]*[.?:？：。]?\s*$"

# By the method of `labelled.Reader` that takes the match.
CUES = {
    "keyed": ANY_LABEL + _ASSIGNS,
    "flag": rf"--(?:\w[\w-]*)?{ANY_LABEL} ",
    "password": f"{pattern(_SECRETS)}(?:{_AFTER_A_PASSWORD})",
    "said": (
        f"(?:{MINE}|{YOURS}){pattern(PERSONAL, ('sure', 'weak'))} ?(?:{IS}|[:：])?"
        f"|{pattern(PERSONAL, ('sure',))} ?{IS}?|(?:住所|地址){IS}"
    ),
    "introduced": _INTRODUCES,
    "number": f"{pattern(NUMBERS, _NEAR)}(?:{FILLER}|{_SOME_WORDS}){_A_NUMBER}",
    "code": rf"{pattern(('cvv', 'pin'))}{FILLER}\d{{3}}",
    "signed": rf"[+(]?\b\d(?:[ ().-]{{0,2}}\d){{5,14}}(?:x\d+)?{_SIGNS_OFF}",
    "table": rf'(?m:^|\x00|[,;\t]|\| )"?{ANY_LABEL}{_NEXT_COLUMN}',
}
_SIGNED = r"\d" + _SIGNS_OFF.replace("$", r"(?:$|\x00)")
# Each matches wherever its cue does, also in texts that are joined by NUL. To count the words before a number,
# RE2 needs more states than it keeps, and then takes ten times as long.
ROUGH_CUES = CUES | {"number": CUES["number"].replace("{0,10}", "*"), "signed": _SIGNED}


class Lead(NamedTuple):
    """What a text must hold for a cue to be worth a search.

    All leads are sought in one pass over every answer. They are short and know no word boundaries, since either
    would multiply the states of RE2's automaton until it no longer fits its cache, and takes a hundred times as long.
    """

    cue: str
    pattern: str
    personal: bool = False  # it leads only to the kinds that the checks ignore
    needs_a_person: bool = False  # a sign of one, somewhere in the text


NUMBER_LEAD = Lead("number", LONG_NUMBER)
# Of the leads of one cue, the first that a text holds counts.
LEADS = (
    Lead("keyed", rough((*_SECRETS, "cvv", *NUMBERS)) + _ASSIGNS),
    Lead("keyed", rough(("email",)) + _ASSIGNS + r"""\s*["']?[\w.+-]+(?:@[\w-]+["']| at |[\[(]at)"""),
    Lead("keyed", f"(?:{rough(PERSONAL)}|{rough(('address', 'ip'), ('weak',))}){_ASSIGNS}", True),
    Lead("keyed", rough(("name", "locality", "birth_date"), ("weak",)) + _ASSIGNS, True, True),
    Lead("flag", r"--[^\s-]"),
    Lead("password", rough(_SECRETS) + rf"(?: (?:for|of|on) |[ *`]*{IS}| ?[A-Za-z!@#$%^&*._-]*\d| [\"'“])"),
    Lead("said", rough(("name",), ("sure", "weak")) + f" ?(?:{IS}|[:：]|\\p{{Han}})", True),
    Lead("said", rough(_PLACES, ("sure", "weak")) + rf" ?(?:(?:{IS}|[:：])?{_STARTS_A_PLACE}|{IS}[a-z]+ \d)", True),
    Lead("introduced", _INTRODUCES, True),
    Lead("code", rough(("cvv", "pin")) + FILLER + r"\d"),
    Lead("signed", _SIGNED),
    Lead("table", rough(None, _ALL) + r'\d?"?(?:[,;\t]"?\w| +\|)|[,;\t]"?' + rough(None, _ALL) + r'"?\r?\n'),
)
