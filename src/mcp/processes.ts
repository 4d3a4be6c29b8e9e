// Most servers start through a launcher such as npx, uvx or sh, and the MCP client signals the launcher alone.
import { execFile } from 'node:child_process';
import { readdir, readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

/** How long a server has to exit after its input closes, and again after SIGTERM. */
const GRACE_MS = 2000;

type Row = [pid: number, parent: number];

/** Closes a server, then ends whatever is left of its process and those under it. */
export async function endProcessTree(pid: number, close: () => Promise<void>): Promise<void> {
  // Once the launcher has exited its children get another parent, so they are listed before it is closed.
  const table = await processTable().catch((): Row[] => []);
  const under = (parent: number): number[] => [
    parent,
    ...table.flatMap(([child, of]) => (of === parent ? under(child) : [])),
  ];
  let alive = under(pid);
  const closed = close();
  for (const signal of [0, 'SIGTERM', 'SIGKILL'] as const) {
    alive = alive.filter((each) => send(each, signal));
    const deadline = Date.now() + (signal === 'SIGKILL' ? GRACE_MS / 4 : GRACE_MS);
    while (alive.length > 0 && Date.now() < deadline) {
      await sleep(10);
      alive = alive.filter((each) => send(each, 0));
    }
  }
  await closed;
}

/** False once the process is gone. */
function send(pid: number, signal: 0 | NodeJS.Signals): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Slim Linux images have no `ps`. Windows has neither, so there only the launcher is ended. */
async function processTable(): Promise<Row[]> {
  if (process.platform === 'win32') return [];
  if (process.platform !== 'linux') {
    const { stdout } = await promisify(execFile)('ps', ['-A', '-o', 'pid=', '-o', 'ppid=']);
    return Array.from(stdout.matchAll(/(\d+) +(\d+)/g), ([, pid, parent]) => [Number(pid), Number(parent)]);
  }
  const rows: Row[] = [];
  for (const pid of (await readdir('/proc')).filter((name) => /^\d+$/.test(name))) {
    const stat = await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => '');
    rows.push([Number(pid), Number(/.*\) \S (\d+)/s.exec(stat)?.[1])]);
  }
  return rows;
}
