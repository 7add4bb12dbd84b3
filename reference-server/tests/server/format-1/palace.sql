-- A palace as format 1 stores it. Never edit this: a new format gets a folder of its own.
BEGIN;
CREATE TABLE drawers (
    seq INTEGER PRIMARY KEY, collection TEXT NOT NULL, id TEXT NOT NULL, wing TEXT NOT NULL, room TEXT NOT NULL,
    source_file TEXT NOT NULL, added_by TEXT NOT NULL, filed_at TEXT NOT NULL, topic TEXT, content TEXT NOT NULL,
    UNIQUE (collection, id));
CREATE VIRTUAL TABLE drawer_words USING fts5(words, content = '', tokenize = 'ascii');
CREATE TABLE facts (
    seq INTEGER PRIMARY KEY, collection TEXT NOT NULL, id TEXT NOT NULL, subject TEXT NOT NULL COLLATE NOCASE,
    predicate TEXT NOT NULL, object TEXT NOT NULL COLLATE NOCASE, valid_from TEXT, valid_to TEXT,
    UNIQUE (collection, id));
INSERT INTO drawers VALUES
    (1, 'main', 'drawer_a_b_700128113be7c7a7f0afdb27', 'a', 'b', '', 'mcp', '2026-01-31T12:00:00.000Z', NULL, 'Hello wörld'),
    (2, 'main', 'diary_wing_scribe_1', 'wing_scribe', 'diary', '', 'scribe', '2026-01-31T12:00:00.000Z', 'general', 'An entry');
INSERT INTO drawer_words (rowid, words) VALUES (1, 'hello wörld'), (2, 'an entry');
INSERT INTO facts VALUES (1, 'main', 't_app_uses_v2_1', 'App', 'uses', 'v2', '2020-02-01', NULL);
COMMIT;
PRAGMA journal_mode = WAL;
