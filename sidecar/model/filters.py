"""What each filter of a search means. The API's description and the commands' help both take it from here."""

SCOPE_FILTERS = {
    "service": "Selects the answers of this service.",
    "from": "Selects the answers stored from this time on. Give a date, an ISO time, a time ago such as 30m, 6h, 7d or "
    "2w, or Unix seconds or milliseconds. A time is in UTC unless it names a zone.",
    "to": "Selects the answers stored up to this time, in the same forms. A date includes that whole day.",
    "slice.NAME": "Selects the answers with this value of release, prompt_version, model, route or a name in "
    "mapping.slice_by. The value (none) selects those that have no value.",
}
ANSWER_FILTERS = {
    "q": "Selects the answers that have all these words in the question, the answer or the error, or that belong to "
    "this trace id. Put a phrase in double quotes. A search takes up to 200 characters.",
    **SCOPE_FILTERS,
    "check": "Selects the answers that failed this check, even if the failure did not flag them.",
    "flagged": "Selects the answers that a check flagged, or else those that no check flagged.",
    "verdict": "Selects the answers with this verdict of the judge: pass, fail or none. With none, they were not "
    "judged, or the judge gave up on them.",
    "criterion": "Selects the answers that have a score for this criterion.",
    "min_score": "Selects the answers with this score or more. If you name no criterion, the lowest score counts.",
    "max_score": "Selects the answers with this score or less. If you name no criterion, the lowest score counts.",
    "signal": "Selects the answers that have this signal: unsupported or retrieval_match (both from 0 to 1), latency "
    "(in seconds), tokens or tool_calls.",
    "min_signal": "Selects the answers whose signal is this or more.",
    "max_signal": "Selects the answers whose signal is this or less.",
    "feedback": "Selects the answers whose latest feedback from the user is positive, or is negative.",
    "user": "Selects the answers to this user. Give the id as your app sent it, or as it is stored after masking.",
    "conversation": "Selects the answers of this conversation. Give the id as your app sent it, or as it is stored.",
    "cases": "Selects only review cases. Open cases come first, in the order of the queue.",
    "state": "Selects the review cases in this state: waiting, in_review, skipped, second_opinion, disputed or done.",
    "kind": "Selects the review cases with this kind of failure, such as a check or a criterion.",
    "label": "Selects the review cases with this label: good, bad or none.",
}
COMPARISON = {
    "by": "Names what A and B are values of: release, prompt_version, model, route or a name in mapping.slice_by.",
    "a": "This is the value to compare with, such as the prompt in production.",
    "b": "This is the value that the result is about, such as the new prompt.",
    **SCOPE_FILTERS,
    "service": "Names the service. You need it only if there are several.",
    "from": f"{SCOPE_FILTERS['from']} The default is 30 days ago. Give it if A or B was also in use earlier.",
    "min_change": "A score may change by this many points, from 0.01 to 4, and still count as the same.",
    "together": "Counts only the time in which both A and B ran, or else the whole period of each.",
}
