// The real client of each platform, with dummy credentials and nowhere to go but a mock.
import { AnthropicAws } from '@anthropic-ai/aws-sdk';
import { AnthropicBedrock, AnthropicBedrockMantle } from '@anthropic-ai/bedrock-sdk';
import { AnthropicFoundry } from '@anthropic-ai/foundry-sdk';
import { Anthropic } from '@anthropic-ai/sdk';
import { AnthropicVertex } from '@anthropic-ai/vertex-sdk';

/** Opus 5.6, as each platform names it. A Foundry deployment has its model's name by default. */
export const models = {
  anthropic: 'claude-opus-5-6',
  aws: 'claude-opus-5-6',
  bedrock: 'global.anthropic.claude-opus-5-6',
  mantle: 'anthropic.claude-opus-5-6',
  vertex: 'claude-opus-5-6',
  foundry: 'claude-opus-5-6',
};

export const platforms = Object.keys(models);

const apiKey = 'dummy-key';
const awsRegion = 'us-east-1';
// Without an authClient, Vertex's constructor starts looking for Google credentials.
const authClient = { getRequestHeaders: async () => new Headers({ authorization: 'Bearer dummy-token' }) };

const clients = {
  anthropic: (options) => new Anthropic({ apiKey, ...options }),
  aws: (options) => new AnthropicAws({ apiKey, awsRegion, workspaceId: 'wrkspc_dummy', ...options }),
  bedrock: (options) => new AnthropicBedrock({ apiKey, awsRegion, ...options }),
  mantle: (options) => new AnthropicBedrockMantle({ apiKey, awsRegion, ...options }),
  vertex: (options) => new AnthropicVertex({ region: 'global', projectId: 'dummy-project', authClient, ...options }),
  foundry: (options) => new AnthropicFoundry({ apiKey, resource: null, ...options }),
};

/** Takes a mock's `fetch`, or the `url` that it listens on. Other options go to the client. */
export function platformClient(platform, { fetch, url, ...options }) {
  if (!fetch && !url) throw new TypeError('platformClient needs the fetch or the url of a mock.');
  return clients[platform]({ baseURL: url ?? 'https://mock-claude.invalid', fetch, ...options });
}
