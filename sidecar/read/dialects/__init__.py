"""Every vendor's rules: one module for each convention of span attributes, and the shapes that they share.

The sidecar reads any library that follows the GenAI conventions or OpenInference. Messages may have the shape of those
conventions, or that of OpenAI, Anthropic, Gemini, Bedrock Converse, LangChain, LlamaIndex, Haystack, Genkit or the
Vercel AI SDK. A placeholder such as `<elided>` counts as missing text.

With no library, set `gen_ai.input.messages` and `gen_ai.output.messages` on a span of your own. Each is JSON such as
`[{"role": "user", "parts": [{"type": "text", "content": "Hello"}]}]`. Put the sources in `gen_ai.retrieval.documents`,
as `[{"content": "..."}]`, on that span or an earlier one.

An unknown framework is read by how its attributes' names end, as in `x.span.type` or `x.response.text`. One of its
spans counts as a model call if it has two of these four signs: a type such as `llm`, chat messages or a prompt as its
input, a model's name, and a finish reason or a count of output tokens.

The facts below come from the answering span. If it lacks one, the sidecar looks in the spans above it, then in the rest
of the turn, and then in the resource. The settings under [`[mapping]`](#mapping) come before all of these.

Fact | Read from
- Service | `service.name`. The default is `unknown_service`.
- Release | `service.version`
- Model | The model in the response, or else the requested one. The provider's name in front of it is removed.
- Route | `http.route`, or else the name of the agent, the workflow or the root span. A name that holds a path or an id
  is not used.
- Conversation | `gen_ai.conversation.id`, `session.id`, a library's own session id, or metadata named like
  `session_id`, `thread_id` or `chatId`
- User | `user.id`, `enduser.id`, a library's own user id, or metadata named `user_id` or `userId`
- Prompt version | `gen_ai.prompt.version`, a library's own prompt version, or metadata named `prompt_version`. If the
  prompt has a name, the version is `name@version`.
- Latency | The duration of the request, or of the turn if the request has several. Calls after the answer add nothing.
- Tokens | The sum over the turn's model calls, without the calls inside tools.

A call that was cancelled from outside, while nothing else failed, counts as `hung_up`. An app that cancels its own
stream and records no error looks the same.

The sidecar never keeps embedding vectors, the events for a stream's chunks, stack traces, or log records other than
GenAI events. It also drops the resource's `telemetry.*`, `process.*` and `os.*`.
"""
