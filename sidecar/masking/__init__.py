"""Finds secrets and personal data, and replaces them with placeholders.

Masking covers the question, the answer, the prompts, the history, the sources, tool calls and their results, errors,
the route and your attributes. It also covers reviews, comments and imports. Masked JSON is still JSON.

```text
Tool result   {"first_name": "Ana", "dob": "1990-04-05", "order": 48213}
is stored as  {"first_name": "[NAME_1]", "dob": "[BIRTH_DATE_1]", "order": 48213}

Answer        Thank you, Ana. You were born on April 5, 1990.
is stored as  Thank you, [NAME_1]. You were born on [BIRTH_DATE_1].
```

Kind | Masked anywhere | Also masked after words such as
- `secret` | Private keys, JWTs, bearer tokens, webhook addresses, passwords in URLs and commands, the keys of common
  providers, and random keys with a prefix such as `api_` | `password`, `api_key`, `token`, `pin`, 密码
- `card` | Numbers of 13 to 19 digits that pass the Luhn check | `card`, `cvv`, 卡号
- `bank` | IBANs with the right check digits | `account_number`, `routing`, `sort code`
- `national_id` | Those of Brazil, China, France, Italy, Mexico, South Korea, Spain, the UK and the US | `ssn`,
  `passport`, `driversLicense`
- `email` | Email addresses | `email`, as in `ana at mail dot example`
- `phone` | International numbers, and the usual forms of North America, Europe, Brazil, China and Japan | `phone`,
  "call me on", 电话
- `name` | Never | `last_name`, `customerName`, "my name is", 姓名
- `address` | Never | `shipping_address`, `street`, "I live at", 收货地址
- `birth_date` | Never | `dob`, "I was born on", 生年月日
- `ip` | Public addresses, unless the text calls them a server's address or a version | `client_ip`, "my IP is"

[`labels.py`](../sidecar/masking/labels.py) lists all of these words. They count in any letter case, and in JSON, XML,
YAML, variables, options, query strings, sentences and the headings of tables. A question such as "What is your date of
birth?" also counts for the reply to it.

- After a word with other meanings, such as `key` or `card`, the value must also have the form of its kind.
- A plain `name` is masked only in a person's record, such as one under `customer` or one with an email address. The
  name of a product stays.
- In the model's own words, the last four kinds are masked only where it addresses a customer. So the name and birthday
  of a public figure stay.
- A user id, conversation id, case id or slice value that holds such a value becomes `id_` and a hash. You can search
  and erase by the id that your app sent.

These are **not masked**:

- Names, addresses and birth dates in free text with none of those words before them, and other private facts, such as a
  diagnosis.
- Order numbers, dates and prices. A long number right after `order`, `invoice` or `tracking` stays, even if it looks
  like a card.
- Digits of no known form and passwords, if none of those words is before them, and values in Base64 or another
  encoding.
- The names of services, releases and models.
"""
