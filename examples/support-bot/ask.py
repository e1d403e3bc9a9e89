"""Asks the bot one question, waits until the sidecar has scored the answer, and prints the trace id."""

import argparse

from traffic import APP_URL, counted, http, wait_for_scores

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question")
question = parser.parse_args().question

before = counted()
body = {"question": question, "user_id": "customer-7"}
reply = http.post(f"{APP_URL}/chat", json=body).raise_for_status().json()
wait_for_scores(before + 1)
print(reply["trace_id"])
