// Starts the support chat. README.md lists the options.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import Anthropic from '@anthropic-ai/sdk';
import { serve } from '@hono/node-server';
import { build } from 'esbuild';
import { Hono } from 'hono';
import pg from 'pg';
import { tend } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { postgresStore } from 'stopwise/postgres';
import { supportAgent } from './agent.js';
import { api } from './api.js';
import { demoClient } from './demo-model.js';
import { refundsInFiles, refundsInPostgres, shopOn } from './shop.js';

const { values: flags } = parseArgs({
  options: {
    live: { type: 'boolean', default: false },
    database: { type: 'string', default: process.env.DATABASE_URL ?? '' },
    budget: { type: 'string', default: '0.50' },
    expiry: { type: 'string', default: '86400' },
    port: { type: 'string', default: process.env.PORT ?? '3000' },
  },
});
if (!(Number(flags.budget) > 0)) refuse('--budget takes dollars, such as 0.50.');
if (!(Number(flags.expiry) > 0)) refuse('--expiry takes seconds, such as 3600.');
if (flags.live && !process.env.ANTHROPIC_API_KEY) refuse('--live needs a key in ANTHROPIC_API_KEY.');

function refuse(message) {
  console.error(message);
  process.exit(2);
}

// Without a listener, an idle connection that breaks would end the process.
const pool = flags.database && new pg.Pool({ connectionString: flags.database }).on('error', console.error);
const store = pool ? postgresStore(pool) : fileStore('.stopwise');
const shop = shopOn(await (pool ? refundsInPostgres(pool) : refundsInFiles('.refunds')));
const client = flags.live ? new Anthropic() : demoClient();
const expiresMs = Number(flags.expiry) * 1000;
const agent = supportAgent({ client, store, expiresMs });

// For as long as the server runs: finishes the answers that lost their server, and ends the requests that have expired.
tend({
  store,
  agents: [agent],
  deps: (_, { customerId }) => ({ shop, customerId }),
  pollMs: Math.min(expiresMs, 5000),
});

// A real application builds its pages ahead of time. Here that takes a moment at each start.
const web = (name) => fileURLToPath(new URL(`web/${name}`, import.meta.url));
const { outputFiles } = await build({
  entryPoints: [web('main.jsx')],
  bundle: true,
  minify: true,
  jsx: 'automatic',
  format: 'esm',
  write: false,
});
const [html, css] = ['index.html', 'style.css'].map((name) => readFileSync(web(name), 'utf8'));

const app = new Hono()
  .route(
    '/api',
    api({ agent, store, shop, budgetUsd: Number(flags.budget), staffPassword: process.env.STAFF_PASSWORD }),
  )
  .get('/main.js', (c) => c.body(outputFiles[0].text, 200, { 'content-type': 'text/javascript' }))
  .get('/style.css', (c) => c.body(css, 200, { 'content-type': 'text/css' }))
  .on('GET', ['/', '/chats', '/staff'], (c) => c.html(html));

// It has no real sign-in, so it listens on this machine alone.
serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(flags.port) }, ({ port }) => {
  console.log(`Using ${flags.live ? 'Claude' : 'a scripted model'} and ${flags.database ? 'PostgreSQL' : 'files'}.`);
  console.log(`Customers  http://127.0.0.1:${port}/\nStaff      http://127.0.0.1:${port}/staff`);
});
