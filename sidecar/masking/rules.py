"""What secrets and personal data look like. Group 1 of each pattern is the value.

Every pattern must also match its text inside a JSON string: tool results are often JSON, and the masker takes its
first look at a whole interaction in that form.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from sidecar.masking import checksums


class Rule(NamedTuple):
    kind: str
    pattern: str
    valid: Callable[[str], object] = bool
    labelled: bool = False  # known only by the words before it
    numeric: bool = False  # short groups of digits, which may run on into a neighbour
    shortest: int = 7  # characters, below which no more groups are cut off in search of a valid value


def compact(value: str) -> str:
    return value.encode().translate(None, _NOT_ALPHANUMERIC).upper().decode()


_NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())
_ESCAPE = r"\\[bfnrt]|\\u[0-9a-fA-F]{4}"
_START = rf"(?:{_ESCAPE}|\b)"
_BLANK = r"""(?:[\s"'`*\\]|\\[fnrt])*"""
_SPACE = r"[ \x{a0}\x{202f}]"
_DASH = r"[-\x{2010}-\x{2013}\x{2212}ー]"
_SEP = rf"(?:{_SPACE}|{_DASH})"
_ANY_SEP = rf"(?:{_SPACE}|{_DASH}|\.)"
_FILLER = (
    r"""(?:[\s"'`*\\:=#._：-]|\\[fnrt]|number|num|no|nr|nummer|n[uú]m[eé]ro|n[°º]|is|at|on|me|us|ist|lautet|es|est|le"""
    r"|al|au|unter|é|号码|號碼|字號|号|號|番号|是|为|為|は|번호|[은는])*"
)
_DATE = re.compile(r"\d\d?([./-])\d\d?\1(?:19|20)\d\d\b|(?:19|20)\d\d([./-])\d\d?\2\d\d?\b|\d{4}-(?:19|20)\d\d$")
_CODE = re.compile(
    r"^[$%<{\[/]|^\W*$|^[A-Za-z_][a-z_.]*\d?[(\[]|^[a-z]+(?:[A-Z][a-z]+)+\(|^[A-Z]+(?:_[A-Z]+)+$"
    r"|^[A-Za-z_]+(?:\.[A-Za-z_]\w*)+$"
)


def _labelled(kind: str, labels: str, value: str, valid: Callable[[str], object]) -> Rule:
    return Rule(kind, rf"(?i:(?:{labels}){_FILLER})({value})\b", valid, labelled=True, numeric=True)


def _word(words: str) -> str:
    return rf"(?:{_START}|_)(?:{words})"


def _digits(least: int, most: int) -> Callable[[str], bool]:
    return lambda value: least <= sum(map(str.isdigit, value)) <= most and not _DATE.match(value)


def _checked(checksum: Callable[[str], bool], least: int = 0, most: int = 99) -> Callable[[str], bool]:
    return lambda value: least <= len(plain := compact(value)) <= most and checksum(plain)


def _random(value: str) -> bool:
    """Not just words, as in sk-learn-compatible-estimators."""
    return not re.fullmatch(r"[a-z]{1,15}(?:[-_][a-z]{1,15})*|[A-Z]{1,15}(?:_[A-Z]{1,15})+", value)


def _generated(value: str) -> bool:
    """A long run that mixes capitals, small letters and digits, as neither a name nor a hash does."""
    run = max(re.split("[-_]", value), key=len)
    return len(run) >= 20 and not (run.islower() or run.isupper() or run.isalpha() or run.isdigit())


def _document_number(value: str) -> bool:
    return 7 <= len(compact(value)) <= 18 and _digits(4, 18)(value)


def _password(value: str) -> bool:
    """Neither a word of prose nor code that fetches the password."""
    return value.isascii() and not _CODE.search(value) and bool(re.search(r"[0-9!@#$%^&*+]|[a-z][A-Z].*[A-Z]", value))


def _quoted_password(value: str) -> bool:
    return not re.search(r"^[<{\[]|^\$[{A-Z]|^%[s(]|^\W*$|^(?:string|password|null|none|true|false)$", value)


def _international(value: str) -> bool:
    return _digits(9, 15)(value) and not re.fullmatch(r"\+\d+\.\d{1,8}|.*000\D?000", value)


def _email(value: str) -> bool:
    return not re.search(r"^git@|\.(?:png|jpe?g|gif|svg|webp|js|css)$", value)


_KEY_PREFIXES = (
    r"sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-|hf_|gsk_"
    r"|xai-|pplx-|r8_|nvapi-|lsv2_|npm_|pypi-|shp(?:at|ss|ca)_|dop_v1_|hvs\.|tvly-|pcsk_|glsa_|sntry[su]_|csk-|tgp_v1_"
    r"|xkeysib-|PMAK-|figd_|sq0(?:atp|csp)-|ATATT3|dp\.(?:pt|st|sa)\.|dckr_pat_|sb_secret_|tskey-"
)
_KEY_NAMES = (
    r"pass(?:word|wd|phrase|wort|code)|pwd|secret(?:[_ -]?(?:access[_ -]?)?key)?"
    r"|(?:api|access|account|private)[_ -]?key"
    r"|token|contrase[nñ]a|senha|mot de passe|密码|密碼|密钥|パスワード|(?:api|アクセス) ?キー|пароль|비밀번호"
)
_ASSIGNED = rf"(?i:{_KEY_NAMES}){_BLANK}(?:=>|[:=：]|is\b:?|ist\b|lautet\b|es\b|est\b|é|是|为|為|は|[은는])"
_KEY_EDGE = r"[A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
_GROUPS = rf"\d+(?:{_ANY_SEP}\d+){{0,5}}"

RULES = (
    Rule(
        "secret",
        rf"(-----BEGIN{_KEY_EDGE}(?:(?:-?[^-])*-----END{_KEY_EDGE}"
        r"|(?:(?:\s|\\+[nrt])*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info|Version): [\w,.-]+))+))",
    ),
    Rule("secret", rf"{_START}((?:{_KEY_PREFIXES})[\w-]{{16,}})", _random),
    Rule(
        "secret",
        rf"{_START}((?:AKIA|ASIA)[A-Z0-9]{{16}}\b|(?:SK|dapi|key-)[0-9a-f]{{32}}\b|SG\.[\w-]{{16,}}\.[\w-]{{16,}}"
        r"|\d{8,10}:AA[\w-]{30,}|[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}|(?:LTAI|AKID|ABSK)[A-Za-z0-9+/]{16,}=*"
        r"|(?:sk|fw|sbp|ntn|jina)_[A-Za-z0-9]{24}[\w-]*)",
        _random,
    ),
    # Many other providers name their keys after what they are.
    Rule("secret", rf"{_START}((?:[a-z]+[_-])?(?:api|key|secret|token|pat|auth|live)[_-][\w-]{{20,}})", _generated),
    # Alone, because a near miss is long: among other alternatives it would be scanned again for each of their matches.
    Rule("secret", rf"{_START}(eyJ[\w-]{{8,}}\.[\w-]{{8,}}(?:\.[\w-]+)?)"),
    Rule("secret", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})"),
    Rule("secret", rf"(?i:bearer|authorization{_BLANK}:{_BLANK}(?:basic|token)) +([\w.~+/-]{{12,}}[\w=]=?)", _random),
    Rule("secret", r"://[\w.%+-]*:([^\s\x00/\\\"]+)@[\w\[]", _quoted_password, labelled=True),
    Rule(
        "secret", rf"""{_ASSIGNED}{_BLANK}([!#-&(-+\--:<-\[\]-_a-|~]{{5,}}[\w!#$%*+=@^(\[])""", _password, labelled=True
    ),
    Rule(
        "secret",
        r"""(?i:pass(?:word|wd|phrase)|secret|api_?key)\\*["']? ?[:=] ?\\*["']([^\x00-\x1f"'\\]{4,})\\*["']""",
        _quoted_password,
        labelled=True,
    ),
    Rule(
        "card",
        rf"{_START}((?:[3-6]\d|2[2-7])\d\d(?:\d{{9,15}}|(?:{_ANY_SEP}\d{{4}}){{3}}(?:{_SEP}\d{{3}})?"
        rf"|{_SEP}\d{{6}}{_SEP}\d{{4,5}}))\b",
        _checked(checksums.luhn, 13, 19),
        numeric=True,
        shortest=16,
    ),
    _labelled("card", _word("cvv2?|cvc2?"), r"\d{3,4}", bool),
    Rule(
        "bank",
        rf"{_START}([A-Z]{{2}}\d\d(?:{_SEP}?[A-Z0-9]{{4}}){{2,7}}(?:{_SEP}?[A-Z0-9]{{1,3}})?|[a-z]{{2}}\d{{18,26}})\b",
        _checked(checksums.iban, 15, 34),
        numeric=True,
        shortest=15,
    ),
    _labelled(
        "bank",
        _word("bank[ _]?account|(?:account|acct)[ _]?(?:number|no)|routing|sort[ _]code|kontonummer")
        + "|银行账[号户]|口座番号",
        _GROUPS,
        _digits(6, 20),
    ),
    Rule("national_id", rf"{_START}([0-8]\d\d{_DASH}\d\d{_DASH}\d{{4}})\b", numeric=True),  # United States
    Rule(
        "national_id",
        rf"{_START}([1-8]\d{{5}}(?:19|20)\d\d[01]\d[0-3]\d{{4}}[\dXx])\b",
        _checked(checksums.chinese_id),
    ),
    Rule("national_id", rf"{_START}(\d{{3}}\.\d{{3}}\.\d{{3}}-\d\d)\b", _checked(checksums.brazilian_cpf)),
    Rule("national_id", rf"{_START}([XYZ\d]\d{{7}}-?[A-Z])\b", _checked(checksums.spanish_dni, 9), numeric=True),
    Rule(
        "national_id",
        rf"{_START}([12] ?\d\d ?[01]\d ?\d\d ?\d{{3}} ?\d{{3}} ?\d\d)\b",
        _checked(checksums.french_nir, 15),
        numeric=True,
    ),
    Rule(  # United Kingdom, South Korea
        "national_id",
        rf"{_START}([A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]|\d\d[01]\d[0-3]\d-[1-4]\d{{6}})\b",
        lambda value: len(compact(value)) in (9, 13),
        numeric=True,
    ),
    Rule(  # Italy, Mexico
        "national_id",
        rf"{_START}([A-Z]{{6}}\d\d[A-EHLMPRST]\d\d[A-Z]\d{{3}}[A-Z]|[A-Z]{{4}}\d{{6}}[HM][A-Z]{{5}}[A-Z\d]\d)\b",
    ),
    _labelled(
        "national_id",
        _word(
            "ssn|social[ _](?:security|insurance)|national[ _](?:id|insurance)|tax[ _]?id|passport|aadhaa?r|cpf|dni"
            "|nhs|bsn|pesel|steuer-?id|nric|hkid|medicare|id[ _]card|driv(?:er(?:'|’)?s?|ing)[ _]licen[cs]e"
            "|personnummer"
            "|(?:personal)?ausweis|reisepass|führerschein|passeport|pass?aporte|c[eé]dula"
            "|(?-i:SIN|PAN|TFN|RUT|RG|CNH|NIF)"
        )
        + "|身[份分][证證]|[护護]照|驾驶证|マイナンバー|個人番号|パスポート|免許証|여권|паспорт|снилс",
        rf"(?:[A-Z]{{1,2}} ?)?{_GROUPS}(?:-?[A-Z])?|[A-Z][A-Z\d]{{6,17}}",
        _document_number,
    ),
    Rule(
        "email",
        rf"(?:{_ESCAPE})?([\w\x{{c0}}-\x{{17f}}](?:[\w.+%\x{{c0}}-\x{{17f}}-]|'\w)*(?:@|%40)"
        r"(?:[A-Za-z0-9\x{c0}-\x{17f}-]+\.)+[A-Za-z]{2,})",
        _email,
    ),
    Rule(
        "phone",
        rf"(\+1{_ANY_SEP}?\(?\d{{3}}\)?{_ANY_SEP}?\d{{3}}{_ANY_SEP}?\d{{4}}"
        rf"|\+[1-9]\d{{0,14}}(?:{_SPACE}?\(\d{{1,4}}\){_ANY_SEP}?\d{{1,8}})?(?:{_ANY_SEP}\d{{1,10}}){{0,6}})\b",
        _international,
        numeric=True,
    ),
    Rule(  # with the area code in brackets
        "phone",
        rf"((?:\b8 ?)?\(\d{{2,5}}\){_SEP}?\d{{3,5}}(?:{_ANY_SEP}?\d{{3,4}}|-\d\d-\d\d))\b",
        _digits(10, 11),
        numeric=True,
    ),
    Rule(  # with 00 for the plus
        "phone",
        rf"{_START}(00{_SPACE}?[1-9]\d{{0,2}}{_SEP}[1-9]\d{{0,4}}(?:{_SEP}\d{{2,10}}){{1,4}})\b",
        _digits(12, 15),
        numeric=True,
    ),
    Rule(  # North America; mobiles of China, the United Kingdom, France, Japan, Germany and Brazil
        "phone",
        rf"{_START}((?:1{_ANY_SEP})?(?:\d{{3}}(?:{_DASH}|\.)|[2-9]\d\d{_SPACE})\d{{3}}{_ANY_SEP}\d{{4}}"
        rf"|1[3-9]\d{_SEP}?\d{{4}}{_SEP}?\d{{4}}|07\d{{9}}|0[67]\d{{8}}|0[89]0\d{{8}}|01[5-7]\d{{8,9}}"
        rf"|[1-9]{{2}} 9\d{{4}}-\d{{4}})\b",
        _digits(10, 12),
        numeric=True,
    ),
    Rule(  # with a trunk prefix of 0
        "phone",
        rf"{_START}(0[1-9]\d{{0,3}}(?:{_SEP}|/)\d{{3,8}}(?:{_SEP}\d{{2,6}}){{0,2}}|0[1-9](?:{_ANY_SEP}\d\d){{4}}"
        r"|0[1-9]\d{0,3}\(\d{2,4}\)\d{4})\b",
        _digits(10, 12),
        numeric=True,
    ),
    _labelled(
        "phone",
        _word("tel|mobile?|cell|fax|whatsapp|handy|celular|m[oó]vil|(?:call|text|reach) (?:me|us)|my number")
        + "|phone|tel[eé]fon[oe]?|ll[aá]m[ae](?:me|nos)|appelez(?:-moi|-nous)?|rufnummer|erreichbar|me lig(?:a|ue)"
        + "|电话|電話|手[机機]|携帯|전화|휴대폰|тел(?:ефон)?",
        rf"\+?{_GROUPS}",
        _digits(7, 15),
    ),
)
