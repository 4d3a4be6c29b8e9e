// The API's rules. They share no code with the loop's, so that a mistake in one is caught by the other.

import { findModel, type Model } from '../models.js';
import { type Prompt, readPrompt } from '../prompt.js';
import type { Incoming } from '../routes.js';
import type { Served } from '../served.js';
import { asNumber, type Body, locate, reject } from '../wire.js';
import { checkBlocks } from './blocks.js';
import { checkCitations } from './citations.js';
import { checkContext } from './context.js';
import { checkMarkers } from './markers.js';
import { checkMedia } from './media.js';
import { checkOutline } from './outline.js';
import { checkPairing } from './pairing.js';
import { checkParams } from './params.js';
import { checkPlatform } from './platform.js';
import { checkPrefill } from './prefill.js';
import { checkSchemas } from './schemas.js';
import type { Subject } from './subject.js';
import { checkSystemMessages } from './system.js';
import { checkSignatures, checkThinking, type Thinking } from './thinking.js';
import { checkTools, definitionsOf } from './tools.js';

const RULES: ((subject: Subject) => void)[] = [
  checkPlatform,
  checkParams,
  checkTools,
  checkSchemas,
  checkBlocks,
  checkMarkers,
  checkMedia,
  checkPairing,
  checkSystemMessages,
  checkPrefill,
  checkCitations,
  checkContext,
  checkThinking,
];

/** A request that passed, and what was learned in checking it. */
export interface Accepted {
  body: Body;
  model: Model;
  window: number;
  prompt: Prompt;
  thinking: Thinking;
}

/** Throws a `Rejection` for the first rule that the request breaks. */
export function check(
  incoming: Incoming,
  options: { window: number | undefined; charsPerToken: number; served: Served },
): Accepted {
  const { platform, version, request } = incoming;
  const body = checkOutline(incoming);
  const model = findModel(body.model);
  const { blocks, turns } = locate(body.messages);
  const subject: Subject = {
    body,
    blocks,
    turns,
    definitions: definitionsOf(body, blocks),
    model,
    platform,
    betas: request.betas,
    counting: request.kind === 'count',
    batched: request.batch !== undefined,
    modern: (/\d{4}-\d\d-\d\d/.exec(version)?.[0] ?? '') >= '2026-10-21',
    served: options.served,
  };
  for (const rule of RULES) rule(subject);
  options.served.addSources(subject.blocks.map(({ block }) => block));

  const prompt = readPrompt(body, subject.blocks, model, options.charsPerToken);
  const window = options.window ?? model.window;
  if (!subject.counting) checkSize(subject, prompt.tokens, window);
  return { body, model, window, prompt, thinking: checkSignatures(subject, prompt) };
}

function checkSize({ body, model, platform }: Subject, tokens: number, window: number): void {
  if (tokens > window) {
    if (platform === 'bedrock') reject('Input is too long for requested model.');
    reject(`prompt is too long: ${tokens} tokens > ${window} maximum`);
  }
  if (model.lacks.has('outputPastWindow') && tokens + asNumber(body.max_tokens) > window) {
    reject(
      `input length and \`max_tokens\` exceed context limit: ${tokens} + ${body.max_tokens} > ${window}, decrease input length or \`max_tokens\` and try again`,
    );
  }
}
