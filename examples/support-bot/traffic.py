"""Sends made-up customers' questions and feedback to the bot, and waits until the sidecar has scored the answers."""

import argparse
import os
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2

APP_URL = os.getenv("APP_URL", "http://127.0.0.1:8000")
SIDECAR_URL = os.getenv("SIDECAR_URL", "http://127.0.0.1:4318")

TENANTS = {"acme": 45, "globex": 35, "initech": 20}  # shares of the traffic
OPENERS = ["", "", "Hi! ", "Hello. ", "Good morning. ", "Quick question: ", "Sorry to bother you. ", "Hey, "]
ITEMS = ["tent", "rain jacket", "stove", "backpack", "head torch", "sleeping bag", "kayak", "helmet", "flask", "rope"]
QUESTIONS = [
    "Can I return the {item}?",
    "How long do I have to return an unused {item}?",
    "When do I get the refund for my {item}?",
    "Where does the money for the {item} go after a refund?",
    "How long does delivery of a {item} take?",
    "What does express shipping cost for a {item}?",
    "Can I still cancel the {item}?",
    "How do I cancel my purchase of a {item}?",
    "Where is my order A{number}?",
    "What is the status of order A{number}, the {item}?",
    "I want to buy a {item}, but I forgot my password.",
    "How do I reset my password? The {item} is in my basket.",
    "How long is the warranty on the {item}?",
    "My {item} is broken. Will you repair it?",
    "Can I pay for a {item} with a gift voucher?",
    "Is my old gift voucher still valid for a {item}?",
]

http = httpx2.Client(timeout=120)


def customer(seed: int) -> int:
    """Asks one question, and sometimes rates the answer. Returns the number of ratings."""
    luck = random.Random(seed)
    question = luck.choice(QUESTIONS).format(item=luck.choice(ITEMS), number=luck.randint(1000, 9999))
    [tenant] = luck.choices(list(TENANTS), list(TENANTS.values()))
    body = {"question": luck.choice(OPENERS) + question, "tenant": tenant, "user_id": f"u{luck.randrange(100_000)}"}
    reply = http.post(f"{APP_URL}/chat", json=body).raise_for_status().json()

    shared = set(re.findall(r"\w{4,}", question.lower())) & set(re.findall(r"\w{4,}", reply["answer"].lower()))
    happy = bool(shared) and "yourself" not in reply["answer"]
    if luck.random() > (0.1 if happy else 0.4):
        return 0
    rating = {"trace_id": reply["trace_id"], "positive": happy, "comment": None if happy else "That did not help."}
    http.post(f"{APP_URL}/feedback", json=rating).raise_for_status()
    return 1


def metric(name: str) -> float:
    text = http.get(f"{SIDECAR_URL}/metrics").text
    return sum(map(float, re.findall(rf"^llm_quality_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))


def wait_for(what: str, condition) -> None:
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except httpx2.TransportError:
            pass  # it may still be starting
        time.sleep(0.2)
    sys.exit(f"Gave up waiting for {what}.")


def counted() -> int:
    """How many answers the sidecar has, once it and the bot have started."""
    wait_for(f"the app at {APP_URL}", lambda: http.get(f"{APP_URL}/docs").is_success)
    wait_for(f"the sidecar at {SIDECAR_URL}", lambda: metric("ready"))
    return int(metric("responses_total"))


def wait_for_scores(count: int) -> None:
    wait_for("the sidecar to read the traces", lambda: metric("responses_total") >= count)
    wait_for("the judge", lambda: metric("judge_backlog") == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=300, help="how many questions (default: 300)")
    parser.add_argument("--until", choices=["incident", "recovery"], help="send more until this happens")
    options = parser.parse_args()
    before, sent, ratings = counted(), 0, 0

    def send(count: int) -> None:
        nonlocal sent, ratings
        with ThreadPoolExecutor(4) as pool:  # each question comes from a new customer
            ratings += sum(pool.map(customer, range(before + sent, before + sent + count)))
        sent += count
        wait_for_scores(before + sent)

    def has_happened() -> bool:
        send(20)
        return bool(metric("incident")) == (options.until == "incident")

    send(options.count)
    if options.until:
        wait_for(f"the {options.until}", has_happened)
    print(f"Sent {sent} questions and {ratings} ratings.")
    print(f"The sidecar has checked {metric('responses_total'):.0f} answers, and judged {metric('judged_total'):.0f}.")


if __name__ == "__main__":
    main()
