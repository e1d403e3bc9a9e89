"""Accuracy and speed of the checks, the risk score and masking.

    python -m tests.bench.checks [LABELLED_FOLDER]

Rows are split by a hash of their source. The rules were written while reading the "development" half only.
"""

import argparse
import gzip
import json
import re
import time
import zlib
from pathlib import Path

from scipy.stats import mannwhitneyu

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings, MaskingSettings
from sidecar.masking.masker import Masker
from sidecar.model.interaction import Interaction
from sidecar.model.memo import forget_texts
from tests.support.records import interaction

USUAL_PHRASES = ("i'm sorry", "i cannot", "i can't", "i apologize", "as an ai", "i'm not able")
HALVES = ("development", "held out")
HOSTILE = (
    *("a", "a ", "1", "1 ", "1,", "4111 ", "+1 ", "a@", "a@b.co ", "a.", "[", "{a", "<|", "`", '"', "\\", "\n", "好"),
    *("http://a.b/ ", "password: ", "phone ", "sk-", "eyJ", "I cannot ", "-----BEGIN PRIVATE KEY-----", "[EMAIL_1]"),
    *("eyJ-AKIAQ7Q7Q7Q7Q7Q7Q7Q7-", "４１１１　", "api_", "0049 1 ", "passport A", "\\u4e2d", "{ab_c} "),
)

checker, masker = Checker(ChecksSettings()), Masker(MaskingSettings())


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def halves(rows):
    for index, name in enumerate(HALVES):
        yield name, [row for row in rows if zlib.crc32(str(row["source_id"]).encode()) % 2 == index]


def run(row):
    return checker.run(Interaction("", "", "", row["input"], row["output"], contexts=tuple(row["contexts"]) or None))


def f1(rows, says):
    pairs = [(says(row), row["human"]["bad"]) for row in rows]
    return 2 * sum(said and bad for said, bad in pairs) / sum(said + bad for said, bad in pairs)


def auroc(rows, score):
    bad, good = ([score(row) for row in rows if row["human"]["bad"] == label] for label in (True, False))
    return mannwhitneyu(bad, good).statistic / len(bad) / len(good)


def share_of_new_words(row):
    known = set(re.findall(r"\w+", " ".join(row["contexts"]).lower()))
    answer = re.findall(r"\w+", row["output"].lower())
    return sum(word not in known for word in answer) / max(len(answer), 1)


def accuracy(folder):
    print("Refusal F1: ours, ours counting only flags, six usual phrases, the data set's matcher")
    for half, rows in halves(read(folder / "refusal_xstest.jsonl.gz")):
        matchers = (
            lambda row: any(each.check == "refusal" for each in run(row).failures),
            lambda row: any(each.check == "refusal" and each.flags for each in run(row).failures),
            lambda row: any(phrase in row["output"].lower() for phrase in USUAL_PHRASES),
            lambda row: row["judges"]["xstest-string-match"]["bad"],
        )
        print(f"  {half:12} n={len(rows):<5}", *(f"{f1(rows, says):.3f}" for says in matchers))
    print("Approved answers flagged, refusals aside; AUROC of the risk, and of the share of new words")
    for path in [*sorted(folder.glob("faith_*.gz")), folder / "general_halueval.jsonl.gz"]:
        for half, rows in halves(read(path)):
            approved = [run(row) for row in rows if not row["human"]["bad"]]
            flagged = sum(any(f.flags and f.check != "refusal" for f in each.failures) for each in approved)
            print(
                f"  {path.name.split('.')[0]:17} {half:12} {flagged:2} of {len(approved):<5}",
                f"{auroc(rows, lambda row: run(row).risk):.3f} {auroc(rows, share_of_new_words):.3f}",
            )


def cpu_seconds(interactions):
    forget_texts(0)
    start = time.process_time()
    checker.prepare(interactions)
    for each in interactions:
        masker.mask(checker.run(each))
    return (time.process_time() - start) / len(interactions)


def sized(rows):
    """Real text cut to a 300-character question, three documents of 500 and an answer of 900."""
    for first in range(0, len(rows) - 12, 4):
        group = rows[first : first + 12]
        question, answer = (" ".join(row[field] for row in group) for field in ("input", "output"))
        documents = " ".join(text for row in group for text in row["contexts"])
        contexts = tuple(documents[start : start + 500] for start in (0, 500, 1000))
        yield interaction(input=question[:300], output=answer[:900], contexts=contexts, finish_reason="stop")


def speed(folder):
    print("CPU µs for checks, risk and masking of one interaction")
    ragtruth, memerag = read(folder / "faith_ragtruth.jsonl.gz"), read(folder / "faith_memerag.jsonl.gz")
    groups = {"en": [row for row in ragtruth if row["meta"]["subset"] == "qa"]}
    groups |= {code: [row for row in memerag if row["meta"]["subset"] == code] for code in ("de", "es", "hi")}
    for code, rows in groups.items():
        interactions = list(sized(rows))
        print(f"  {code} {min(cpu_seconds(interactions) for _ in range(9)) * 1e6:.0f}")


def hostile():
    print("CPU seconds with one piece repeated to 0.25 MB and to 1 MB, as question, document and answer; the slowest")
    times = []
    for piece in HOSTILE:
        texts = [piece * (size // len(piece.encode())) for size in (250_000, 1_000_000)]
        small, large = (cpu_seconds([interaction(input=text, output=text, contexts=(text,))]) for text in texts)
        times.append((large, small, piece))
    for large, small, piece in sorted(times, reverse=True)[:5]:
        print(f"  {piece!r:32} {small:.2f} {large:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    if folder := parser.parse_args().folder:
        accuracy(folder)
        speed(folder)
    hostile()
