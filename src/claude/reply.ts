// Assembles one attempt's stream. The SDK's accumulator makes a cut input look whole, so raw JSON is kept here instead.
import type * as Beta from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { type Block, isCall, type StopDetails, type StopReason, type ToolUse } from '../util/api.js';
import { copy, isObject, parse } from '../util/json.js';
import { clip, isBlank } from '../util/text.js';
import type { ApiUsage } from './cost.js';
import { salvage } from './salvage.js';

export type StreamEvent = Beta.BetaRawMessageStreamEvent;

/** Why a call's input is not what the model meant. */
export type Flaw = 'cut' | 'malformed';

export interface Watcher {
  /** Gives a call an id that is legal, and unique in the run. */
  claim(id: string): string;
  delta?: ((type: 'text' | 'thinking' | 'tool_input', text: string, block: Block) => void) | undefined;
  /** A call is known to be whole. `index` counts the calls before it. */
  whole(call: ToolUse, index: number): void;
}

interface Part {
  block: Block;
  /** Text, thinking or raw JSON. Joined once, since a string grown by appending takes several times its size. */
  pieces: string[];
  closed: boolean;
  parsed?: boolean;
}

const CUTTING: readonly unknown[] = ['max_tokens', 'server_timeout', 'model_context_window_exceeded'];

export class Reply {
  stop: StopReason | undefined;
  stopSequence: string | undefined;
  stopDetails: StopDetails | undefined;
  container: { id: string; expires_at?: string } | undefined;
  model: string | undefined;
  /** Absent until the message starts. */
  usage: ApiUsage | undefined;
  /** The usage as the message started, before any server tool ran. */
  firstUsage: ApiUsage | undefined;
  readonly #parts: Part[] = [];
  readonly #watcher: Watcher;
  #calls = 0;

  constructor(watcher: Watcher) {
    this.#watcher = watcher;
  }

  /** Events and deltas of unknown types are ignored. */
  take(event: StreamEvent): void {
    switch (event.type) {
      case 'content_block_delta':
        this.#grow(this.#parts[event.index], event.delta);
        break;
      case 'content_block_start':
        this.#open(event.index, event.content_block as Block);
        break;
      case 'content_block_stop':
        if (!('incomplete' in event && event.incomplete)) this.#close(this.#parts[event.index]);
        break;
      case 'message_start':
        this.#restart(event.message);
        break;
      case 'message_delta':
        this.#update(event.delta, event.usage);
        break;
    }
  }

  /** All that the model has produced so far, for charging a stream that broke. */
  get output(): string {
    return this.#parts.flatMap(({ pieces }) => pieces).join('');
  }

  /** The content, once there is a stop reason, and the flaws of its calls by id. */
  finish(): { content: Block[]; flaws: Record<string, Flaw> } {
    const flaws: [string, Flaw][] = [];
    const parts = this.#parts.filter(({ block, closed, pieces, parsed }, index) => {
      const text = pieces.join('').toWellFormed();
      if (block.type === 'text') block.text = text;
      if (block.type === 'thinking') block.thinking = text;
      if (!('input' in block) || parsed) return true;
      const cut = index === this.#parts.length - 1 && CUTTING.includes(this.stop);
      // With no JSON at all, only the stop reason tells a call without arguments from one that was cut.
      if (closed && !cut && isBlank(text)) return true;
      if (!isCall(block)) return false;
      const flaw = cut || !closed ? 'cut' : 'malformed';
      flaws.push([block.id, flaw]);
      block.input = flaw === 'cut' ? salvage(text) : { INVALID_JSON: clip(text, 2000) };
      return true;
    });
    return { content: parts.map(({ block }) => block), flaws: Object.fromEntries(flaws) };
  }

  #restart(message: Beta.BetaMessage): void {
    // Blocks of two messages must never be spliced into one turn.
    if (this.#parts.length > 0) throw new Error('The stream started a second message.');
    this.model = message.model;
    this.firstUsage = message.usage;
    this.#update(message, message.usage);
    // A programmatic call can arrive whole in this one event.
    message.content?.forEach((block, index) => {
      this.#open(index, block as Block);
      this.#close(this.#parts[index]);
    });
  }

  #update(fields: Partial<Beta.BetaRawMessageDeltaEvent.Delta>, usage: object | undefined): void {
    this.stop = fields.stop_reason ?? this.stop;
    this.stopSequence = fields.stop_sequence ?? this.stopSequence;
    this.stopDetails = fields.stop_details ?? this.stopDetails;
    this.container = fields.container ?? this.container;
    // Counts are cumulative: they overwrite, and never add.
    this.usage ??= {};
    const [counts, given] = [this.usage, usage] as Record<string, unknown>[];
    for (const name in given) if (counts && given[name] !== null) counts[name] = given[name];
  }

  #open(index: number, given: Block): void {
    // Another block follows, so a call that closed with no JSON simply has no arguments.
    const previous = this.#parts[index - 1];
    if (previous?.closed && isBlank(previous.pieces[0] ?? '')) this.#parse(previous, true);
    const block = copy(given);
    if (isCall(block)) {
      block.id = this.#watcher.claim(block.id);
      block.input = isObject(block.input) ? block.input : {};
      this.#calls++;
    }
    const part: Part = { block, pieces: [], closed: false };
    this.#parts[index] = part;
    if (block.type === 'text') this.#add(part, 'text', block.text);
    if (block.type === 'thinking') this.#add(part, 'thinking', block.thinking);
  }

  #grow(part: Part | undefined, delta: Beta.BetaRawContentBlockDelta): void {
    // Once a call is whole it may be running, so nothing can change it.
    if (!part || part.parsed) return;
    const { block } = part;
    if (delta.type === 'text_delta') this.#add(part, 'text', delta.text);
    else if (delta.type === 'input_json_delta') this.#add(part, 'tool_input', delta.partial_json);
    else if (delta.type === 'thinking_delta') this.#add(part, 'thinking', delta.thinking);
    else if (delta.type === 'signature_delta' && block.type === 'thinking') block.signature = delta.signature;
    else if (delta.type === 'citations_delta' && block.type === 'text') {
      block.citations = [...(block.citations ?? []), copy(delta.citation)];
    } else if (delta.type === 'compaction_delta') Object.assign(block, copy(delta), { type: block.type });
  }

  #add(part: Part, type: 'text' | 'thinking' | 'tool_input', text: string): void {
    if (!text) return;
    part.pieces.push(text);
    this.#watcher.delta?.(type, text, part.block);
  }

  #close(part: Part | undefined): void {
    if (!part) return;
    part.closed = true;
    this.#parse(part, false);
  }

  #parse(part: Part, mayBeEmpty: boolean): void {
    const { block } = part;
    if (!('input' in block) || part.parsed) return;
    const json = part.pieces.join('');
    part.pieces = [json];
    const given = mayBeEmpty || Object.keys(block.input ?? {}).length > 0 ? block.input : undefined;
    const input = isBlank(json) ? given : parse(json);
    if (!isObject(input)) return;
    block.input = input;
    part.parsed = true;
    if (isCall(block) && part === this.#parts.at(-1)) this.#watcher.whole(block, this.#calls - 1);
  }
}
