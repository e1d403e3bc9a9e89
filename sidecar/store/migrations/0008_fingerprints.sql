-- Which placeholder each masked value of a case has, for text that people add to the case later. It holds no value.
CREATE TABLE fingerprints (
    id TEXT PRIMARY KEY,  -- an interaction's key, a golden case's id, or the trace id of feedback that came first
    trace_id TEXT NOT NULL,
    body {blob} NOT NULL
);
CREATE INDEX fingerprints_trace ON fingerprints (trace_id);
