"""The values that need no label: their form, a prefix or a check digit is evidence enough.

The value is the whole match, or the pattern's group if it has one. RE2 is several times slower with a group.
"""

import ipaddress
import re
from collections.abc import Callable
from typing import NamedTuple

from sidecar.masking import checksums


class Found(NamedTuple):
    start: int  # in characters
    end: int
    kind: str
    labelled: bool = False  # known only by the words before it


class Rule(NamedTuple):
    kind: str
    pattern: str
    valid: Callable[[str], object] = bool
    labelled: bool = False
    numeric: bool = False  # short groups of digits, which may run on into a neighbour
    shortest: int = 7  # characters, below which no more groups are cut off in search of a valid value


def compact(value: str) -> str:
    return value.encode("ascii", "ignore").translate(None, _NOT_ALPHANUMERIC).upper().decode()


_NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())
_SPACE = "[ \u00a0\u202f]"
_DASH = "[-\u2010-\u2013\u2212ー]"
_SEP = rf"(?:{_SPACE}|{_DASH})"
_ANY_SEP = rf"(?:{_SPACE}|{_DASH}|\.)"
DATE_IN_DIGITS = re.compile(
    r"\d\d?([./-])\d\d?\1(?:19|20)\d\d\b|(?:19|20)\d\d([./-])\d\d?\2\d\d?\b|\d{4}-(?:19|20)\d\d$"
)
GROUPS = rf"\d+(?:{_ANY_SEP}\d+){{0,5}}"
IP_ADDRESS = r"(?:\d{1,3}\.){3}\d{1,3}|[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){2,7}"
# What stands before or after a number that is nobody's.
REFERENCE = re.compile(
    r"(?i)(?:\b(?:(?<!to )order|invoice|tracking|serial|sku|isbn|imei|ean|pedido|commande|bytes|size|timestamp)"
    r"|\b(?:ticket|booking|reference|ref|case|transaction)[ _]?(?:number|no|id|#)"
    r"|bestell|订单|訂單|单号|注文)(?:[ _:#=\"'.：]|number|nummer|n[uú]m[eé]ro|n[or°º]|id|is|号|番号|是|为|は){0,8}$"
)
UNIT = re.compile(
    r" ?(?:(?i:bytes|bits|units|tokens|times|people|users|dollars|euros|usd|eur|[kmg]b|ms|km)\b|[%€元円]|字节)"
)
_COMMON_DOMAINS = ("com", "org", "net", "edu", "gov", "info", "example")
_NOBODYS_IP = re.compile(
    r"(?:0|10|127|169\.254|172\.(?:1[6-9]|2\d|3[01])|192\.168|22[4-9]|2[3-5]\d)\.|\d\.\d\d?\.\d\d?\.\d\d?$|.*\.0$"
)


def _digits(least: int, most: int) -> Callable[[str], bool]:
    return lambda value: (
        least <= sum(map(str.isdigit, value.partition("x")[0])) <= most and not DATE_IN_DIGITS.match(value)
    )


def _checked(checksum: Callable[[str], bool], least: int = 0, most: int = 99) -> Callable[[str], bool]:
    return lambda value: least <= len(plain := compact(value)) <= most and checksum(plain)


def _random(value: str) -> bool:
    """Not just words, as in sk-learn-compatible-estimators."""
    return not re.fullmatch(r"[a-z]{1,15}(?:[-_][a-z]{1,15})*|[A-Z]{1,15}(?:_[A-Z]{1,15})+", value)


def _generated(value: str) -> bool:
    """A long run that mixes capitals, small letters and digits, as neither a name nor a hash does."""
    run = max(re.split("[-_]", value), key=len)
    return len(run) >= 20 and not (run.islower() or run.isupper() or run.isalpha() or run.isdigit())


def _url_password(value: str) -> bool:
    return not re.search(r"^[<{\[]|^\$(?:\{|[A-Z_]+$)|^%[s(]|^\W*$|^password$", value)


def _international(value: str) -> bool:
    return _digits(9 if value[1:].isdigit() else 8, 15)(value) and not re.fullmatch(
        r"\+\d+\.\d{1,8}|.*000\D?000", value
    )


def _email(value: str) -> bool:
    """In code, @ also multiplies matrices: `X@w.reshape(3)`. The match includes such a bracket."""
    if re.search(r"^git@|\.(?:png|jpe?g|gif|svg|webp|js|css)$", value):
        return False
    ending = value.rpartition(".")[2]
    if ending.rstrip("(").lower() in _COMMON_DOMAINS:
        return True
    return not re.search(r"@(?:self|np|torch)\.|\($", value) and (len(ending) == 2 or value.find("@") not in (1, 2))


def _public_ip(value: str) -> bool:
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    if address.version == 4:
        return not _NOBODYS_IP.match(value)
    return bool(re.search(r"\w{4}", value)) and not value.lower().startswith(("fe80", "fd", "ff"))


_KEY_PREFIXES = (
    r"sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-|hf_|gsk_"
    r"|xai-|pplx-|r8_|nvapi-|lsv2_|npm_|pypi-|shp(?:at|ss|ca)_|dop_v1_|hvs\.|tvly-|pcsk_|glsa_|sntry[su]_|csk-|tgp_v1_"
    r"|xkeysib-|PMAK-|figd_|sq0(?:atp|csp)-|ATATT3|dp\.(?:pt|st|sa)\.|dckr_pat_|sb_secret_|tskey-"
)
# Programs that take a password after a flag of one letter.
_FLAGS = {r"mysql\w*|mariadb": "-p", r"sshpass|mongo\w*|docker login": "-p ?", "redis-cli": "-a ", "sqlcmd": "-P ?"}
_PASSWORD_FLAG = "|".join(rf"(?:{programs})(?: [\w.=:/-]+){{0,8}}? {flag}" for programs, flag in _FLAGS.items())
_EXTENSION = r"(?:x\d{1,6})?"
_KEY_EDGE = r"[A-Z ]*PRIVATE KEY(?: BLOCK)?-----"

RULES = (
    Rule(
        "secret",
        rf"(-----BEGIN{_KEY_EDGE}(?:(?:-?[^-])*-----END{_KEY_EDGE}"
        r"|(?:(?:\s|\\+[nrt])*(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info|Version): [\w,.-]+))+))",
    ),
    Rule("secret", rf"\b(?:(?:{_KEY_PREFIXES})[\w-]{{16,}})", _random),
    Rule(
        "secret",
        r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|(?:SK|dapi|key-)[0-9a-f]{32}\b|SG\.[\w-]{16,}\.[\w-]{16,}"
        r"|\d{8,10}:AA[\w-]{30,}|[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}|(?:LTAI|AKID|ABSK)[A-Za-z0-9+/]{16,}=*"
        r"|(?:sk|fw|sbp|ntn|jina)_[A-Za-z0-9]{24}[\w-]*)",
        _random,
    ),
    # Many other providers name their keys after what they are.
    Rule("secret", r"\b(?:(?:[a-z]+[_-])?(?:api|key|secret|token|pat|auth|live)[_-][\w-]{20,})", _generated),
    # Alone, because a near miss is long: among other alternatives it would be scanned again for each of their matches.
    Rule("secret", r"\b(?:eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]+)?)"),
    Rule("secret", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})"),
    Rule("secret", r"(?i:bearer|authorization\W{1,6}(?:basic|token)) +([\w.~+/-]{12,}[\w=]=?)", _random),
    Rule("secret", r"://[\w.%+-]*:([^\s\x00/\\\"]+)@[\w\[]", _url_password, labelled=True),
    Rule("secret", r"\bcurl [^\n]*?(?:-u|--user) [\"']?[\w.@-]+:([^\s\x00\"']+)", _url_password, labelled=True),
    Rule("secret", rf"\b(?:{_PASSWORD_FLAG})[\"']?([^\s\x00\"']{{4,}})", _url_password, labelled=True),
    Rule(
        "card",
        rf"\b(?:(?:[3-6]\d|2[2-7])\d\d(?:\d{{9,15}}|(?:{_ANY_SEP}\d{{4}}){{3}}(?:{_SEP}\d{{3}})?"
        rf"|{_SEP}\d{{6}}{_SEP}\d{{4,5}}))\b",
        _checked(checksums.luhn, 13, 19),
        numeric=True,
        shortest=16,
    ),
    Rule(
        "bank",
        rf"\b(?:[A-Z]{{2}}\d\d(?:{_SEP}?[A-Z0-9]{{4}}){{2,7}}(?:{_SEP}?[A-Z0-9]{{1,3}})?|[a-z]{{2}}\d\d[a-z\d]{{4}}\d{{7}}[a-z\d]{{0,19}})\b",
        _checked(checksums.iban, 15, 34),
        numeric=True,
        shortest=15,
    ),
    Rule("national_id", rf"\b(?:[0-8]\d\d{_DASH}\d\d{_DASH}\d{{4}})\b", numeric=True),  # United States
    Rule(
        "national_id",
        r"\b(?:[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx])\b",
        _checked(checksums.chinese_id),
    ),
    Rule("national_id", r"\b(?:\d{3}\.\d{3}\.\d{3}-\d\d)\b", _checked(checksums.brazilian_cpf)),
    Rule("national_id", r"\b(?:[XYZ\d]\d{7}-?[A-Z])\b", _checked(checksums.spanish_dni, 9), numeric=True),
    Rule(
        "national_id",
        r"\b(?:[12] ?\d\d ?[01]\d ?\d\d ?\d{3} ?\d{3} ?\d\d)\b",
        _checked(checksums.french_nir, 15),
        numeric=True,
    ),
    Rule(  # United Kingdom, South Korea
        "national_id",
        r"\b(?:[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]|\d\d[01]\d[0-3]\d-[1-4]\d{6})\b",
        lambda value: len(compact(value)) in (9, 13),
        numeric=True,
    ),
    Rule(  # Italy, Mexico
        "national_id",
        r"\b(?:[A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z]|[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d)\b",
    ),
    Rule(
        "email",
        r"[\w\x{c0}-\x{17f}](?:[\w.+%\x{c0}-\x{17f}-]|'\w)*(?:@|%40)"
        r"(?:[A-Za-z0-9\x{c0}-\x{17f}-]+\.)+[A-Za-z]{2,}\(?",
        _email,
    ),
    Rule(
        "phone",
        rf"(?:\+1{_ANY_SEP}?\(?\d{{3}}\)?{_ANY_SEP}?\d{{3}}{_ANY_SEP}?\d{{4}}{_EXTENSION}"
        rf"|\+[1-9]\d{{0,14}}(?:{_SPACE}?\(\d{{1,4}}\){_ANY_SEP}?\d{{1,8}})?(?:{_ANY_SEP}\d{{1,10}}){{0,6}})\b",
        _international,
        numeric=True,
    ),
    Rule(  # with the area code in brackets
        "phone",
        rf"(?:(?:\b8 ?)?\(\d{{2,5}}\){_SEP}?\d{{3,5}}(?:{_ANY_SEP}?\d{{3,4}}|-\d\d-\d\d){_EXTENSION})\b",
        _digits(10, 11),
        numeric=True,
    ),
    Rule(  # with 00 for the plus
        "phone",
        rf"\b(?:00{_SPACE}?[1-9]\d{{0,2}}{_SEP}[1-9]\d{{0,4}}(?:{_SEP}\d{{2,10}}){{1,4}})\b",
        _digits(12, 15),
        numeric=True,
    ),
    Rule(  # North America; mobiles of China, the United Kingdom, France, Japan, Germany and Brazil
        "phone",
        rf"\b(?:(?:(?:00)?1{_ANY_SEP})?(?:\d{{3}}(?:{_DASH}|\.)|[2-9]\d\d{_SPACE})\d{{3}}{_ANY_SEP}\d{{4}}{_EXTENSION}"
        rf"|1[3-9]\d{_SEP}?\d{{4}}{_SEP}?\d{{4}}|07\d{{9}}|0[67]\d{{8}}|0[89]0\d{{8}}|01[5-7]\d{{8,9}}"
        r"|[1-9]{2} 9\d{4}-\d{4})\b",
        _digits(10, 13),
        numeric=True,
    ),
    Rule(  # with a trunk prefix of 0
        "phone",
        rf"\b(?:0[1-9]\d{{0,3}}(?:{_SEP}|/)\d{{3,8}}(?:{_SEP}\d{{2,6}}){{0,2}}|0[1-9](?:{_ANY_SEP}\d\d){{4}}"
        r"|0[1-9]\d{0,3}\(\d{2,4}\)\d{4})\b",
        _digits(10, 12),
        numeric=True,
    ),
    Rule("ip", r"\b(?:(?:\d{1,3}\.){3}\d{1,3})\b", _public_ip, numeric=True, shortest=99),
    Rule("ip", r"\b(?:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){1,5}:[0-9a-fA-F]{1,4})\b", _public_ip),
)
