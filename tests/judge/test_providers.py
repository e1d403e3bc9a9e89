"""Each row of the table in docs/guide/judge.md, against a scripted server with that provider's manners."""

import json
import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sidecar.judge.calls import CallError, Meter
from tests.support.llm import Reply, completion, in_turn
from tests.support.records import interaction

PAGE = (Path(__file__).parents[2] / "docs" / "guide" / "judge.md").read_text(encoding="utf-8")
ROWS = {name: row for name, *row in re.findall(r"^\| (\w+) \| `(http\S+)` \|(?: `(.*?)`)? \|", PAGE, re.MULTILINE)}


def refusal(status, message, **fields):
    return Reply({"error": {"message": message} | fields}, status)


def with_fields(reply, **fields):
    return Reply(reply.body | fields)


def openai(request):
    if "max_tokens" in request.body:
        words = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
        return refusal(400, words, type="invalid_request_error", param="max_tokens", code="unsupported_parameter")
    if "temperature" in request.body:
        words = "Unsupported value: 'temperature' does not support 0 with this model."
        return refusal(400, words, type="invalid_request_error", param="temperature", code="unsupported_value")
    usage = {"prompt_tokens": 2400, "completion_tokens": 700, "prompt_tokens_details": {"cached_tokens": 1024}}
    return with_fields(completion(request.verdict(), refusal=None, annotations=[]), usage=usage)


def azure(request):
    safe = {"hate": {"filtered": False, "severity": "safe"}}
    reply = completion(request.verdict(), usage=(2400, 700))
    reply.body["choices"][0]["content_filter_results"] = safe
    return with_fields(reply, prompt_filter_results=[{"prompt_index": 0, "content_filter_results": safe}])


def anthropic(request):
    return completion(f"Here are the grades.\n\n```json\n{json.dumps(request.verdict())}\n```", usage=(2400, 700))


def gemini(request):
    usage = {"prompt_tokens": 2400, "completion_tokens": 200, "total_tokens": 3100}  # thinking is only in the total
    return with_fields(completion(request.verdict(), extra_content={"google": {"thought_signature": "x"}}), usage=usage)


def deepseek(request):
    if request.body["response_format"]["type"] == "json_schema":
        return refusal(400, "This response_format type is unavailable now", type="invalid_request_error")
    if request.body.get("thinking") != {"type": "disabled"}:
        return completion("", "length", reasoning_content="Let me think.")
    return Reply(iter([b"\n", b"\n", json.dumps(completion(request.verdict(), usage=(2400, 700)).body).encode()]))


def qwen(request):
    if request.body.get("enable_thinking") is not False:
        words = "parameter.enable_thinking must be set to false for non-streaming calls"
        return refusal(400, words, code="invalid_parameter_error")
    return completion(request.verdict(), usage=(2400, 700), reasoning_content="")


def openrouter(request):
    reply = with_fields(completion(request.verdict(), usage=(2400, 700), reasoning=None), provider="Any")
    return Reply(iter([b"\n         \n", json.dumps(reply.body).encode()]))


def vllm(request):
    if request.body.get("chat_template_kwargs") != {"enable_thinking": False}:
        return completion(None, "length", reasoning="Let me think.")
    usage = {"prompt_tokens": 2400, "completion_tokens": 700, "total_tokens": 3100, "prompt_tokens_details": None}
    return with_fields(completion(request.verdict(), tool_calls=[], reasoning=None), usage=usage, prompt_logprobs=None)


def ollama(request):
    return completion(f"<think>\nHm.\n</think>\n\n{json.dumps(request.verdict())}", usage=(2400, 700))


def in_a_list(status, message, name):
    return Reply([{"error": {"code": status, "message": message, "status": name}}], status)


FAILED_CHOICE = {"finish_reason": "error", "message": {"content": "{"}, "error": {"code": 502, "message": "Down"}}
TOO_LARGE = "Request too large for m in organization org-1 on tokens per min (TPM): Limit 30000, Requested 41000."
CONTEXT = "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."
PROVIDERS = {
    "OpenAI": (
        openai,
        (refusal(401, "Incorrect API key provided: sk-***", code="invalid_api_key"), "auth"),
        (refusal(429, "You exceeded your current quota.", code="insufficient_quota"), "auth"),
        (refusal(429, "Rate limit reached for m on tokens per min (TPM).", code="rate_limit_exceeded"), "rate_limit"),
        (refusal(429, TOO_LARGE, code="rate_limit_exceeded"), "rejected"),
    ),
    "Azure": (
        azure,
        (refusal(404, "The API deployment for this resource does not exist.", code="DeploymentNotFound"), "model"),
        (refusal(400, "The response was filtered.", param="prompt", code="content_filter"), "refused"),
        (completion(None, "content_filter"), "refused"),
    ),
    "Anthropic": (
        anthropic,
        (refusal(400, "Your credit balance is too low to access the Anthropic API."), "auth"),
        (refusal(400, "prompt is too long: 210000 tokens > 200000 maximum"), "rejected"),
        (refusal(529, "Overloaded", type="overloaded_error"), "unavailable"),
    ),
    "Gemini": (
        gemini,
        (in_a_list(400, "API key not valid. Please pass a valid API key.", "INVALID_ARGUMENT"), "auth"),
        (in_a_list(429, "You exceeded your current quota.", "RESOURCE_EXHAUSTED"), "rate_limit"),
        (Reply({"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), "refused"),
    ),
    "DeepSeek": (
        deepseek,
        (refusal(402, "Insufficient Balance"), "auth"),
        (completion("{", "insufficient_system_resource"), "unavailable"),
        (Reply(b"\n\n\n"), "unavailable"),
    ),
    "Qwen": (
        qwen,
        (refusal(400, "Access denied, please make sure your account is in good standing.", code="Arrearage"), "auth"),
        (refusal(400, "Input data may contain inappropriate content.", code="data_inspection_failed"), "refused"),
        (refusal(400, "Range of input length should be [1, 30720]", code="invalid_parameter_error"), "rejected"),
    ),
    "OpenRouter": (
        openrouter,
        (refusal(403, "m requires moderation", code=403, metadata={"flagged_input": "My API key..."}), "refused"),
        (refusal(402, "Insufficient credits", code=402), "auth"),
        (refusal(200, "Provider returned error", code=502), "unavailable"),
        (refusal(200, "Rate limit exceeded", code=429), "rate_limit"),
        (Reply({"choices": [FAILED_CHOICE]}), "unavailable"),
    ),
    "vLLM": (
        vllm,
        (Reply({"object": "error", "message": CONTEXT, "type": "BadRequestError", "code": 400}, 400), "rejected"),
        (refusal(404, "The model `m` does not exist.", type="NotFoundError", code=404), "model"),
        (Reply({"error": "Unauthorized"}, 401), "auth"),
    ),
    "Ollama": (
        ollama,
        (refusal(404, 'model "m" not found, try pulling it first', type="api_error"), "model"),
        (lambda request: completion(request.verdict(), usage=(2050, 700)), "truncated"),
    ),
}


class Bill(Meter):
    tokens = (0, 0)

    def record(self, call):
        self.tokens = call.input_tokens, call.output_tokens


def test_every_row_of_the_table_is_tested():
    assert list(ROWS) == list(PROVIDERS)


@pytest.mark.parametrize("name", PROVIDERS)
def test_the_documented_settings_give_a_verdict_and_the_errors_are_understood(judge, llm, name):
    url, extra_body = ROWS[name]
    path = urlsplit(url).path
    settings = tomllib.loads(f"extra_body = {extra_body or '{}'}")
    asked = judge(base_url=f"http://127.0.0.1:{llm.server_port}{path}", api_key="key", **settings)
    llm.script, *failures = PROVIDERS[name]
    assert asked.attempt(interaction(), (), None, bill := Bill()).mean == 5
    assert (bill.tokens, llm.requests[-1].path) == ((2400, 700), f"{path}/chat/completions")
    for reply, reason in failures:
        llm.script = in_turn(reply)
        with pytest.raises(CallError) as raised:
            asked.attempt(interaction(output="It left on Tuesday. " * 1000), (), None, Meter())
        assert raised.value.reason == reason, raised.value.detail
