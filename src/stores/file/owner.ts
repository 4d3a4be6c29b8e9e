/**
 * Whether a segment's owner is alive. A wrong answer costs time or a `run_lost`. It never loses an entry, because the
 * next owner's seal records exactly which entries count.
 */
import { createHash } from 'node:crypto';
import { type FileHandle, readFile, readlink, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { codeOf } from '../failures.js';

export interface Owner {
  /** Equal for processes that see the same pids: a digest of the host, its boot and the pid namespace. */
  readonly place: string;
  readonly pid: number;
  /** The descriptor with which the owner holds its segment open. */
  readonly fd: number;
}

const HEARTBEAT_MS = 2_000;
const LAPSE_MS = 10_000;

let place: Promise<string> | undefined;

export async function describeOwner(file: FileHandle): Promise<Owner> {
  return { place: await here(), pid: process.pid, fd: file.fd };
}

/** Touches the segment until the returned function is called, so that processes in other containers see it is alive. */
export function startHeartbeat(file: FileHandle): () => void {
  // If the disk fails here, the next append fails too, and reports it.
  const timer = setInterval(() => file.utimes(new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  timer.unref();
  return () => clearInterval(timer);
}

export async function isAlive(owner: Owner, path: string): Promise<boolean> {
  const segment = await stat(path, { bigint: true });
  const seen = owner.place === (await here()) ? await observe(owner, segment) : undefined;
  return seen ?? Date.now() - Number(segment.mtimeMs) < LAPSE_MS;
}

/**
 * Asks the kernel whether the owner still has its segment open; undefined when it will not say. A frozen process
 * still has it open. A zombie, an ended worker thread and an unrelated process that was given the same pid do not.
 */
async function observe({ pid, fd }: Owner, segment: { dev: bigint; ino: bigint }): Promise<boolean | undefined> {
  if (!exists(pid)) return false;
  const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => undefined);
  if (status === undefined) return undefined;
  // Only root may look at a zombie's descriptors.
  if (/^State:\s+[ZX]/m.test(status)) return false;
  return stat(`/proc/${pid}/fd/${fd}`, { bigint: true }).then(
    (open) => open.dev === segment.dev && open.ino === segment.ino,
    (error) => (codeOf(error) === 'ENOENT' ? false : undefined),
  );
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) !== 'ESRCH';
  }
}

function here(): Promise<string> {
  place ??= locate().then((facts) => createHash('sha256').update(facts).digest('hex').slice(0, 12));
  return place;
}

async function locate(): Promise<string> {
  if (process.platform !== 'linux') return hostname();
  const [self, namespace, boot] = await Promise.all([
    readlink('/proc/self'),
    readlink('/proc/self/ns/pid'),
    readFile('/proc/sys/kernel/random/boot_id', 'utf8'),
  ]).catch(() => []);
  // Without a /proc of its own pid namespace, this process cannot compare pids with anyone.
  return self === String(process.pid) ? `${hostname()} ${boot} ${namespace}` : crypto.randomUUID();
}
