// What the server can do for a long conversation: compaction, context editing and resumption.

import { asArray, asNumber, asObject, asString, isCall, reject } from '../wire.js';
import type { Subject } from './subject.js';

const COMPACTION_BETA = 'compact-2026-09-04';
const RESUMPTION_BETA = 'resumption-2026-10-08';
const MIN_TRIGGER = 50_000;

export function checkContext(subject: Subject): void {
  checkEdits(subject);
  if (subject.body.compaction) checkCompaction(subject);
  checkSignedSummary(subject);
  checkResumption(subject);
}

function checkEdits({ body, betas, modern }: Subject): void {
  for (const [index, edit] of asArray(asObject(body.context_management).edits).map(asObject).entries()) {
    const path = `context_management.edits.${index}`;
    const type = asString(edit.type);
    const beta = type.startsWith('compact_') ? 'compact-' : 'context-management-';
    // Traffic recorded under the older API version has edits that were accepted with no sign of their beta.
    if (modern && !betas.some((each) => each.startsWith(beta)))
      reject('context_management: Extra inputs are not permitted');
    if (type.startsWith('clear_thinking_') && index > 0) reject(`${path}: \`${type}\` must be the first edit`);
    if (type.startsWith('compact_') && asNumber(asObject(edit.trigger).value ?? MIN_TRIGGER) < MIN_TRIGGER) {
      reject(`${path}.trigger.value: Input should be greater than or equal to ${MIN_TRIGGER}`);
    }
  }
}

function checkCompaction({ body, betas, blocks, turns }: Subject): void {
  if (!betas.includes(COMPACTION_BETA)) reject('compaction: Extra inputs are not permitted');
  const { format, task_budget } = asObject(body.output_config);
  const choice = asObject(body.tool_choice).type;
  const answered = new Set(blocks.map(({ block }) => block.tool_use_id));
  const conflicts = {
    context_management: body.context_management,
    stop_sequences: asArray(body.stop_sequences).length,
    'a forced tool_choice': choice === 'any' || choice === 'tool',
    'output_config.format': format,
    'task_budget.remaining': typeof asObject(task_budget).remaining === 'number',
    'a running tool call': blocks.some(({ block }) => block.type === 'tool_result' && block.status === 'running'),
    'an open tool call': turns.at(-1)?.blocks.some(({ block }) => isCall(block) && !answered.has(block.id)),
  };
  for (const [name, present] of Object.entries(conflicts)) {
    if (present) reject(`compaction cannot be used with ${name}`);
  }
}

/** A compaction that was asked for gives one signed block, which stands first in the place of what it summarised. */
function checkSignedSummary({ blocks, betas }: Subject): void {
  for (const [index, { block, path, role }] of blocks.entries()) {
    if (block.type !== 'compaction' || !block.signature) continue;
    if (!betas.includes(COMPACTION_BETA)) reject(`${path}.compaction.signature: Extra inputs are not permitted`);
    if (index > 0 || role !== 'assistant') {
      reject(`${path}: a signed \`compaction\` block must be the first block of the first message, from the assistant`);
    }
  }
}

function checkResumption({ body, betas, model }: Subject): void {
  if (body.resumption) {
    if (!betas.includes(RESUMPTION_BETA)) reject('resumption: Extra inputs are not permitted');
    if (model.lacks.has('resumption')) reject('resumption is not supported on this model');
  }
  const minutes = asNumber(body.server_timeout_minutes ?? 60);
  if (minutes < 15 || minutes > 60) reject('server_timeout_minutes: Input should be between 15 and 60');
}
