// Why the API rejected a request. A code settles it. Most causes have none, and are told by their wording.
import type { BlockPath } from '../history/changes.js';
import type { Feature } from './platforms.js';

/** What may cure a failed request. Journals store these names. */
export type Cure =
  | 'wait'
  /** Another model or account may serve, but no wait helps. */
  | 'failover'
  /** The request has too many tokens, too many bytes, or too much text in its documents. */
  | 'distill'
  | 'bytes'
  | 'documents'
  /** Some image, document or file is bad. */
  | 'media'
  /** The account may not give any image or document by URL. */
  | 'urls'
  | 'thinking'
  | 'container'
  /** Something else in the messages, or a cause that is not known and so may be there. */
  | 'history'
  | 'max_tokens'
  | Feature;

const CURE_OF_CODE = new Map<string, Cure>([
  ['ramp_limit_exceeded', 'wait'],
  ['schema_compilation_rate_limit_exceeded', 'wait'],
  ['compaction_unavailable', 'wait'],
  ['resumption_token_check_unavailable', 'wait'],
  ['cmek_key_unreachable', 'wait'],
  ['cmek_context_unavailable', 'wait'],
  ['storage_not_ready', 'wait'],
  ['request_body_timeout', 'wait'],
  // Only a middleware adds a resumption token, so the loop's next attempt starts without it.
  ['resumption_token_unusable', 'wait'],
  ['media_download_failed', 'media'],
  ['media_processing_failed', 'media'],
  ['image_dimensions_too_large', 'media'],
  ['file_expired', 'media'],
  ['organization_media_urls_disabled', 'urls'],
  ['organization_url_fetch_disabled', 'urls'],
  ['document_text_limit_exceeded', 'documents'],
  ['request_json_values_limit_exceeded', 'distill'],
  ['available_tools_limit_exceeded', 'distill'],
  ['request_body_too_large_after_decoding', 'bytes'],
  ['tool_reference_unresolved', 'history'],
  ['tool_name_conflict', 'history'],
]);

export const cureOfCode = (code: string): Cure | undefined =>
  CURE_OF_CODE.get(code) ?? (code.startsWith('compaction_') ? 'history' : undefined);

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

export const OUT_OF_MONEY = anyOf(
  /spend(ing)?[_ ](limit|cap)|usage[_ ]limit|reached your specified|credit (balance|limit)|payment[_ ]required/,
  /(?<!(task|thinking|token)[_ -])budget(?!_tokens).{0,30}(exceeded|exhausted|reached)/,
  /(exceeded|over|crossed|reached)[_ ]?(\w+ ){0,3}(?<!(task|thinking|token) )budget(?!_tokens)/,
  /(out of|no|not enough|more|insufficient)[_ ](\w+[_ ])?(credits?|funds|balance|quota)\b|out of (\w+ )?usage/,
  /\btop[ -]up\b|\brecharge\b|(add|buy|purchase) (credits?|funds)|(key|cost) limit .{0,12}(exceeded|reached)/,
  /(credits?|balance|funds|wallet) .{0,20}(exhausted|depleted|too low|insufficient|used up|run out|is empty)/,
  /exceeded your (current |monthly )?quota|(monthly|daily) (\w+ )?(quota|limit) .{0,12}(exceeded|reached|exhausted)/,
  /billing[_ ](hard[_ ])?limit|余额不足|额度不足|额度已用尽/,
);

export const TOO_MANY_TOKENS = anyOf(
  /(prompt|input|conversation) (is |was )?too long|too many total text bytes|context_length_exceeded/,
  /exceed(s|ed)? .{0,30}context (limit|window|length|size)|context ?(limit|window|length) ?.{0,12}exceeded/,
  /maximum (context|prompt) length|input tokens?.{0,30}exceeds? the (maximum|limit)/,
);

/** Parts of the request that the loop can do without. The first match wins. */
const OPTIONAL_PARTS: [RegExp, Cure][] = [
  [/max_tokens: \d+ > \d+/, 'max_tokens'],
  [/task[_ -]budget/i, 'task_budget'],
  [/output_config\.format|output[_ ]format|structured output|too complex for compil|\bgrammar\b/i, 'format'],
  [/\bstrict\W{1,2}(tools?|mode)\b|\.strict\b/i, 'strict'],
  [/cache_control|prompt caching|\bttl\b/i, 'cache'],
  [/defer_loading/, 'tool_search'],
  [/tool_definition|inline-tools/i, 'inline_tools'],
  [/tool_(addition|removal)|mid-conversation-tool-changes/i, 'tool_changes'],
  [/clear[_-]at/i, 'clear_at'],
  [/role\W{1,4}system|\bsystem\W{1,3}(role|messages?)\b|messages\W\d+\W+role/i, 'system_message'],
  // Of all that the loop adds unasked, only diagnostics are closed to an organisation under HIPAA.
  [/diagnos(tics|is)|\bHIPAA\b/i, 'diagnostics'],
];

/** A word on its own, so that a tool named `read-pdf` or `get_image` is not taken for one. */
const word = (words: string): RegExp => new RegExp(`(?<![\\w-])(${words})(?![\\w-])`);

export const MISSING_FILE = anyOf(
  /\bfile_[a-z]*\d\w+/,
  /\bfiles?\b.{0,60}(not found|expired|deleted|no longer|not exist)|(no such|expired|unknown) file\b/,
);
export const BAD_URL = anyOf(word('urls?|https|download(ed|ing)?'), /robots\.txt/);

const CONTENT: [RegExp, Cure][] = [
  [/invalid `?(signature|data)|cannot be modified|must contain thinking|cannot be `thinking`|\.signature/i, 'thinking'],
  [/container(?!_upload).{0,80}(expired|not found|no longer)/i, 'container'],
  [/citation|encrypted_/i, 'history'],
  [anyOf(word('images?|pdfs?'), /media[_ ]type|\.document\./, MISSING_FILE, BAD_URL), 'media'],
  // These may speak of an organisation or a parameter too, and still be about the messages.
  [/content[ _](policy|filter)|moderation|guardrail|param(eter)?\W{1,3}(messages|content|source)\b/i, 'history'],
];

/** How `mockClaude` reports a mistake in a test's script. Its message can quote anything, and no repair may hide it. */
const SCRIPT_ERROR = 'mock_script_error';

const PARAMETERS =
  'tools|system|model|metadata|thinking|tool_choice|max_tokens|temperature|top_[pk]|stop_sequences|output_config|' +
  'service_tier|inference_geo|speed|mcp_servers|context_management|fallbacks|diagnostics|betas|anthropic.(beta|version)';

/** The API starts a message with the field at fault. A gateway may put its own words before that. */
const pathIn = (fields: string): RegExp => new RegExp(`(^|[:-] |')(${fields})(\\.\\w|\\[\\d|: )`);
const TOOLS_PATH = pathIn('tools');
const OTHER_PATH = anyOf(pathIn(PARAMETERS), /^(?!messages)[\w.]+: Extra inputs/);

/** The API's own sentences about parameters, tools and accounts, which come with neither a code nor a path. */
const NOT_THE_MESSAGES = anyOf(
  /"thinking\.type\.\w+" is not supported|adaptive thinking is not supported|to turn thinking off on this model/,
  /thinking may not be enabled when|must be greater than `thinking\.budget_tokens`|when thinking is disabled/,
  /does not support (effort level|the effort parameter|tool types)|`(temperature|top_[pk])` (is deprecated|and `top_p`)/,
  /for the `anthropic-beta` header|invalid beta flag|provided model identifier is invalid|tool names must be unique/,
  /not found in provided tools|input_schema does not support|type "tool" and "any" are not supported/,
  /organization has been disabled|must have data retention enabled|not available for HIPAA-regulated/,
);

/** Its own sentences about a part that can be removed. They leave no doubt of the cause. */
const KNOWN_CAUSES = anyOf(
  /role 'system' is not supported|too many strict tools|too complex for compilation|compiled grammar is too large/,
  /unable to download the file|invalid `signature` in `thinking` block|latest assistant message cannot be modified/,
);

export interface Diagnosis {
  /** Absent if the fault is in the parameters, the tools or the account, and the loop can change nothing there. */
  cure?: Cure | undefined;
  /** Only loose words point to the cure. If it fails, the fault may be anywhere in the messages. */
  guessed?: true;
}

/**
 * For a rejection with no known code. Only a code, a path outside the messages or one of the API's own sentences
 * clears the history of blame. Any other words merely say what to try first.
 */
export function diagnose(words: string, code: string | undefined, namesAPlace: boolean): Diagnosis {
  if (code === SCRIPT_ERROR) return {};
  const match = (table: [RegExp, Cure][]): Cure | undefined => table.find(([pattern]) => pattern.test(words))?.[1];
  const [part, content] = [match(OPTIONAL_PARTS), match(CONTENT)];
  // The complaint may quote a tool's name or schema, which can hold any word. Most rules for schemas bind only strict ones.
  if (!namesAPlace && TOOLS_PATH.test(words))
    return { cure: part === 'cache' || part === 'tool_search' ? part : 'strict' };
  if (namesAPlace || /tool_(use|result)|tool reference/i.test(words)) return { cure: part ?? content ?? 'history' };
  if (OTHER_PATH.test(words) || NOT_THE_MESSAGES.test(words)) return { cure: part };
  if (KNOWN_CAUSES.test(words)) return { cure: part ?? content };
  // Nearly all of the API's codes are about accounts, so an unknown one needs some word that points to the messages.
  if (code && !content && !/\b(content|media)\b/i.test(words)) return { cure: part };
  return { cure: part ?? content ?? 'history', guessed: true };
}

/** The number in the pattern's first group. It is `NaN` if there is none, so that every comparison with it is false. */
export const figureIn = (text: string, pattern: RegExp): number => Number(pattern.exec(text)?.[1]?.replaceAll(',', ''));

/** `messages.2.content.0.tool_result.content.1`, with dots or as gateways rewrite it: `messages[2].content[0]`. */
const PATH = /messages\W{1,4}(\d+)\W{1,4}content\W{1,4}(\d+)(?:(?:\W{1,4}tool_?result)?\W{1,4}content\W{1,4}(\d+))?/gi;

export function pathsIn(text: string): BlockPath[] {
  return [...text.matchAll(PATH)].map(([, ...steps]) => steps.filter(Boolean).map(Number) as BlockPath);
}
