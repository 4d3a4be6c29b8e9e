import { hash } from '../hash.js';
import type { Prompt } from '../prompt.js';
import { isReadable, type Seal, signatureOf, unseal } from '../signatures.js';
import { asNumber, asObject, isSummary, isThinking, type Json, type Located, reject } from '../wire.js';
import type { Subject } from './subject.js';

const MIN_BUDGET = 1024;
const BINDING_BETA = 'thinking-binding-controls-2026-08-01';
const UPDATES_BETA = 'thinking-display-updates-2026-08-18';
const DISPLAYS: unknown[] = ['summarized', 'omitted', 'updates', 'titles'];
const INVALID = 'Invalid `signature` in `thinking` block';

export function checkThinking(subject: Subject): void {
  const { body, model, betas, counting } = subject;
  const { type, budget_tokens, block_binding } = asObject(body.thinking);
  if (model.lacks.has(`thinking.${type}`)) reject(`"thinking.type.${type}" is not supported for this model.`);
  if (block_binding && !betas.includes(BINDING_BETA))
    reject(`thinking.${type}.block_binding: Extra inputs are not permitted`);
  checkDisplay(subject);
  if (type !== 'enabled') return;

  const choice = asObject(body.tool_choice).type;
  if (choice === 'any' || choice === 'tool') reject('Thinking may not be enabled when tool_choice forces tool use.');
  if (asNumber(budget_tokens) < MIN_BUDGET) {
    reject(`thinking.enabled.budget_tokens: Input should be greater than or equal to ${MIN_BUDGET}`);
  }
  if (!counting && asNumber(budget_tokens) >= asNumber(body.max_tokens)) {
    reject('`max_tokens` must be greater than `thinking.budget_tokens`.');
  }
  checkOpenTurn(subject);
}

function checkDisplay({ body, betas }: Subject): void {
  const { type, display } = asObject(body.thinking);
  if (!display) return;
  const path = `thinking.${type}.display`;
  if (type !== 'adaptive' && type !== 'enabled') reject(`${path}: Extra inputs are not permitted`);
  if (!DISPLAYS.includes(display) || (display === 'updates' && !betas.includes(UPDATES_BETA))) {
    reject(`${path}: Input should be 'summarized' or 'omitted'`);
  }
}

/** To the model, a run of tool rounds is one turn, and with manual thinking that turn has to open with some. */
function checkOpenTurn({ turns }: Subject): void {
  const asked = turns.findLastIndex(({ role, blocks }) => role === 'user' && blocks[0]?.block.type !== 'tool_result');
  const first = turns.slice(asked + 1).find(({ role }) => role === 'assistant')?.blocks[0];
  if (!first || isThinking(first.block) || first.block.type === 'compaction') return;
  reject(
    `${first.path}.type: Expected \`thinking\` or \`redacted_thinking\`, but found \`${first.block.type}\`. When \`thinking\` is enabled, a final \`assistant\` message must start with a thinking block.`,
  );
}

export interface Thinking {
  /** What the reply's first thinking block is signed with. */
  seal: Omit<Seal, 'text'>;
  /** The blocks dropped at the request's wish, as `input_transformations`. */
  dropped: Json[];
}

export function checkSignatures(subject: Subject, prompt: Prompt): Thinking {
  const { body, turns, blocks } = subject;
  const model = hash(subject.model.name);
  const summary = blocks.findLast(isSummary);
  // A compaction that was asked for keeps the thinking of the turns that it left out valid, whatever it replaced.
  const binds = subject.model.bindsThinking && !summary?.block.signature;
  const { prefix_mismatch_behavior: onMismatch } = asObject(asObject(body.thinking).block_binding);
  const drops = onMismatch ? onMismatch === 'drop_block' : subject.batched;
  // The prompt ends with one segment for each block that the model reads.
  let position = prompt.segments.length - blocks.length;
  const latest = turns.findLast(({ role }) => role === 'assistant');
  const dropped: Json[] = [];
  let previous = 0;
  let earlier = 0;
  for (const turn of turns) {
    if (turn.role !== 'assistant') {
      position += turn.blocks.length;
      continue;
    }
    // A paused turn is made of several replies, and any of its blocks could have opened one.
    const starts = new Set<number | undefined>();
    for (const located of turn.blocks) {
      const { block, path } = located;
      starts.add(prompt.segments[position++]?.prefix);
      if (!isThinking(block)) continue;
      const seal = verify(located, turn === latest, subject);
      // The reply that holds a compaction answered a prompt that is now gone.
      if (!seal || !isReadable(block, subject.model) || turn.message <= (summary?.message ?? -1)) continue;
      const own = seal.model === model;
      const inSequence = !own || !earlier || (seal.previous === previous && earlier <= seal.earlier);
      if (!binds || (starts.has(seal.prefix) && inSequence)) {
        if (!own) continue;
        previous = hash(block.signature);
        earlier++;
      } else if (drops) {
        dropped.push({ type: 'thinking_dropped', path, reason: 'prefix_binding_mismatch' });
      } else {
        reject(
          `${path}: ${INVALID}. The block is bound to a different conversation. Remove the block, or set \`thinking.block_binding.prefix_mismatch_behavior\` to "drop_block".`,
        );
      }
    }
  }
  return { seal: { model, prefix: prompt.prefix, previous, earlier }, dropped };
}

/** Rejects a block that is not as it was served. One that the script gave literally has no seal. */
function verify({ block, path }: Located, latest: boolean, { served }: Subject): Seal | undefined {
  const seal = unseal(signatureOf(block));
  if (seal ? seal.text === hash(block.thinking) : served.hasThinking(block)) return seal;
  if (block.type === 'redacted_thinking') reject(`${path}: Invalid \`data\` in \`redacted_thinking\` block`);
  if (latest && (seal || served.hasSignature(block))) {
    reject(
      `${path}: \`thinking\` or \`redacted_thinking\` blocks in the latest assistant message cannot be modified. These blocks must remain as they were in the original response.`,
    );
  }
  reject(`${path}: ${INVALID}`);
}
