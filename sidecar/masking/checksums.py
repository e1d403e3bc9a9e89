"""Check digits, which tell a card or an id from any other number. Each takes digits and capitals only.

The usual libraries would cost much and add little. `python-stdnum` takes 12 MiB for the same check digits. A trace does
not say its country, and with twelve large ones allowed, `phonenumbers` accepts 88% of random numbers of 9 to 11 digits.
"""

_DOUBLED = str.maketrans("0123456789", "0246813579")


def luhn(number: str) -> bool:
    digits = (number[::-2] + number[-2::-2].translate(_DOUBLED)).encode()
    return (sum(digits) - ord("0") * len(digits)) % 10 == 0


def iban(value: str) -> bool:
    return int("".join(str(int(character, 36)) for character in value[4:] + value[:4])) % 97 == 1


def chinese_id(value: str) -> bool:
    digits = [10 if character == "X" else int(character) for character in value]
    return sum(digit << place for place, digit in enumerate(reversed(digits))) % 11 == 1


def brazilian_cpf(number: str) -> bool:
    return len(set(number)) > 1 and all(
        sum(int(digit) * (size + 1 - place) for place, digit in enumerate(number[:size])) * 10 % 11 % 10
        == int(number[size])
        for size in (9, 10)
    )


def spanish_dni(value: str) -> bool:
    number = int(value[:-1].translate(str.maketrans("XYZ", "012")))
    return "TRWAGMYFPDXBNJZSQVHLCKE"[number % 23] == value[-1]


def french_nir(number: str) -> bool:
    return 97 - int(number[:13]) % 97 == int(number[13:])
