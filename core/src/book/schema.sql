-- Tables are private and singular. The views at the end are public.
-- Times are milliseconds since 1970, UTC. Amounts are exact decimal text. Keys are 16-byte digests.

CREATE TABLE setting (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE collection (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;

-- A store's default collection, pinned at its first import.
CREATE TABLE store (
    source TEXT NOT NULL,
    root TEXT NOT NULL,
    collection INTEGER NOT NULL REFERENCES collection,
    PRIMARY KEY (source, root)
) STRICT, WITHOUT ROWID;

-- A harness's session or subagent. `root` is the session that started a subagent, however deep.
CREATE TABLE session (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    parent INTEGER REFERENCES session,
    root INTEGER REFERENCES session,
    project TEXT,
    UNIQUE (name, source)
) STRICT;
CREATE INDEX session_by_root ON session (root) WHERE root IS NOT NULL;

-- A log as it was when last read. `scope` is 0 for usage, and a collection for text.
CREATE TABLE cursor (
    scope INTEGER NOT NULL,
    log BLOB NOT NULL,
    version INTEGER NOT NULL,
    parser INTEGER NOT NULL,
    session INTEGER REFERENCES session,
    PRIMARY KEY (scope, log)
) STRICT, WITHOUT ROWID;

-- Where to go on from in a long log that has grown, with what its parser remembered there.
CREATE TABLE resume (
    scope INTEGER NOT NULL,
    log BLOB NOT NULL,
    parser INTEGER NOT NULL,
    place TEXT,
    UNIQUE (scope, log)
) STRICT;

-- Conversations

-- `kind` is 'absorbed' from a log, 'live' and owned by a host, or an 'external' participant of a host.
-- A host's conversation has a `status`, 'active' or 'ended', and its `session` is the one that it is in now.
-- `began` tells apart the sessions of a harness that uses an id again, and is NULL for any other.
CREATE TABLE conversation (
    id INTEGER PRIMARY KEY,
    public_id TEXT NOT NULL UNIQUE,
    collection INTEGER NOT NULL REFERENCES collection,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    session INTEGER REFERENCES session,
    project TEXT,
    title TEXT,
    title_rank INTEGER NOT NULL DEFAULT 0,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    last_seq INTEGER NOT NULL DEFAULT 0,
    archived INTEGER NOT NULL DEFAULT 0,
    forgotten INTEGER NOT NULL DEFAULT 0,
    began INTEGER,
    status TEXT,
    summary TEXT
) STRICT;
CREATE INDEX conversation_by_session ON conversation (session);

-- The sessions that a host's conversation has run as.
CREATE TABLE binding (
    conversation INTEGER NOT NULL REFERENCES conversation,
    session INTEGER NOT NULL REFERENCES session,
    PRIMARY KEY (conversation, session)
) STRICT, WITHOUT ROWID;
CREATE INDEX binding_by_session ON binding (session);

-- `key` covers the collection and the source, and is NULL where a host wrote into an absorbed conversation.
-- `source` is the kind of credential that a host's message came with.
-- `re` is another message's key, so that the link outlives a rebuild of either conversation.
CREATE TABLE message (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversation,
    seq INTEGER NOT NULL,
    key BLOB UNIQUE,
    re BLOB,
    role TEXT NOT NULL,
    time INTEGER,
    body TEXT NOT NULL,
    source TEXT,
    UNIQUE (conversation, seq)
) STRICT;

-- Tool inputs and outputs of one conversation, end to end, as one LZ4 block after its 4-byte length.
CREATE TABLE block (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversation,
    data BLOB NOT NULL
) STRICT;
CREATE INDEX block_by_conversation ON block (conversation);

-- `failed` and the output are NULL until the result arrives. `parent` is the key of the call that this one reports on.
CREATE TABLE call (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversation,
    after_seq INTEGER NOT NULL,
    key BLOB NOT NULL UNIQUE,
    parent BLOB,
    name TEXT NOT NULL,
    subject TEXT NOT NULL,
    time INTEGER,
    input_block INTEGER NOT NULL REFERENCES block,
    input_start INTEGER NOT NULL,
    input_length INTEGER NOT NULL,
    failed INTEGER,
    duration_ms INTEGER,
    output_block INTEGER REFERENCES block,
    output_start INTEGER,
    output_length INTEGER
) STRICT;
CREATE INDEX call_by_conversation ON call (conversation, after_seq);

-- The file `<book>.payloads/<conversation's public id>/<name>`, of a message or of a call's result.
CREATE TABLE payload (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversation,
    message INTEGER REFERENCES message,
    call INTEGER REFERENCES call,
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    size INTEGER NOT NULL
) STRICT;
CREATE INDEX payload_by_conversation ON payload (conversation, name);

-- For a history that two logs tell under different keys, the one that its text is taken from.
CREATE TABLE telling (history BLOB PRIMARY KEY, is_fallback INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- Keys of messages, calls and titles that were forgotten, so that no copy brings them back.
CREATE TABLE tombstone (key BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Sessions whose text no collection may import. `began` is as in `conversation`.
CREATE TABLE forgotten_session (session INTEGER NOT NULL REFERENCES session, began INTEGER, UNIQUE (session, began)) STRICT;

-- Forgotten conversations whose bytes may still be in free space or in payload files.
CREATE TABLE unswept (conversation INTEGER PRIMARY KEY REFERENCES conversation) STRICT;

-- Search indexes. Their text is folded before it gets here. A rowid is the id of a message, a call or a conversation,
-- followed by five bits for the length of the text.
CREATE VIRTUAL TABLE message_index USING fts5(terms, content = '', columnsize = 0, tokenize = 'ascii');
CREATE VIRTUAL TABLE call_index USING fts5(terms, content = '', columnsize = 0, tokenize = 'ascii');
CREATE VIRTUAL TABLE title_index USING fts5(terms, content = '', contentless_delete = 1, tokenize = 'ascii');
-- Fewer and larger segments, so that an import spends less time merging them.
INSERT INTO message_index (message_index, rank) VALUES ('hashsize', 8388608), ('automerge', 16), ('crisismerge', 32);
INSERT INTO call_index (call_index, rank) VALUES ('hashsize', 8388608), ('automerge', 16), ('crisismerge', 32);

-- The ledger

-- What many ledger rows have in common. `unit` is empty where a price table gives the amount, in dollars.
CREATE TABLE label (
    id INTEGER PRIMARY KEY,
    machine TEXT NOT NULL,
    kind TEXT NOT NULL,
    model TEXT NOT NULL,
    speed TEXT NOT NULL,
    region TEXT NOT NULL,
    branch TEXT NOT NULL,
    unit TEXT NOT NULL,
    UNIQUE (machine, kind, model, speed, region, branch, unit)
) STRICT;

-- The prices that gave an amount. `repriced` is when a reprice applied them, or 0. `rules` came with imported rows.
CREATE TABLE price_table (
    id INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    repriced INTEGER NOT NULL,
    rules TEXT,
    UNIQUE (fingerprint, repriced)
) STRICT;

-- `cache_write_1h` is NULL where the log lacks the split, and `amount` where no price is known.
CREATE TABLE entry (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    session INTEGER NOT NULL REFERENCES session,
    claim INTEGER NOT NULL,
    label INTEGER NOT NULL REFERENCES label,
    time INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cache_write_1h INTEGER,
    web_searches INTEGER NOT NULL,
    lower_bound INTEGER NOT NULL,
    amount TEXT,
    saving TEXT NOT NULL,
    price_table INTEGER REFERENCES price_table
) STRICT;
CREATE INDEX entry_by_session ON entry (session);

-- Each machine's own version of an entry that several hold, and what a merged machine booked for an unitemised one.
CREATE TABLE version (
    key BLOB NOT NULL,
    session INTEGER NOT NULL REFERENCES session,
    claim INTEGER NOT NULL,
    label INTEGER NOT NULL REFERENCES label,
    time INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cache_write_1h INTEGER,
    web_searches INTEGER NOT NULL,
    lower_bound INTEGER NOT NULL,
    amount TEXT,
    saving TEXT NOT NULL,
    price_table INTEGER REFERENCES price_table,
    PRIMARY KEY (key, label)
) STRICT, WITHOUT ROWID;

-- Another key of the request that `entry` is the key of.
CREATE TABLE alias (key BLOB PRIMARY KEY, entry BLOB NOT NULL) STRICT, WITHOUT ROWID;

-- The sum of the entries in each quarter of an hour, which is fine enough for every time zone. Reports read only this.
CREATE TABLE tally (
    session INTEGER NOT NULL REFERENCES session,
    quarter INTEGER NOT NULL,
    label INTEGER NOT NULL REFERENCES label,
    entries INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    lower_bounds INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    web_searches INTEGER NOT NULL,
    amount TEXT NOT NULL,
    saving TEXT NOT NULL,
    PRIMARY KEY (session, quarter, label)
) STRICT, WITHOUT ROWID;

-- The running total of a conversation that has bound sessions. `counted` is the ledger sum that it has taken account of.
-- `amount` is at least that, and more where it holds cost from before the ledger. `unit` is 'USD' for dollars.
CREATE TABLE cached_total (
    conversation INTEGER NOT NULL REFERENCES conversation,
    unit TEXT NOT NULL,
    amount TEXT NOT NULL,
    counted TEXT NOT NULL DEFAULT '0',
    PRIMARY KEY (conversation, unit)
) STRICT, WITHOUT ROWID;

-- A reading of a harness's own meter, as JSON. Sessions that share a meter share `started`.
CREATE TABLE meter (
    key BLOB NOT NULL,
    machine TEXT NOT NULL,
    session INTEGER NOT NULL REFERENCES session,
    started INTEGER NOT NULL,
    reading TEXT NOT NULL,
    PRIMARY KEY (key, machine)
) STRICT;
CREATE INDEX meter_by_start ON meter (started);

-- The sessions whose entries a meter may count.
CREATE TABLE metered (
    session INTEGER NOT NULL REFERENCES session,
    started INTEGER NOT NULL,
    PRIMARY KEY (session, started)
) STRICT, WITHOUT ROWID;

-- Each change to an entry that could lower a total. A reprice packs many into `corrections`, and has no `entry`.
CREATE TABLE trail (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    entry BLOB,
    old_session INTEGER REFERENCES session,
    old_time INTEGER,
    old_amount TEXT,
    old_price_table INTEGER REFERENCES price_table,
    new_session INTEGER REFERENCES session,
    new_time INTEGER,
    new_amount TEXT,
    new_price_table INTEGER REFERENCES price_table,
    corrections BLOB
) STRICT;

-- Hosts

-- A directory that agents may be started in.
CREATE TABLE project (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    collection INTEGER NOT NULL REFERENCES collection,
    created INTEGER NOT NULL,
    archived INTEGER NOT NULL DEFAULT 0
) STRICT;

-- How a host's conversation was started, and the process that it runs in. `arguments` is a JSON array.
-- `launched` is its latest start or revival, and `continues` the conversation that it is a twin of.
CREATE TABLE launch (
    conversation INTEGER PRIMARY KEY REFERENCES conversation,
    utility INTEGER NOT NULL,
    arguments TEXT NOT NULL,
    continues INTEGER REFERENCES conversation,
    launched INTEGER NOT NULL,
    pid INTEGER,
    terminal TEXT
) STRICT;

-- A credential, known only by the SHA-256 of its text. `id` is no secret. Rows stay, so that a revoked hash is never adopted again.
-- `expires` is cleared by the first use, which also revokes the token that this one `replaces`.
CREATE TABLE token (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    hash BLOB UNIQUE,
    label TEXT,
    conversation TEXT REFERENCES conversation (public_id),
    minted_by TEXT REFERENCES token,
    replaces TEXT REFERENCES token,
    created INTEGER,
    expires INTEGER,
    revoked INTEGER,
    device TEXT,
    first_address TEXT,
    address TEXT,
    elsewhere INTEGER,
    last_used INTEGER
) STRICT;
INSERT INTO token (id, kind, label) VALUES ('local', 'local', 'this machine');

-- Public views

CREATE VIEW conversations AS
SELECT c.public_id AS id, k.name AS collection, c.source, s.name AS session_id,
    (SELECT p.public_id FROM conversation p WHERE p.session = s.parent AND p.collection = c.collection AND p.kind = 'absorbed') AS parent_id,
    c.title, c.project, c.kind, c.archived, c.status, c.summary,
    strftime('%Y-%m-%dT%H:%M:%fZ', c.created / 1000.0, 'unixepoch') AS created,
    strftime('%Y-%m-%dT%H:%M:%fZ', c.updated / 1000.0, 'unixepoch') AS updated
FROM conversation c JOIN collection k ON k.id = c.collection LEFT JOIN session s ON s.id = c.session
WHERE NOT c.forgotten;

CREATE VIEW messages AS
SELECT c.public_id AS conversation_id, m.seq, m.role,
    strftime('%Y-%m-%dT%H:%M:%fZ', m.time / 1000.0, 'unixepoch') AS time, m.body, m.source,
    (SELECT rc.public_id || ':' || r.seq FROM message r JOIN conversation rc ON rc.id = r.conversation WHERE r.key = m.re) AS re
FROM message m JOIN conversation c ON c.id = m.conversation;

CREATE VIEW tool_calls AS
SELECT c.public_id AS conversation_id, t.after_seq, t.name, t.subject,
    strftime('%Y-%m-%dT%H:%M:%fZ', t.time / 1000.0, 'unixepoch') AS time,
    t.failed IS NOT NULL AS finished, coalesce(t.failed, 0) AS failed, t.duration_ms
FROM call t JOIN conversation c ON c.id = t.conversation;

CREATE VIEW usage AS
SELECT lower(hex(e.key)) AS key, s.source, coalesce(r.name, s.name) AS session_id,
    coalesce(r.project, s.project) AS project, nullif(l.branch, '') AS branch, l.machine,
    strftime('%Y-%m-%dT%H:%M:%fZ', e.time / 1000.0, 'unixepoch') AS time,
    nullif(l.model, '') AS model, nullif(l.speed, '') AS speed, nullif(l.region, '') AS region, l.kind,
    e.input, e.output, e.cache_read, e.cache_write, e.cache_write_1h, e.web_searches, e.lower_bound,
    l.kind != 'unitemised' AS itemised,
    CASE WHEN l.unit IN ('', 'USD') THEN e.amount END AS cost_usd,
    CASE l.unit WHEN '' THEN 'USD' ELSE l.unit END AS unit, e.amount
FROM entry e JOIN label l ON l.id = e.label JOIN session s ON s.id = e.session LEFT JOIN session r ON r.id = s.root;
