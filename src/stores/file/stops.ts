/** A request to stop is an empty file, named after the segment of the owner that it is for. */
import { stat, unlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { flushFolder, unlessMissing } from './io.js';

/** A segment's number can be used again once it is withdrawn, so an owner is named by its token as well. */
export interface OwnerName {
  readonly segment: number;
  readonly token: string;
}

const STOP_FILE = /^(\d+)-(\w+)\.stop$/;

const pathOf = (folder: string, { segment, token }: OwnerName): string => join(folder, `${segment}-${token}.stop`);

export async function writeStop(folder: string, owner: OwnerName): Promise<void> {
  await writeFile(pathOf(folder, owner), '', { mode: 0o600 });
  await flushFolder(folder);
}

export async function hasStop(folder: string, owner: OwnerName): Promise<boolean> {
  return (await unlessMissing(stat(pathOf(folder, owner)))) !== undefined;
}

/** The owners that were asked to stop, from the names of a folder's files. */
export function stopsIn(names: readonly string[]): OwnerName[] {
  return names.flatMap((name) => {
    const [, segment, token] = STOP_FILE.exec(name) ?? [];
    return token ? [{ segment: Number(segment), token }] : [];
  });
}

/** A request stands until a later owner adds an entry. `lastWriter` is the owner that added the last one. */
export function isStopRequested(names: readonly string[], lastWriter: OwnerName): boolean {
  return stopsIn(names).some(({ segment, token }) => segment > lastWriter.segment || token === lastWriter.token);
}

/** Only tidies up: a request that no longer stands does no harm. */
export async function removeStops(folder: string, owners: readonly OwnerName[]): Promise<void> {
  await Promise.allSettled(owners.map((owner) => unlink(pathOf(folder, owner))));
}
