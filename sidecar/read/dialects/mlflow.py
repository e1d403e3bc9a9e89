"""MLflow Tracing, which writes every value as JSON, even a plain string."""

from sidecar.read.dialects.payloads import read_request, read_response, read_usage
from sidecar.read.steps import ASIDE, CHAIN, GUARD, MODEL, RETRIEVAL, TOOL, Call, Step
from sidecar.read.values import as_label, parsed

_KINDS = {"CHAT_MODEL": MODEL, "LLM": MODEL, "TOOL": TOOL, "RETRIEVER": RETRIEVAL, "RERANKER": RETRIEVAL}
_KINDS |= {"EMBEDDING": ASIDE, "GUARDRAIL": GUARD, "EVALUATOR": GUARD}


def read(step: Step) -> None:
    step.attributes = {
        key: parsed(value) if type(value) is str and value.startswith('"') else value
        for key, value in step.attributes.items()
    }
    get = step.attributes.get
    step.kind = _KINDS.get(str(get("mlflow.spanType")), CHAIN)
    step.input, step.output = get("mlflow.spanInputs"), get("mlflow.spanOutputs")
    if step.output == "null":
        step.output = None
    if step.kind is MODEL:
        step.call = call = Call(tools=get("mlflow.chat.tools"))
        read_usage(call, get("mlflow.chat.tokenUsage"))
        read_request(call, step.input)
        read_response(call, step.output)
        call.model = call.model or as_label(get("mlflow.llm.model"))
