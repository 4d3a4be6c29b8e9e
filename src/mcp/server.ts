// One configured server. A call is sent only once. If its connection is lost, the next call opens a new one.
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../stores/failures.js';
import { Scope } from '../util/scope.js';
import { figure, isBlank, tail } from '../util/text.js';
import { type Approach, firstApproach, nextApproach } from './approach.js';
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
import type { Link, NewLink } from './link.js';
import type { Hide } from './secrets.js';
import type { Target } from './target.js';
import { Unsent } from './tools.js';

const RELIST_WAIT_MS = 1000;
const NEEDS_SIGN_IN = /HTTP 401|Unauthorized/;
const SIGN_IN = 'Give it a token in headers, or an authProvider that has signed in.';

interface Session {
  link: Link;
  listing: Listing;
  /** The number of calls in flight. */
  calls: number;
  /** It takes no new calls, and is closed once those in flight have ended. */
  retired: boolean;
  /** The tools are being listed again. */
  relisting?: Promise<void> | undefined;
}

interface Failure {
  error: unknown;
  /** Whether the handshake had succeeded. */
  connected: boolean;
  /** What a stdio server wrote to its standard error. */
  log: string;
}

export class Server {
  /** Is given the new list of tools each time that the server says it has changed, or why there is none. */
  onListing: (listing: Listing | Error) => void = () => {};
  readonly #newLink: NewLink;
  readonly #startTimeoutMs: number;
  readonly #hide: Hide;
  readonly #lifetime = new Scope();
  readonly #links = new Set<Link>();
  #current: Promise<Session> | undefined;
  /** The way in that last worked, or else the one to try first. */
  #approach: Approach;

  constructor(target: Target, newLink: NewLink, startTimeoutMs: number, hide: Hide) {
    this.#approach = firstApproach(target);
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
      const result = await callTool(session.link.client, listed, input, options);
      // A call that changed the list ends once the new one is known, unless the server is slow to give it.
      if (session.relisting) await Promise.race([session.relisting, sleep(RELIST_WAIT_MS, undefined, { ref: false })]);
      return result;
    } catch (error) {
      // A cancelled call says nothing about the connection, whose session may hold state that later calls need.
      if (!options.signal.aborted && ['unsent', 'lost'].includes(fateOf(error))) this.#retire(session);
      throw error;
    } finally {
      if (--session.calls === 0 && session.retired) void this.#end(session.link);
    }
  }

  async close(): Promise<void> {
    this.#lifetime.stop(new Error('Its connection was closed by the application.'));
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
    const scope = new Scope(this.#lifetime).expireIn(this.#startTimeoutMs);
    let approach: Approach | undefined = this.#approach;
    let failure = '';
    try {
      while (approach) {
        const opened = await this.#attempt(approach, scope);
        if (!('error' in opened)) return opened;
        // SSE is a last guess. When it fails too, the answer to the POST says more about what is wrong.
        if (approach.target === this.#approach.target) failure = this.#explain(opened.error, scope, opened.log);
        approach = opened.connected ? undefined : nextApproach(approach, opened.error);
      }
      throw new Unsent(failure);
    } finally {
      scope.close();
    }
  }

  async #attempt(approach: Approach, scope: Scope): Promise<Session | Failure> {
    let link: Link | undefined;
    let connected = false;
    let session: Session | undefined;
    const onClose = (): void => {
      if (session) this.#retire(session);
    };
    let isStale = false;
    const onToolsChanged = (): void => {
      isStale = true;
      if (session) session.relisting ??= relist(session);
    };
    // However many notices come during one listing, one more listing follows.
    const relist = async (open: Session): Promise<void> => {
      while (isStale) {
        isStale = false;
        const listed = await listTools(open.link.client, { timeout: this.#startTimeoutMs }).catch(
          (error: unknown) => new Error(this.#hide(reasonOf(error))),
        );
        if (!(listed instanceof Error)) open.listing = listed;
        if (!open.retired && !this.#lifetime.reason) this.onListing(listed);
      }
      open.relisting = undefined;
    };
    try {
      scope.check();
      link = this.#newLink(approach.target, { onClose, onToolsChanged }, approach.probe);
      this.#links.add(link);
      await scope.race(link.connect());
      connected = true;
      this.#approach = approach;
      const listing = await scope.race(listTools(link.client, { timeout: MAX_DELAY_MS }));
      session = { link, listing, calls: 0, retired: false };
      if (isStale) onToolsChanged();
      return session;
    } catch (error) {
      if (link) void this.#end(link);
      return { error, connected, log: link?.log() ?? '' };
    }
  }

  #explain(error: unknown, scope: Scope, log: string): string {
    const late = `It did not answer within ${figure(this.#startTimeoutMs)} ms. If it is only slow, raise startTimeoutMs.`;
    const { target } = this.#approach;
    const missing = target.type === 'stdio' && codeOf(error) === 'ENOENT';
    const advice = fateOf(error) === 'refused' && NEEDS_SIGN_IN.test(reasonOf(error)) ? ` ${SIGN_IN}` : '';
    const reason = missing ? `Its command was not found: ${JSON.stringify(target.command)}.` : reasonOf(error) + advice;
    // Hidden before it is cut, since half of a secret would not be found.
    const output = isBlank(log) ? '' : `\nIts last output: ${tail(this.#hide(log).trim(), 1000)}`;
    return (scope.reason?.name === 'TimeoutError' ? late : this.#hide(reason)) + output;
  }

  #retire(session: Session): void {
    if (session.retired) return;
    session.retired = true;
    this.#current = undefined;
    if (session.calls === 0) void this.#end(session.link);
  }

  async #end(link: Link): Promise<void> {
    await link.close();
    this.#links.delete(link);
  }
}
