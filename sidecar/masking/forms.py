"""What a value of each kind looks like. In prose no quotes say where it ends, so its form must."""

import ipaddress
import re
from collections.abc import Callable
from unicodedata import category

from sidecar.masking.labels import ValueLabel, label_of, listed
from sidecar.masking.rules import DATE_IN_DIGITS, GROUPS, IP_ADDRESS, compact

_MONTHS = (
    *("jan|ene", "feb|fév|fev", "mar|mär", "apr|avr|abr", "may|mai", "jun|juin", "jul|juil", "aug|aoû|ago", "sep|set"),
    *("oct|okt|out", "nov", "dec|dez|déc|dic"),
)
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-zéûç]{{0,7}}\.?"
_WHICH_MONTH = re.compile("|".join(rf"\b({month})" for month in _MONTHS), re.I)
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
DATE = re.compile(
    rf"(?<!\d)(?:\d{{4}} ?[-/.年년] ?\d\d? ?[-/.月월] ?\d\d?[日号일]?"
    rf"|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)|(?:19|20)\d{{6}}"
    rf"|{_DAY}[ -](?:of |de )?{_MONTH},?[ -](?:de )?\d{{4}}|\b{_MONTH} {_DAY},? \d{{4}})(?!\d)",
    re.I,
)
_DAY_OF_THE_YEAR = re.compile(
    rf"{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY}\b|(?:[昭平令].)?\d+年\d+月\d+日|\d\d?月\d\d?[日号]", re.I
)

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# To `re` a mark is no part of a word, but Hindi, Tamil and Thai write their vowels as marks.
_MARK = f"[{''.join(each for each in map(chr, range(0x300, 0x1800)) if category(each)[0] == 'M')}]"
_LETTER = rf"(?:[^\W\d_{UNSPACED}]{_MARK}*+)"
_NAME_WORD = re.compile(rf" ?({_LETTER}(?:\.|{_LETTER}*(?:['’-](?:[^\W\d_]{_MARK}*+){{2,}})*))(?![\w@(])")
_UNSPACED_NAME = re.compile(
    r"(?![你您他她我了的个什谁不])(?:[\u4e00-\u9fff]{1,3}[ \u3000][\u4e00-\u9fff]{1,3}"
    r"|[\u4e00-\u9fff]{2,5}?|[\u30a0-\u30ff]{2,12}"
    rf"(?: [\u30a0-\u30ff]{{2,12}})?|[\uac00-\ud7af]{{2,4}}?)"
    rf"(?=[^{UNSPACED}]|$|[\u3040-\u309f]|입니|先生|女士|様|电话|手机|号码|地址|我)"
)
# With no verb or colon after its label, only a common surname shows that a Chinese name begins.
SURNAMES = frozenset(
    "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林罗羅"
    "高郑鄭梁谢謝宋唐许許韩韓冯馮邓鄧曹彭曾肖田董袁潘蒋蔣蔡余杜叶葉程苏蘇"
    "魏吕呂丁任沈姚"
    "卢盧姜崔钟鍾谭譚陆陸汪范金石廖贾賈夏韦傅方白邹孟熊秦邱江尹薛段雷侯龙史陶黎贺顾毛郝龚邵万钱严武戴莫孔汤欧"
)
_A_NAME = re.compile(r"[^\s\d/@_]+(?:\s[^\s\d/@_]+){0,4}")
_A_FIRM = re.compile(r"(?i)\b(?:inc|ltd|llc|gmbh|corp|plc)\b|公司|会社")
_SHORTENED = re.compile(r"(?i)[*•]{3}|xxx|ending|last (?:4|four)")  # the app has masked it
_TWO_NAMES = re.compile(rf"[{UNSPACED} ]{{2,12}}|[^\Wa-z\d_]\S* .+")
_OTHER_ADDRESS = re.compile(r"@|://|^0x|^\d+\.\d+\.\d+\.|^[\w.-]+:\d+$|^(?:\w*:){2}|^\w{26,}$|^[A-Z]{1,2}\d+:[A-Z]")
_PARTICLES = listed("van von de der den del della di da do dos du la le bin al el mr mrs ms miss dr prof")
# What follows "my name is" or "my password is" without being one.
_WORDS = listed(
    """a about after again already also always an and any are as at bad because been before being blank broken but by
    can case correct could different does easy empty fine for forgotten from gone good has have here how i in
    incorrect invalid is it just known last long lost mandatory must my never new no not nothing now of off ok okay
    old on one only optional or out please private right safe same secret secure set short shown simple so something
    spelt still stolen strong that the there this to too unique valid very was weak what when which why will with
    wrong you your hello hi thanks thank dear yes incorrecta incorreta errada falsch abgelaufen"""
)
_INFLECTED = re.compile(r"[a-z]{3,}(?:ed|ing|ly|ble|ive)")
_NOTHING = re.compile(
    r"(?i)[\W_]*|null|none|nil|true|false|yes|no|n/?a|unknown|undefined|str|string|text|number|integer|int|bool(?:ean)?"
    r"|required|optional|redacted|hidden|not \w+|x+|\$\{.*\}|\{\{.*\}\}|\{\w*\}|<[\w -]*>|\[[\w ']*\]|%\(?\w*\)?s"
    r"|(?:your|enter)[ _-].*|(?-i:\$[A-Z_]+)|id_[0-9a-f]{24}"
)
_CODE = re.compile(
    r"^[$%<{\[/][A-Za-z_{(/]+\W?$|^[A-Za-z_][a-z_.]*\d?[(\[]|^[a-z]+(?:[A-Z][a-z]+)+\(|^[A-Z]+(?:_[A-Z]+)+$"
    r"|^(?:[a-z_]\w*\.)+[A-Za-z_]+\d?(?:$|[(\[])|^[A-Z]\w+\.\w+\(|^\w+://|^(?i:\w*(?:password|passwd|pwd|key|token|secret))$"
)
_TOKEN = re.compile(r"[!#-&(-+\--:<-\[\]-_a-~À-ɏ](?:[!#-&(-+\--:<-\[\]-_a-~À-ɏ]|[',;](?=\w)(?!\w+=))*")
_SENTENCE_ENDS = re.compile(r"[.!?]?[ \t]*(?:$|\n)|[.,;!] | (?:and|but)\b| *\|| ?[^\x00-\x7f]")
_PASSPHRASE = re.compile(r"\w{2,20}(?: \w{2,20}){2,7}(?=[ \t]*(?:$|[\r\n]))")
_ADDRESS_ENDS = re.compile(
    r"""["|<>{}\0;!?。；！？\t]|\n(?! ?[A-Z\d,][^\n:：.!?]{1,40}\.?(?:\n|$))"""
    r"""|です|[，,]\s*(?:[\w -]{1,20}[:：]|电话|手机|请|谢|收|联系)"""
    r"|(?<!\b[A-Z][a-z])(?<!\b[A-Za-z])(?<!Ave|Apt|Ste|Str|str|Hwy)(?<!Blvd)\.(?:\s|$)"
    r"|\.\s+(?:Please|Thank|Can|Could|I|The|My)\b"
    r"|,? (?:and|but|for|please|so|because|instead|thanks|which|can|could|if|by|with|not|from|is|my|I)\b"
    r"|，| \(| --?[a-z]|[ &]\w+[:：=]"
)
_STREET = re.compile(r"[^\W\d].*\d|\d.*[^\W\d]|[省市区區县路街町村].", re.S)
_STARTS_AN_ADDRESS = re.compile(
    rf"(?![{UNSPACED}])(?:\S+\s+){{0,5}}\S*\d|(?![否可将已不会需必只和])\S{{1,12}}[省市区區县県都路街町村시구]"
)
_NUMBER = re.compile(
    rf"(?:\+ ?)?(?:\(\d{{1,5}}\)[ -]?)?{GROUPS}(?: ?\(\d{{1,4}}\) ?{GROUPS})?(?: ?(?:x|ext\.? ?)\d{{1,6}})?(?!\w)", re.A
)
_DOCUMENT = re.compile(rf"(?:[A-Z]{{1,2}}[ -]?)?{GROUPS}(?:-?[A-Z])?\b|[A-Z\d]{{7,20}}\b", re.A)
_AMOUNT = re.compile(
    r"\d+\.\d{1,2}$|.* \d+\.\d\d$|\d{1,3}(?:\.000)+$|\d{1,3}(?: 000){2,}$|(?:(?:19|20)\d\d[ -]?){2,}$"
    r"|\d{3}[ .-]\d{3}$|\d\d? \d\d? 20\d\d$"
)
_IP = re.compile(IP_ADDRESS)
_DIGITS = {"phone": (6, 17), "card": (12, 19), "bank": (6, 24), "national_id": (4, 18), "cvv": (3, 4), "pin": (4, 8)}


def is_nothing(value: str) -> bool:
    """A blank, a type's name or a template's variable, in the place of a value."""
    return "\0" in value or _NOTHING.fullmatch(value) is not None


def is_code(value: str) -> bool:
    return _CODE.search(value) is not None


def day_of(value: str) -> str | None:
    """The same for every way to write a date. 04/05 may be in April or in May, so the order is left out."""
    parts = re.findall(r"\d+", value[:40])[:3]
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    numbers = list(map(int, parts))
    if value.strip("0123456789-/.") and (month := _WHICH_MONTH.search(value)):
        numbers.append(month.lastindex or 0)
    return "-".join(map(str, sorted(numbers))) if len(numbers) == 3 else None


def _is_an_ip(value: str) -> bool:
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or value.startswith("255."))


def _looks_like_a_password(value: str) -> bool:
    return bool(re.search(r"[0-9!@#$%^&*+]|[a-z][A-Z].*[A-Z]", value)) and not re.fullmatch(r"\d+-[a-z-]+", value)


def _looks_generated(value: str, least: int) -> bool:
    """As ERC-20, PROJ-1234 and user_settings do not."""
    run = max(re.split(r"[-_./: ]", value), key=len)
    mixed = len(run) >= least and _looks_like_a_password(run) and not run.isdigit()
    return mixed or (len(value) >= 32 and " " not in value and "/" not in value and sum(map(str.isdigit, value)) > 8)


def token(text: str, at: int) -> str:
    """A run with no spaces, without the marks of the sentence around it."""
    value = match[0] if (match := _TOKEN.match(text, at)) else ""
    return (
        value.partition("</")[0]
        .removesuffix("**")
        .rstrip(".:?>" + ")" * ("(" not in value) + "]" * ("[" not in value) + "}" * ("{" not in value))
    )


def is_password(value: str, text: str, at: int, *, announced: bool) -> bool:
    """For a token in a sentence. A plain word counts only where a password was announced, and ends the sentence."""
    word = value.rstrip("!").lower()
    if len(value) < 4 or is_code(value) or is_nothing(value) or word in _WORDS or _INFLECTED.fullmatch(word):
        return False
    if _looks_like_a_password(value):
        return announced or len(value) >= 6
    return announced and len(value) >= 6 and _SENTENCE_ENDS.match(text, at + len(value)) is not None


def passphrase(text: str, at: int) -> str:
    """A few words that fill the rest of a line, and are no sentence."""
    words = match[0] if (match := _PASSPHRASE.match(text, at)) else ""
    is_a_sentence = any(len(word) < 5 and word in _WORDS for word in words.lower().split())
    return "" if is_a_sentence or is_nothing(words) else words


def fits(label: ValueLabel, value: str) -> bool:
    """Whether a value whose ends are known is what its label says. Under a sure label, nearly anything is."""
    kind, sure = label.kind, label.strength == "sure"
    if kind == "secret":
        return sure or _looks_generated(value, 20 if label.word in ("key", "signature") else 8)
    if len(value) > 300:
        return False
    if kind == "ip":
        return _is_an_ip(value.partition(",")[0])
    if kind == "name":
        if _A_FIRM.search(value):
            return False
        if label.strength == "loose":
            return _TWO_NAMES.fullmatch(value) is not None and _name(value, 0) == value
        if sure:
            return not ("/" in value and value.islower())  # as a repository's full name has
        return _A_NAME.fullmatch(value) is not None and not label_of(value)  # as a form's field has
    if kind in ("address", "locality"):
        return not _OTHER_ADDRESS.search(value)
    if _SHORTENED.search(value):
        return False
    digits = sum(map(str.isdigit, value))
    if sure or kind == "birth_date":
        return digits > 0 or (kind != "birth_date" and len(value) > 5 and value.isalpha() and value.isupper())
    if kind in ("phone", "national_id", "bank"):
        mostly_digits = digits >= 5 and digits * 2 >= len(compact(value))
        return mostly_digits and not DATE_IN_DIGITS.match(value) and not re.fullmatch(r"\d+\.\d\d?", value)
    return READERS[kind](value, 0) == value


def words_of_a_name(name: str) -> list[str]:
    """Those that give the person away by themselves."""
    words = (word.strip(".") for word in name.replace(",", " ").split())
    return [word for word in words if len(word) > 1 and word.lower() not in _PARTICLES and word.lower() not in _WORDS]


def _name(text: str, at: int) -> str:
    if match := _UNSPACED_NAME.match(text, at):
        return match[0]
    end = place = at
    capitals = text[at : at + 1].isupper()
    for _ in range(6 if capitals else 3):
        if not (match := _NAME_WORD.match(text, place)):
            break
        word, place = match[1], match.end()
        if word.lower() in _PARTICLES and end - at < 30:
            place += text.startswith(". ", place)
        elif word.lower() in _WORDS and not (
            capitals and (word == "Will" if end == at else word != "I" and _SENTENCE_ENDS.match(text, place))
        ):
            break
        elif word[0].isupper() if capitals else not _INFLECTED.fullmatch(word):
            if text.startswith((":", "："), place):
                break  # the next label
            end = place
        else:
            break
    return text[at:end]


def _address(text: str, at: int) -> str:
    near = text[at : at + 200]
    value = near[: end.start() if (end := _ADDRESS_ENDS.search(near)) else None].rstrip(" ,.*\n\r")
    opens_well = value.partition(" ")[0].lower() not in _WORDS and _STARTS_AN_ADDRESS.match(value)
    return (
        value
        if opens_well and _STREET.search(value) and "@" not in value and "://" not in value and not _IP.match(value)
        else ""
    )


def _matching(*patterns: re.Pattern[str]) -> Callable[[str, int], str]:
    return lambda text, at: next((match[0] for each in patterns if (match := each.match(text, at, at + 80))), "")


def _number(kind: str, pattern: re.Pattern[str] = _NUMBER) -> Callable[[str, int], str]:
    least, most = _DIGITS[kind]

    def read(text: str, at: int) -> str:
        value = match[0] if (match := pattern.match(text, at, at + 80)) else ""
        if DATE_IN_DIGITS.match(value) or _AMOUNT.match(value) or _IP.fullmatch(value):
            return ""
        while (digits := sum(map(str.isdigit, value.partition("x")[0]))) > most:
            value = value.rpartition(" ")[0]  # it ran on into the next number
        if text.startswith("/", at + len(value)) and " " in value:
            return read(value.rpartition(" ")[0], 0)  # into an expiry date
        return value if digits >= least and (kind not in ("national_id", "phone") or len(value) >= 7) else ""

    return read


def _ip(text: str, at: int) -> str:
    return value if _is_an_ip(value := _matching(_IP)(text, at)) else ""


# For each kind, the value that starts at a place in a text, or "".
READERS: dict[str, Callable[[str, int], str]] = {
    **{kind: _number(kind) for kind in _DIGITS},
    "national_id": _number("national_id", _DOCUMENT),
    "name": _name,
    "address": _address,
    "locality": lambda text, at: (
        _matching(re.compile(r"[A-Z\d]{2,5}[ -]?\d[A-Z\d]{1,3}\b"))(text, at) or _name(text, at)
    ),
    "birth_date": _matching(DATE, _DAY_OF_THE_YEAR),
    "ip": _ip,
    "email": _matching(re.compile(r"[\w.+-]+(?:@[\w-]+$|(?: at |\[at\]|\(at\))[\w-]+(?:(?: dot |\[dot\]|\.)\w+)+)")),
}
