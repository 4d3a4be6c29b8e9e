/** Every statement that the store sends. Each is its own transaction, and none relies on a session. */

export const SCHEMA_VERSION = 1;

/** The SQL that creates the store's tables, for teams that run their own migrations. Safe to repeat. */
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
`;

/** IF NOT EXISTS alone fails when two workers race. The lock's number is "stopwise" in ASCII. */
export const MIGRATE = `SELECT pg_advisory_xact_lock(x'73746f7077697365'::bigint); ${schemaSql}`;

export const VERSION = 'SELECT max(version) AS version FROM stopwise_schema';

const KEY = "sha256(convert_to($1::text, 'UTF8'))";
const HELD = '(r.owner IS NOT NULL AND r.lease_until > clock_timestamp())';
const LEASE_END = "clock_timestamp() + $3::float8 * interval '1 millisecond'";

/** Takes id, owner, lease. Returns no row while the run is held by another owner. */
export const OPEN = `
  INSERT INTO stopwise_runs AS r (key, id, owner, lease_until) VALUES (${KEY}, $1, $2, ${LEASE_END})
  ON CONFLICT (key) DO UPDATE SET owner = $2, lease_until = ${LEASE_END} WHERE r.owner = $2 OR NOT ${HELD}
  RETURNING run::text, length`;

/**
 * Takes run, owner, lease, the length so far, entries. Returns no row to a writer that has been replaced.
 * The update locks the run's row, so a takeover comes wholly before the append or wholly after it.
 * A repeat finds the length already moved and its entries already there.
 */
export const APPEND = `
  WITH fenced AS (
    UPDATE stopwise_runs SET length = $4::integer + cardinality($5::text[]), lease_until = ${LEASE_END}
    WHERE run = $1 AND owner = $2 AND length IN ($4::integer, $4::integer + cardinality($5::text[]))
    RETURNING run
  ), added AS (
    INSERT INTO stopwise_entries (run, position, entry)
    SELECT run, $4::integer + number, entry FROM fenced, unnest($5::text[]) WITH ORDINALITY AS batch (entry, number)
    ON CONFLICT DO NOTHING
  )
  SELECT 1 FROM fenced`;

/** Takes runs, their owners, lease. */
export const RENEW = `
  UPDATE stopwise_runs r SET lease_until = ${LEASE_END}
  FROM unnest($1::bigint[], $2::uuid[]) AS mine (run, owner)
  WHERE r.run = mine.run AND r.owner = mine.owner`;

/** Takes run, owner. */
export const CLOSE = `
  WITH unused AS (DELETE FROM stopwise_runs WHERE run = $1 AND owner = $2 AND length = 0)
  UPDATE stopwise_runs SET owner = NULL WHERE run = $1 AND owner = $2 AND length > 0`;

/** Takes id. Returns a row for each entry, or one with a null entry. */
export const READ = `
  SELECT ${HELD} AS held, r.length, e.entry
  FROM stopwise_runs r LEFT JOIN stopwise_entries e USING (run)
  WHERE r.key = ${KEY} ORDER BY e.position`;

/** Takes the last run seen, and the size of a page. */
export const LIST = `
  SELECT r.run::text, r.id FROM stopwise_runs r WHERE r.run > $1 AND r.length > 0 ORDER BY r.run LIMIT $2`;

/** Takes id. */
export const DELETE = `
  WITH found AS (SELECT run, ${HELD} AS held FROM stopwise_runs r WHERE key = ${KEY} FOR UPDATE),
  removed AS (DELETE FROM stopwise_runs WHERE run IN (SELECT run FROM found WHERE NOT held))
  SELECT held FROM found`;
