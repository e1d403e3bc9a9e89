"""Sources that are only in the prompt, and texts that are no content."""

import random

import pytest

from sidecar.read.dialects import printed
from sidecar.read.dialects.libraries import advice
from tests.support.agents import SUPPORT, Agents

Q, A = "When does the reading room open?", "It opens at ten."
DOCS = (
    "The reading room is open from ten to four, on every day but Sunday.\n\n"
    "Desks can be booked a week ahead.\n\nMaps are on the second floor, next to the lift."
)


def asked(prompt, system=SUPPORT):
    app = Agents()
    app.call(prompt, A, system)
    return app.only()


@pytest.mark.parametrize(
    ("system", "prompt"),
    [
        (f"{SUPPORT}\n\nContext:\n{DOCS}", Q),
        (f"{SUPPORT}\n\n## Search results\n{DOCS}", Q),
        (f"{SUPPORT}\n<documents>\n{DOCS}\n</documents>\nBe kind.", Q),
        (f"Answer using only these facts:\n{DOCS}", Q),
        (SUPPORT, f"Context:\n{DOCS}\n\nQuestion: {Q}\nAnswer:"),
        (SUPPORT, f"Use this context:\n{DOCS}\n\nQuestion: {Q}"),
        (SUPPORT, f"<context>{DOCS}</context>\n<question>{Q}</question>"),
        (SUPPORT, f"参考资料\uff1a\n{DOCS}\n问题\uff1a{Q}"),
    ],
    ids=range(8),
)
def test_documents_that_the_prompt_marks_are_the_sources(system, prompt):
    got = asked(prompt, system)
    assert (got.contexts, got.input, got.how_read.pasted_sources) == ((DOCS,), Q, True)
    assert got.prompt == (None if prompt == Q else prompt)


@pytest.mark.parametrize(
    "system",
    [
        f"{SUPPORT}\nContext: the visitor is on a phone.",
        f"{SUPPORT}\n# Context\nYou work in a busy library. {DOCS}",
        f"{SUPPORT}\nKeep to these rules:\n{DOCS}",
        f"{SUPPORT}\nPut what you cite in <sources> tags. {DOCS}",
        f"{SUPPORT}\n{DOCS}",
    ],
    ids=range(5),
)
def test_instructions_are_not_sources(system):
    assert asked(Q, system).contexts is None


def recorded(output):
    app = Agents()
    app.step(app.function("call", {"messages": [{"role": "user", "content": Q}]}, output, "LLM"))
    return app.only()


@pytest.mark.parametrize(
    ("output", "gap"),
    [
        ("<AsyncAPIResponse [200 OK] type=<class 'openai.types.chat.ChatCompletion'>>", "not_captured"),
        ("<openai.Stream object at 0x7f1b67e65250>", "not_captured"),
        ("<async_generator object reply at 0x7f1b67e65250>", "not_captured"),
        ("<elided>", "not_captured"),
        ("ChatCompletion(id='c', choices=[Choice(message=Message(content='It op", "cut_telemetry"),
    ],
)
def test_a_placeholder_or_a_printed_handle_is_no_answer(output, gap):
    got = recorded(output)
    assert (got.output, got.gap) == (None, gap)


@pytest.mark.parametrize(
    "output",
    [
        f"ChatCompletion(id='c', choices=[Choice(message=Message(content='{A}', role='assistant'))])",
        f"AIMessage(content='{A}', additional_kwargs={{}})",
        f"ChatResponse(message=ChatMessage(role=<MessageRole.ASSISTANT: 'assistant'>, content='{A}'), raw=<dict: 7>)",
    ],
)
def test_a_printed_reply_gives_its_text(output):
    assert recorded(output).output == A


@pytest.mark.parametrize("answer", ["<b>Ten</b>", "<answer>at 0x10</answer> is the address", "Point(x=1, y=2)"])
def test_an_answer_that_only_looks_printed_is_kept(answer):
    assert recorded(answer).output == answer


def test_any_text_survives_being_printed_and_any_cut_is_refused():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("a '\"\\\n(),=<>[]{}é中😀", k=rng.randrange(12)))
        whole = f"Reply(text={text!r}, parts=(Part(n=1.5, on=True, kind=None),), more={{'a': [{text!r}]}})"
        assert printed.fields(whole) == {
            "text": text,
            "parts": [{"n": 1.5, "on": True, "kind": None}],
            "more": {"a": [text]},
        }
        assert printed.fields(whole[: rng.randrange(len(whole))]) is None


@pytest.mark.parametrize(
    ("name", "attributes", "switch"),
    [
        ("haystack.component.run", {"haystack.component.type": "OpenAIChatGenerator"}, "HAYSTACK_CONTENT_TRACING"),
        ("chat", {"openinference.span.kind": "LLM"}, "OPENINFERENCE_HIDE_OUTPUTS"),
        ("chat", {"llm.request.type": "chat", "gen_ai.system": "openai"}, "TRACELOOP_TRACE_CONTENT"),
        ("chat", {"ai.operationId": "ai.generateText.doGenerate"}, "recordOutputs"),
        ("call_llm", {"gen_ai.request.model": "m", "gcp.vertex.agent.llm_response": "{}"}, "ADK_CAPTURE"),
        ("chat", {"gen_ai.request.model": "m", "gen_ai.system": "openai"}, "OTEL_SEMCONV_STABILITY_OPT_IN"),
    ],
)
def test_the_advice_on_missing_text_fits_the_library(name, attributes, switch):
    app = Agents()
    app.step(app.span(name, attributes))
    got = app.only()
    assert got.gap == "not_captured" and switch in advice(got.how_read.library)


@pytest.mark.parametrize(("tag", "is_a_source"), [("belgeler", True), ("자료", True), ("instructions", False)])
def test_a_tag_of_any_name_holds_sources_if_a_labelled_question_follows(tag, is_a_source):
    app = Agents()
    app.call(f"<{tag}>\n{DOCS}\n</{tag}>\nSoru: {Q}", A)
    got = app.only()
    assert (got.contexts, got.input == Q) == ((DOCS,) if is_a_source else None, is_a_source)
