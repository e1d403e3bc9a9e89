"""Every value here is made up, or is a publisher's test number."""

import random

import msgspec
import pytest

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings, MaskingSettings
from sidecar.masking.masker import Masker
from sidecar.masking.view import PLACEHOLDER
from sidecar.model.errors import UserError
from sidecar.model.interaction import Failure, Interaction, Message, ToolCall, ToolSpec
from tests.support.records import checked, interaction

KEY = "sk-ant-api03-" + "Zx81Qw" * 8
PEM = "-----BEGIN RSA PRIVATE" + " KEY-----\n" + "MIIEow1BAAKCAQEA" * 4 + "\n" + "q8Zt" * 6
VALUES = {
    "SECRET": [
        *(KEY, "ghp_" + "aB3" * 12, "AKIA" + "Q7" * 8, "xoxb-" + "1234567890-aBcD" * 2, "AIza" + "Sy9-x" * 7),
        *("sk_live_" + "4eC3" * 6, "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
        *(PEM, PEM + "\nAb==\n-----END RSA PRIVATE KEY-----"),
    ],
    "CARD": ["4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005", "3782 822463 10005"],
    "BANK": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "BE68 5390 0754 7034"],
    "NATIONAL_ID": ["078-05-1120", "11010519491231002X", "529.982.247-25", "12345678Z", "AB 12 34 56 C"],
    "EMAIL": ["ana.o'neil+x@mail.example.org", "josé@correo.example"],
    "PHONE": [
        *("+1 (415) 555-0134", "(415) 555-0134", "415.555.0134", "+44 20 7946 0958", "+49 (0)30 1234567"),
        *("+8613912345678", "139 1234 5678", "090-1234-5678", "06 12 34 56 78", "020 7946 0958", "(11) 91234-5678"),
    ],
}
masker = Masker(MaskingSettings())


@pytest.mark.parametrize("frame", ["{}", "It is {}, thanks.", "就是{}。", '{{"a": "x\\n{}"}}', "x\t{}\n!"])
@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind, values in VALUES.items() for value in values])
def test_values_are_masked_whole(kind, value, frame):
    masked = masker.mask(checked(output=frame.format(value)))
    assert masked.interaction.output == frame.format(f"[{kind}_1]")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My password is hunter22.", "My password is [SECRET_1]."),
        ("DB_PASSWORD=s3cr3t!x", "DB_PASSWORD=[SECRET_1]"),
        ('{"password": "correct horse"}', '{"password": "[SECRET_1]"}'),
        ("postgres://app:p4ss@db.example/x", "postgres://app:[SECRET_1]@db.example/x"),
        ("postgres://app:p4ss@db:5432/x", "postgres://app:[SECRET_1]@db:5432/x"),
        ("Authorization: Bearer abc123def456ghi789", "Authorization: Bearer [SECRET_1]"),
        ("4111 1111 1111 1111 123 12/27", "[CARD_1] 123 12/27"),
        ("4000 4111 1111 1111 1111", "4000 [CARD_1]"),
        ("BE68 5390 0754 7034 BIC GEBA", "[BANK_1] BIC GEBA"),
        ("Account number: 12345678", "Account number: [BANK_1]"),
        ("Passport no. X1234567", "Passport no. [NATIONAL_ID_1]"),
        ("Call me at 4155550134 or +1 415 555 0134.", "Call me at [PHONE_1] or [PHONE_1]."),
        ("To order: 415-555-0134", "To order: [PHONE_1]"),
        ("[EMAIL_1] is not b@mail.example", "[EMAIL_1] is not [EMAIL_2]"),
    ],
)
def test_values_in_context(text, expected):
    assert masker.text(text) == masker.mask(checked(output=text)).interaction.output == expected


@pytest.mark.parametrize(
    "text",
    [
        "Order 4111111111111111, order #112-1234567-1234567, ORD-415-555-0134, 订单号13912345678",
        "4111 1111 1111 1112 and DE89 3704 0044 0532 0130 01 have wrong check digits",
        "2024-03-15 10:30:00+01:00, 01-02-2024 10:15, 03/04/2024, 1710498600, 1710498600123",
        "$1,234,567.89, 1 234 567,89 €, +12.5%, +10 000 000 000, 0.4111111111111111, +40.7127753",
        "v1.2.3, 192.168.100.200, ISBN 978-0-306-40615-7, 550e8400-e29b-41d4-a716-446655440000, 02134-1234",
        "sk-learn-compatible-estimators, logo@2x.png, git@host.example:a/b, react@18.2.0",
        'The password is required. password = os.environ["X1"]; max_tokens: 100000; token = get_token2()',
    ],
)
def test_other_numbers_and_words_stay(text):
    assert masker.text(text) == text


def test_every_field_is_masked_with_one_placeholder():
    mail = "ana@mail.example"
    texts = dict.fromkeys(("input", "output", "prompt", "system_prompt", "error", "route", "user_id"), mail)
    case = checked(
        Failure("mine", f"saw {mail}"),
        **texts,
        conversation_id=f"chat/{mail}",
        history=(Message("user", mail.upper()),),
        contexts=(mail,),
        tool_calls=(ToolCall("send", {"to": [mail], mail: 1}, mail),),
        tools=(ToolSpec("send", mail, {"default": mail}),),
        output_schema={"const": mail},
        attributes={"owner": mail},
    )
    masked = masker.mask(case)
    stored = msgspec.json.encode(masked).decode()
    assert "mail.example" not in stored.lower()
    assert set(PLACEHOLDER.findall(stored)) == {"[EMAIL_1]"}
    assert masked.interaction.user_id == masker.identifier(mail) != masker.identifier("bob@mail.example")
    assert masker.identifier("user-7") == "user-7"
    assert masker.mask(masked) == masked


def test_a_new_field_is_masked_unless_it_is_known_to_hold_no_text_of_a_user():
    names = {"trace_id", "span_id", "service", "model", "service_version", "finish_reason"}
    texts = {field.name for field in msgspec.structs.fields(Interaction) if field.type in (str, str | None)}
    masked = masker.mask(checked(**dict.fromkeys(texts, "ana@mail.example"))).interaction
    assert {name for name in texts if "@" in getattr(masked, name)} == names


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("415-555-2671-93.184.216.34", "[PHONE_1]-[IP_1]"),
        ("DOB 4/5/1990-123-45-6789", "DOB [BIRTH_DATE_1]-[NATIONAL_ID_1]"),
    ],
)
def test_a_value_is_found_behind_one_that_was_written_hard_against_it(text, masked):
    assert masker.mask(checked(input=text)).interaction.input == masked


def test_private_slice_values_stay_apart():
    ana, ben = (masker.mask(checked(attributes={"customer.name": n, "plan": "pro"})) for n in ("Ana Ruiz", "Ben Ode"))
    slices = ana.interaction.attributes
    assert slices["customer.name"].startswith("id_") and slices["plan"] == "pro"
    assert slices != ben.interaction.attributes and masker.mask(ana) == ana


def test_a_key_labels_its_value_in_every_field():
    arguments = {"phone": 4155550134, "password": "opensesame", "card": 4111111111111111, "count": 3, "ok": True}
    masked = masker.mask(checked(input="4155550134, opensesame", tool_calls=(ToolCall("f", arguments),))).interaction
    assert masked.input == "[PHONE_1], [SECRET_1]"
    assert list(masked.tool_calls[0].arguments.values()) == ["[PHONE_1]", "[SECRET_1]", "[CARD_1]", 3, True]


def test_evidence_moves_with_the_text_and_shows_no_part_of_a_value():
    checker = Checker(ChecksSettings(must_not_match=["(?s)Here.*"]))
    answer = f"你好 bob@mail.example. Here {'x' * 135} {KEY} {{{{name}}}}"
    masked = masker.mask(checker.run(interaction(output=answer)))
    evidence = {f.check: masked.interaction.output[f.start : f.end] for f in masked.failures}
    assert (evidence["pii"], evidence["secret"], evidence["template_leak"]) == ("[EMAIL_1]", "[SECRET_1]", "{{name}}")
    assert "sk-" not in str(masked)


def test_a_long_detail_is_cut_after_masking():
    (failure,) = masker.mask(checked(Failure("mine", f"{'x' * 380} {KEY} {'y' * 99}"))).failures
    assert len(failure.detail) == 400
    assert "[SECRET_1]" in failure.detail


def test_placeholders_trip_no_check():
    answer = " ".join(f"[{kind}_{n}]" for n, kind in enumerate([*VALUES, "MASKED_YOUR_NAME"], 11))
    case = interaction(output=f"password: {answer} " + "[EMAIL_1], " * 9, contexts=("Nothing.",))
    assert Checker(ChecksSettings()).run(case).failures == ()


def test_settings():
    text = "ana@mail.example, 415-555-0134, member 77, MRN-123456"
    own = Masker(MaskingSettings(keep=["phone"], patterns={"member": r"member (\d+)", "patient": r"MRN-\d+"}))
    assert own.text(text) == "[EMAIL_1], 415-555-0134, member [MASKED_MEMBER_1], [MASKED_PATIENT_1]"
    assert Masker(MaskingSettings(enabled=False)).text(text) == text
    for pattern in ("(", "a*"):
        with pytest.raises(UserError, match=r"masking\.patterns\.bad"):
            Masker(MaskingSettings(patterns={"bad": pattern}))


def test_an_own_pattern_is_found_across_search_windows():
    own = Masker(MaskingSettings(patterns={"id": r"<\d+>|\d+"}))
    for gap in [*range(2040, 2052), *range(4085, 4100)]:
        assert own.text("x" * gap + "<123456>" + "x" * 5000).strip("x") == "[MASKED_ID_1]"
    assert own.text("1" * 20_000) == own.text("[MASKED_ID_1]") == "[MASKED_ID_1]"


def test_masking_is_stable_and_its_quick_look_misses_nothing():
    pieces = [value for values in VALUES.values() for value in values]
    pieces += [*" \n\t\"'\\:=-.,/é好1a\x01", "password", "phone", "[EMAIL_1]", "hunter22", "5550134", "Bearer "] * 3
    rng = random.Random(2)
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randrange(1, 7)))
        masked = masker.mask(checked(output=text))
        assert masked.interaction.output == masker.text(text), text
        assert masker.mask(masked) == masked, text
