import { listRuns } from 'stopwise';
import { postgresStore } from 'stopwise/postgres';

/** PostgreSQL's plan, as text, for each statement that one call of `listRuns` sends about runs or their entries. */
export async function plansOf(pool, options) {
  const plans = [];
  async function query(text, values) {
    if (/stopwise_(runs|entries)/.test(text)) {
      const { rows } = await pool.query(`EXPLAIN ${text}`, values);
      plans.push(rows.map((row) => row['QUERY PLAN']).join('\n'));
    }
    return pool.query(text, values);
  }
  for await (const _ of listRuns(postgresStore({ query }), options));
  return plans;
}
