// Metrics for each request, after OpenTelemetry's GenAI conventions. The SDK makes the spans, but has no metrics.
import {
  type Attributes,
  createNoopMeter,
  type Meter,
  type MeterProvider,
  metrics,
  type TracerProvider,
} from '@opentelemetry/api';
import { isObject } from '../util/json.js';
import type { Client } from './client.js';
import { tokensOf } from './cost.js';
import type { Reply } from './reply.js';

interface ClientSettings {
  _genAIProviderName?: string;
  openTelemetry?: {
    tracerProvider?: TracerProvider;
    traces?: { enabled?: boolean; contentMode?: string; maxContentBytes?: number };
  };
}

export interface Telemetry {
  providerName: string;
  tracerProvider: TracerProvider | undefined;
  /** Set when the client opts in to recording content. */
  maxContentBytes: number | undefined;
}

/** The client's own settings, so that one switch governs its telemetry and ours. `undefined` if it is turned off. */
export function telemetryOf(client: Client): Telemetry | undefined {
  const { openTelemetry, _genAIProviderName: providerName = 'anthropic' } = client as ClientSettings;
  const { enabled = true, contentMode, maxContentBytes = 100_000 } = openTelemetry?.traces ?? {};
  if (!enabled) return undefined;
  return {
    providerName,
    tracerProvider: openTelemetry?.tracerProvider,
    maxContentBytes: contentMode === 'content' ? maxContentBytes : undefined,
  };
}

/** The conventions' buckets, which double from 0.01 to 82. */
const SECONDS = Array.from({ length: 14 }, (_, i) => 0.01 * 2 ** i);

function instrumentsOf(meter: Meter) {
  const advice = { explicitBucketBoundaries: SECONDS };
  const counter = (name: string) => meter.createCounter(`gen_ai.client.inference.usage.${name}`, { unit: '{token}' });
  return {
    duration: meter.createHistogram('gen_ai.client.inference.duration', { unit: 's', advice }),
    input: counter('input_tokens'),
    output: counter('output_tokens'),
    cacheRead: counter('cache_read.input_tokens'),
    cacheWrite: counter('cache_write.input_tokens'),
  };
}

/** By provider, because an application may register its own after the first request. */
const instruments = new WeakMap<MeterProvider, ReturnType<typeof instrumentsOf>>();

export interface Measured {
  client: Client;
  model: string;
  seconds: number;
  reply: Reply;
  /** Set if the request failed. */
  failure: { error: unknown } | undefined;
}

export function recordMetrics(measured: Measured): void {
  const provider = metrics.getMeterProvider();
  const meter = provider.getMeter('stopwise');
  if (meter !== createNoopMeter()) recordIn(provider, meter, measured);
}

function recordIn(provider: MeterProvider, meter: Meter, { client, model, seconds, reply, failure }: Measured): void {
  const telemetry = telemetryOf(client);
  if (!telemetry) return;
  const meters = instruments.get(provider) ?? instrumentsOf(meter);
  instruments.set(provider, meters);
  const attributes: Attributes = {
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': telemetry.providerName,
    'gen_ai.request.model': model,
    ...(reply.model && { 'gen_ai.response.model': reply.model }),
  };
  const withError = failure ? { ...attributes, 'error.type': errorTypeOf(failure.error) } : attributes;
  meters.duration.record(seconds, withError);

  const { usage } = reply;
  if (!usage) return;
  const { input, output, read, write } = tokensOf(usage, reply.refusals);
  // The API does not say how many of the tokens were text and how many were images.
  const counted = { ...attributes, 'gen_ai.token.modality': 'unknown' };
  // In the conventions, input includes what the cache gave and took.
  meters.input.add(input + read + write, counted);
  meters.output.add(output, counted);
  meters.cacheRead.add(read, counted);
  meters.cacheWrite.add(write, counted);
}

/** The HTTP status, or else the error's name. Never its message, which may quote content. */
function errorTypeOf(error: unknown): string {
  if (isObject(error) && typeof error.status === 'number') return String(error.status);
  return error instanceof Error ? error.name : '_OTHER';
}
