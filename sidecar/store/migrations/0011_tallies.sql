-- What has been counted and not yet added to the tallies. kind is answers, complaints, or judge:VERSION.
CREATE TABLE tally_journal (
    id {id},
    service TEXT NOT NULL,
    kind TEXT NOT NULL,
    size BIGINT NOT NULL,
    noted_at DOUBLE PRECISION NOT NULL,
    body {blob} NOT NULL
);

-- The sums of an hour or a day by no, one or two dimensions. With a span of 0, an hour's entries one by one, in
-- parts. With a span of 1, the sums of a part that is full.
CREATE TABLE tallies (
    service TEXT NOT NULL,
    span BIGINT NOT NULL,
    dimensions TEXT NOT NULL,  -- a JSON array, sorted
    start BIGINT NOT NULL,
    kind TEXT NOT NULL,
    part BIGINT NOT NULL,
    size BIGINT NOT NULL,
    first_at DOUBLE PRECISION NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    body {blob} NOT NULL,
    PRIMARY KEY (service, span, dimensions, start, kind, part)
);

-- From when on the tallies are whole: after the upgrade, for each span, and for each dimension.
CREATE TABLE tally_horizons (name TEXT PRIMARY KEY, since DOUBLE PRECISION NOT NULL);
INSERT INTO tally_horizons SELECT 'upgrade', received_at FROM interactions ORDER BY id DESC LIMIT 1;
