import { appendFileSync, cpSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { fileStore } from 'stopwise/node';
import { afterEach, describe, expect, test, vi } from 'vitest';
import {
  ELSEWHERE,
  edit,
  expireOwners,
  files,
  listed,
  paths,
  reassign,
  silence,
  snapshot,
  tempDir,
  withCode,
  write,
} from './support.js';

afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

/** A store whose run has been written by one owner for each batch. */
async function stored(...batches: string[][]) {
  const dir = tempDir();
  const store = fileStore(dir);
  for (const batch of batches) await write(store, 'run', batch);
  return { dir, store, segments: files(dir) };
}

async function fileHandles(): Promise<FileHandle> {
  const file = await open(new URL(import.meta.url));
  await file.close();
  return Object.getPrototypeOf(file);
}

describe('on disk', () => {
  test('opens a folder written in file format 1', async () => {
    const dir = tempDir();
    cpSync(new URL('../fixtures/stores/format-1', import.meta.url), dir, { recursive: true });
    for (const path of files(dir)) silence(path);
    const store = fileStore(dir);
    const entries = ['{"n":1}', 'two\nlines\0\ud800', '日本語 🙂', '{"n":4}', '{"n":5}'];
    expect(await listed(store)).toEqual(['../Ticket 881']);
    await write(store, '../Ticket 881', ['more']);
    expect(await store.read('../Ticket 881')).toEqual({ entries: [...entries, 'more'], held: false });
  });

  test('returns arbitrary strings exactly', async () => {
    const { store } = await stored();
    const unit = fc.oneof(fc.constantFrom(...'"\\\n\r\0'), fc.nat(0xffff).map(String.fromCharCode));
    const text = fc.string({ unit, minLength: 1 });
    const roundTrip = fc.asyncProperty(text, fc.array(text, { minLength: 1 }), async (id, entries) => {
      await write(store, id, entries);
      expect([await listed(store), (await store.read(id))?.entries]).toEqual([[id], entries]);
      await store.delete(id);
    });
    await fc.assert(roundTrip, { numRuns: 40 });
  });

  test('adds ten bytes to a JSON entry, however much it escapes', async () => {
    const entry = JSON.stringify({ text: '"\\\n\0'.repeat(100) });
    const [one, two] = [await stored([entry]), await stored([entry, entry])];
    const size = ({ segments }: typeof one) => readFileSync(segments[0], 'utf8').split('\n').slice(3).join('\n').length;
    expect(size(two) - size(one)).toBe(entry.length + 10);
  });

  test('keeps files and folders private', async () => {
    const dir = tempDir();
    await write(fileStore(join(dir, 'a', 'b')), 'run', ['secret']);
    expect(paths(dir).map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o700, 0o700, 0o600]);
  });

  test('leaves nothing after a look, an open with no append, or a delete', async () => {
    const { dir, store, segments } = await stored(['a']);
    await write(store, 'run');
    await write(store, 'other');
    await store.read('third');
    expect(paths(dir)).toEqual([dirname(segments[0]), ...segments]);
    await store.delete('run');
    expect(paths(dir)).toEqual([]);
  });

  test('clears up after a crash during an open or a delete', async () => {
    const { dir, store, segments } = await stored(['a']);
    const folder = dirname(segments[0]);
    cpSync(folder, `${folder}.deleted`, { recursive: true });
    writeFileSync(join(folder, 'draft.tmp'), 'stopw');
    await write(store, 'run');
    expect([files(folder), await listed(store)]).toEqual([segments, ['run']]);
    await store.delete('run');
    expect(paths(dir)).toEqual([]);
  });

  test('lets deletes and opens race, with no false report of damage or failure', async () => {
    const { dir, store } = await stored();
    const unexpected = new Set<string>();
    async function after(steps: number, work: () => Promise<void>): Promise<void> {
      for (let step = 0; step < steps; step++) await stat(dir);
      await work().catch((error) => error.code === 'run_busy' || unexpected.add(error.code));
    }
    for (let lag = 0; lag < 40; lag += 3) {
      for (const rival of [() => store.delete('run'), () => write(store, 'run', ['c'])]) {
        await store.delete('run');
        for (const entry of 'ab') await write(store, 'run', [entry]);
        await Promise.all([after(0, () => store.delete('run')), after(lag, rival)]);
      }
    }
    expect([...unexpected]).toEqual([]);
  });

  test('appends a batch with one write and one flush, and flushes folders when it opens', async () => {
    const { store } = await stored();
    const handles = await fileHandles();
    const [writes, flushes, folders] = (['write', 'datasync', 'sync'] as const).map((name) => vi.spyOn(handles, name));
    const writer = await store.open('run');
    expect(folders).toHaveBeenCalledTimes(2);
    vi.clearAllMocks();
    await writer.append(['a', 'b', 'c']);
    expect([writes, flushes, folders].map((spy) => spy.mock.calls.length)).toEqual([1, 1, 0]);
    expect(flushes).toHaveBeenCalledAfter(writes);
    await writer.close();
  });

  test('rejects an empty path', () => {
    expect(() => fileStore('')).toThrow(expect.objectContaining(withCode('invalid_option')));
  });
});

describe('damage', () => {
  test('drops a last record torn at any byte, and joins nothing to it', async () => {
    for (let lost = 1; lost <= '12345678 torn\n'.length; lost++) {
      const { store, segments } = await stored(['kept', 'torn']);
      edit(segments[0], (text) => text.slice(0, -lost));
      await write(store, 'run', ['next']);
      expect((await store.read('run'))?.entries).toEqual(['kept', 'next']);
    }
  });

  test('drops the zeros that a power cut can leave at the end', async () => {
    const { store, segments } = await stored(['kept']);
    appendFileSync(segments[0], Buffer.alloc(4096));
    expect((await store.read('run'))?.entries).toEqual(['kept']);
  });

  const change = (from: string | RegExp, to: string) => (path: string) => edit(path, (text) => text.replace(from, to));
  test.each([
    ['a changed entry', 1, change('three', 'thrfe')],
    ['a changed last entry', 1, change('four', 'foul')],
    ['a removed line', 1, change(/.*three\n/, '')],
    ['a lost newline', 1, change('three\n', 'three ')],
    ['a changed header', 1, change('"run"', '"ran"')],
    ['an emptied segment', 1, change(/.*/s, '')],
    ['a sealed segment that was cut short', 0, change(/.*two\n/, '')],
    ['a missing segment', 0, rmSync],
  ])('reports %s, changes nothing, and can still list and delete the run', async (_, index, harm) => {
    const { dir, store, segments } = await stored(['one', 'two'], ['three', 'four']);
    harm(segments[index]);
    const before = snapshot(dir);
    await expect(store.read('run')).rejects.toMatchObject(withCode('journal_damaged'));
    await expect(store.open('run')).rejects.toThrow(`${segments[index]} is damaged`);
    expect([snapshot(dir), await listed(store)]).toEqual([before, ['run']]);
    await store.delete('run');
    expect(paths(dir)).toEqual([]);
  });

  test('refuses a newer file format, and changes nothing', async () => {
    const { dir, store, segments } = await stored(['a']);
    writeFileSync(segments[0], 'stopwise 2\nwho knows\n');
    const before = snapshot(dir);
    for (const call of [store.read, store.open, store.delete]) {
      await expect(call('run')).rejects.toMatchObject(withCode('journal_too_new'));
    }
    expect(snapshot(dir)).toEqual(before);
  });
});

describe('a failing disk', () => {
  const fault = (code: string) => Object.assign(new Error(code), { code });

  test('stops a writer for good once a flush has failed', async () => {
    const { store } = await stored(['a']);
    const writer = await store.open('run');
    vi.spyOn(await fileHandles(), 'datasync').mockRejectedValueOnce(fault('EIO'));
    await expect(writer.append(['b'])).rejects.toMatchObject({ code: 'store_failed', cause: { code: 'EIO' } });
    await expect(writer.append(['c'])).rejects.toMatchObject(withCode('store_failed'));
    await writer.close();
    expect(await store.read('run')).toEqual({ entries: ['a', 'b'], held: false });
  });

  test('cannot open a run when full, but can delete one', async () => {
    const { dir, store, segments } = await stored(['a']);
    vi.spyOn(await fileHandles(), 'write').mockRejectedValue(fault('ENOSPC'));
    await expect(store.open('run')).rejects.toMatchObject(withCode('store_failed'));
    expect(files(dir)).toEqual(segments);
    await store.delete('run');
    expect(paths(dir)).toEqual([]);
  });

  test('reports a path that is not a folder', async () => {
    const path = join(tempDir(), 'file');
    writeFileSync(path, '');
    const store = fileStore(path);
    for (const call of [store.open, store.read, store.delete, () => listed(store)]) {
      await expect(call('run')).rejects.toMatchObject(withCode('store_failed'));
    }
  });

  test('reports a segment that cannot be read', async () => {
    const { store, segments } = await stored(['a']);
    mkdirSync(join(dirname(segments[0]), '2.log'));
    await expect(store.open('run')).rejects.toMatchObject(withCode('store_failed'));
  });
});

describe('an owner on another host', () => {
  test('holds its run for as long as its heart beats', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    const { dir, store } = await stored();
    const writer = await store.open('run');
    await writer.append(['a']);
    reassign(files(dir)[0], ELSEWHERE);
    await expect(store.open('run')).rejects.toMatchObject(withCode('run_busy'));

    silence(files(dir)[0]);
    expect((await store.read('run'))?.held).toBe(false);
    vi.advanceTimersToNextTimer();
    await expect.poll(async () => (await store.read('run'))?.held, { timeout: 30_000 }).toBe(true);
    await writer.close();
    expect(vi.getTimerCount()).toBe(0);
  });

  test('loses no append that was acknowledged while its successor was opening', async () => {
    const { dir, store } = await stored();
    const old = await store.open('run');
    expireOwners(dir);
    // The successor's first flush comes after it has read the run, and before it has claimed it.
    vi.spyOn(await fileHandles(), 'datasync').mockImplementationOnce(() => old.append(['just in time']));
    const next = await store.open('run');
    expect(next.entries).toEqual(['just in time']);
    await Promise.all([old.close(), next.close()]);
  });

  test('stays shut out when its successor died before sealing', async () => {
    const { dir, store } = await stored();
    const old = await store.open('run');
    await old.append(['a']);
    expireOwners(dir);
    await write(store, 'run');
    edit(files(dir)[1], (text) => text.replace(/.*\n$/, ''));
    await write(store, 'run', ['b']);
    await expect(old.append(['late'])).rejects.toMatchObject(withCode('run_lost'));
    await old.close();
    expect((await store.read('run'))?.entries).toEqual(['a', 'b']);
  });
});
