import { asNumber, asObject, asString, type Body, reject } from '../wire.js';
import type { Subject } from './subject.js';

const names = (list: string): Set<string> => new Set(list.split(' '));

const COUNTABLE = names(
  'model messages system tools tool_choice thinking cache_control output_config output_format context_management ' +
    'compaction resumption speed billing_policy user_profile_id workspace_id',
);
const GENERATION = names(
  'max_tokens stream stop_sequences metadata container service_tier inference_geo diagnostics fallbacks ' +
    'fallback_credit_token server_timeout_minutes thread mcp_servers',
);
const SAMPLING = names('temperature top_p top_k');

const TASK_BUDGET_BETA = 'task-budgets-2026-03-13';
const MIN_TASK_BUDGET = 20_000;

export function checkParams(subject: Subject): void {
  const { body, model, counting, modern } = subject;
  for (const name of Object.keys(body)) {
    if (SAMPLING.has(name) && modern) reject(`\`${name}\` is deprecated for this model.`);
    const known = COUNTABLE.has(name) || (!counting && (GENERATION.has(name) || SAMPLING.has(name)));
    if (!known) reject(`${name}: Extra inputs are not permitted`);
  }
  if (subject.batched) checkBatched(body);
  if (!counting) checkMaxTokens(subject);
  if (asObject(body.output_config).effort === 'xhigh' && model.lacks.has('xhigh')) {
    reject("This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium.");
  }
  checkTaskBudget(subject);
  checkRouting(subject);
}

function checkBatched(body: Body): void {
  for (const name of ['stream', 'speed', 'fallbacks', 'thread'])
    if (body[name]) reject(`${name}: not supported in a message batch.`);
  if (body.max_tokens === 0) reject('max_tokens: 0 is not supported in a message batch.');
}

/** The parameters that say how fast, where and by whom a request is served. */
function checkRouting({ body, model, betas }: Subject): void {
  if (body.speed === 'fast' && model.lacks.has('fastMode')) reject('speed: fast mode is not supported for this model.');
  if (body.inference_geo && model.lacks.has('inferenceGeo')) reject('inference_geo: not supported for this model.');
  if (!body.fallbacks) return;
  if (!betas.some((beta) => beta.startsWith('server-side-fallback-')))
    reject('fallbacks: Extra inputs are not permitted');
  if (Array.isArray(body.fallbacks) && model.lacks.has('fallbackList'))
    reject('fallbacks: not supported for this model.');
}

function checkMaxTokens({ body, model, betas }: Subject): void {
  const { max_tokens, model: id } = body;
  if (max_tokens === undefined) reject('max_tokens: Field required');
  if (!Number.isInteger(max_tokens)) reject('max_tokens: Input should be a valid integer');
  if (asNumber(max_tokens) < 0) reject('max_tokens: Input should be greater than or equal to 0');
  if (max_tokens === 0) checkRefresh(body);
  const cap = betas.includes('output-128k-2025-02-19') ? 128_000 : model.maxOutput;
  if (asNumber(max_tokens) > cap) {
    reject(`max_tokens: ${max_tokens} > ${cap}, which is the maximum allowed number of output tokens for ${id}`);
  }
}

/** `max_tokens: 0` only reads or writes the cache, so it cannot go with anything that calls for output. */
function checkRefresh(body: Body): void {
  const conflicts = {
    stream: body.stream,
    'thinking.type "enabled"': asObject(body.thinking).type === 'enabled',
    'output_config.format': asObject(body.output_config).format ?? body.output_format,
    'a forced tool_choice': ['any', 'tool'].includes(asString(asObject(body.tool_choice).type)),
    compaction: body.compaction,
  };
  for (const [what, isSet] of Object.entries(conflicts))
    if (isSet) reject(`max_tokens: 0 cannot be used with ${what}.`);
}

function checkTaskBudget({ body, model, betas }: Subject): void {
  const budget = asObject(body.output_config).task_budget;
  if (!budget) return;
  const path = 'output_config.task_budget';
  if (!betas.includes(TASK_BUDGET_BETA)) reject(`${path}: Extra inputs are not permitted`);
  if (model.lacks.has('taskBudget')) reject(`${path}: This model does not support user-configurable task budgets.`);
  const { type, total, remaining } = asObject(budget);
  if (type !== 'tokens') reject(`${path}.type: Input should be 'tokens'`);
  if (!Number.isInteger(total)) reject(`${path}.total: Input should be a valid integer`);
  if (asNumber(total) < MIN_TASK_BUDGET) {
    reject(`${path}.total: Input should be greater than or equal to ${MIN_TASK_BUDGET}`);
  }
  if (!Number.isInteger(remaining ?? 0)) reject(`${path}.remaining: Input should be a valid integer`);
  if (asNumber(remaining) < 0) reject(`${path}.remaining: Input should be greater than or equal to 0`);
}
