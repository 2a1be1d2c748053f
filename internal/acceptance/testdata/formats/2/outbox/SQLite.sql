CREATE TABLE IF NOT EXISTS "dueq_outbox" (
    id integer PRIMARY KEY AUTOINCREMENT,
    namespace text NOT NULL,
    token text NOT NULL,
    placement bigint NOT NULL,
    task_type text NOT NULL,
    task_id text NOT NULL,
    task blob NOT NULL,
    created_ms bigint NOT NULL,
    error text,
    UNIQUE (namespace, id)
);

CREATE TABLE IF NOT EXISTS "dueq_outbox_keys" (
    namespace text NOT NULL,
    once_key text NOT NULL,
    expires_ms bigint NOT NULL,
    PRIMARY KEY (namespace, once_key),
    UNIQUE (namespace, expires_ms, once_key)
);

CREATE TABLE IF NOT EXISTS "dueq_outbox_source" (
    id integer PRIMARY KEY,
    name text NOT NULL
);
