// What the cloud platforms lack. A feature counts as missing where the documentation does not list it. Foundry is
// taken to be a deployment hosted on Anthropic.

import { asArray, asObject, asString, blocksOf, type Platform, reject } from '../wire.js';
import type { Subject } from './subject.js';

const BEDROCK: Platform[] = ['bedrock', 'mantle'];
const RESELLERS: Platform[] = [...BEDROCK, 'vertex'];
const THIRD_PARTIES: Platform[] = [...RESELLERS, 'foundry'];
const NO_FALLBACKS: Platform[] = [...THIRD_PARTIES, 'aws'];

const MISSING_PARAMS: Record<string, Platform[]> = {
  cache_control: ['bedrock'],
  compaction: ['bedrock'],
  container: RESELLERS,
  mcp_servers: RESELLERS,
  inference_geo: RESELLERS,
  fallbacks: NO_FALLBACKS,
  // On Foundry, fast mode is a model's id.
  speed: [...BEDROCK, 'foundry'],
  diagnostics: [...THIRD_PARTIES, 'aws'],
  output_format: ['mantle'],
  'output_config.format': ['mantle'],
  'output_config.task_budget': [...THIRD_PARTIES, 'google'],
};

const MISSING_TOOLS: [RegExp, Platform[]][] = [
  [/^web_search_/, BEDROCK],
  [/^web_search_(?!20250305)/, ['vertex']],
  [/^advisor_/, RESELLERS],
  [/^wait_/, BEDROCK],
  [/^(web_fetch_|code_execution_|mcp_toolset)/, RESELLERS],
];

const MISSING_BETAS: [RegExp, Platform[]][] = [
  [/^task-budgets-/, [...THIRD_PARTIES, 'google']],
  [/^server-side-fallback-/, NO_FALLBACKS],
  [/^compact-2026-09-04/, ['bedrock']],
  [/^inline-tools-/, RESELLERS],
  [/^structured-outputs-/, ['mantle']],
];

/** Bedrock and Vertex take only the betas on a list of their own. */
const RESOLD_BETAS =
  /^(compact|computer-use|context-1m|context-management|effort|fine-grained-tool-streaming|interleaved-thinking|mid-conversation-.+|model-context-window-exceeded|output-128k|resumption|structured-outputs|thinking-.+|token-efficient-tools|tool-examples|tool-search-tool|web-search)-\d{4}/;

const BEDROCK_TEXT_BYTES = 9_000_000;

export function checkPlatform(subject: Subject): void {
  const { body, model, platform, modern } = subject;
  const onBedrock = (feature: string): boolean => platform === 'bedrock' && model.lacks.has(`bedrock.${feature}`);
  if (modern && onBedrock('newVersion')) reject('anthropic_version: Invalid API version for this model');
  for (const [path, platforms] of Object.entries(MISSING_PARAMS)) {
    const value = path.split('.').reduce<unknown>((parent, name) => asObject(parent)[name], body);
    if (value && platforms.includes(platform)) reject(`${path}: Extra inputs are not permitted`);
  }
  for (const { tool, path } of subject.definitions) {
    if (isMissing(MISSING_TOOLS, asString(tool.type), platform)) {
      reject(`${path}: Input tag '${tool.type}' found using 'type' does not match any of the expected tags`);
    }
    if (tool.strict && (platform === 'mantle' || onBedrock('strict'))) {
      reject(`${path}.custom.strict: Extra inputs are not permitted`);
    }
    if (RESELLERS.includes(platform) && asArray(tool.allowed_callers).some((caller) => caller !== 'direct')) {
      reject(`${path}.custom.allowed_callers: Extra inputs are not permitted`);
    }
  }
  checkBetas(subject);
  if (platform === 'bedrock') checkTextBytes(subject);
}

const isMissing = (table: [RegExp, Platform[]][], name: string, platform: Platform): boolean =>
  table.some(([pattern, platforms]) => pattern.test(name) && platforms.includes(platform));

function checkBetas({ betas, platform }: Subject): void {
  // Elsewhere any name of the right form passes, so that a new beta does not have to wait for the mock.
  const known = RESELLERS.includes(platform) ? RESOLD_BETAS : /^[a-z0-9-]+-\d{4}-?\d\d-?\d\d$/;
  const unknown = betas.filter((beta) => !known.test(beta) || isMissing(MISSING_BETAS, beta, platform));
  if (!unknown.length) return;
  if (platform === 'bedrock') reject('invalid beta flag');
  reject(`Unexpected value(s) ${unknown.map((beta) => `\`${beta}\``).join(', ')} for the \`anthropic-beta\` header.`);
}

function checkTextBytes({ blocks }: Subject): void {
  const texts = blocks
    .flatMap(({ block }) => (block.type === 'tool_result' ? blocksOf(block.content) : block))
    .map(({ text }) => asString(text));
  const bytes = new TextEncoder().encode(texts.join('')).length;
  if (bytes > BEDROCK_TEXT_BYTES) reject(`too many total text bytes: ${bytes} > ${BEDROCK_TEXT_BYTES}`);
}
