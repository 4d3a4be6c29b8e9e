import { asArray, asObject, asString, isObject, type Json, reject } from '../wire.js';
import type { Subject } from './subject.js';

const NAME = /^[a-zA-Z0-9_-]{1,128}$/;
const PROPERTY = /^[a-zA-Z0-9_.-]{1,64}$/;
const FIELDS = new Set(
  'type name description input_schema cache_control strict defer_loading eager_input_streaming input_examples allowed_callers'.split(
    ' ',
  ),
);
const UNCOUNTABLE = /^(web_search|web_fetch|code_execution)_/;

export function checkTools(subject: Subject): void {
  const { body, model, counting } = subject;
  const tools = body.tools ?? [];
  const names = new Set<unknown>();
  tools.forEach((tool, index) => {
    const type = asString(tool.type) || 'custom';
    if (type === 'custom') checkCustom(tool, `tools.${index}.custom`);
    if (type.startsWith('computer_') && model.lacks.has(type))
      reject(`'${body.model}' does not support tool types: ${type}.`);
    if (counting && UNCOUNTABLE.test(type)) reject('Server tools are not supported in the count_tokens endpoint');
    if (tool.defer_loading && tool.cache_control) {
      reject(`tools.${index}: Tools with defer_loading=true cannot have cache_control set.`);
    }
    if (names.has(tool.name)) reject('tools: Tool names must be unique.');
    if (tool.name !== undefined) names.add(tool.name);
  });
  if (tools.length && tools.every((tool) => tool.defer_loading)) {
    reject('At least one tool must have defer_loading=false. All tools cannot be deferred.');
  }
  checkChoice(subject, names);
  checkReferences(subject, names);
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
  if (tool.strict && isProgrammatic(tool)) reject(`${path}: strict tools cannot be called from code execution.`);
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

/** A call may name a tool that is gone, but a reference may not: the API has to expand it. */
function checkReferences({ body, blocks }: Subject, names: Set<unknown>): void {
  // The tools of an MCP server are not listed in the request.
  if (body.tools?.some(({ type }) => type === 'mcp_toolset')) return;
  for (const { block } of blocks) {
    const found = block.type === 'tool_result' ? block.content : asObject(block.content).tool_references;
    if (!Array.isArray(found)) continue;
    for (const { type, tool_name } of found.map(asObject)) {
      if (type === 'tool_reference' && !names.has(tool_name)) {
        reject(`Tool reference '${tool_name}' not found in available tools`);
      }
    }
  }
}
