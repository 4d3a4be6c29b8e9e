// The client of each platform. Each reads its credentials and address from the environment, in its SDK's own way.
import { Console } from 'node:console';
import { Anthropic } from '@anthropic-ai/sdk';
import type { Client, Platform } from '../claude/client.js';
import { loadPeer } from '../util/peer.js';
import { describe } from '../util/text.js';
import { UsageError } from './exit.js';
import { PROGRAM } from './terminal.js';

const MODEL = 'claude-sonnet-5-6';
const PREFIXES: Partial<Record<Platform, string>> = { bedrock: 'global.anthropic.', mantle: 'anthropic.' };

export const defaultModel = (platform: Platform): string => `${PREFIXES[platform] ?? ''}${MODEL}`;

export async function clientFor(platform: Platform): Promise<Client> {
  if (platform === 'anthropic') return firstParty();
  const Cloud = await cloudClass(platform);
  try {
    return new Cloud();
  } catch (error) {
    throw new UsageError(`--platform ${platform} is not set up. ${describe(error)}`);
  }
}

async function cloudClass(platform: Exclude<Platform, 'anthropic'>): Promise<new () => Client> {
  const peer = <Module>(name: string, load: () => Promise<Module>): Promise<Module> =>
    loadPeer(load, `@anthropic-ai/${name}`, `--platform ${platform}`);
  switch (platform) {
    case 'aws':
      return (await peer('aws-sdk', () => import('@anthropic-ai/aws-sdk'))).AnthropicAws;
    case 'bedrock':
      return (await peer('bedrock-sdk', () => import('@anthropic-ai/bedrock-sdk'))).AnthropicBedrock;
    case 'mantle':
      return (await peer('bedrock-sdk', () => import('@anthropic-ai/bedrock-sdk'))).AnthropicBedrockMantle;
    case 'vertex':
      return (await peer('vertex-sdk', () => import('@anthropic-ai/vertex-sdk'))).AnthropicVertex;
    case 'foundry':
      return (await peer('foundry-sdk', () => import('@anthropic-ai/foundry-sdk'))).AnthropicFoundry;
    default:
      throw new UsageError(
        `--platform ${platform} has no client here. Give yours to an agent, and name it with --agent.`,
      );
  }
}

async function firstParty(): Promise<Client> {
  // The SDK's log would otherwise go to standard output, among the results.
  const client = new Anthropic({ logger: new Console(process.stderr) });
  if (!URL.canParse(client.baseURL) || !/^https?:/i.test(client.baseURL)) {
    throw new UsageError('ANTHROPIC_BASE_URL must be a URL that starts with https:// or http://.');
  }
  // Building a request looks for credentials in every place that the SDK knows, and sends no message.
  await client.buildRequest({ method: 'post', path: '/v1/messages' }).catch((error) => {
    const reason = describe(error);
    // A complaint about a header quotes its value, which is the key.
    const cause = /header/i.test(reason) ? 'Check ANTHROPIC_API_KEY for stray characters.' : reason;
    if (!/resolve authentication/.test(reason)) throw new UsageError(`The credentials cannot be used. ${cause}`);
    throw new UsageError('No credentials were found: ANTHROPIC_API_KEY is not set.', [
      `Set ANTHROPIC_API_KEY to your Claude API key, or try the demo, which needs none: ${PROGRAM} demo`,
    ]);
  });
  return client;
}
