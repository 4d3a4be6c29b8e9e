import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { call } from 'stopwise/testing';

export const SCRIPT = [call('add', { a: 2, b: 3 }), ({ body }) => `The sum is ${body.messages[2].content[0].content}.`];

const contents = `
  import Anthropic from '@anthropic-ai/sdk';
  import { createAgent, memoryStore, tool } from 'stopwise';
  const add = tool({ name: 'add', description: 'Adds.', input: { type: 'object' }, run: ({ a, b }) => a + b });
  globalThis.runTask = async (baseURL) => {
    const client = new Anthropic({ apiKey: 'dummy', baseURL, dangerouslyAllowBrowser: true });
    const { status, text, error } = await createAgent({ client, model: 'claude-sonnet-5-6', tools: [add], store: memoryStore() }).run('2 + 3');
    return status + ': ' + (error?.message ?? text);
  };`;

/** A minified page script, from the built package, that defines `runTask(baseURL)`. */
export async function bundleForBrowser() {
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const options = {
    bundle: true,
    platform: 'browser',
    minify: true,
    write: false,
    metafile: true,
    absWorkingDir: root,
  };
  const { outputFiles, metafile } = await build({ stdin: { contents, resolveDir: root }, ...options });
  const externals = Object.values(metafile.outputs).flatMap(({ imports }) => imports);
  return { code: outputFiles[0].text, inputs: Object.keys(metafile.inputs), externals };
}
