CREATE TABLE IF NOT EXISTS `dueq_outbox` (
    id bigint AUTO_INCREMENT PRIMARY KEY,
    namespace varbinary(512) NOT NULL,
    token varbinary(512) NOT NULL,
    placement bigint NOT NULL,
    task_type varbinary(512) NOT NULL,
    task_id varbinary(512) NOT NULL,
    task longblob NOT NULL,
    created_ms bigint NOT NULL,
    error text,
    UNIQUE (namespace, id)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;

CREATE TABLE IF NOT EXISTS `dueq_outbox_keys` (
    namespace varbinary(512) NOT NULL,
    once_key varbinary(512) NOT NULL,
    expires_ms bigint NOT NULL,
    PRIMARY KEY (namespace, once_key),
    UNIQUE (namespace, expires_ms, once_key)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;

CREATE TABLE IF NOT EXISTS `dueq_outbox_source` (
    id integer PRIMARY KEY,
    name varbinary(512) NOT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
