"""What the dialects share that give each field of each message an attribute of its own."""

from sidecar.read.steps import Call, Step


def mark_drops(step: Step, call: Call, input_prefix: str) -> None:
    """At its limit of attributes, an SDK drops either the first or the last ones."""
    if not step.span.dropped:
        return
    call.input_cut = True
    call.output_cut = call.output_cut or not any(said.text or said.requests for said in call.outputs)
    if call.outputs and not next(reversed(step.attributes)).startswith(input_prefix):
        return
    listed = [key for key in step.attributes if key.startswith(input_prefix)]
    if 2 * len(listed) > len(step.attributes) and any(key.startswith(f"{input_prefix}0.") for key in listed):
        # The list itself was cut short, so its last user message is an old one.
        call.inputs = [said for said in call.inputs if said.role == "system"]
