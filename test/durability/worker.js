// A process that works on a file store when its parent says so, and reports how that ended.
import { appendFileSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Anthropic } from '@anthropic-ai/sdk';
import { fileStore } from 'stopwise/node';
import { finishRichRun, richAgent } from '../support/rich-run.js';

process.once('message', async ({ url, dir, id, decisions, pauseMs = 2 }) => {
  const file = `${dir}/${id}.ledger`;
  const ledger = () => readFileSync(file, { encoding: 'utf8', flag: 'a+' }).split('\n');
  async function effect(name) {
    process.send({ writing: name });
    await sleep(pauseMs);
    appendFileSync(file, `${name}\n`);
    await sleep(pauseMs);
  }
  const agent = richAgent({
    client: new Anthropic({ baseURL: url, apiKey: 'dummy' }),
    store: fileStore(`${dir}/runs`),
    effect,
  });
  const ending = decisions ? agent.resume(id, { decisions }) : finishRichRun(agent, id, ledger);
  process.send(
    {
      ended: await ending.then(
        ({ status }) => status,
        (error) => error.code ?? String(error),
      ),
    },
    () => process.exit(),
  );
});
process.send({ ready: true });
