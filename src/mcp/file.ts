// An MCP file as an editor saves it: JSON that may have comments and trailing commas.
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type ParseError, parse, printParseErrorCode } from 'jsonc-parser';
import { invalidOption } from '../errors.js';
import { describe, isBlank } from '../util/text.js';
import { EXPECTED_SHAPE, type ServerList, serverListOf } from './config.js';

export async function readMcpConfig(path: string): Promise<ServerList> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw invalidOption(`The MCP file ${path} cannot be read: ${describe(error)}`);
  });
  return parseMcpConfig(legacyHookDecode(bytes), path);
}

/** An error gives the place of a fault and never the text there, which may be a secret. */
export function parseMcpConfig(text: string, path: string): ServerList {
  if (isBlank(text)) throw invalidOption(`${path} is empty. ${EXPECTED_SHAPE}`);
  const faults: ParseError[] = [];
  const config: unknown = parse(text, faults, { allowTrailingComma: true });
  if (faults[0]) {
    const lines = text.slice(0, faults[0].offset).split(/\r\n|\r|\n/);
    const place = `${path}:${lines.length}:${(lines.at(-1) ?? '').length + 1}`;
    const cause = printParseErrorCode(faults[0].error)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    throw invalidOption(`${place}: This is not valid JSON (${cause}). It may have comments.`);
  }
  const list = serverListOf(config);
  if (!list) throw invalidOption(`${path} has no "mcpServers" or "servers". ${EXPECTED_SHAPE}`);
  return { ...list, workspaceFolder: projectOf(resolve(path)) };
}

/** A project keeps the file as `.mcp.json`, or in a folder such as `.vscode`. One under the home folder is the user's. */
function projectOf(file: string): string | undefined {
  const folder = dirname(file);
  if (/^(\.mcp\.json|opencode\.jsonc?)$/.test(basename(file))) return folder;
  return basename(folder).startsWith('.') && dirname(folder) !== homedir() ? dirname(folder) : undefined;
}
