-- What format version 3 adds to schema.sql: the results of `refine`.
-- An upgrade that was cut short may have made these already.

-- What it has learnt, such as the velocity model and the templates, and how far its last run came.
CREATE TABLE IF NOT EXISTS refinement (name TEXT PRIMARY KEY, content BLOB NOT NULL);
-- Work to do on blocks, so that the learning applies to their events. `Task` names the kinds.
CREATE TABLE IF NOT EXISTS tasks (task TEXT, block INTEGER, PRIMARY KEY (task, block)) WITHOUT ROWID;
-- Where the double differences put a block's events.
CREATE TABLE IF NOT EXISTS relocations (block INTEGER PRIMARY KEY, content BLOB NOT NULL);
-- What the templates found. Like picks, matches outlive their waveforms.
CREATE TABLE IF NOT EXISTS matches (
    block INTEGER, time REAL, template TEXT, shift_s REAL, score REAL, is_accepted INTEGER, picks BLOB);
CREATE INDEX IF NOT EXISTS matches_by_block ON matches (block);
CREATE INDEX IF NOT EXISTS matches_by_template ON matches (template, block);
