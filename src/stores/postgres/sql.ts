/** Every statement that the store sends. Each is its own transaction, and none relies on a session. */

/** A release refuses a database with a later version, so this changes only when earlier releases must be shut out. */
export const SCHEMA_VERSION = 1;

/** Counts the additions to a version. Earlier releases do not read it, and work on beside later ones. */
export const REVISION = 2;

/** The SQL that creates or updates the store's tables, for teams that run their own migrations. Safe to repeat. */
export const schemaSql: string = `CREATE TABLE IF NOT EXISTS stopwise_schema (
  version integer PRIMARY KEY
);

CREATE TABLE IF NOT EXISTS stopwise_runs (
  run bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  key bytea NOT NULL UNIQUE, -- SHA-256 of id, which may be too long for an index
  id text NOT NULL,
  length integer NOT NULL DEFAULT 0,
  owner uuid,
  lease_until timestamptz NOT NULL
);

CREATE TABLE IF NOT EXISTS stopwise_entries (
  run bigint NOT NULL REFERENCES stopwise_runs ON DELETE CASCADE,
  position integer NOT NULL,
  entry text NOT NULL,
  PRIMARY KEY (run, position)
);

INSERT INTO stopwise_schema VALUES (${SCHEMA_VERSION}) ON CONFLICT DO NOTHING;

-- Revision 1. It only adds, and rewrites no table.
ALTER TABLE stopwise_schema ADD COLUMN IF NOT EXISTS revision integer NOT NULL DEFAULT 0;

ALTER TABLE stopwise_runs
  ADD COLUMN IF NOT EXISTS listed_length integer NOT NULL DEFAULT 0, -- how many entries the next five columns describe
  ADD COLUMN IF NOT EXISTS status text,
  ADD COLUMN IF NOT EXISTS updated_at double precision, -- milliseconds since 1970
  ADD COLUMN IF NOT EXISTS usage text,
  ADD COLUMN IF NOT EXISTS metadata text,
  ADD COLUMN IF NOT EXISTS tags text[], -- a digest of each value in metadata, with its path
  ADD COLUMN IF NOT EXISTS stop_owner uuid, -- the owner that was asked to stop
  ADD COLUMN IF NOT EXISTS stop_length integer; -- the request stands while this equals length

CREATE INDEX IF NOT EXISTS stopwise_runs_by_time ON stopwise_runs (updated_at, run);
CREATE INDEX IF NOT EXISTS stopwise_runs_by_status ON stopwise_runs (status, updated_at, run);
CREATE INDEX IF NOT EXISTS stopwise_runs_by_tag ON stopwise_runs USING gin (tags) WHERE tags IS NOT NULL;
CREATE INDEX IF NOT EXISTS stopwise_runs_behind ON stopwise_runs (run) WHERE listed_length < length;

CREATE TABLE IF NOT EXISTS stopwise_checkpoints (
  run bigint PRIMARY KEY REFERENCES stopwise_runs ON DELETE CASCADE,
  length integer NOT NULL, -- how many entries it stands for
  digest text NOT NULL,
  checkpoint text NOT NULL
);

CREATE TABLE IF NOT EXISTS stopwise_budgets (
  key bytea PRIMARY KEY, -- SHA-256 of name
  name text NOT NULL,
  version bigint NOT NULL,
  record text NOT NULL
);

-- Revision 2. It too only adds.
ALTER TABLE stopwise_runs
  ADD COLUMN IF NOT EXISTS detailed_length integer NOT NULL DEFAULT 0, -- how many entries the next four columns describe
  ADD COLUMN IF NOT EXISTS agent text,
  ADD COLUMN IF NOT EXISTS waits boolean, -- a call waits, or has started an effect
  ADD COLUMN IF NOT EXISTS due_at double precision, -- when tend has work to do
  ADD COLUMN IF NOT EXISTS details text; -- the rest of the listing, as JSON

CREATE INDEX IF NOT EXISTS stopwise_runs_by_agent ON stopwise_runs (agent, updated_at, run) WHERE agent IS NOT NULL;
CREATE INDEX IF NOT EXISTS stopwise_runs_by_wait ON stopwise_runs (updated_at, run) WHERE waits;
CREATE INDEX IF NOT EXISTS stopwise_runs_by_due ON stopwise_runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS stopwise_runs_undetailed ON stopwise_runs (run) WHERE detailed_length < length;

UPDATE stopwise_schema SET revision = ${REVISION} WHERE version = ${SCHEMA_VERSION} AND revision < ${REVISION};
`;

/**
 * IF NOT EXISTS alone fails when two workers race, so they go one at a time. The lock's number is "stopwise" in ASCII.
 * While ALTER TABLE waits for a long transaction, such as a backup, every worker waits behind it, so it soon gives up.
 */
export const MIGRATE = `
  SELECT pg_advisory_xact_lock(x'73746f7077697365'::bigint);
  SET LOCAL lock_timeout = '2s';
  ${schemaSql}`;

/** Reads the revision through JSON, since the column may not be there yet. */
export const VERSION = `
  SELECT version, coalesce((to_jsonb(s) ->> 'revision')::integer, 0) AS revision
  FROM stopwise_schema s ORDER BY version DESC LIMIT 1`;

const KEY = "sha256(convert_to($1::text, 'UTF8'))";
const HELD = '(r.owner IS NOT NULL AND r.lease_until > clock_timestamp())';
const LEASE_END = "clock_timestamp() + $3::float8 * interval '1 millisecond'";

/** Takes id, owner, lease. Returns no row while the run is held by another owner. */
export const OPEN = `
  INSERT INTO stopwise_runs AS r (key, id, owner, lease_until) VALUES (${KEY}, $1, $2, ${LEASE_END})
  ON CONFLICT (key) DO UPDATE SET owner = $2, lease_until = ${LEASE_END} WHERE r.owner = $2 OR NOT ${HELD}
  RETURNING run::text, length`;

const NEW_LENGTH = '$4::integer + cardinality($5::text[])';

// The update locks the run's row, so a takeover or a request to stop comes wholly before the append or wholly after it.
// A repeat finds the length already moved and its entries already there.
const append = (alsoSet: string): string => `
  WITH fenced AS (
    UPDATE stopwise_runs SET length = ${NEW_LENGTH}, lease_until = ${LEASE_END},
      stop_length = CASE WHEN stop_owner = $2 THEN ${NEW_LENGTH} ELSE stop_length END ${alsoSet}
    WHERE run = $1 AND owner = $2 AND length IN ($4::integer, ${NEW_LENGTH})
    RETURNING run, stop_owner = $2 AS stop
  ), added AS (
    INSERT INTO stopwise_entries (run, position, entry)
    SELECT run, $4::integer + number, entry FROM fenced, unnest($5::text[]) WITH ORDINALITY AS batch (entry, number)
    ON CONFLICT DO NOTHING
  )
  SELECT stop FROM fenced`;

const SET_LISTING = `, listed_length = ${NEW_LENGTH}, detailed_length = ${NEW_LENGTH},
  status = $6, updated_at = $7, usage = $8, agent = $9, waits = $10, due_at = $11, details = $12,
  metadata = coalesce($13, metadata), tags = coalesce($14, tags)`;

/** Each takes run, owner, lease, the length so far, entries. It returns no row to a writer that has been replaced. */
export const APPEND = {
  unlisted: append(''),
  /** Also takes the listing's columns, then metadata and tags. Those two are null when they have not changed. */
  listed: append(SET_LISTING),
};

/** Takes runs, their owners, lease. */
export const RENEW = `
  UPDATE stopwise_runs r SET lease_until = ${LEASE_END}
  FROM unnest($1::bigint[], $2::uuid[]) AS mine (run, owner)
  WHERE r.run = mine.run AND r.owner = mine.owner`;

/** Takes run, owner. */
export const CLOSE = `
  WITH unused AS (DELETE FROM stopwise_runs WHERE run = $1 AND owner = $2 AND length = 0)
  UPDATE stopwise_runs SET owner = NULL WHERE run = $1 AND owner = $2 AND length > 0`;

/**
 * Takes id, how many entries to skip, and how many of the latest are enough, or null. Returns a row for each entry, or one with a null entry.
 * After a failover, a connection may still lead to the old primary, which lags. An owner must see every entry, so it
 * takes a lock, which a read-only server refuses.
 */
export const readSql = (asOwner: boolean): string => `
  WITH r AS (
    SELECT run, length, ${HELD} AS held, stop_length = length AS stop
    FROM stopwise_runs r WHERE key = ${KEY} ${asOwner ? 'FOR KEY SHARE' : ''}
  )
  SELECT r.run::text, r.length, r.held, r.stop, e.entry
  FROM r LEFT JOIN stopwise_entries e ON e.run = r.run AND e.position > greatest($2, r.length - $3::integer)
  ORDER BY e.position`;

/** Takes id, how many entries to skip, and the size of a page in bytes. A page has at least one entry, if any is left. */
export const READ_PAGE = `
  SELECT position, entry FROM (
    SELECT position, entry, sum(octet_length(entry)) OVER (ORDER BY position) - octet_length(entry) AS bytes_before
    FROM stopwise_entries WHERE run = (SELECT run FROM stopwise_runs WHERE key = ${KEY}) AND position > $2
    ORDER BY position LIMIT 2000
  ) page WHERE bytes_before < $3 ORDER BY position`;

/** Takes id. Returns the checkpoint with the last entry that it stands for. */
export const READ_CHECKPOINT = `
  SELECT r.run::text, c.length, c.digest, c.checkpoint, e.entry
  FROM stopwise_runs r JOIN stopwise_checkpoints c USING (run)
  JOIN stopwise_entries e ON e.run = r.run AND e.position = c.length WHERE r.key = ${KEY}`;

/** Takes run, owner, length, digest, checkpoint. */
export const SAVE_CHECKPOINT = `
  INSERT INTO stopwise_checkpoints (run, length, digest, checkpoint)
  SELECT run, length, $4, $5 FROM stopwise_runs WHERE run = $1 AND owner = $2 AND length = $3
  ON CONFLICT (run) DO UPDATE SET length = excluded.length, digest = excluded.digest, checkpoint = excluded.checkpoint`;

/** Takes id. Returns no row if the run has no live owner. */
export const REQUEST_STOP = `
  UPDATE stopwise_runs r SET stop_owner = owner, stop_length = length WHERE key = ${KEY} AND ${HELD} RETURNING 1`;

/** Takes runs. Returns the owners of them that have been asked to stop. */
export const STOPS = 'SELECT owner::text FROM stopwise_runs WHERE run = ANY ($1::bigint[]) AND stop_owner = owner';

/** Takes the last run seen, and the size of a page. */
export const behindSql = (column: 'listed_length' | 'detailed_length'): string => `
  SELECT r.run::text, r.id, r.length FROM stopwise_runs r
  WHERE r.${column} < r.length AND r.run > $1 ORDER BY r.run LIMIT $2`;

/** Takes the listings as JSON. One that an owner has stored in the meantime is later, and stays. */
export const RELIST = `
  UPDATE stopwise_runs r SET listed_length = l.length, detailed_length = l.length,
    status = l.status, updated_at = l.updated_at, usage = l.usage, agent = l.agent, waits = l.waits,
    due_at = l.due_at, details = l.details, metadata = l.metadata, tags = l.tags
  FROM json_to_recordset($1::json) AS l (run bigint, length integer, status text, updated_at float8, usage text,
    agent text, waits boolean, due_at float8, details text, metadata text, tags text[])
  WHERE r.run = l.run AND r.detailed_length < l.length AND r.listed_length <= l.length`;

/**
 * Takes the time and run to start below, the size of a page, and then the values of the `conditions`.
 * The planner takes any tag for a common one, and would walk every run in order of time. An order that no index gives
 * leaves it the index of tags.
 */
export const findSql = (conditions: readonly string[], hasTags: boolean): string => `
  SELECT r.run::text, r.id, r.status, r.updated_at, r.usage, r.metadata, r.length,
    CASE WHEN r.detailed_length >= r.listed_length THEN r.details END AS details,
    ${HELD} AS held, stop_length = length AS stop
  FROM stopwise_runs r WHERE ${['(r.updated_at, r.run) < ($1::float8, $2::bigint)', ...conditions].join(' AND ')}
  ORDER BY r.updated_at ${hasTags ? '+ 0' : ''} DESC, r.run DESC LIMIT $3`;

/** Takes the budget's key. */
export const READ_BUDGET = `SELECT version::text, record FROM stopwise_budgets WHERE key = ${KEY}`;

/** Each takes the budget's key, version, record. It returns no row unless that version was the next. */
export const WRITE_BUDGET = {
  first: `INSERT INTO stopwise_budgets VALUES (${KEY}, $1, $2, $3) ON CONFLICT DO NOTHING RETURNING 1`,
  next: `UPDATE stopwise_budgets SET version = $2, record = $3 WHERE key = ${KEY} AND version = $2::bigint - 1 RETURNING 1`,
};

/** Takes the budget's key. */
export const DELETE_BUDGET = `DELETE FROM stopwise_budgets WHERE key = ${KEY}`;

/** Takes the last run seen, and the size of a page. */
export const LIST = `
  SELECT r.run::text, r.id FROM stopwise_runs r WHERE r.run > $1 AND r.length > 0 ORDER BY r.run LIMIT $2`;

/** Takes id, and the caller's token if it owns the run. It is refused if someone else does. */
export const DELETE = `
  WITH found AS (
    SELECT run, CASE WHEN $2::uuid IS NULL THEN ${HELD} ELSE owner IS DISTINCT FROM $2 END AS refused
    FROM stopwise_runs r WHERE key = ${KEY} FOR UPDATE
  ), removed AS (DELETE FROM stopwise_runs WHERE run IN (SELECT run FROM found WHERE NOT refused))
  SELECT refused FROM found`;
