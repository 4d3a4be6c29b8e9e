// The code on the manual's pages. A listing whose first line is `// name.ts` or `// name.js` is a whole file.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { transformSync } from 'esbuild';
import { onTestFinished } from 'vitest';
import { ROOT } from './programs.js';

export const fileNameOf = (code) => /^\/\/ ([\w.-]+\.[jt]s)\n/.exec(code)?.[1];

export function blocksOf(page, language) {
  const fenced = new RegExp(`^\`\`\`${language}\\n([\\s\\S]*?)^\`\`\``, 'gm');
  return [...readFileSync(`${ROOT}${page}`, 'utf8').matchAll(fenced)].map(([, code]) => code);
}

/** Writes a page's TypeScript files, less their types, to a folder where `stopwise` resolves to the built package. */
export function projectOf(page) {
  mkdirSync(`${ROOT}.stopwise`, { recursive: true });
  const dir = mkdtempSync(`${ROOT}.stopwise/page-`);
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const source of blocksOf(page, 'ts').filter(fileNameOf)) {
    writeFileSync(`${dir}/${fileNameOf(source).replace(/ts$/, 'js')}`, transformSync(source, { loader: 'ts' }).code);
  }
  return dir;
}
