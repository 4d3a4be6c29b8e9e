// Starts the mock's process, and a fresh process for each measurement.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

// Nothing is inherited, so no client finds a credential, a proxy or a tracing service.
const env = { ANTHROPIC_CONFIG_DIR: fileURLToPath(new URL('no-profiles', import.meta.url)) };

export class TimedOut extends Error {}

/** Calls an export of a module in bench/ in a new process, and resolves to what it returns. */
export async function inFreshProcess(module, name, input, timeoutMs) {
  const child = fork(new URL('worker.js', import.meta.url), [module, name, JSON.stringify(input)], {
    env,
    execArgv: ['--expose-gc'],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    timeout: timeoutMs,
    killSignal: 'SIGKILL',
  });
  let answer;
  let stderr = '';
  child.on('message', (message) => {
    answer = message;
  });
  child.stderr.setEncoding('utf8').on('data', (text) => {
    stderr = (stderr + text).slice(-2000);
  });
  await once(child, 'close');
  if (answer) return answer.value;
  throw child.killed ? new TimedOut(`timed out at ${timeoutMs / 1000} s`) : new Error(stderr.trim());
}

export function startMock() {
  const child = fork(new URL('server.js', import.meta.url), { env, execArgv: [] });
  const exited = once(child, 'exit');
  async function ask(message) {
    child.send(message);
    const died = exited.then(() => Promise.reject(new Error("The mock's process has ended.")));
    const [answer] = await Promise.race([once(child, 'message'), died]);
    return answer;
  }
  return {
    /** Serves `job` while `use(url)` runs, and adds the mock's bill to its result. */
    async serve(job, use) {
      const [result] = await Promise.allSettled([use(await ask({ job }))]);
      const { bill, rejections } = await ask({});
      if (rejections.length) throw new Error(`The mock rejected a request: ${rejections[0]}`);
      if (result.status === 'rejected') throw result.reason;
      return { ...result.value, bill };
    },
    stop: () => child.kill(),
  };
}
