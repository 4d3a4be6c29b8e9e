// A conversation as the AI SDK's `useChat` saves it. A message is `{ id, role, parts }`, and one of the assistant's holds
// every step of a task, with each call and its result in a single part.
import { dataUriToBuffer } from 'data-uri-to-buffer';
import { defined, isObject, stringify } from '../../util/json.js';
import { blocksIn, fieldsOf, type Line, type Said } from './lines.js';

/** Gemini's messages have `parts` too, but those have no `type`. */
export const isUseChatMessage = ({ role, parts }: Line): boolean =>
  typeof role === 'string' && Array.isArray(parts) && parts.some((part) => typeof fieldsOf(part).type === 'string');

export const readUseChat = (lines: readonly Line[]): Said[] =>
  lines.flatMap((line): Said[] => {
    if (!line.parts && Array.isArray(line.content)) return [{ role: line.role, content: line.content, line }];
    // The versions before 5 could leave `parts` out, and kept files beside them.
    const files = blocksIn(line.experimental_attachments).map(fieldsOf).map(asFilePart);
    const parts = [...files, ...blocksIn(line.parts ?? line.content).map(fieldsOf)];
    return stepsOf(parts).flatMap((step): Said[] => {
      const calls = step.flatMap(callIn);
      return [
        { role: line.role, content: [...step.flatMap(blocksFor), ...calls.map(({ use }) => use)], line },
        { role: 'user', content: calls.flatMap(({ result }) => result ?? []), line },
      ];
    });
  });

const asFilePart = ({ url, name, contentType }: Line): Line => ({
  type: 'file',
  url,
  filename: name,
  mediaType: contentType,
});

/** A step ends at its marker, or where words follow a call. */
function stepsOf(parts: readonly Line[]): Line[][] {
  const steps: Line[][] = [[]];
  for (const part of parts) {
    if (part.type === 'step-start' || (part.type === 'text' && steps.at(-1)?.some(isToolPart))) steps.push([]);
    steps.at(-1)?.push(part);
  }
  return steps;
}

const isToolPart = ({ type }: Line): boolean => /^(tool-|dynamic-tool$)/.test(String(type));

/** These are for the page alone. Reasoning is too, once it has left the request that it was signed for. */
const NOT_FOR_THE_MODEL = /^(step-start$|reasoning|source|data-)/;

function blocksFor(part: Line): unknown[] {
  if (isToolPart(part) || NOT_FOR_THE_MODEL.test(String(part.type))) return [];
  if (part.type === 'text') return part.text === '' ? [] : [{ type: 'text', text: part.text }];
  return [part.type === 'file' ? fileIn(part) : part];
}

function fileIn({ url, mediaType, filename }: Line): unknown {
  const [address, media_type] = [String(url), String(mediaType).replace(/;.*/s, '')];
  const title = typeof filename === 'string' && filename ? filename : undefined;
  const data = /^data:[^,]*;base64,(.*)/s.exec(address)?.[1];
  const source = data ? { type: 'base64', media_type, data } : /^https?:/.test(address) && { type: 'url', url };
  if (source && media_type.startsWith('image/')) return { type: 'image', source };
  if (source && media_type === 'application/pdf') return defined({ type: 'document', source, title });
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(dataUriToBuffer(address).buffer);
    return defined({ type: 'document', source: { type: 'text', media_type: 'text/plain', data: text }, title });
  } catch {
    // With no source it becomes a note, and is reported.
    return defined({ type: 'document', title });
  }
}

function callIn(given: Line): { use: unknown; result: unknown }[] {
  if (!isToolPart(given)) return [];
  const part = isObject(given.toolInvocation) ? given.toolInvocation : given;
  const { toolCallId: id, toolName: name = String(given.type).replace(/^tool-/, ''), state } = part;
  // The call was cut off as it streamed, and so never ran.
  if (state === 'input-streaming' || state === 'partial-call') return [];
  const answer = answerIn(part);
  const use = { type: 'tool_use', id, name, input: part.input ?? part.args ?? {} };
  return [{ use, result: answer && { type: 'tool_result', tool_use_id: id, ...answer } }];
}

/** Nothing for a call with no known outcome, which the repair then answers as that. */
function answerIn({ state, output, result, errorText, approval }: Line): object | undefined {
  const asText = (value: unknown): string => (typeof value === 'string' ? value : stringify(value ?? null));
  if (state === 'output-available' || state === 'result') return { content: asText(output ?? result) };
  if (state === 'output-error') return { content: asText(errorText), is_error: true };
  const wasNotApproved =
    state === 'output-denied' || state === 'approval-requested' || fieldsOf(approval).approved === false;
  return wasNotApproved ? { content: 'This call was not approved, and did not run.', is_error: true } : undefined;
}
