"""What masking removes, what it changes that it should not, and what it costs.

    python -m tests.bench.masking [LABELLED_FOLDER] [--held-out] [--show]

Rows are split by a hash of their source. The rules were written while reading the "development" half only, and
`--held-out` scores the other. `--show` prints each miss and each changed answer. With no folder it measures speed.
"""

import json
import re
import sys
import time
import zlib
from collections import Counter
from pathlib import Path

import msgspec

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings, MaskingSettings
from sidecar.masking.masker import Masker
from sidecar.masking.view import PLACEHOLDER
from sidecar.model.interaction import Checked, Interaction, ToolCall
from sidecar.model.memo import forget_texts
from sidecar.read.columns import COLUMNS, cells_of, fields_of, interaction_of
from sidecar.read.values import decoded
from tests.bench.checks import read
from tests.bench.corpus import Corpus
from tests.support.records import interaction

KINDS = ("CREDIT_CARD", "PHONE_NUMBER", "IBAN_CODE", "US_SSN", "US_DRIVER_LICENSE", "EMAIL_ADDRESS", "IP_ADDRESS")
KEYS = {
    "names": ("first_name", "last_name"),
    "addresses": ("address1", "address2", "city", "zip"),
    "birth dates": ("dob",),
}
CUSTOMER = {
    "user_id": "u-4471",
    "name": {"first_name": "Mara", "last_name": "Okafor"},
    "address": {"address1": "14 Linden Row", "city": "Dayton", "zip": "45402", "country": "USA"},
    "email": "mara.okafor@mail.example",
    "dob": "1984-03-09",
    "orders": ["A-10442", "A-10977"],
}
PARCELS = [{"id": f"P-{n}", "name": "Desk lamp", "status": "in transit", "note": "für Köln\n"} for n in range(10)]
HOSTILE = (
    *('{"name": "Ab", "dob": 1}', '"password": "', '"password": [', "<name>", "{", "--password ", "a,name,dob\n"),
    *("first_name: Ab ", "password=", "key=a", "my name is ", "address: 1 ", "card 1111 ", "1.", "\\\\", "| dob "),
    *('{"last_name": "N%d"} ', "password: p%dx!aa ", "u%d@b.co ", "call me on 4155%06d. ", '"dob": "1990-01-%02d" '),
)
SHOW = "--show" in sys.argv

checker, masker = Checker(ChecksSettings()), Masker(MaskingSettings())


def half(path):
    return [
        r for r in read(path) if zlib.crc32(str(r.get("source_id", r["id"])).encode()) % 2 == ("--held-out" in sys.argv)
    ]


def of_row(row):
    row = {name: row[name] for name in ("input", "output", "contexts", "tool_calls", "messages") if row.get(name)}
    if "messages" in row:
        del row["input"]
        row["messages"] = row["messages"][
            : max(n for n, said in enumerate(row["messages"]) if said["role"] == "assistant") + 1
        ]
    return interaction_of(fields_of(row, cells_of(row, COLUMNS)))


def share(name, gone, total):
    print(f"  {name:20} {gone:5} of {total:<5} {gone / total:7.2%}")


def sentences(folder):
    print("personal_presidio: values of which no four letters or digits in a row are left")
    gone, total = Counter(), Counter()
    for row in half(folder / "personal_presidio.jsonl.gz"):
        masked = masker.mask(Checked(interaction(input=row["input"]))).interaction.input
        for value in (value for value in row["values"] if value["kind"] in KINDS):
            rest = row["input"].replace(value["text"], "")
            pieces = re.findall(r"(?=(\w{4}))", value["text"])
            left = value["text"] in masked or any(masked.count(piece) > rest.count(piece) for piece in pieces)
            gone[value["kind"]] += not left
            total[value["kind"]] += 1
            if left and SHOW:
                print("   ", repr(masked))
    for kind in total:
        share(kind, gone[kind], total[kind])
    share("all", gone.total(), total.total())


def records(folder):
    print("agent_tau_airline: customers' values that are nowhere in the interaction as a word, in any letter case")
    gone, total, flagged = Counter(), Counter(), 0
    for row in (rows := half(folder / "agent_tau_airline.jsonl.gz")):
        seen = of_row(row)
        checked = masker.mask(checker.run(seen))
        flagged += any(failure.check == "pii" and failure.flags for failure in checked.failures)
        raw = json.dumps(row).replace("\\", "")
        stored = re.sub(r"\\+n", " ", msgspec.json.encode(checked).decode())
        for kind, keys in KEYS.items():
            for value in set(re.findall(rf'"(?:{"|".join(keys)})": ?"([^"]+)"', raw)):
                left = re.search(rf"(?i).{{0,40}}(?<![a-z0-9]){re.escape(value)}(?![a-z0-9]).{{0,20}}", stored)
                gone[kind] += not left
                total[kind] += 1
                if left and SHOW:
                    print("   ", value, repr(left[0]))
    for kind in total:
        share(kind, gone[kind], total[kind])
    share("all", gone.total(), total.total())
    share("flagged by pii", flagged, len(rows))


def answers(folder):
    print("The other sets: answers changed at all (questions, where a set has no answers), and the kinds put in them")
    changed = total = 0
    for path in sorted(folder.glob("*.jsonl.gz")):
        if path.name.startswith(("personal", "agent_tau")):
            continue
        kinds, count = Counter(), 0
        for row in (rows := half(path)):
            seen, field = of_row(row), "output" if "output" in row else "input"
            masked = masker.mask(Checked(seen)).interaction
            if (text := getattr(masked, field)) != getattr(seen, field):
                count += 1
                kinds.update({found[1:].rpartition("_")[0] for found in PLACEHOLDER.findall(text)})
                if SHOW:
                    print("   ", re.findall(rf"(?s).{{0,40}}{PLACEHOLDER.pattern}.{{0,15}}", text)[:3])
        print(f"  {path.name.split('.')[0]:22} {count:3} of {len(rows):<5}", dict(kinds) or "")
        if field == "output":
            changed, total = changed + count, total + len(rows)
    share("all answers", changed, total)


def microseconds(seen):
    """For decoding, the checks and masking, on text that is new to them."""
    rounds = []
    for _ in range(15):
        forget_texts(0)
        items, spent = seen, []
        for work in (decoded, checker.run, masker.mask):
            start = time.process_time()
            if work == checker.run:
                checker.prepare(items)
            items = list(map(work, items))
            spent.append((time.process_time() - start) / len(seen) * 1e6)
        rounds.append(spent)
    return map(min, zip(*rounds, strict=True))


def speed():
    print("CPU µs for one interaction of 2.7 kB with a tool call: decoding, the checks and masking")
    corpus = Corpus(1)
    samples = [corpus.sample(500) for _ in range(200)]
    for name, said, result in (
        ("nothing to mask", "", {"status": "shipped", "carrier": "post"}),
        ("1 kB of escaped JSON", "", {"parcels": PARCELS}),
        ("an email address", " I am ana@mail.example.", {"status": "shipped"}),
        ("a customer's record", " Thank you, Mara Okafor.", CUSTOMER),
    ):
        calls = [ToolCall("find_order", {"order": "A-10442"}, json.dumps({"n": n} | result)) for n in range(200)]
        seen = [
            interaction(input=q + said, output=a + said, contexts=tuple(docs), tool_calls=(call,))
            for (q, docs, a), call in zip(samples, calls, strict=True)
        ]
        print(f"  {name:22}", *(f"{cost:6.1f}" for cost in microseconds(seen)))


def many_addresses():
    print("CPU seconds for the checks, with a long question and an answer of 100, 200 and 400 kB of email addresses")
    for size in (100_000, 200_000, 400_000):
        answer = " ".join(f"user{n:06}@mail.example" for n in range(size // 24))
        start = time.process_time()
        checker.run(interaction(input="word " * (size // 5) + "write the list", output=answer))
        print(f"  {time.process_time() - start:.2f}")


def hostile():
    print(
        "CPU seconds to check and mask one piece repeated to 50 kB and to 200 kB, in question, tool result and answer"
    )
    times = []
    for piece in HOSTILE:
        spent = []
        for size in (50_000, 200_000):
            text = "".join(piece % n if "%" in piece else piece for n in range(size // len(piece)))
            seen = Interaction("", "", "", text + " write the list", text[1:], tool_calls=(ToolCall("f", None, text),))
            start = time.process_time()
            masker.mask(checker.run(seen))
            spent.append(time.process_time() - start)
        times.append((spent[1], spent[0], piece))
    for large, small, piece in sorted(times, reverse=True)[: None if SHOW else 5]:
        print(f"  {piece!r:32} {small:.2f} {large:.2f}")


if __name__ == "__main__":
    if folders := [Path(argument) for argument in sys.argv[1:] if not argument.startswith("--")]:
        for measure in (sentences, records, answers):
            measure(folders[0])
    else:
        speed()
        many_addresses()
        hostile()
