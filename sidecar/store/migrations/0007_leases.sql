-- Work that one replica does at a time.
CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL, until DOUBLE PRECISION NOT NULL);
DELETE FROM state WHERE name = 'calibration_claim';

-- Nothing reads these.
ALTER TABLE verdicts DROP COLUMN failed;
ALTER TABLE verdicts DROP COLUMN slices;
ALTER TABLE verdicts DROP COLUMN question;
