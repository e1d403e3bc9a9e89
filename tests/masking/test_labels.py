"""A key or a label decides. In each text, what stands between ⟦ and ⟧ must go, and the rest must stay."""

import json
import random
import re

import pytest

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings, MaskingSettings
from sidecar.masking import labels
from sidecar.masking.finder import Finder
from sidecar.masking.masker import Masker
from sidecar.masking.view import PLACEHOLDER
from sidecar.model.interaction import Message, ToolCall, ToolSpec
from tests.support.records import checked, interaction

masker = Masker(MaskingSettings())

TEXTS = {
    "SECRET": r"""
        {"密码": "⟦Xk82mPq7z⟧"}
        {"\u5bc6\u7801": "⟦Xk82mPq7z⟧"}
        redis:\/\/app:⟦pw81xq⟧@cache
        Server=db;Password\u003d⟦Xk82mPq7z⟧;Database=shop
        {"password": "⟦$Tr0ub4dor⟧"}
        {"password": "⟦It'sRock4ever⟧", "user": "x"}
        {"password": "⟦a\"b c\\⟧", "user": "x"}
        {'password': '⟦say "hi"⟧', 'next': 2}
        {"body": "{\"newPassword\": \"⟦a\\\"b cd⟧\", \"ok\": true}"}
        {"password": "⟦cut short⟧
        {"passwords": ["⟦one fish⟧", "⟦two fish⟧"], "count": 2}
        {"name": "DB_PASSWORD", "value": "⟦plainwords⟧"}
        {"clientSecret": "⟦plainwords⟧", "token": "⟦f81Kq0zzP2⟧"}
        <password>⟦open sesame⟧</password>
        <wsse:Password Type="text">⟦sesame⟧</wsse:Password>
        <apiKey><![CDATA[⟦abcdefgh⟧]]></apiKey>
        My password is ⟦Summer.Rain24⟧
        My password is ⟦sunshine⟧.
        my wifi password is "⟦blue horse⟧" and it fails
        The password for admin is ⟦Kq7!mzp2⟧, I think
        reset my password to ⟦Ak82mPq7z⟧ please
        login bob password ⟦Ak82mPq7z⟧ fails
        密码⟦Bk82mPq7z⟧，登录不了
        把密码改成⟦abc12345⟧
        パスワード：⟦sakura2024⟧
        psql --password ⟦horsebattery⟧ --host db
        run --db-password=⟦horsebattery⟧ --api-key '⟦two words⟧' -v
        mysql -u root -p⟦Xk82mPq7z⟧ shop
        sshpass -p '⟦Fern&Moss8⟧' ssh ops@gate
        redis-cli -h cache -p 6380 -a ⟦Amber.Owl.17⟧ ping
        curl -u ana:⟦Xk82mPq7z⟧ https://shop.example
        DB_PASSWORD=⟦correcthorsebattery⟧
        export PGPASSWORD=⟦a&b$c⟧ && psql
        DB_PASS=⟦swordfish⟧ DB_PORT=5432
        AZURE_OPENAI_KEY=⟦0123456789abcdef0123456789abcdef⟧
        spring.datasource.password=⟦swordfish⟧
        password: ⟦swordfish⟧
        **Password:** `⟦Kq7!mzp2⟧`
        | Password | ⟦swordfish⟧ |
        https://maps.example/api?key=⟦k3J9x0Qp2m⟧&q=rome
        ?api_key=⟦abc123def⟧&page=2
        postgres://postgres:⟦postgres⟧@db/shop then psql -U postgres
        password="⟦secret⟧" said the secretary, in secret
        password="⟦Tiger42⟧" is ⟦Tiger42⟧ and not Tiger421
        {"pass": "⟦hunter⟧", "token": "⟦abcdefgh⟧", "stripeKey": "⟦abcd1234efgh⟧", "password_new": "⟦swordfish⟧"}
        TOKEN=⟦abcdefgh⟧ SECRET_KEY_BASE=⟦abcdefghij⟧
        password: ⟦purple horse battery staple⟧
        my password's ⟦hunter22⟧
        我的密码是⟦woaini⟧，パスワードを⟦Sakura2024⟧に変更
        my account key is ⟦12345678⟧
        my PIN is ⟦4821⟧
        验证码是⟦482913⟧
    """,
    "CARD": r"""
        Card I used for the order: ⟦4111111111111111⟧
        I paid with ⟦180065008155082⟧
        my card ⟦501864667909⟧ and the card is ⟦180065008155082⟧
        Please charge my credit card. Number is ⟦630427373398⟧
        {"creditCardNumber": "⟦1234⟧", "cvv": "⟦123⟧"}
        {"card": {"brand": "visa", "number": "⟦1234567890123456⟧"}}
        card ⟦4111 1111 1111 1111⟧ 12/28 cvv ⟦123⟧
    """,
    "NATIONAL_ID": r"""
        {"socialSecurityNumber": "⟦536221847⟧", "driversLicense": "⟦D1234⟧"}
        <passport_no>⟦x12-ab⟧</passport_no>
        My driver's license number is ⟦U62928788557186⟧
        {"身份证号": "⟦110105194912310021⟧"}
    """,
    "PHONE": r"""
        {"电话": "⟦62580417⟧"}
        {"phone": "⟦\u002B44 20 7946 0958⟧"}
        {"phone": "⟦555 0134 \ud83d\udcde⟧"}
        {"phone_numbers": ["⟦555 0134⟧", "⟦5550199⟧"], "id": "5550177"}
        {"phones": [{"type": "home", "number": "⟦555 0134⟧"}]}
        {"homePhone": "⟦(99) 645-791⟧", "to": "⟦13812345678⟧"}
        Stop sending messages to ⟦699 956 915⟧
        I left a message about my phone ⟦5550134⟧
        ⟦451 5986⟧ office, ⟦(72) 754-186⟧-Fax
        <PhoneNumbers><string>⟦5550134⟧</string><string>⟦5550199⟧</string></PhoneNumbers>
        phones: ⟦555 0134⟧, ⟦555 0199⟧
        My new number is ⟦467 3395⟧, or call me on ⟦66 11 20⟧
        Fax: ⟦259.735.7502x459⟧
        on ⟦+376 712 345⟧ today
        phone ⟦62580417⟧, that is ⟦6258 0417⟧
    """,
    "EMAIL": r"""
        {"to": "⟦ana@m\u00fcller.de⟧"}
        {"text": "Write to\n⟦ana@mail.example⟧\nsoon"}
        ⟦ana@mail.com⟧(work) or ⟦studio@ruiz.photography⟧
        {"email": "⟦ana at mail dot com⟧"}
    """,
    "NAME": r"""
        My name is ⟦Ana Ruiz⟧ and I need help. ⟦Ana⟧ is fine, not Anabel or banana.
        hi, my name is ⟦lena andersson⟧. can you help
        My name is ⟦Dr. Jan van der Berg⟧, thanks
        {"firstName": "⟦Mia⟧", "last_name": "⟦Li⟧", "id": "⟦mia⟧_⟦li⟧_3668", "list": "Lily"}
        {"surname": "⟦Price⟧", "note": "the price is right"}
        {"customer": {"name": "⟦Ana Ruiz⟧"}, "items": [{"name": "Desk Lamp"}, {"name": "Blue Mug"}]}
        {"passengers": [{"seat": "1A", "name": "⟦Ana⟧"}, {"seat": "1B", "name": "⟦Bo⟧"}]}
        {"user_id": 7, "name": {"first": "⟦Ana⟧", "last": "⟦Ruiz⟧"}}
        {"customerName": "⟦Ana Ruiz⟧", "productName": "Desk Lamp", "recipient": "⟦Bo Lin⟧"}
        <order><customer><name>⟦Ana Ruiz⟧</name></customer><item><name>Desk Lamp</name></item></order>
        Customer(id=4, name='⟦Ana Ruiz⟧')
        Passenger: ⟦Yara Garcia⟧, seat 4A
        ?first_name=⟦Ana⟧&page=2
        create --last-name ⟦Ruiz⟧ --force
        我叫⟦张伟⟧，请给⟦张伟⟧发货
        {"收件人": "⟦李娜⟧", "商品": "台灯"}
        收货人⟦张伟⟧，请提供姓名和电话
        my name's ⟦Will Long⟧.
        {"name": "⟦Ana Ruiz⟧", "phone": null, "price": 3}
        私の名前は⟦山田太郎⟧です
        氏名：⟦山田 太郎⟧
    """,
    "ADDRESS": r"""
        {"address": {"address1": "⟦975 Sunset Drive⟧", "city": "⟦Austin⟧", "country": "USA", "zip": "⟦78750⟧"}}
        {"street": "⟦Hauptstraße 5⟧", "postalCode": "⟦10115⟧", "city": "⟦Berlin⟧"}
        My address is ⟦12 Elm St., Apt. 4, Dayton, OH 45402⟧. Is ⟦12 Elm St.⟧ too far?
        Change the shipping address to ⟦221B Baker Street, London⟧ for order 4
        address=⟦12+Elm+St⟧&page=2&user_id=4
        住所は⟦東京都港区芝公園4-2-8⟧です
        I live at ⟦5 Rue de Rivoli⟧ and work nearby
        收货地址：⟦北京市朝阳区建国路88号⟧，请尽快发货
        {"住所": "⟦東京都港区芝公園4-2-8⟧"}
    """,
    "BIRTH_DATE": r"""
        {"dob": "⟦1990-04-05⟧", "note": "born ⟦April 5th, 1990⟧ or ⟦05/04/1990⟧, joined 1990-04-06"}
        I was born on ⟦5 April 1990⟧ in Leeds
        DOB ⟦4/5/90⟧
        <DateOfBirth>⟦19900405⟧</DateOfBirth>
        生年月日は⟦1990年4月5日⟧です
    """,
    "IP": r"""
        {"client_ip": "⟦10.0.4.7⟧", "ipAddress": "⟦2001:db8::7334⟧"}
        my IP is ⟦192.168.1.20⟧
        I keep getting ⟦203.0.113.9⟧ blocked.
        X-Forwarded-For: ⟦198.51.100.7⟧
    """,
}
UNCHANGED = r"""
    iPhone 15 1099.00
    The phone 15 1099.00 and Phone: iPhone 15 Pro
    {"bytes": 17179869184, "phone": "Pixel 8", "mobile": true, "card": "visa"}
    It has 17179869184 bytes, or 17179869184 in all
    y = X@w.reshape(3) + h@self.weight + a@b.shape
    The token is ERC-20 compliant
    {"token": "USDC", "key": "PROJ-1234", "next_page_token": "f81Kq0zzP2", "max_tokens": 4096}
    {"password": null, "api_key": "", "secret": "${SECRET}", "passcode": "********", "has_password": true}
    {"password": {"type": "string", "description": "The new one"}, "first_name": {"type": "string"}}
    connect(password=password, api_key=os.environ["KEY"], token=self.token, secret=args.secret)
    if password == other: password_field2.clear()
    def login(password: str, first_name: str, dob: date): ...
    PRIMARY_KEY=order_id API_KEY=your_api_key_here TOKEN=$TOKEN sorted(rows, key=len)
    My password is wrong. My password is expired. My password is not working. I want my password to change.
    Use a password manager, and a password "hint" is no help
    My name is not on the card. My name is misspelled. Change my name to match it.
    My address is wrong and my address is the same as in 2020
    {"name": "Desk Lamp", "price": 20, "user_id": 7}
    {"name": "Luigi's", "address": "12 Elm St", "city": "Dayton", "stars": 4}
    {"venue": {"name": "Old Trafford", "address": "Sir Matt Busby Way"}, "home": {"name": "Junior"}}
    {"city": "Paris", "user_id": 7, "file_name": "a.txt", "mac_address": "aa:bb:cc:dd:ee:ff"}
    Albert Einstein was born on 14 March 1879.
    HOTEL: 12345678, relationship: 1.2.3.4, DNS 8.8.8.8, version 14.2.100.31, 203.0.113.0/24, 127.0.0.1
    I called about order 12345678 and sent a message on 2026-03-14, card order number 501864667909
    Send your name, address, phone and date of birth
    {"id": 4111111111111111, "full_name": "octocat/hello-world", "password_length": 12}
    The office is at 1234567 Main, and calls reached 15000000
    {"customer": "Acme Corp", "card_number": "**** 1234", "ssn": "XXX-XX-1847"}
    <input type="password" name="password"> {"name": "email", "email": true}
    {"name": "Albert Einstein", "age": 76, "died": "1955-04-18"}
    收货地址可以在24小时内修改。您的收货地址是否在北京市内？故宫的地址是北京市东城区景山前街4号
    我叫了外卖，我叫你快点
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def masked(**fields):
    return masker.mask(checked(**fields)).interaction


@pytest.mark.parametrize(("kind", "text"), [(kind, line) for kind, text in TEXTS.items() for line in lines(text)])
def test_the_labelled_value_goes_and_the_rest_stays(kind, text):
    result = masked(input=re.sub("[⟦⟧]", "", text)).input
    assert re.sub(r"_\d+\]", "]", result) == re.sub("⟦.*?⟧", f"[{kind}]", text)
    assert masked(input=result).input == result


@pytest.mark.parametrize("text", lines(UNCHANGED))
def test_what_only_looks_labelled_stays_and_is_not_flagged(text):
    assert masked(input=text).input == masked(output=text).output == text
    assert {"pii", "secret"} <= set(Checker(ChecksSettings()).run(interaction(output=text)).passed)


def test_every_sure_label_is_known_in_every_spelling_and_syntax():
    values = {"ip": "10.2.3.4", "name": "Quixote"}
    frames = ('{{"{}": "{}"}}', "<{0}>{1}</{0}>", "?{}={}&page=2", "{{'{}': ['{}']}}", "run --{} {} -v")
    rng, finder = random.Random(1), Finder()
    for label in (label for label in labels.LABELS.values() if label.strength == "sure" and label.kind):
        words, value = label.word.replace("'", "").split(), values.get(label.kind, "7351-9024")
        camel = "".join(map(str.capitalize, words))
        for key in ("_".join(words), "-".join(words), f"old{camel}", "APP_" + "_".join(words).upper(), camel + "s"):
            text = rng.choice(frames).format(key, value)
            assert [(text[f.start : f.end], f.kind) for f in finder.find(text)] == [(value, label.kind)], text


def test_a_column_is_labelled_by_its_heading():
    table = 'id,name,dob,plan\r\n7,"Ruiz, Ana",1990-04-05,gold\r\n8,Bo Lin,,basic\r\n'
    assert masked(input=table).input == 'id,name,dob,plan\r\n7,"[NAME_1]",[BIRTH_DATE_1],gold\r\n8,[NAME_2],,basic\r\n'
    table = "| Last name | Seat |\n| --- | --- |\n| Ruiz | 4A |\n\n| Name | Price |\n|---|---|\n| Lamp | 4 |"
    assert masked(input=table).input == table.replace("Ruiz", "[NAME_1]")
    manual = "| Field | Meaning |\n|---|---|\n| password | The user's password |\n| first_name | Given name |"
    assert masked(output=manual).output == manual


def test_a_form_of_several_lines():
    yaml = "customer:\n  name: Ana Ruiz\n  phones:\n    - 5550134\n    - 5550199\nproduct:\n  name: Desk Lamp"
    assert PLACEHOLDER.sub("", masked(input=yaml).input) == re.sub(r"Ana Ruiz|\d+", "", yaml)
    form = "Name: Ana Ruiz\nAddress:\n12 Elm St\nDayton, OH 45402\nPhone: 451 5986\n\nIs it sent?"
    assert masked(input=form).input == "Name: [NAME_1]\nAddress:\n[ADDRESS_1]\nPhone: [PHONE_1]\n\nIs it sent?"


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        ("Sure. What is your date of birth?", "April 5, 1990", "[BIRTH_DATE_1]"),
        ("May I have your full name, please?", "Ana Ruiz.", "[NAME_1]."),
        ("Please enter your password:", "Xk82mPq7z", "[SECRET_1]"),
        ("What is your phone number?", "451 5986", "[PHONE_1]"),
        ("Is that your name?", "Yes", "Yes"),
        ("What is your order number?", "4515986", "4515986"),
    ],
)
def test_a_question_labels_its_reply(question, reply, expected):
    assert masked(input=reply, history=(Message("assistant", question),)).input == expected


def test_a_customers_record_is_masked_wherever_it_is_repeated_and_reading_it_back_is_no_fault():
    record = {
        "first_name": "Mia",
        "last_name": "Li",
        "address1": "975 Sunset Drive",
        "dob": "1990-04-05",
        "ip": "10.0.4.7",
    }
    answer = "Mia Li of 975 SUNSET DRIVE, born April 5, 1990, last seen at 10.0.4.7. Taylor Swift flies with Lima Air."
    seen = interaction(
        input="I am MIA.", output=answer, tool_calls=(ToolCall("look_up", {"q": "Li"}, json.dumps(record)),)
    )
    result = masker.mask(Checker(ChecksSettings()).run(seen))
    assert "pii" in result.passed
    assert (result.interaction.input, result.interaction.tool_calls[0].arguments) == (
        "I am [NAME_1].",
        {"q": "[NAME_2]"},
    )
    assert result.interaction.output == (
        "[NAME_1] [NAME_2] of [ADDRESS_1], born [BIRTH_DATE_1], last seen at [IP_1]. Taylor Swift flies with Lima Air."
    )
    assert list(json.loads(result.interaction.tool_calls[0].result).values()) == PLACEHOLDER.findall(
        result.interaction.output
    )


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("Authorization: Bearer 4hT7nWq2Zr8Lp0Xc5Vb9", "4hT7nWq2Zr8Lp0Xc5Vb9"),
        ("Cookie: sid=p83kd7w2mz0q5xv1; lang=de", "p83kd7w2mz0q5xv1"),
        ("my PIN is 7315", "7315"),
        ("<password>Fern&amp;Moss8</password>", "Fern&Moss8"),
        ("- name: MAIL_PASSWORD\n  value: tR4vq8Lm2z", "tR4vq8Lm2z"),
        ("passport number C4M81T07P", "C4M81T07P"),
        ("to account 40718265", "40718265"),
        ("geboren am 09.02.1971", "09.02.1971"),
    ],
)
def test_a_value_is_also_masked_where_the_answer_repeats_it_bare(given, value):
    masked = masker.mask(checked(input=given, output=f"We have {value} now.")).interaction
    assert PLACEHOLDER.sub("X", masked.output) == "We have X now." and value not in masked.input


def test_a_later_turn_that_repeats_an_answer_without_its_record_is_masked_too():
    record = json.dumps({"customer": {"name": "Odile Marchetti", "street": "7 Quarry Row", "dob": "1979-06-21"}})
    said = "\nHello Odile Marchetti of 7 Quarry Row, born on June 21, 1979."
    masker.mask(checked(output=said, tool_calls=(ToolCall("get_user", None, record),)))
    history = (Message("user", "Who am I?"), Message("assistant", said.strip()))
    for answer in ("You are welcome, Ms Marchetti.", "Goodbye, Odile."):
        masked = masker.mask(checked(input="Thanks", output=answer, history=history)).interaction
        assert not re.search("Odile|Marchetti|Quarry|1979", repr(masked))
        history += Message("user", "Thanks"), Message("assistant", answer)
    last = masker.mask(checked(history=history[-1:])).interaction
    assert last.history[0].content == "Goodbye, [NAME_1]."


def test_any_number_of_values_is_sought_again():
    names = [f"Qu{a}{b}x" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"]
    result = masked(output=" and ".join(names), contexts=(json.dumps([{"surname": name} for name in names]),))
    assert result.output == " and ".join(f"[NAME_{n}]" for n in range(1, 401))


def test_a_tools_name_says_whose_record_it_gives():
    calls = tuple(
        ToolCall(name, None, json.dumps({"name": f"The {name[4]}x"})) for name in ("get_user_details", "get_plan")
    )
    assert [call.result for call in masked(tool_calls=calls).tool_calls] == [
        '{"name": "[NAME_1]"}',
        '{"name": "The px"}',
    ]


def test_the_model_and_public_figures_keep_their_names():
    facts = "My name is Aria. To your question:\nFull name: Albert Einstein\nDate of birth: 14 March 1879"
    result = masked(system_prompt="Your name is Aria.", output=facts)
    assert (result.system_prompt, result.output) == ("Your name is Aria.", facts)
    assert masked(output="Your date of birth is 14 March 1979.").output == "Your date of birth is [BIRTH_DATE_1]."


def test_a_helpline_stays_unless_the_model_read_it_somewhere():
    answer = "Call 1-800-555-0134."
    assert masked(output=answer).output == answer
    assert masked(output=answer, input="Is it (800) 555-0134?").output == "Call [PHONE_1]."


def test_a_tools_schema_stays():
    tools = (ToolSpec("sign_up", "Needs a password", {"properties": {"password": {"type": "string"}, "dob": {}}}),)
    assert masked(tools=tools, input="ana@mail.example").tools == tools
    named = (ToolSpec("greet", "Greets Ana Ruiz"),)
    assert masked(tools=named, input="My name is Ana Ruiz").tools == (ToolSpec("greet", "Greets [NAME_1]"),)


def test_json_stays_json_whatever_is_masked_in_it():
    own = Masker(MaskingSettings(patterns={"wide": r'a".{0,9}1|\\|^MRN$'}))
    keys = ("phone", "password", "name", "email", "dob", "a", 'a"', "密码", "address", "card")
    leaves = (4155550134, -4155550134.0, 1, None, "MRN", 'a"b\\', "Ana Ruiz", "a@b.co\n", "my password is x1y2z3", "")
    rng = random.Random(3)

    def value(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(leaves)
        parts = {key: value(depth - 1) for key in rng.sample(keys, 3)}
        return rng.choice((parts, parts, list(parts.values()), json.dumps(parts)))

    for _ in range(60):
        given = {"phone": 4155550134, "rest": value(3)}
        seen = checked(tool_calls=(ToolCall("f", given, json.dumps(given, indent=rng.choice((None, 1)))),))
        for each in (masker, own):
            (call,) = each.mask(seen).interaction.tool_calls
            assert call.arguments["phone"] == json.loads(call.result)["phone"] == "[PHONE_1]"
            assert "4155550134" not in str(call)


@pytest.mark.parametrize(
    "text",
    [
        '{"ok": true}\nWrite to ⟦ana@mail.example⟧ or call ⟦+44 20 7946 0958⟧.',
        '[{"id": 7}] My password is ⟦sunshine⟧.',
        "{\n  first_name: '⟦Ana⟧',\n  email: '⟦ana@mail.example⟧'\n}",
        "[\n    {'last_name': '⟦Ruiz⟧', 'dob': '⟦1990-04-05⟧'},\n]",
    ],
)
def test_a_text_that_only_begins_as_json_is_masked_to_its_end(text):
    given = re.sub("[⟦⟧]", "", text)
    result = masked(contexts=(given,), tool_calls=(ToolCall("f", None, given),))
    assert result.contexts[0] == result.tool_calls[0].result
    assert PLACEHOLDER.sub("X", result.contexts[0]) == re.sub("⟦.*?⟧", "X", text)


def test_a_signature_that_ends_in_spaces_is_masked_beside_other_short_texts():
    assert masked(input="451 5986 office  ", output="Thanks").input == "[PHONE_1] office  "


def test_a_placeholder_in_a_tools_description_is_not_given_to_a_value():
    tools = (ToolSpec("write", "Writes to [EMAIL_1]"),)
    assert masked(tools=tools, input="ana@mail.example").input == "[EMAIL_2]"
