// The studio's server. An approval moves money, so it answers only the person who started it:
//
// 1. It listens on the loopback address alone.
// 2. The Host must be that address, so a page whose name has been pointed at it gets nothing.
// 3. Every request carries this launch's token. It is in the address and not in a cookie, since a browser sends a cookie
//    to every port of a host, and sends it on behalf of other pages.
// 4. A request that changes anything comes from the studio's own origin.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import type { Context, MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { Hono } from 'hono/tiny';
import { asset } from '../report/page.js';
import { Desk, type DeskOptions } from './desk.js';
import { frame, problemScreen, type Screen, type Site, siteOf } from './frame.js';
import { Problem, problemOf } from './problem.js';
import { Readings } from './readings.js';
import { inboxScreen } from './screens/inbox.js';
import { runScreen } from './screens/run.js';
import { runsScreen } from './screens/runs.js';
import { spendScreen } from './screens/spend.js';

export interface StudioOptions extends DeskOptions {
  /** The store's name on the page. */
  label: string;
  /** 0 takes any free one. */
  port: number;
}

const LOOPBACK = '127.0.0.1';
const MAX_BODY_MB = 16;

const HEADERS = {
  // The charts place their marks with style attributes, which can load nothing under this policy.
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
  'X-Frame-Options': 'DENY',
  'X-Content-Type-Options': 'nosniff',
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Referrer-Policy': 'no-referrer',
  'Cache-Control': 'no-store',
};

const SCREENS: Record<string, (site: Site, query: URLSearchParams) => Promise<Screen>> = {
  '/': inboxScreen,
  '/runs': runsScreen,
  '/run': runScreen,
  '/spend': spendScreen,
};

const ASSETS = { 'studio.js': 'text/javascript', 'studio.css': 'text/css' };

/** `close` pauses the runs that the studio is carrying on, and resolves once they are stored. */
export async function serveStudio(options: StudioOptions): Promise<{ url: string; close(): Promise<void> }> {
  const server = createServer().listen(options.port, LOOPBACK);
  await once(server, 'listening');
  const origin = new URL(`http://${LOOPBACK}:${(server.address() as AddressInfo).port}`);
  const token = randomBytes(24).toString('base64url');
  const readings = new Readings(options.store);
  const desk = new Desk(options);
  const site = siteOf({ ...options, token, readings, desk });
  // The agents run in this process, and their clients must keep Node's own Request and Response.
  server.on('request', getRequestListener(appOf(site, admit(origin, token)).fetch, { overrideGlobalObjects: false }));
  return {
    url: origin.origin + site.href('/'),
    async close() {
      server.close();
      readings.close();
      await desk.close();
      server.closeAllConnections();
    },
  };
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

function admit({ host, origin }: URL, token: string): MiddlewareHandler {
  return async (c, next) => {
    for (const [name, value] of Object.entries(HEADERS)) c.header(name, value);
    const from = c.req.header('origin') ?? (['GET', 'HEAD'].includes(c.req.method) ? origin : undefined);
    if (c.req.header('host') !== host || from !== origin)
      return c.text('The studio answers only its own pages. Open the address that it printed.\n', 403);
    if (!timingSafeEqual(digestOf(c.req.query('token') ?? ''), digestOf(token)))
      return c.text('This address lacks the token of this launch. Open the one that stopwise studio printed.\n', 401);
    return next();
  };
}

function appOf(site: Site, admit: MiddlewareHandler): Hono {
  const app = new Hono().use(admit);
  for (const [path, screenOf] of Object.entries(SCREENS))
    app.get(path, async (c) => page(c, frame(site, await screenOf(site, new URL(c.req.url).searchParams))));
  for (const [name, type] of Object.entries(ASSETS))
    app.get(`/${name}`, async (c) => c.body(await asset(name), 200, { 'Content-Type': `${type}; charset=utf-8` }));

  const tooLarge = (): never => {
    throw new Problem(413, `That is over the limit of ${MAX_BODY_MB} MB. Shorten it.`);
  };
  app.use(bodyLimit({ maxSize: MAX_BODY_MB * 2 ** 20, onError: tooLarge }));
  for (const action of ['decide', 'resume', 'stop'] as const)
    app.post(`/${action}`, async (c) => c.json(await site.desk[action](new URLSearchParams(await c.req.text()))));

  const explain = (error: unknown, c: Context): Response => {
    const { status, message } = problemOf(error);
    if (c.req.method === 'POST') return c.json({ tone: 'red', text: message, canRetry: true }, status);
    return c.html(frame(site, problemScreen(site, message)), status);
  };
  app.notFound((c) => explain(new Problem(404, 'There is no such page.'), c));
  return app.onError(explain);
}

/** An open page asks for itself again every moment, and is sent it only once it has changed. */
function page(c: Context, markup: string): Response {
  const version = `"${digestOf(markup).toString('base64url')}"`;
  c.header('ETag', version);
  return c.req.header('if-none-match') === version ? c.body(null, 304) : c.html(markup);
}
