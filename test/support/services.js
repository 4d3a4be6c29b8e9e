// Real servers for tests, examples and benchmarks. Each gets a free loopback port and a temporary folder.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';

const run = promisify(execFile);
const HOST = '127.0.0.1';
const START_MS = 90_000;

// The user's own PG* variables must not steer these servers.
const env = { PATH: process.env.PATH, LC_ALL: 'C' };

/**
 * Starts PostgreSQL. `restart` stops it as a crash would, awaits `whileDown`, and starts it on the same port.
 * @returns {Promise<{ url: string, restart(whileDown?: () => unknown): Promise<void>, stop(): Promise<void> }>}
 */
export async function startPostgres() {
  const install = 'Install PostgreSQL: apt-get install postgresql, or brew install postgresql.';
  const [initdb, postgres] = [find('initdb', install), find('postgres', install)];
  const port = await freePort();
  const password = randomBytes(12).toString('hex');
  const url = `postgres://stopwise:${password}@${HOST}:${port}/postgres?sslmode=disable`;
  const home = makeHome('postgres', unprivileged());
  const settings = [`listen_addresses=${HOST}`, `port=${port}`, 'unix_socket_directories='];
  const args = ['-D', 'data', ...settings.flatMap((setting) => ['-c', setting])];
  // SIGQUIT is PostgreSQL's immediate shutdown: it ends every backend, and recovers from its log at the next start.
  const start = () => serve(postgres, args, home, 'SIGQUIT', () => ping(url));

  home.write('password', password);
  const init = '-D data -U stopwise --pwfile password -A scram-sha-256 -E UTF8 --no-sync'.split(' ');
  await run(initdb, init, home.options);
  let halt = await start();
  return {
    url,
    async restart(whileDown) {
      await halt();
      await whileDown?.();
      halt = await start();
    },
    stop: () => halt().then(home.remove),
  };
}

/**
 * Starts PgBouncer in transaction mode, in front of the database at `url`.
 * @param {string} url
 * @returns {Promise<{ url: string, stop(): Promise<void> }>}
 */
export async function startPgbouncer(url, { poolSize = 4 } = {}) {
  const pgbouncer = find('pgbouncer', 'Install PgBouncer: apt-get install pgbouncer, or brew install pgbouncer.');
  const server = new URL(url);
  const pooled = new URL(url);
  pooled.port = String(await freePort());
  const home = makeHome('pgbouncer', unprivileged());
  home.write('users.txt', `"${server.username}" "${server.password}"\n`);
  home.write(
    'pgbouncer.ini',
    `[databases]
* = host=${server.hostname} port=${server.port}
[pgbouncer]
listen_addr = ${HOST}
listen_port = ${pooled.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = ${poolSize}
server_login_retry = 1
; Wipes the session after every transaction, so code that relies on one fails every time instead of now and then.
server_reset_query_always = 1
`,
  );
  const halt = await serve(pgbouncer, ['pgbouncer.ini'], home, 'SIGKILL', () => ping(pooled.href));
  return { url: pooled.href, stop: () => halt().then(home.remove) };
}

/**
 * Starts Temporal's development server, in memory and with no web interface. Its namespace is `default`.
 * @param {Record<string, unknown>} settings The server's dynamic configuration.
 * @returns {Promise<{ address: string, stop(): Promise<void> }>}
 */
export async function startTemporal(settings = {}) {
  const install =
    'Install the Temporal CLI: micromamba install -c conda-forge temporalio-cli, or brew install temporal.';
  const temporal = find('temporal', install);
  const port = await freePort();
  const address = `${HOST}:${port}`;
  const home = makeHome('temporal');
  const args = `server start-dev --headless --ip ${HOST} --port ${port} --log-level error`.split(' ');
  for (const [name, value] of Object.entries(settings)) {
    args.push('--dynamic-config-value', `${name}=${JSON.stringify(value)}`);
  }
  const probe = `operator namespace describe --namespace default --address ${address}`.split(' ');
  const halt = await serve(temporal, args, home, 'SIGKILL', () => run(temporal, probe, home.options));
  return { address, stop: () => halt().then(home.remove) };
}

function find(program, install) {
  // Debian keeps PostgreSQL's server programs, and PgBouncer, off an ordinary user's PATH.
  const debian = '/usr/lib/postgresql';
  const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => b - a) : [];
  const folders = [...(env.PATH ?? '').split(delimiter), ...versions.map((v) => join(debian, v, 'bin')), '/usr/sbin'];
  const path = folders.map((folder) => join(folder, program)).find(existsSync);
  if (!path) throw new Error(`${program} is not on PATH. ${install}`);
  return path;
}

/** PostgreSQL and PgBouncer refuse to run as root. */
function unprivileged() {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** A temporary folder that belongs to `user`, and the options that run a program there as that user. */
function makeHome(name, user) {
  const cwd = mkdtempSync(join(tmpdir(), `stopwise-${name}-`));
  if (user) chownSync(cwd, user.uid, user.gid);
  return {
    options: { cwd, env: { ...env, HOME: cwd }, ...user },
    write: (file, text) => writeFileSync(join(cwd, file), text, { mode: 0o644 }),
    remove: () => rmSync(cwd, { recursive: true, force: true, maxRetries: 5 }),
  };
}

async function freePort() {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

async function ping(connectionString) {
  const client = new pg.Client({ connectionString, connectionTimeoutMillis: 5000 });
  client.on('error', () => {});
  try {
    await client.connect();
    await client.query('SELECT 1');
  } finally {
    await client.end();
  }
}

/** Starts a server, waits until `probe` resolves, and returns the function that stops it. */
async function serve(program, args, home, signal, probe) {
  const child = spawn(program, args, { ...home.options, stdio: ['ignore', 'pipe', 'pipe'] });
  let log = '';
  const record = (text) => {
    log = `${log}${text}`.slice(-4000);
  };
  child.stdout.on('data', record);
  child.stderr.on('data', record);
  child.on('error', record);
  const closed = new Promise((resolve) => child.on('close', resolve));

  // A script that throws before it calls stop() must not leave a server behind.
  const kill = () => child.kill(signal);
  process.on('exit', kill);
  const halt = async () => {
    process.off('exit', kill);
    kill();
    await closed;
  };

  for (const deadline = Date.now() + START_MS; ; await sleep(100)) {
    try {
      await probe();
      return halt;
    } catch (cause) {
      if (child.exitCode === null && child.signalCode === null && Date.now() < deadline) continue;
      await halt().then(home.remove);
      throw new Error(`${program} did not start:\n${log}`, { cause });
    }
  }
}
