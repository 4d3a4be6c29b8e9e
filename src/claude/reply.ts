// Assembles one attempt's events into a reply. The SDK's accumulator makes a cut input look whole, so the raw JSON of
// each call is kept here instead.
//
// Gateways do not always keep to the protocol. A departure that has one safe reading, such as a gap or a repeat in the
// numbering of blocks, is accepted. One that could hide lost, repeated or mixed content throws `BrokenStream`, and the request is
// sent again.
import type * as Beta from '@anthropic-ai/sdk/resources/beta/messages/messages';
import {
  type Block,
  type Body,
  isCall,
  isFromCode,
  isServerCall,
  isServerResult,
  type StopDetails,
  type StopReason,
  type ToolDefinition,
  type ToolUse,
} from '../util/api.js';
import { adopt, isObject, parse, same } from '../util/json.js';
import { describe, figure, isBlank } from '../util/text.js';
import { BrokenStream } from './broken-stream.js';
import { type ApiUsage, promptOf, type Refusals } from './cost.js';
import { type Flaw, quoteInexact, readCut, readInvalid, readWhole } from './flaws.js';
import { mergeUsage, withOutput, withPrompt } from './usage.js';

export type { Flaw };
export type StreamEvent = Beta.BetaRawMessageStreamEvent;

export interface Watcher {
  /** Gives a call an id that is legal, and unique in the run. */
  claim(id: string): string;
  delta?: ((type: 'text' | 'thinking' | 'tool_input', text: string, block: Block) => void) | undefined;
  /** A call is known to be whole, and has no flaw. `index` counts the calls before it. */
  whole(call: ToolUse, index: number): void;
  /** A server tool's call or result has arrived whole. */
  server?: ((block: Block) => void) | undefined;
}

interface Part {
  block: Block;
  /** A call's id as the stream gave it, before it was made unique. */
  givenId?: string;
  /** An earlier block had the same index. */
  sharesIndex?: boolean;
  /** Text, thinking or raw JSON. Joined once, since a string grown by appending takes several times its size. */
  pieces: string[];
  /** The input that the block started with, as JSON. It stands if no delta follows. */
  startInput: string | undefined;
  closed: boolean;
  /** The input has been read whole. The call may be running, so nothing can change it now. */
  settled: boolean;
  flaw: Flaw | undefined;
}

/** The stop reasons that leave the last block unfinished. */
const CUTTING: readonly unknown[] = ['max_tokens', 'server_timeout', 'model_context_window_exceeded'];
/** Gateways mix these two up. It does no harm, since the content says whether there are calls. */
const FINISHING: readonly unknown[] = ['end_turn', 'tool_use'];
/** Far more blocks than 128,000 tokens can make. */
const MAX_BLOCKS = 100_000;

export class Reply {
  /** Set only while the reply is whole. */
  stop: StopReason | undefined;
  stopSequence: string | undefined;
  stopDetails: StopDetails | undefined;
  container: { id: string; expires_at?: string } | undefined;
  id: string | undefined;
  model: string | undefined;
  /** Why the cache missed, if the request asked and the API could tell. */
  cacheMissReason: string | undefined;
  /** The usage as the message started, before any server tool ran. */
  firstUsage: ApiUsage | undefined;
  readonly #watcher: Watcher;
  readonly #parts: Part[] = [];
  /** The blocks that have had each index, since the stream's numbering may have gaps and repeats. */
  readonly #byIndex = new Map<number, Part[]>();
  #calls = 0;
  #request: Body | undefined;
  #usage: ApiUsage | undefined;
  #outputWasCounted = false;
  /** The reason that a `message_delta` gave. If content follows it, `stop` is cleared and this restores it at the end. */
  #statedStop: StopReason | undefined;
  #ended = false;

  constructor(watcher: Watcher) {
    this.#watcher = watcher;
  }

  /** The request says which parameters each tool has, and what to estimate if the stream gives no counts. */
  setRequest(request: Body): void {
    this.#request = request;
  }

  /** `json` is the event as it was written. Events and deltas of unknown types are ignored. */
  take(event: StreamEvent, json: string): void {
    try {
      this.#apply(event, json);
    } catch (cause) {
      this.stop = undefined;
      if (cause instanceof BrokenStream) throw cause;
      throw new BrokenStream(`The stream held a malformed ${event.type} event: ${describe(cause)}`, { cause });
    }
  }

  /** Takes a reply that was not streamed. `exact` is the same message, parsed after `quoteInexact`. */
  takeWhole(message: Beta.BetaMessage, exact: Beta.BetaMessage): void {
    this.#start(message, () => exact);
    this.#takeEnding(message);
  }

  /** Whether a call's input has begun to arrive, and has not ended. */
  get isInsideCall(): boolean {
    return this.#last !== undefined && 'input' in this.#last.block && !this.#last.closed;
  }

  /** Absent until the message starts. A count that the stream has not given is estimated. */
  get usage(): ApiUsage | undefined {
    if (!this.#usage || !this.#request) return this.#usage;
    if (this.#outputWasCounted && promptOf(this.#usage) > 0) return this.#usage;
    return this.#estimateUsage(this.#usage, this.#request);
  }

  #estimateUsage(reported: ApiUsage, request: Body): ApiUsage {
    // When the model's code resumes and makes its next call, the model does not run, so a count of zero is true.
    if (this.stop && this.#parts.every(({ block }) => needsNoModel(block))) return reported;
    const usage = withPrompt(reported, request);
    return this.#outputWasCounted ? usage : withOutput(usage, request, this.output);
  }

  get refusals(): Refusals {
    const passedOn = this.#parts
      .map(({ block }) => block as Beta.BetaContentBlock)
      .filter((block) => block.type === 'fallback')
      .map(({ trigger }) => trigger?.category);
    const saidNothing = !this.#last || this.#last.block.type === 'fallback';
    const category = this.stopDetails?.type === 'refusal' ? this.stopDetails.category : undefined;
    return { passedOn, final: this.stop === 'refusal' && saidNothing ? { category } : undefined };
  }

  /** All that the model has produced so far, for charging a stream that broke. */
  get output(): string {
    return this.#parts.flatMap(({ pieces }) => pieces).join('');
  }

  /** The text and thinking so far, for showing a reply that was cut off. The API would not take these blocks back. */
  get prose(): Block[] {
    return this.#parts.flatMap(({ block, pieces }): Block | [] => {
      const text = pieces.join('').toWellFormed();
      if (text && block.type === 'text') return { type: 'text', text };
      return text && block.type === 'thinking' ? { type: 'thinking', thinking: text, signature: '' } : [];
    });
  }

  /** The content, once there is a stop reason, and the flaws of its calls by id, if any has one. */
  finish(): { content: Block[]; flaws: Record<string, Flaw> | undefined } {
    const parts = this.#parts.filter((part) => this.#complete(part));
    const flawed = parts.filter(({ block, flaw }) => flaw && isCall(block));
    const flaws = flawed.map(({ block, flaw }) => [(block as ToolUse).id, flaw]);
    return {
      content: parts.map(({ block }) => block),
      flaws: flaws.length > 0 ? Object.fromEntries(flaws) : undefined,
    };
  }

  get #last(): Part | undefined {
    return this.#parts.at(-1);
  }

  #apply(event: StreamEvent, json: string): void {
    switch (event.type) {
      case 'content_block_delta':
        this.#takeDelta(event.index, event.delta);
        break;
      case 'content_block_start':
        this.#open(event.index, event.content_block, () => withExactNumbers(event, json).content_block);
        break;
      case 'content_block_stop':
        if (!('incomplete' in event && event.incomplete)) this.#close(this.#byIndex.get(event.index)?.at(-1));
        break;
      case 'message_start':
        this.#start(event.message, () => withExactNumbers(event, json).message);
        // A programmatic call can arrive whole in this one event, with its stop reason.
        if (event.message.content?.length) this.#takeEnding(event.message);
        break;
      case 'message_delta':
        // The count of output that a message starts with is only a placeholder.
        if (this.#usage && !this.#outputWasCounted && event.usage?.output_tokens >= 0) this.#usage.output_tokens = 0;
        this.#update(event.delta ?? {}, event.usage);
        this.#takeStopReason(event.delta?.stop_reason);
        this.#outputWasCounted ||= event.usage?.output_tokens > 0;
        break;
      case 'message_stop':
        this.stop ??= this.#statedStop;
        this.#ended = true;
        break;
    }
  }

  #start(message: Beta.BetaMessage, exactly: () => Beta.BetaMessage): void {
    if (this.#parts.length > 0 || this.#statedStop) throw contradiction('it started a second message');
    this.id = typeof message.id === 'string' ? message.id : undefined;
    this.model = message.model;
    this.cacheMissReason = message.diagnostics?.cache_miss_reason?.type;
    this.firstUsage = message.usage;
    this.#update(message, message.usage);
    if (!message.content?.length) return;
    const exact = exactly();
    message.content.forEach((block, index) => {
      this.#open(index, block, () => exact.content[index] ?? block);
      this.#close(this.#last);
    });
  }

  #takeEnding({ stop_reason, usage }: Beta.BetaMessage): void {
    this.stop = stop_reason ?? undefined;
    this.#outputWasCounted = this.stop !== undefined && usage?.output_tokens > 0;
  }

  #update(fields: Partial<Beta.BetaRawMessageDeltaEvent.Delta>, usage: unknown): void {
    this.stopSequence = fields.stop_sequence ?? this.stopSequence;
    this.stopDetails = fields.stop_details ?? this.stopDetails;
    this.container = fields.container ?? this.container;
    this.#usage = mergeUsage(this.#usage ?? {}, usage);
  }

  #takeStopReason(reason: StopReason | null | undefined): void {
    if (!reason) return;
    const earlier = this.#statedStop ?? reason;
    if (earlier !== reason && !(FINISHING.includes(earlier) && FINISHING.includes(reason))) {
      throw contradiction(`it stopped for ${earlier}, and then for ${reason}`);
    }
    this.stop = this.#statedStop = earlier === 'tool_use' ? earlier : reason;
  }

  /** Content after a stop reason shows that the reason came early. The reply is not whole until the message ends. */
  #expectMore(): void {
    if (this.#ended) throw contradiction('content followed the end of the message');
    this.stop = undefined;
    this.#usage ??= {};
  }

  #open(index: number, given: Beta.BetaContentBlock, exactly: () => Beta.BetaContentBlock): void {
    if (!Number.isInteger(index) || index < 0 || index >= MAX_BLOCKS) {
      throw new BrokenStream(`The stream gave a block the index ${index}. It must be below ${figure(MAX_BLOCKS)}.`);
    }
    if (typeof given.type !== 'string' || (given.type === 'tool_use' && typeof given.name !== 'string')) {
      throw new TypeError('its block has no type or no name');
    }
    this.#expectMore();
    const earlier = this.#byIndex.get(index) ?? [];
    if (earlier.length > 0) this.#handOver(index, earlier, given);
    if (this.#last?.closed) this.#settle(this.#last, true);

    const hasInput = given.type === 'tool_use' || 'input' in given;
    const block = adopt(hasInput ? { ...given, input: {} } : given) as Block;
    const part: Part = { block, pieces: [], startInput: undefined, closed: false, settled: false, flaw: undefined };
    if (isCall(block)) {
      part.givenId = block.id;
      block.id = this.#watcher.claim(block.id);
      this.#calls++;
    }
    if ('input' in given && given.input && !same(given.input, {})) {
      const exact = exactly() as typeof given;
      // A gateway may give the input as a string of JSON.
      part.startInput = typeof given.input === 'string' ? given.input : JSON.stringify(exact.input);
      if (given !== exact && !same(given.input, exact.input)) part.flaw = 'inexact_number';
    }
    this.#parts.push(part);
    earlier.push(part);
    this.#byIndex.set(index, earlier);
    part.sharesIndex = earlier.length > 1;
    if (block.type === 'text') this.#add(part, 'text', block.text);
    if (block.type === 'thinking') this.#add(part, 'thinking', block.thinking);
  }

  /** Ends the block at `index`, for the `next` to take its number. That is safe only if the next cannot be a repeat. */
  #handOver(index: number, earlier: readonly Part[], next: Beta.BetaContentBlock): void {
    const repeats = ({ block, givenId }: Part): boolean =>
      block.type === next.type && (next.type !== 'tool_use' || givenId === next.id);
    const last = earlier.at(-1) as Part;
    const wasClosed = last.closed;
    if (earlier.some(repeats)) throw contradiction(`it started block ${index} twice`);
    this.#close(last);
    // The rest of this call's input could not be told from the next block's.
    if ('input' in last.block && !wasClosed && !last.settled)
      throw contradiction(`it left the call at ${index} unfinished`);
  }

  #takeDelta(index: number, delta: Beta.BetaRawContentBlockDelta): void {
    const part = this.#byIndex.get(index)?.at(-1);
    const piece = pieceOf(delta);
    if (!piece && part) addDetail(part.block, delta);
    if (!piece?.text) return;
    if (part && !part.settled && pieceTypeOf(part.block) === piece.type) {
      this.#expectMore();
      this.#add(part, piece.type, piece.text);
    } else this.#takeStrayPiece(index, part, piece, delta.type);
  }

  /** For a piece that its block cannot take. It is passed over only if no content is lost with it. */
  #takeStrayPiece(index: number, part: Part | undefined, piece: Piece, deltaType: string): void {
    // Reasoning is never part of an answer or an input, and with no signature it could not be sent back.
    if (piece.type === 'thinking' && part?.block.type !== 'thinking') {
      if (part) this.#watcher.delta?.('thinking', piece.text, part.block);
      return;
    }
    if (isBlank(piece.text)) return;
    if (!part) throw contradiction(`it added to block ${index}, which it never started`);
    if (part.settled) throw contradiction('it added to a call that was already whole');
    const takes = pieceTypeOf(part.block);
    // Nothing is known of a new kind of block, which is echoed as it started.
    if (takes === 'tool_input' || takes === 'text' || takes === 'thinking')
      throw contradiction(`it sent a ${deltaType} for a ${part.block.type} block`);
  }

  #add(part: Part, type: Piece['type'], text: string): void {
    if (!text) return;
    if (typeof text !== 'string') throw new TypeError('its text is not a string');
    part.pieces.push(text);
    this.#watcher.delta?.(type, text, part.block);
  }

  #close(part: Part | undefined): void {
    if (!part || part.closed) return;
    part.closed = true;
    this.#settle(part, false);
    if (isServerResult(part.block)) this.#watcher.server?.(part.block);
  }

  /**
   * Reads a closed block's input, if it is whole. Streamed JSON shows that by itself. Without any, a cut call looks like
   * a whole one, so it waits until another block or the stop reason shows that it `wasNotCut`.
   */
  #settle(part: Part, wasNotCut: boolean): void {
    const { block } = part;
    if (!('input' in block) || part.settled) return;
    const streamed = part.pieces.join('');
    part.pieces = [streamed];
    if (isBlank(streamed) && !wasNotCut) return;
    const json = isBlank(streamed) ? (part.startInput ?? '{}') : streamed;
    // The server has already run its own calls, so their input is only echoed.
    const reading = isCall(block) ? readWhole(json, this.#toolOf(block)) : { input: parse(json) };
    if (!isObject(reading?.input)) return;
    block.input = reading.input;
    part.flaw ??= 'flaw' in reading ? reading.flaw : undefined;
    if (this.#isDuplicate(part)) part.flaw ??= 'duplicate';
    part.settled = true;
    if (isServerCall(block)) this.#watcher.server?.(block);
    if (isCall(block) && !part.flaw && part === this.#last && this.stop === undefined) {
      this.#watcher.whole(block, this.#calls - 1);
    }
  }

  /** Whether an earlier call is the same in name and input, and in its id or its index too. */
  #isDuplicate({ block, givenId, sharesIndex }: Part): boolean {
    // Only an id that was already taken has been changed, so most calls need no search.
    if (!isCall(block) || (!sharesIndex && (!givenId || block.id === givenId))) return false;
    return this.#parts.some(
      ({ block: other, ...part }) =>
        part.settled &&
        (sharesIndex || part.givenId === givenId) &&
        isCall(other) &&
        other.name === block.name &&
        same(other.input, block.input),
    );
  }

  /** Fills in a block now that the stop reason is known. False for one that cannot be echoed. */
  #complete(part: Part): boolean {
    const { block } = part;
    const text = part.pieces.join('').toWellFormed();
    if (block.type === 'text') block.text = text;
    if (block.type === 'thinking') block.thinking = text;
    if (!('input' in block)) return true;
    const mayBeCut = part === this.#last && CUTTING.includes(this.stop);
    if (part.closed && !mayBeCut) this.#settle(part, true);
    if (part.settled || !isCall(block)) return part.settled;
    const json = isBlank(text) ? (part.startInput ?? '') : text;
    const { input, flaw } = mayBeCut || !part.closed ? readCut(json, this.#toolOf(block)) : readInvalid(json);
    block.input = input;
    part.flaw ??= flaw;
    return true;
  }

  #toolOf({ name }: ToolUse): ToolDefinition | undefined {
    return this.#request?.tools?.find((definition) => 'name' in definition && definition.name === name);
  }
}

const needsNoModel = (block: Block): boolean => isServerResult(block) || (isCall(block) && isFromCode(block));

interface Piece {
  type: 'text' | 'thinking' | 'tool_input';
  text: string;
}

function pieceOf(delta: Beta.BetaRawContentBlockDelta): Piece | undefined {
  if (delta.type === 'text_delta') return { type: 'text', text: delta.text };
  if (delta.type === 'input_json_delta') return { type: 'tool_input', text: delta.partial_json };
  return delta.type === 'thinking_delta' ? { type: 'thinking', text: delta.thinking } : undefined;
}

const pieceTypeOf = (block: Block): string => ('input' in block ? 'tool_input' : block.type);

/** For a delta that holds no piece of its block's text or input. */
function addDetail(block: Block, delta: Beta.BetaRawContentBlockDelta): void {
  if (delta.type === 'signature_delta' && block.type === 'thinking') block.signature = delta.signature;
  else if (delta.type === 'citations_delta' && block.type === 'text') {
    block.citations ??= [];
    block.citations.push(adopt(delta.citation));
  } else if (delta.type === 'compaction_delta') Object.assign(block, adopt(delta), { type: block.type });
}

/** The event with its inexact numbers as strings. Input that arrives inside an event was rounded along with it. */
function withExactNumbers<Event>(event: Event, json: string): Event {
  const exact = quoteInexact(json);
  return exact === json ? event : JSON.parse(exact);
}

const contradiction = (how: string): BrokenStream => new BrokenStream(`The stream contradicted itself: ${how}.`);
