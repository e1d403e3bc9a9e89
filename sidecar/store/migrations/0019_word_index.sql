-- For the answers whose id divided by 64 is `block`, which short runs of text they have. Filled in the background.
-- `bits` is emptied when one of the answers is deleted, and then filled again from the others.
CREATE TABLE word_index (block BIGINT PRIMARY KEY, bits {blob} NOT NULL);
CREATE INDEX word_index_emptied ON word_index (block) WHERE LENGTH(bits) = 0;
