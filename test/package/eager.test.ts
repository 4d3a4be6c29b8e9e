import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { withEagerFunctions } from '../../scripts/eager.js';
import { ROOT } from '../support/programs.js';

test('the build compiles at import what every run calls, and leaves the rest until it is needed', () => {
  const files = readdirSync(`${ROOT}dist/lib`).filter((name) => name.endsWith('.js'));
  const code = files.map((name) => readFileSync(`${ROOT}dist/lib/${name}`, 'utf8')).join('');
  const has = (pattern) => (name) => new RegExp(pattern(name)).test(code);
  const eager = has((name) => `var\\s+${name}\\s*=\\s*\\(\\s*(async\\s+)?function\\s*\\(`);
  const lazy = has((name) => `function\\s+${name}\\s*\\(`);
  const names = ['decide', 'exchange', 'afterFailure', 'mockClaude'];
  expect([names.filter(eager), names.filter(lazy)]).toEqual([names.slice(0, 2), names.slice(2)]);
});

test('a function that is made eager does what it did', async () => {
  const source = `
    function first() { return "first"; }
    const early = hoisted();
    function hoisted() { return [first(), ...counted()]; function* counted() { yield 1; } }
    const curried = (a, b = () => 2) => async (c) => ({ sum: a + b() + c });
    const commented = () => // a comment
      "kept";
    class Base { name() { return "base"; } }
    class Box extends Base {
      value = 7;
      read() { return [() => this.value, () => super.name(), () => arguments[0]].map((each) => { return each(); }); }
    }
    export default [early, await curried(1)(3), commented(), curried.name, hoisted.name, new Box().read("given")];`;
  const eager = withEagerFunctions(source, { has: () => true });
  expect(eager.match(/\((async )?function/g)).toHaveLength(8);
  const { default: values } = await import(`data:text/javascript,${encodeURIComponent(eager)}`);
  expect(values).toEqual([['first', 1], { sum: 6 }, 'kept', 'curried', 'hoisted', [7, 'base', 'given']]);
});
