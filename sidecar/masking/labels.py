"""The one table of the keys and labels that say what a value is.

A label is listed once, as plain words. It is then known in any letter case, with any mark or none between its words,
as a plural, with a tail such as "number", and as the end of a longer key: `DB_PASSWORD`, `phone_numbers`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

PERSONAL = ("name", "address", "birth_date", "ip")  # masked only where they are a person's
NUMBERS = ("phone", "card", "bank", "national_id")

# sure: any value counts. loose: the word has other meanings, so the value must have the form of its kind.
# weak: it must be the whole key, in a person's record. hint: it only makes a number a few words later likely.
Strength = Literal["sure", "loose", "weak", "hint"]


class ValueLabel(NamedTuple):
    kind: str  # "" for a label that only looks like one of ours
    strength: Strength
    word: str


_TABLE: dict[tuple[str, Strength], str] = {
    ("secret", "sure"): """password, passwd, pass phrase, passcode, pwd, api key, api secret, api token,
        access key, account key, private key, secret key, license key, subscription key, signing key,
        encryption key, master key, client secret, app secret, access token, auth token, refresh token,
        session token, bearer token, security answer, secret answer, recovery code, backup code, passwort,
        kennwort, contraseña, contrasena, senha, mot de passe, wachtwoord, пароль, 비밀번호, 密码, 密碼, 口令,
        密钥, 密鑰, 秘钥, パスワード, 暗証番号, api キー, アクセスキー, シークレットキー""",
    ("secret", "loose"): "secret, token, key, pass, pw, credential, signature, sig, cookie, 令牌, トークン",
    ("pin", "loose"): "pin, pin code, otp, one time code, verification code, 验证码, 驗證碼, 認証コード",
    ("cvv", "loose"): "cvv, cvc, security code, 安全码, セキュリティコード",
    ("card", "sure"): "card number, cc number, kartennummer, 卡号, 卡號, カード番号",
    ("card", "loose"): "card, cc, kreditkarte, tarjeta, cartão, carte bancaire, 信用卡, 银行卡, クレジットカード",
    ("card", "hint"): "visa, mastercard, amex, maestro, paid with, pay with, charge, carte, karte, カード",
    ("bank", "sure"): """iban, account number, account no, acct number, acct no, routing number, sort code,
        kontonummer, 银行账号, 银行账户, 銀行帳號, 口座番号""",
    ("bank", "loose"): "account, routing, bsb, clabe",
    (
        "national_id",
        "sure",
    ): """ssn, social security number, national id, national insurance number, tax id, taxpayer id,
        passport number, passport no, passport id, driver's license, driver license, driving license, driver's licence,
        driver licence, driving licence, aadhaar, aadhar, cpf, dni, bsn, pesel, steuer id, nric, hkid, personnummer,
        id card number, 身份证, 身分證, 身份證, 证件号, 护照号, 護照號, マイナンバー, 個人番号, 旅券番号, снилс""",
    (
        "national_id",
        "loose",
    ): """social security, social insurance, national insurance, passport, nhs, medicare, id card,
        identity card, id number, license number, licence number, personalausweis, ausweis, reisepass, führerschein,
        passeport, pasaporte, passaporte, cédula, cedula, SIN, PAN, TFN, TIN, RUT, RG, CNH, NIF, 护照, 護照, 驾驶证,
        驾照, パスポート, 免許証, 여권, паспорт""",
    ("email", "loose"): "e mail, e mail address, 邮箱, 郵箱, メール, メールアドレス",
    ("phone", "sure"): """phone number, telephone number, mobile number, cell number, contact number, msisdn,
        rufnummer, telefonnummer, 手机号, 手機號, 电话号, 電話號, 電話番号, 携帯番号, 联系电话, 전화번호""",
    (
        "phone",
        "loose",
    ): """phone, telephone, cellphone, tel, mobile, mobil, cell, fax, landline, whatsapp, handy, celular,
        móvil, movil, telefon, teléfono, telefono, telefone, téléphone, my number, 电话, 電話, 手机, 手機, 座机, 携帯,
        联系方式, 連絡先, 전화, 휴대폰, тел, телефон""",
    ("phone", "hint"): """call, called, calling, dial, ring, text, texted, sms, message, voicemail, answering,
        reach, reached, contact, desk, office,
        home, work, new number, his number, her number, code to, llámame, llamame, llámenos,
        appelez, erreichbar, me liga, me ligue""",
    ("name", "sure"): """first name, last name, middle name, given name, family name, maiden name, surname,
        forename, full name, legal name, real name, fname, lname, name on card, vorname, nachname, prénom,
        nom de famille, apellido, sobrenome, 姓名, 氏名, お名前, 名字, フリガナ, 收件人, 收货人, 收貨人, 持卡人""",
    ("name", "loose"): """user name, customer, passenger, patient, recipient, guest, cardholder, account holder,
        policyholder, beneficiary, contact person, emergency contact, 联系人, 聯絡人, 乘客, 患者, 宛名""",
    ("name", "weak"): "name, display name, nickname, nombre, nome, nom, 名前, 姓, 名",
    ("address", "sure"): """shipping address, billing address, delivery address, mailing address, postal address,
        residential address, ship to, lieferadresse, rechnungsadresse, dirección de envío, dirección de entrega,
        adresse de livraison, adresse de facturation, endereço de entrega, 收货地址, 收貨地址, 收件地址, 配送地址,
        家庭地址, 邮寄地址, 账单地址, 住址, お届け先, 配送先, ご住所, 現住所""",
    (
        "address",
        "weak",
    ): """address, addr, address line, street, street address, adresse, anschrift, dirección, direccion,
        endereço, 地址, 详细地址, 住所""",
    ("locality", "weak"): "city, town, zip, zip code, postal code, post code, house number, 邮编, 郵便番号",
    ("birth_date", "sure"): """date of birth, birth date, birthday, dob, d o b, geburtsdatum, fecha de nacimiento,
        date de naissance, data de nascimento, 出生日期, 出生年月, 出生年月日, 生日, 生年月日, 誕生日, 생년월일""",
    ("birth_date", "weak"): "born, born on",
    ("ip", "sure"): "remote addr, remote ip, source ip, login ip, last ip, real ip, forwarded for, 登录ip",
    ("ip", "weak"): "ip, ip address, ip addr, ipv4, ipv6, ip 地址, ip アドレス",
    ("", "sure"): """page token, next token, continuation token, cursor token, public key, publishable key,
        primary key, foreign key, sort key, partition key, cache key, idempotency key, object key, gift card""",
}
PEOPLE = """customer, client, user, passenger, traveler, traveller, patient, guest, member, employee, applicant,
    candidate, student, buyer, recipient, receiver, sender, contact, holder, cardholder, policyholder, owner,
    person, people, driver, tenant, subscriber, beneficiary, payee, payer, spouse, caller, visitor, profile,
    shipping, billing, delivery, home, 客户, 客戶, 用户, 顾客, 顧客, 会员, 会員, 乘客, 患者, 收件人, 收货人,
    联系人"""
# A client's or a driver's name is as often a program's, and a home's a football team's.
_NAMELESS = ("client", "driver", "tenant", "profile", "home", "delivery")
_TAILS = "number, num, no, nr, nummer, value, 号码, 號碼, 字號, 号, 號, 码, 番号"
_ALONE_FROM = 8  # letters; a label this long is not the end of another word by chance


def listed(words: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", words))


def _phrases(words: str) -> list[str]:
    return [word.strip() for word in words.split(",")]


def _plain(words: str) -> str:
    return "".join(filter(str.isalnum, words.casefold()))


def _spelt(words: str) -> str:
    return words.replace(" ", "[ _.-]?").replace("'", "['’]?")


def either(words: str | Iterable[str]) -> str:
    """A pattern for any of these labels where a word begins, also inside a key in snake case or camel case."""
    anywhere, by_initial, acronyms = [], defaultdict(list), []
    for word in sorted(_phrases(words) if isinstance(words, str) else words, key=len, reverse=True):
        if word.isupper():
            acronyms.append(rf"\b{word}")
        elif not word[0].isascii() or (len(word) >= _ALONE_FROM and " " not in word):
            anywhere.append(_spelt(word))
        else:
            by_initial[word[0]].append(_spelt(word)[1:])
    starts = [rf"(?:(?:\b|_){first}|{first.upper()})(?i:{'|'.join(rest)})" for first, rest in by_initial.items()]
    return f"(?:{'|'.join([*starts, *acronyms, *(f'(?i:{word})' for word in anywhere)])})"


LABELS = {_plain(word): ValueLabel(*key, word) for key, words in _TABLE.items() for word in _phrases(words)}
_OWNED = {
    _plain(person + mark + label.word): label._replace(strength="sure")
    for label in LABELS.values()
    for person in _phrases(PEOPLE)
    for mark in ("", "s")
    if label.strength == "weak" and not (label.kind == "name" and person in _NAMELESS)
}
_TAIL = rf"(?i:e?s)?(?:[ _-]?(?i:{'|'.join(_phrases(_TAILS))})s?)?"
# Only a key goes on like this: `password_old`, `SECRET_KEY_BASE`.
VARIANTS = "(?i:new|old|current|confirm(?:ation)?|hash|plain|base|list|prod|live|test|dev|primary|secondary|home|work)"
_ENDS = re.compile(rf"{_TAIL}\d*")


def pattern(kinds: Iterable[str] | None = None, strengths: Iterable[Strength] = ("sure", "loose")) -> str:
    """For the labels of these kinds. A weak label is sure after a word for a person, as in `customerName`."""
    labels = [label for label in LABELS.values() if kinds is None or label.kind in kinds]
    found = either([label.word for label in labels if label.strength in strengths])
    if "sure" in strengths and (weak := [_spelt(label.word) for label in labels if label.strength == "weak"]):
        found = f"(?:{found}|{either(PEOPLE)}(?:['’]?s|的)?[ _.-]?(?i:{'|'.join(weak)}))"
    return found + _TAIL


def rough(kinds: Iterable[str] | None, strengths: Iterable[Strength] = ("sure", "loose")) -> str:
    """Matches the end of whatever `pattern` does, and more. It is far cheaper to seek beside other patterns."""
    words = {
        each.word.lower()
        for each in LABELS.values()
        if (kinds is None or each.kind in kinds) and each.strength in strengths
    }
    found = "|".join(map(_spelt, sorted(words - {"ip"})))
    return f"(?:(?i:{found}){'|(?:^|[^a-z])ip|I[Pp]' * ('ip' in words)}){_TAIL}"  # "ship" is too common


@lru_cache(maxsize=4096)
def label_of(written: str) -> ValueLabel | None:
    """What a whole key, or a match of `pattern`, means."""
    plain = _plain(written.replace("的", ""))
    for end in range(len(plain), 0, -1):
        if (label := LABELS.get(plain[:end]) or _OWNED.get(plain[:end])) and _ENDS.fullmatch(plain, end):
            return label
    return None
