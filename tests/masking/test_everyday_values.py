"""Values in the sentences that carry them. Each is made up, or is a publisher's test number."""

import random
import string
from unicodedata import normalize

import pytest

from sidecar.config.checks import MaskingSettings
from sidecar.masking.masker import Masker
from tests.support.records import checked

masker = Masker(MaskingSettings())
HEX = "0123456789abcdef"


def noise(size, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(size).choices(alphabet, k=size))


KEYS = [
    *(prefix + noise(size) for prefix, size in [
        ("sk-", 48), ("sk-proj-", 156), ("sk-svcacct-", 120), ("sk-ant-oat01-", 95), ("AIza", 35), ("gsk_", 52),
        ("xai-", 80), ("pplx-", 48), ("hf_", 34), ("r8_", 37), ("nvapi-", 64), ("fw_", 24), ("csk-", 48),
        ("pcsk_", 70), ("tvly-dev-", 32), ("tgp_v1_", 43), ("jina_", 60), ("github_pat_", 82), ("gho_", 36),
        ("glpat-", 20), ("npm_", 36), ("pypi-AgEIcHlwaS5vcmc", 70), ("dckr_pat_", 27), ("rk_live_", 24),
        ("whsec_", 32), ("xapp-1-A012-", 40), ("GOCSPX-", 28), ("ya29.", 90), ("hvs.", 90), ("lin_api_", 40),
        ("ntn_", 46), ("sb_secret_", 31), ("glsa_", 41), ("sntrys_", 80), ("ATATT3", 180), ("LTAI", 20),
        ("AKID", 32), ("ABSK", 120), ("dp.pt.", 43), ("sq0atp-", 22), ("figd_", 40), ("tskey-auth-", 40),
    ]),
    *(prefix + noise(size, HEX) for prefix, size in [
        ("sk-", 32), ("sk-or-v1-", 64), ("lsv2_pt_", 32), ("dapi", 32), ("dop_v1_", 64), ("shpat_", 32),
        ("SK", 32), ("key-", 32), ("xkeysib-", 64), ("sbp_", 40), ("sk_", 48), ("PMAK-", 58),
    ]),
    "ASIA" + noise(16, string.ascii_uppercase + "234567"),
    f"SG.{noise(22)}.{noise(43)}",
    f"7123456789:AA{noise(33)}",
    f"MTA{noise(23)}.G{noise(5)}.{noise(38)}",
]  # fmt: skip

# The part between the bars must go, and the rest must stay.
SENTENCES = [
    f"AZURE_OPENAI_API_KEY=|{noise(32, HEX)}|",
    f"aws_secret_access_key = |{noise(20)}/{noise(19)}|",
    f"AccountName=shop;AccountKey=|{noise(86)}==|;EndpointSuffix=core.windows.net",
    f"curl -H 'x-api-key: |{noise(40)}|'",
    f"Authorization: Basic |{noise(30)}==|",
    f"https://api.shop.io/v1?access_token=|{noise(32)}|",
    f"my Mistral API key is |{noise(32)}|",
    "mongodb+srv://app:|Tr0ub4dor3|@cluster0.mongodb.net/shop",
    "redis://:|s3cr3tPw9|@cache:6379",
    "My password is |Summer2024!x| and it fails",
    "我的密码是|Zhang@1990|，登录不了",
    "パスワードは|Sakura#2024|です",
    "Mi contraseña es |Gato1234$x|",
    "Mon mot de passe est |Chat2024!x|",
    "Mein Passwort lautet |Hund2024!x|",
    "Minha senha é |Praia2024#x|",
    "卡号|6212261234567890128|已绑定",
    "カード番号は|４１１１　１１１１　１１１１　１１１１|です",
    "Visa |4111111111111111| 12/28",
    "card |4111\u00a01111\u00a01111\u00a01111|",
    "I paid for the order with |5555555555554444|",
    "IBAN : |FR14 2004 1010 0505 0001 3M02 606| merci",
    "mi cuenta es |ES91 2100 0418 4502 0005 1332|.",
    "iban |de89370400440532013000| bitte",
    "口座番号は|1234567|です",
    "SSN |536 22 1847|",
    "my social security number is |536221847|",
    "身份证号|11010519491231002X|请核对",
    "身分證字號|A123456789|。",
    "マイナンバーは|1234 5678 9018|です",
    "주민등록번호는 |900101-1234568|입니다",
    "Mi NIE es |X1234567L|.",
    "Mi RUT es |12.345.678-5|",
    "CURP |HEGG560427MVZRRL04|",
    "meu CPF é |52998224725|",
    "RG |12.345.678-9|",
    "numéro de sécu |1 84 12 76 451 089 46|",
    "Meine Steuer-ID ist |86 095 742 719|.",
    "Personalausweisnummer: |L01X00T47|",
    "My SIN is |046 454 286|",
    "Aadhaar |2341 2341 2346|",
    "PAN |ABCPE1234F|",
    "NRIC |S1234567D|",
    "BSN |111222333|",
    "PESEL |44051401359|",
    "NHS number |943 476 5919|",
    "护照号码|E12345678|已过期",
    "driver’s license number |D1234567|",
    "邮箱是|zhang.wei@163.com|谢谢",
    "メールは|taro_y@docomo.ne.jp|まで",
    "<|o.brien@mail.co.uk|>",
    "请打|13812345678|找我",
    "联系|+86 138-1234-5678|或留言",
    "座机|010-62345678|转分机",
    "手機|0912-345-678|。",
    "連絡先は|03-1234-5678|です",
    "携帯は|09012345678|です",
    "電話は|０９０－１２３４－５６７８|です",
    "TEL：|０３（１２３４）５６７８|",
    "メール：|ｔａｒｏ＠ｇｍａｉｌ．ｃｏｍ|です",
    "연락처 |010-1234-5678|로",
    "Call me on |4155550134|",
    "reach me at |415 555 0134| after six",
    "text |07911 123456| tonight",
    "my number is |07911123456|",
    "Llámame al |612 34 56 78|",
    "mi móvil es |612345678|",
    "WhatsApp |+52 1 55 1234 5678|",
    "Appelez le |06.12.34.56.78|",
    "joignable au |0612345678|",
    "Ruf mich an: |0151 23456789|",
    "erreichbar unter |030/12345678|",
    "|0049 171 2345678| ist meine Nummer",
    "me liga no |11 91234-5678|",
    "ring |0412 345 678| today",
    "I am on |+91 98765 43210|.",
    "тел. |8 (912) 345-67-89|",
    "on |415‑555‑0134| today",
    "비밀번호는 |Hana2024!x| 입니다",
    "Führerschein: |B072RRE2I55|",
    "Write to |rené.müller@example.com| à midi",
    "I was born on |5 février 1990|.",
    "Voilà, je m'appelle |Hélène Lefèvre|.",
    "My name is |Nguyễn Văn Đức|.",
    "My name is |Ọláyínká Adébáyọ̀ Ògúnlẹ́sì|.",
    "My name is |राहुल शर्मा|.",
    "My name is |สมศักดิ์ ใจดี|.",
    "first_name: |முருகன்|",
]

PLAIN = [
    "Order 112-4839201-5530642, #100045872, ORD-2026-000123 and invoice INV-2026-0042",
    "订单号2026031412345678901已发货，运单号SF1234567890123",
    "订单号：13812345678",
    "注文番号は250-1234567-1234567、お問い合わせ番号は1234-5678-9012です",
    "Bestellnummer 0301234567, Sendungsnummer 00340434161094042557",
    "Commande n° 0612345678 du 14.03.2026",
    "Pedido 4111111111111111, rastreio BR123456789BR",
    "USPS 9400 1118 9922 3197 4284 90, FedEx 7712 3456 7890, UPS 1Z999AA10123456784",
    "2026-03-14 15:30:00, 14/03/2026, 03-14-2026, 01.02.2026 09.30, 20260314153000, 2026年3月14日",
    "at 2026-03-14T15:30:00+05:30, epoch 1773502200 or 1773502200123",
    "$1,299.00, 1.299,00 €, R$ 1.234.567,89, ¥1,280,000, 12 345 678,90 €, +1 250 000 €, +12.5%",
    "v10.0.19045.3803, 1.2.3-rc.1, 192.168.100.200, numpy==2.4.6, react@18.2.0, logo@2x.png",
    "ISBN 978-3-16-148410-0 or 0-306-40615-2, EAN 4006381333931, DOI 10.1038/s41586-020-2649-2",
    "550e8400-e29b-41d4-a716-446655440000 and 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "48.8583701, +2.2944813; pi is 3.141592653589793; ZIP 94103-1234; CEP 01310-100; 〒100-0001",
    "Scores: 100 200 300 400, years 2019 2020 2021 2022",
    "The phone costs 1299 and the iPhone 15 128GB sold 12000000 units",
    "Your password is required, the token is expired, and max_tokens=4096",
    "Password: at least 12 characters. API key: see the dashboard.",
    "pip install scikit-learn; task-management-system-overview; sk-learn-is-a-library-for-python",
    "fw_update_schedule_interval_v2, token_refresh_interval_seconds, req_8fK2mQ9xLp4Zr7TnB1cV",
    "密码是8位以上的字母和数字",
    "The passport costs 130 dollars and is valid until 2034-05-01",
]


def masked(text):
    return masker.mask(checked(input=text)).interaction.input


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
def test_a_providers_key_is_masked_without_a_label(key):
    assert masked(f"Try {key}. 用这个{key}试试") == "Try [SECRET_1]. 用这个[SECRET_1]试试"


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("sentence", SENTENCES)
def test_the_value_goes_and_its_sentence_stays(sentence, form):
    before, value, after = normalize(form, sentence).split("|")
    kept_before, _, rest = masked(before + value + after).partition("[")
    assert (kept_before, rest.partition("_1]")[2]) == (before, after)


@pytest.mark.parametrize("text", PLAIN)
def test_what_is_nobodys_stays(text):
    assert masked(text) == text
