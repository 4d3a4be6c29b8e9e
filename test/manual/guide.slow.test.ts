import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { blocksOf, projectOf } from '../support/listings.js';
import { exec, sandbox } from '../support/programs.js';

test("the guide's commands need no key, and print what it shows", async () => {
  const cwd = projectOf('docs/guide.md');
  const commands = blocksOf('docs/guide.md', 'console').flatMap((block) => block.split(/^\$ npx tsx /m).slice(1));
  expect(commands).toHaveLength(6);
  for (const command of commands) {
    const [, line, shown] = /^(.*)\n([\s\S]*)/.exec(command);
    const args = line.replace(/ts$/, 'js').split(' ');
    const stdout = args[0] === '--test' ? expect.stringMatching(/pass 1\b/) : shown;
    expect(await exec(process.execPath, args, { cwd }), line).toEqual({ code: 0, stdout, stderr: '' });
  }

  const { node } = await sandbox([call('find_order', { orderId: '881' }), 'A kettle.']);
  expect((await node(['live.js'], { cwd })).stdout).toBe('completed: A kettle.\n');
}, 180_000);
