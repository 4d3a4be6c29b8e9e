// Spans for runs and tools, after OpenTelemetry's GenAI conventions. The SDK adds the `chat` spans itself.
import {
  type Attributes,
  type Context,
  context,
  type Span,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import type { Target } from '../claude/target.js';
import { telemetryOf } from '../claude/telemetry.js';
import type { RunEvent } from '../events.js';
import type { Entry } from '../loop/entries.js';
import type { Bare } from '../loop/events.js';
import type { Usage } from '../outcome.js';
import type { ToolUse } from '../util/api.js';
import { stringify } from '../util/json.js';
import { redact } from '../util/secrets.js';
import { clip } from '../util/text.js';

/** The events, and the one notice, that change a task's course. */
const MARKED = new Set([
  'decision',
  'deferred',
  'late_result',
  'handoff',
  'final',
  'reminder',
  'rewind',
  'input_rejected',
  'result_withheld',
  'answer_rejected',
  'answer_replaced',
]);

type Show = (value: unknown) => string;

/** A span, with what its children need. With no provider registered there is none. */
export class Trace {
  readonly #span: Span;
  readonly #context: Context;
  readonly #tracer: Tracer;
  /** Set when content is opted in. */
  readonly #show: Show | undefined;
  /** The span that this one is under. */
  readonly #above: Trace | undefined;
  /** What was used while the span was open. An outcome also counts what came before a resume, which has its own span. */
  readonly #tokens = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };

  private constructor(tracer: Tracer, span: Span, parent: Context, show: Show | undefined, above: Trace | undefined) {
    this.#above = above;
    this.#tracer = tracer;
    this.#span = span;
    this.#context = trace.setSpan(parent, span);
    this.#show = show;
  }

  static agent(
    target: Target,
    runId: string,
    secrets: readonly string[],
    { name, call }: { name?: string | undefined; call?: Trace | undefined } = {},
  ): Trace | undefined {
    const telemetry = telemetryOf(target.client);
    if (!telemetry) return undefined;
    const { providerName, tracerProvider, maxContentBytes } = telemetry;
    const tracer = (tracerProvider ?? trace).getTracer('stopwise');
    const parent = call ? call.#context : context.active();
    const attributes = {
      'gen_ai.operation.name': 'invoke_agent',
      'gen_ai.provider.name': providerName,
      'gen_ai.request.model': target.model,
      'gen_ai.conversation.id': runId,
      ...(name && { 'gen_ai.agent.name': name }),
    };
    const span = tracer.startSpan(name ? `invoke_agent ${name}` : 'invoke_agent', { attributes }, parent);
    // A span that was sampled out still has to be the parent, or its children would be sampled afresh.
    if (!trace.isSpanContextValid(span.spanContext())) return undefined;
    if (maxContentBytes === undefined) return new Trace(tracer, span, parent, undefined, call);
    const show = (value: unknown): string =>
      clip(redact(typeof value === 'string' ? value : stringify(value), secrets), maxContentBytes);
    return new Trace(tracer, span, parent, show, call);
  }

  get recording(): boolean {
    return this.#span.isRecording();
  }

  tool({ id, name }: ToolUse, input: unknown, description: string | undefined): Trace {
    const attributes: Attributes = {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': name,
      'gen_ai.tool.call.id': id,
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.description': this.#show && description,
      'gen_ai.tool.call.arguments': this.#show?.(input),
    };
    const span = this.#tracer.startSpan(`execute_tool ${name}`, { attributes }, this.#context);
    return new Trace(this.#tracer, span, this.#context, this.#show, this);
  }

  /** Marks on the span what changes a task's course. The marks name calls and tools, and hold no content. */
  note(entry: Entry, events: readonly Bare<RunEvent>[]): void {
    for (const event of events) this.noteEvent(event);
    if (entry.type === 'setup') {
      const setup = { 'gen_ai.request.model': entry.model, 'stopwise.disabled_tools': entry.off ?? [] };
      this.#span.addEvent('stopwise.setup', setup);
    } else if ((entry.type === 'result' || entry.type === 'late') && entry.pin !== undefined) {
      this.#span.addEvent('stopwise.pin', { 'gen_ai.tool.call.id': entry.call });
    }
  }

  noteEvent(event: Bare<RunEvent>): void {
    if ('usage' in event && event.usage) this.#count(event.usage);
    const name = event.type === 'notice' && event.code === 'result_withheld' ? event.code : event.type;
    if (!MARKED.has(name)) return;
    this.#span.addEvent(`stopwise.${name}`, {
      ...('callId' in event && event.callId !== undefined && { 'gen_ai.tool.call.id': event.callId }),
      ...('name' in event && { 'gen_ai.tool.name': event.name }),
      ...(event.type === 'decision' && { 'stopwise.decision': event.decision }),
      ...(event.type === 'handoff' && { 'gen_ai.request.model': event.model }),
    });
  }

  #count(usage: Omit<Usage, 'turns'>): void {
    for (const kind of Object.keys(this.#tokens) as `${'input' | 'output' | 'cacheRead' | 'cacheWrite'}Tokens`[])
      this.#tokens[kind] += usage[kind];
    if (this.#above) this.#above.#count(usage);
  }

  within<T>(work: () => T): T {
    return context.with(this.#context, work);
  }

  /** An error's message may quote content, so only its type is recorded. */
  endTool(result: { value: unknown } | undefined, errorType: string | undefined): void {
    this.#end({ 'gen_ai.tool.call.result': result && this.#show?.(result.value ?? '') }, errorType);
  }

  endAgent(
    ending: { status?: string | undefined; limit?: string | undefined; stop?: string | undefined },
    usage: Usage | undefined,
    errorType: string | undefined,
  ): void {
    const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = this.#tokens;
    const spent = usage && {
      'gen_ai.usage.input_tokens': inputTokens + cacheReadTokens + cacheWriteTokens,
      'gen_ai.usage.output_tokens': outputTokens,
      'gen_ai.usage.cache_read.input_tokens': cacheReadTokens,
      'gen_ai.usage.cache_write.input_tokens': cacheWriteTokens,
      'stopwise.turns': usage.turns,
      'stopwise.usd': usage.usd,
    };
    const attributes = {
      ...spent,
      'gen_ai.response.finish_reasons': ending.stop === undefined ? undefined : [ending.stop],
      'stopwise.status': ending.status,
      'stopwise.limit': ending.limit,
    };
    this.#end(attributes, errorType);
  }

  #end(attributes: Attributes, errorType: string | undefined): void {
    this.#span.setAttributes({ ...attributes, 'error.type': errorType });
    if (errorType) this.#span.setStatus({ code: SpanStatusCode.ERROR });
    this.#span.end();
  }
}

export const within = <T>(span: Trace | undefined, work: () => T): T => (span ? span.within(work) : work());

export const typeOf = (thrown: unknown): string => (thrown instanceof Error ? thrown.name : 'Error');
