// What became of each call.
import { weigh, weighText } from '../context/size.js';
import { hasEffects } from '../loop/call.js';
import type { Entry } from '../loop/entries.js';
import { type Block, isServerCall, isServerResult, type ResultContent } from '../util/api.js';
import { isObject } from '../util/json.js';
import { tokens } from './format.js';
import type { EventOf } from './tasks.js';
import { type Call, type Result, sum, type Turn } from './turns.js';

export function newCall(turn: Turn, id: string, name: string, input: unknown, server = false): Call {
  const call: Call = { id, name, input, turn, server, tries: [], waits: [], decisions: [] };
  turn.calls.push(call);
  return call;
}

export function applyToCall(call: Call, entry: Entry): void {
  const { at } = entry;
  switch (entry.type) {
    case 'claim':
      call.key = entry.key;
      break;
    case 'consult':
      wait(call, 'approval', at);
      break;
    case 'ask':
      wait(call, entry.reason, at);
      break;
    case 'approve':
      endWait(call, at);
      break;
    case 'start':
      endWait(call, at);
      call.effect = entry.effect;
      // The entry has the tool's name too, since each tool has its own sessions.
      if (entry.session !== undefined) call.session = String(JSON.parse(entry.session).at(-1));
      call.tries.push({ from: entry.since ?? at });
      break;
    case 'unstart':
      call.tries.pop();
      break;
    case 'interrupt':
      interrupt(call, at);
      break;
    case 'suspend':
      endTry(call, at);
      break;
    case 'defer':
      endTry(call, at);
      wait(call, 'result', at);
      break;
    case 'result':
      endTry(call, entry.until ?? at);
      if (entry.kind !== 'later') endWait(call, at);
      call.handoff = entry.handoff?.model;
      // A kept call runs after the model has been told that it still waits.
      call[call.result?.kind === 'later' ? 'late' : 'result'] = {
        ...resultOf(entry),
        invalid: entry.invalid,
        shared: entry.shared,
      };
      break;
    case 'late':
      endWait(call, at);
      call.late = resultOf(entry);
  }
}

function wait(call: Call, reason: Call['waits'][number]['reason'], from: number): void {
  // A call that still waits is asked about again each time that its run is resumed.
  if (openWait(call)?.reason === reason) return;
  endWait(call, from);
  call.waits.push({ reason, from });
}

export const openWait = ({ waits }: Call): Call['waits'][number] | undefined =>
  waits.find(({ to }) => to === undefined);

function endWait({ waits }: Call, at: number): void {
  for (const each of waits) each.to ??= at;
}

function endTry({ tries }: Call, at: number): void {
  for (const each of tries) each.to ??= at;
}

/** Does nothing to a call that is not running. */
export function interrupt({ tries }: Call, at: number): void {
  const last = tries.at(-1);
  if (last && last.to === undefined) Object.assign(last, { to: Math.max(at, last.from), interrupted: true });
}

const tokensIn = (content: ResultContent): number =>
  Math.round((typeof content === 'string' ? weighText(content) : weigh(content)).likely);

function resultOf({ at, content, kind, data, pin }: Entry<'result' | 'late'>): Result {
  return { at, content, kind, data, pin, tokens: tokensIn(content) };
}

/**
 * The loop's estimates of size err on the high side. `prompt` is the API's measure of a context that has gained the
 * results of `turn`, and its growth says by how much. If it has been `distilled` since, it only gives their most.
 */
export function measureResults({ reply, calls }: Turn, prompt: number, distilled: boolean): void {
  const results = calls.flatMap(({ server, result }) => (!server && result) || []);
  if (results.some(({ measured }) => measured)) return;
  const estimated = sum(results.map(({ tokens }) => tokens));
  const grown = prompt - (reply?.contextTokens ?? Infinity);
  // Growth that is far from the estimate has other causes too, such as a new input.
  const measured = !distilled && grown <= estimated && grown >= estimated / 3;
  const scale = Math.min(1, (measured ? grown : prompt) / (estimated || 1));
  for (const result of results) Object.assign(result, { tokens: Math.round(result.tokens * scale), measured });
}

/** The API runs its own tools inside a reply, and may give a result in a later reply than its call. */
export function noteServerCalls(turn: Turn, { content, at }: EventOf<'turn_end'>, calls: Map<string, Call>): void {
  for (const block of content) {
    if (isServerCall(block) && 'name' in block && 'input' in block)
      calls.set(block.id, newCall(turn, block.id, String(block.name), block.input, true));
    const call = isServerResult(block) && calls.get(block.tool_use_id);
    if (call) call.result = serverResult(block, at);
  }
}

function serverResult(block: Block, at: number): Result {
  const content: unknown = 'content' in block ? block.content : block;
  const failed = ('is_error' in block && block.is_error) || (isObject(content) && /_error$/.test(String(content.type)));
  const tokens = Math.round(weigh([block]).likely);
  return { at, content: readableJson(content), kind: failed ? 'error' : 'ok', tokens };
}

/** Encrypted and binary fields can be long, and tell a reader nothing, so only their length is given. */
export function readableJson(value: unknown): string {
  const shorten = (key: string, field: unknown): unknown =>
    /^(data|encrypted_\w+)$/.test(key) && typeof field === 'string' && /^[\w+/=-]{200,}$/.test(field)
      ? `(${field.length} characters)`
      : field;
  return JSON.stringify(value, shorten, 2) ?? '';
}

/** Each call has exactly one, so that a count by fate adds up. `unknown` may or may not have taken effect. */
export type Fate = 'succeeded' | 'failed' | 'denied' | 'not_run' | 'unknown' | 'open';

export function fateOf(call: Call): Fate {
  const { kind, invalid } = call.late ?? call.result ?? {};
  const decided = call.decisions.at(-1)?.decision;
  if (decided === 'deny') return 'denied';
  if (kind === 'unknown' || call.inDoubt) return 'unknown';
  if (!kind || kind === 'later') return 'open';
  const ran = call.server || call.tries.length > 0 || decided === 'result';
  if (!ran || invalid || kind === 'skipped') return 'not_run';
  return kind === 'ok' ? 'succeeded' : 'failed';
}

const hasWriteEffects = ({ effect }: Call): boolean => effect !== undefined && hasEffects(effect);

/** It was cut off while it could have had an effect, whether or not that has since been settled. */
export const isInterruptedWrite = (call: Call): boolean =>
  hasWriteEffects(call) && call.tries.some(({ interrupted }) => interrupted);

/** The approval that changed its input, if one did. */
export const editOf = ({ decisions }: Call): EventOf<'decision'> | undefined =>
  decisions.findLast(({ input }) => input !== undefined);

export const runningTime = ({ tries }: Call): number => sum(tries.map(({ from, to = from }) => to - from));

/** In tokens. `guessed` is the part that nothing has measured. */
export interface Size {
  tokens: number;
  guessed: number;
}

export function resultSize(calls: readonly Call[]): Size {
  const results = calls.flatMap(({ late, result }) => late ?? result ?? []);
  const guesses = results.filter(({ measured }) => !measured);
  return { tokens: sum(results.map((each) => each.tokens)), guessed: sum(guesses.map((each) => each.tokens)) };
}

export const sizeText = (size: Size): string =>
  `${size.guessed > size.tokens / 10 ? 'about ' : ''}${tokens(size.tokens)}`;
