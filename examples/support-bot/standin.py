"""A STAND-IN for the app's model, the judge and the simulated user, so that the example needs no key.

It speaks OpenAI's Chat Completions, but follows a few fixed rules. Its scores say nothing about any real model.
It also stands in for the chat room that gets the sidecar's webhook messages.
"""

import json
import random
import re

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse

from sidecar.demo.standin import grade

app = FastAPI(title="Stand-in model")
chat_room: list[str] = []


def answer(messages: list[dict]) -> dict:
    """Copies the help article, and makes a few mistakes on purpose. The same question gets the same mistake."""
    prompt, _, article = messages[0]["content"].partition("Help article:")
    question = [message["content"] for message in messages if message["role"] == "user"][-1]
    article = article.strip()
    luck = random.Random(question)
    [mistake] = luck.choices([None, "number", "rude", "promise", "guess"], [82, 2, 2, 4, 10])

    opening = ""
    if messages[-1]["role"] == "tool":
        opening = "Your order {order_id} is {status}. ".format(**json.loads(messages[-1]["content"]))
    elif order := re.search(r"\bA\d{4}\b", question):
        if mistake != "guess":
            function = {"name": "look_up_order", "arguments": json.dumps({"order_id": order[0]})}
            return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
        opening = f"Your order {order[0]} is on its way. "

    if not article:
        return {"content": opening or "I could not find that in our help articles."}
    if "one short sentence" in prompt:
        article = article.partition(". ")[0] + "."
    if mistake == "number" or ("be generous" in prompt and luck.random() < 0.7):
        article = re.sub(r"\d+", lambda number: str(int(number[0]) * 2), article, count=1)
    ending = {"rude": " You could have looked that up yourself.", "promise": " We will call you back."}
    return {"content": opening + article + ending.get(mistake, "")}


def judge(request: dict) -> dict:
    """Compares words and numbers, as in `sidecar demo`. It also fails an answer that has a known bad phrase.

    Those are a rubric's bad examples, and what stands in double quotes in the reason of a bad example from a review.
    """
    rubrics, case = request["messages"][0]["content"], json.loads(request["messages"][-1]["content"])
    sources = case.get("contexts", []) + [call.get("result") or "" for call in case.get("tool_calls", [])]
    criteria = request["response_format"]["json_schema"]["schema"]["required"]
    verdict = grade(case | {"contexts": sources}, criteria)

    phrases = []
    for section in rubrics.split("\n## ")[1:]:
        phrases += [(section.split()[0], phrase) for phrase in re.findall(r"Bad example: (.+)", section)]
    for example in case.get("examples", []):
        if example["label"] == "bad":
            criterion = example.get("criterion") or "accuracy"
            phrases += [(criterion, phrase) for phrase in re.findall(r'"(.+?)"', example["reason"])]
    for criterion, phrase in phrases:
        if criterion in verdict and phrase in case["answer"]:
            verdict[criterion] = {"reason": "Stand-in judge: It has a known bad phrase.", "quote": phrase, "score": 2}
    return {"content": json.dumps(verdict)}


def user(task: dict) -> dict:
    """For `sidecar simulate`: says its scenario, then its goal, and is content unless the bot found nothing."""
    replies = [turn["content"] for turn in task["conversation"] if turn["role"] != "user"]
    if len(replies) < 2:
        state, message = "continue", task["goal"] if replies else task["scenario"]
    else:
        state, message = "gave_up" if "could not find" in replies[-1] else "goal_met", ""
    return {"content": json.dumps({"reason": "Stand-in user.", "state": state, "message": message})}


@app.post("/v1/chat/completions")
async def complete(http: Request) -> dict:
    request = await http.json()
    if request["model"] != "stand-in-judge":
        message = answer(request["messages"])
    elif "goal" in (task := json.loads(request["messages"][-1]["content"])):
        message = user(task)
    else:
        message = judge(request)
    finish = "tool_calls" if "tool_calls" in message else "stop"
    read, written = len(str(request["messages"])) // 4, len(str(message)) // 4
    return {
        "id": f"stand-in-{random.getrandbits(64):x}",
        "object": "chat.completion",
        "model": request["model"],
        "choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


@app.post("/chat-room")
def post_message(message: dict) -> None:
    chat_room.append(message["text"])


@app.get("/chat-room", response_class=PlainTextResponse)
def read_messages() -> str:
    return "".join(f"{text}\n\n" for text in chat_room)
