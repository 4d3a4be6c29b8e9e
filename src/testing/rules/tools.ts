import { referencesIn } from '../prompt.js';
import {
  asArray,
  asObject,
  asString,
  type Block,
  type Body,
  blocksOf,
  isObject,
  isToolChange,
  type Json,
  type Located,
  reject,
  rejectAs,
  sinceCompaction,
} from '../wire.js';
import { checkCycles } from './schemas.js';
import type { Definition, Subject } from './subject.js';

const NAME = /^[a-zA-Z0-9_-]{1,128}$/;
const PROPERTY = /^[a-zA-Z0-9_.-]{1,64}$/;
const FIELDS = new Set(
  'type name description input_schema cache_control strict defer_loading eager_input_streaming input_examples allowed_callers'.split(
    ' ',
  ),
);
const UNCOUNTABLE = /^(web_search_|web_fetch_|code_execution_|tool_search_tool_|mcp_toolset)/;
const MAX_DEFERRED = 10_000;

/** A compaction block restates the changes of tools that it replaced. */
const changesIn = (block: Block): Block[] =>
  block.type === 'compaction' ? blocksOf(block.tool_changes) : isToolChange(block) ? [block] : [];

export function definitionsOf({ tools = [] }: Body, blocks: Located[]): Definition[] {
  const inline = sinceCompaction(blocks).flatMap(({ block, path }) =>
    changesIn(block)
      .map(({ tool }) => asObject(tool).definition)
      .filter(isObject)
      .map((tool) => ({ tool, path: `${path}.tool.definition` })),
  );
  return [...tools.map((tool, index) => ({ tool, path: `tools.${index}` })), ...inline];
}

export function checkTools(subject: Subject): void {
  const tools = subject.body.tools ?? [];
  const names = new Set<unknown>();
  for (const { tool, path } of subject.definitions) checkDefinition(tool, path, subject);
  for (const tool of tools) {
    if (names.has(tool.name)) reject('tools: Tool names must be unique.');
    if (tool.name !== undefined) names.add(tool.name);
  }
  if (tools.length && tools.every((tool) => tool.defer_loading)) {
    reject('At least one tool must have defer_loading=false. All tools cannot be deferred.');
  }
  if (tools.filter((tool) => tool.defer_loading).length > MAX_DEFERRED) {
    rejectAs('available_tools_limit_exceeded', `tools: At most ${MAX_DEFERRED} tools may have defer_loading=true.`);
  }
  checkChoice(subject, checkReferences(subject, names));
}

function checkDefinition(tool: Json, path: string, { body, model, counting }: Subject): void {
  const type = asString(tool.type) || 'custom';
  if (type === 'custom') checkCustom(tool, `${path}.custom`);
  if (type.startsWith('computer_') && model.lacks.has(type)) {
    reject(`'${body.model}' does not support tool types: ${type}.`);
  }
  if (counting && UNCOUNTABLE.test(type)) reject('Server tools are not supported in the count_tokens endpoint');
  if (tool.defer_loading && tool.cache_control) {
    reject(`${path}: Tools with defer_loading=true cannot have cache_control set.`);
  }
}

function checkCustom(tool: Json, path: string): void {
  const extra = Object.keys(tool).find((field) => !FIELDS.has(field));
  if (extra) reject(`${path}.${extra}: Extra inputs are not permitted`);
  if (!NAME.test(asString(tool.name))) reject(`${path}.name: String should match pattern '${NAME.source}'`);
  const schema = tool.input_schema;
  if (schema === undefined) reject(`${path}.input_schema: Field required`);
  if (!isObject(schema)) reject(`${path}.input_schema: Input does not match the expected shape.`);
  if (schema.oneOf || schema.allOf || schema.anyOf) {
    reject(`${path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`);
  }
  if (schema.type === undefined) reject(`${path}.input_schema.type: Field required`);
  if (schema.type !== 'object') reject(`${path}.input_schema.type: Input should be 'object'`);
  if (!Object.keys(asObject(schema.properties)).every((key) => PROPERTY.test(key))) {
    reject(`${path}.input_schema.properties: Property keys should match pattern '${PROPERTY.source}'`);
  }
  if (!isProgrammatic(tool)) return;
  if (tool.strict) reject(`${path}: strict tools cannot be called from code execution.`);
  checkCycles(schema, path);
}

const isProgrammatic = (tool: Json): boolean => asArray(tool.allowed_callers).some((caller) => caller !== 'direct');

function checkChoice({ body, model }: Subject, names: Set<unknown>): void {
  const { type, name, disable_parallel_tool_use } = asObject(body.tool_choice);
  if (disable_parallel_tool_use && type === 'none') {
    reject('tool_choice.none.disable_parallel_tool_use: Extra inputs are not permitted');
  }
  if (disable_parallel_tool_use && body.tools?.some((tool) => tool.input_schema && isProgrammatic(tool))) {
    reject('tool_choice: disable_parallel_tool_use is not supported with programmatic tool calling.');
  }
  if (type !== 'any' && type !== 'tool') return;
  if (model.lacks.has('forcedTool')) reject('tool_choice: type "tool" and "any" are not supported for this model.');
  if (!body.tools?.length) reject(`tool_choice.${type} may only be specified while providing tools`);
  if (type === 'tool' && !names.has(name)) reject(`Tool '${name}' not found in provided tools`);
}

/**
 * A call may name a tool that is gone, but a reference may not: the API has to expand it. Gives the names of all
 * tools, those defined in system messages among them.
 */
function checkReferences(subject: Subject, declared: Set<unknown>): Set<unknown> {
  const names = new Set(declared);
  // The tools of an MCP server are not listed in the request.
  const listed = !subject.body.tools?.some(({ type }) => type === 'mcp_toolset');
  for (const { block } of sinceCompaction(subject.blocks)) {
    for (const { tool } of changesIn(block)) names.add(asObject(asObject(tool).definition).name);
    for (const name of referencesIn(block)) {
      if (listed && !names.has(name)) reject(`Tool reference '${name}' not found in available tools`);
    }
  }
  return names;
}
