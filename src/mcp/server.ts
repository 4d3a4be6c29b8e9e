// A configured server across its connections. A call goes out once; the next call finds a new connection if need be.
import { codeOf } from '../stores/failures.js';
import { Scope } from '../util/scope.js';
import { figure, isBlank, tail } from '../util/text.js';
import {
  type CallOptions,
  callTool,
  fateOf,
  type Listed,
  type Listing,
  listTools,
  MAX_DELAY_MS,
  reasonOf,
} from './client.js';
import type { Target } from './config.js';
import type { Link, NewLink } from './link.js';
import type { Hide } from './secrets.js';
import { Unsent } from './tools.js';

interface Session {
  link: Link;
  listing: Listing;
  /** Calls in flight. A session that is no longer current stays open for them. */
  calls: number;
  spent: boolean;
}

/** The error with which a server that speaks only newer protocols refuses the handshake. */
const UNSUPPORTED_VERSION = -32022;

export class Server {
  readonly #target: Target;
  readonly #newLink: NewLink;
  readonly #startTimeoutMs: number;
  readonly #hide: Hide;
  readonly #life = new Scope();
  readonly #links = new Set<Link>();
  #current: Promise<Session> | undefined;
  #probe = false;

  constructor(target: Target, newLink: NewLink, startTimeoutMs: number, hide: Hide) {
    this.#target = target;
    this.#newLink = newLink;
    this.#startTimeoutMs = startTimeoutMs;
    this.#hide = hide;
  }

  async start(): Promise<Listing> {
    return (await this.#session()).listing;
  }

  async call(listed: Listed, input: unknown, options: CallOptions): Promise<unknown> {
    const session = await this.#session();
    session.calls++;
    try {
      return await callTool(session.link.client, listed, input, options);
    } catch (error) {
      // A cancelled call says nothing about the connection, whose session may hold state that later calls need.
      if (!options.signal.aborted && ['unsent', 'lost'].includes(fateOf(error))) this.#retire(session);
      throw error;
    } finally {
      if (--session.calls === 0 && session.spent) void this.#end(session.link);
    }
  }

  async close(): Promise<void> {
    this.#life.stop(new Error('Its connection was closed by the application.'));
    this.#current = undefined;
    await Promise.all([...this.#links].map((link) => this.#end(link)));
  }

  #session(): Promise<Session> {
    this.#current ??= this.#open().catch((error: unknown) => {
      this.#current = undefined;
      throw error;
    });
    return this.#current;
  }

  async #open(): Promise<Session> {
    const scope = new Scope(this.#life).expireIn(this.#startTimeoutMs);
    let link: Link | undefined;
    let session: Session | undefined;
    const onClose = (): void => {
      if (session) this.#retire(session);
    };
    try {
      scope.check();
      link = this.#newLink(this.#target, onClose, this.#probe);
      this.#links.add(link);
      await scope.race(link.connect());
      const listing = await scope.race(listTools(link.client, { timeout: MAX_DELAY_MS }));
      session = { link, listing, calls: 0, spent: false };
      return session;
    } catch (error) {
      if (link) void this.#end(link);
      if (this.#probe || !refusesVersion(error)) throw new Unsent(this.#explain(error, scope, link?.log() ?? ''));
      this.#probe = true;
      return this.#open();
    } finally {
      scope.close();
    }
  }

  #explain(error: unknown, scope: Scope, log: string): string {
    const late = `It did not answer within ${figure(this.#startTimeoutMs)} ms. If it is only slow, raise startTimeoutMs.`;
    const missing = this.#target.type === 'stdio' && codeOf(error) === 'ENOENT';
    const reason = missing ? `Its command was not found (${reasonOf(error)}).` : reasonOf(error);
    // Hidden before it is cut, since half of a secret would not be found.
    const words = isBlank(log) ? '' : `\nIts last output: ${tail(this.#hide(log).trim(), 1000)}`;
    return (scope.reason?.name === 'TimeoutError' ? late : this.#hide(reason)) + words;
  }

  #retire(session: Session): void {
    if (session.spent) return;
    session.spent = true;
    this.#current = undefined;
    if (session.calls === 0) void this.#end(session.link);
  }

  async #end(link: Link): Promise<void> {
    await link.close();
    this.#links.delete(link);
  }
}

/** Over HTTP, the code arrives in the body of a 400. */
function refusesVersion(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  return ('code' in error && error.code === UNSUPPORTED_VERSION) || error.message.includes(String(UNSUPPORTED_VERSION));
}
