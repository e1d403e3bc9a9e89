-- One narrow row for each row of `contents`, so that a filter need not unpack every answer.
-- Answers that were stored earlier get theirs in the background. A signal that an answer lacks is -1.
CREATE TABLE answer_index (
    id {id},
    received_at DOUBLE PRECISION NOT NULL,
    tags TEXT NOT NULL,
    unsupported DOUBLE PRECISION NOT NULL,
    retrieval_match DOUBLE PRECISION NOT NULL,
    latency DOUBLE PRECISION NOT NULL,
    tokens DOUBLE PRECISION NOT NULL,
    tool_calls DOUBLE PRECISION NOT NULL
);

UPDATE case_texts SET search = REPLACE(search, '’', '''') WHERE search LIKE '%’%';
