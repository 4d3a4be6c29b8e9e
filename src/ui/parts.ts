// A message's parts, and how the AI SDK's client builds them from chunks. A stored chat and a live one thus go
// through the same translator, and cannot drift apart.
import { defined, omit } from '../util/json.js';
import type { Chunk } from './writer.js';

type CallPart = { type: `tool-${string}`; toolCallId: string; input: unknown; providerExecuted: boolean } & (
  | { state: 'input-available' }
  | { state: 'approval-requested'; approval: { id: string } }
  | { state: 'output-available'; output: unknown; approval?: { id: string; approved: true } }
  | { state: 'output-error'; errorText: string; approval?: { id: string; approved: true } }
  | { state: 'output-denied'; approval: { id: string; approved: false; reason?: string } }
);

export type UIPart =
  | { type: 'step-start' }
  | { type: 'text'; text: string; state?: 'done' }
  | { type: 'reasoning'; id: string; text: string; state: 'done' }
  | { type: 'file'; mediaType: string; url: string; filename?: string }
  | { type: 'source-url'; sourceId: string; url: string; title?: string }
  | { type: 'source-document'; sourceId: string; mediaType: string; title: string }
  | { type: `data-${string}`; id?: string; data: unknown }
  | CallPart;

/** A message as `useChat` takes it. It is assignable to the AI SDK's `UIMessage`. */
export interface UIMessage {
  id: string;
  role: 'user' | 'assistant';
  metadata?: unknown;
  parts: UIPart[];
}

/** A part about which nothing is known yet. */
export type Part = Record<string, unknown>;

/** It handles only the chunks that stored events lead to, which include no deltas of a call's input. */
export class PartsBuilder {
  readonly #parts: Part[] = [];
  /** Where each call's part is, and each data part that has an id. */
  readonly #positions = new Map<string, number>();
  readonly #approvals = new Map<string, Part>();

  get parts(): UIPart[] {
    return this.#parts as UIPart[];
  }

  isAsking(callId: string): boolean {
    return this.#parts[this.#positions.get(`call ${callId}`) ?? -1]?.state === 'approval-requested';
  }

  /** What `addToolApprovalResponse` does. */
  respondToApproval(callId: string, approved: boolean, reason: string | undefined): void {
    this.#approvals.set(callId, { ...this.#approvals.get(callId), ...defined({ approved, reason }) });
    this.#update(callId, { state: 'input-available' });
  }

  apply(chunk: Chunk): void {
    const callId = String(chunk.toolCallId);
    const approval = this.#approvals.get(callId);
    switch (chunk.type) {
      case 'start-step':
        this.#parts.push({ type: 'step-start' });
        break;
      case 'text-start':
        this.#parts.push({ type: 'text', text: '', state: 'done' });
        break;
      case 'reasoning-start':
        this.#parts.push({ type: 'reasoning', id: chunk.id, text: '', state: 'done' });
        break;
      case 'text-delta':
      case 'reasoning-delta':
        (this.#parts.at(-1) as { text: string }).text += chunk.delta;
        break;
      case 'source-url':
      case 'source-document':
        this.#parts.push(defined(chunk));
        break;
      case 'tool-input-available': {
        const { toolName, input, providerExecuted } = chunk;
        const part = {
          type: `tool-${toolName}`,
          toolCallId: callId,
          state: 'input-available',
          input,
          providerExecuted,
        };
        this.#put(`call ${callId}`, part);
        break;
      }
      case 'tool-approval-request':
        this.#approvals.set(callId, { id: chunk.approvalId });
        this.#update(callId, { state: 'approval-requested', approval: { id: chunk.approvalId } });
        break;
      case 'tool-output-available':
      case 'tool-output-error':
      case 'tool-output-denied':
        this.#update(callId, { ...omit(chunk, 'type'), state: chunk.type.replace('tool-', ''), approval });
        break;
      case 'data-progress':
        break;
      default:
        if (chunk.type.startsWith('data-')) this.#put(`${chunk.type} ${chunk.id}`, chunk);
    }
  }

  #update(callId: string, fields: Part): void {
    const part = this.#parts[this.#positions.get(`call ${callId}`) ?? -1];
    if (part) this.#put(`call ${callId}`, { ...omit(part, 'output', 'errorText', 'approval'), ...defined(fields) });
  }

  #put(key: string, part: Part): void {
    const position = this.#positions.get(key) ?? this.#parts.length;
    this.#positions.set(key, position);
    this.#parts[position] = part;
  }
}
