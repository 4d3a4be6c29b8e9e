import pg from 'pg';
import { call } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import { workspace } from '../cli/support.js';
import { startPostgres } from '../support/services.js';

test('the command line keeps runs in PostgreSQL, and neither prints nor stores its password', async () => {
  const { url, stop } = await startPostgres();
  onTestFinished(stop);
  const { password } = new URL(url);
  const { cli, has } = await workspace([call('bash', { command: 'env' }, { id: 'e' }), 'Done.']);

  const waiting = await cli(['run', 'Go', '--shell', '--id', 'r', '--store', url]);
  const command = /To run it: +stopwise (.*)/.exec(waiting.stderr)[1].replaceAll("'", '').split(' ');
  const resumed = await cli(command, { env: { PGPASSWORD: password } });
  const env = { STOPWISE_STORE: url };
  const others = [['runs'], ['show', 'r', '--full'], ['show', 'x'], ['runs', '--store', url.replace('@', 'x@')]];
  const all = [waiting, resumed, ...(await Promise.all(others.map((args) => cli(args, { env }))))];
  expect(all.map(({ code }) => code)).toEqual([3, 0, 0, 0, 2, 1]);
  expect(JSON.stringify(all)).not.toContain(password);
  expect(has('.stopwise')).toBe(false);

  const pool = new pg.Pool({ connectionString: url });
  const { postgresStore } = await import('stopwise/postgres');
  const { entries } = await postgresStore(pool)
    .read('r')
    .finally(() => pool.end());
  expect(entries.join()).toContain('PATH=');
  expect(entries.join()).not.toContain(password);
  expect((await cli(['runs', 'r', '--delete'], { env })).stdout).toBe('r\n');
});
