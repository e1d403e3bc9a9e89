"""Haystack's own tracing, which has a span for each component and none for a model call as such."""

from typing import Any

from sidecar.read.dialects.payloads import read_parameters, read_request, read_response, read_usage
from sidecar.read.steps import ASIDE, CHAIN, MODEL, RETRIEVAL, RUN, TOOL, Call, Step
from sidecar.read.values import as_dict, as_label, as_list, is_cut, parsed

PREFIX = "haystack."
_COMPONENTS = {"Generator": MODEL, "Retriever": RETRIEVAL, "Ranker": RETRIEVAL, "Embedder": ASIDE}
_SPANS = {"haystack.agent.run": RUN, "haystack.agent.step.llm": MODEL, "haystack.agent.step.tool": TOOL}


def read(step: Step) -> None:
    get, name = step.attributes.get, step.span.name
    component = str(get("haystack.component.type"))
    step.kind = _SPANS.get(name) or next((kind for end, kind in _COMPONENTS.items() if component.endswith(end)), CHAIN)
    step.name = as_label(get("haystack.tool.name") or get("haystack.component.name"))
    stem = name.removesuffix(".run")
    step.input, step.output = get(f"{stem}.input"), get(f"{stem}.output")
    if name.endswith("pipeline.run"):
        step.input, step.output = (_merged(get(f"haystack.pipeline.{side}_data")) for side in ("input", "output"))
    elif step.kind is MODEL:
        step.call = _call(parsed(step.input), parsed(step.output))


def _merged(by_component: Any) -> dict[str, Any] | None:
    return {key: value for given in as_dict(by_component).values() for key, value in as_dict(given).items()} or None


def _call(given: Any, returned: Any) -> Call:
    call = Call(output_cut=is_cut(returned))
    read_request(call, given)
    read_parameters(call, as_dict(as_dict(given).get("generation_kwargs")))
    call.tools = [as_dict(tool).get("data") for tool in as_list(call.tools)] or None
    for reply in as_list(as_dict(returned).get("replies"))[:1]:
        read_response(call, reply)
        # A chat generator's reply holds its facts, and a plain generator lists them beside the texts.
        facts = as_dict(reply.get("meta") if type(reply) is dict else next(iter(as_list(returned.get("meta"))), None))
        call.model, call.finish = as_label(facts.get("model")), as_label(facts.get("finish_reason"))
        read_usage(call, facts.get("usage"))
    return call
