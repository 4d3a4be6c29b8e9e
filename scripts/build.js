// Builds dist: the declarations, the ES modules and CommonJS. All entry points share one copy of each module.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { builtinModules } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, transform } from 'esbuild';
import { publicDeclarations } from './declarations.js';
import { functionsOfFirstRun, withEagerFunctions } from './eager.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const read = (path) => readFileSync(join(root, path), 'utf8');
const { exports, dependencies, peerDependencies } = JSON.parse(read('package.json'));

/** The public entry points, as paths below src and dist with no extension. */
const ENTRIES = Object.values(exports).flatMap((entry) => entry.default?.slice('./dist/'.length, -'.js'.length) ?? []);
/** Temporal bundles this one again, for a sandbox of its own, so it shares nothing. */
const WORKFLOW = 'temporal/workflow';
/** Shared code runs from here, so the files that it finds by `import.meta.url` are put here too. */
const SHARED = 'lib';

rmSync(join(root, 'dist'), { recursive: true, force: true });
await Promise.all([buildReportAssets(), buildCode()]);
buildDeclarations();

/** The scripts and styles of the report, which carries them inside itself, and of the studio. */
function buildReportAssets() {
  return build({
    absWorkingDir: root,
    entryPoints: [
      'src/report/browser/page.ts',
      'src/report/styles/page.css',
      'src/studio/browser/studio.ts',
      'src/studio/styles/studio.css',
    ],
    outdir: `dist/${SHARED}/assets`,
    entryNames: '[name]',
    // package.json says that no module has side effects, which is true only of the library.
    ignoreAnnotations: true,
    minify: true,
    bundle: true,
  });
}

async function buildCode() {
  const entry = (name, out = name) => ({ in: `src/${name}.ts`, out });
  const options = {
    absWorkingDir: root,
    outdir: 'dist',
    bundle: true,
    format: 'esm',
    platform: 'neutral',
    mainFields: ['module', 'main'],
    target: 'es2023',
    // A package in devDependencies is carried inside dist. That suits one that has no CommonJS build, that bundlers
    // trip over, or that is much larger than the part that is used.
    external: ['node:*', ...builtinModules, ...Object.keys({ ...dependencies, ...peerDependencies })],
    plugins: [namedBuild(), shortNamesInPackages()],
    metafile: true,
  };
  const { metafile } = await build({
    ...options,
    entryPoints: [
      ...ENTRIES.filter((name) => name !== WORKFLOW).map((name) => entry(name)),
      entry('cli/main'),
      entry('cli/demo/victim', `${SHARED}/victim`),
      // The benchmarks meter other loops with these parts of the mock.
      entry('testing/events'),
      entry('testing/cache'),
      // They also draw thousands of rehearsals, which only the statistics are quick enough for.
      entry('rehearse/agreement'),
    ],
    splitting: true,
    chunkNames: `${SHARED}/[name]-[hash]`,
  });
  makeEager(metafile.outputs);
  await Promise.all(Object.keys(metafile.outputs).map(compact));
  await build({ ...options, entryPoints: [entry(WORKFLOW)] });
  await buildCommonJs(metafile.outputs);
  writeLicences(Object.keys(metafile.inputs));
}

/** Only the files that load with the main entry point are changed. The first run also uses the mock's. */
function makeEager(outputs) {
  const called = functionsOfFirstRun();
  for (const file of filesLoadedBy(['index'], outputs, ({ kind }) => kind === 'import-statement'))
    writeFileSync(join(root, file), withEagerFunctions(read(file), called.get(join(root, file))));
}

/** The package must stay under 4 MB with two copies of its code. Names and short lines keep stack traces useful. */
async function compact(path) {
  // esbuild imports every chunk for its side effects. None has any, and an application's bundler warns of each such line.
  const source = read(path).replace(/^import "\.[^"]*\/chunk-\w+\.js";\n/gm, '');
  const { code } = await transform(source, { minifyWhitespace: true, lineLimit: 120, charset: 'utf8' });
  writeFileSync(join(root, path), code);
}

function shortNamesInPackages() {
  const shortened = async ({ path }) => {
    const { code } = await transform(readFileSync(path, 'utf8'), { minifyIdentifiers: true, minifySyntax: true });
    return { contents: code };
  };
  return { name: 'short-names', setup: ({ onLoad }) => onLoad({ filter: /node_modules.*\.[cm]?js$/ }, shortened) };
}

/** A checkpoint is read only by the code that wrote it, which this plugin names. */
function namedBuild() {
  const sources = readdirSync(join(root, 'src'), { recursive: true }).filter((path) => path.endsWith('.ts'));
  const digest = createHash('sha256');
  for (const path of sources.sort()) digest.update(read(`src/${path}`));
  const contents = `export const BUILD_ID = '${digest.digest('hex').slice(0, 16)}';`;
  return { name: 'named-build', setup: ({ onLoad }) => onLoad({ filter: /build-id\.ts$/ }, () => ({ contents })) };
}

/**
 * Not every Node 20 can require an ES module, and nor can Jest. esbuild splits only ES modules, so dist/cjs is made by
 * converting the library's share of them, file for file.
 */
async function buildCommonJs(outputs) {
  const withOwnUrl = ({ path }) => ({
    contents: readFileSync(path, 'utf8').replaceAll(
      'import.meta.url',
      'require("node:url").pathToFileURL(__filename).href',
    ),
  });
  await build({
    absWorkingDir: root,
    entryPoints: filesLoadedBy(ENTRIES, outputs),
    outbase: 'dist',
    outdir: 'dist/cjs',
    format: 'cjs',
    platform: 'node',
    target: 'es2023',
    // Jest allows `import()` only behind an experimental flag, so each becomes a `require`.
    supported: { 'dynamic-import': false },
    plugins: [{ name: 'own-url', setup: ({ onLoad }) => onLoad({ filter: /\.js$/ }, withOwnUrl) }],
    // There is room for the names in only one copy. Methods keep theirs.
    minify: true,
    lineLimit: 120,
  });
  writeFileSync(join(root, 'dist/cjs/package.json'), '{ "type": "commonjs", "sideEffects": false }\n');
}

function writeLicences(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license, author } = JSON.parse(read(`${folder}/package.json`));
    const file = readdirSync(join(root, folder)).find((path) => /^licen[cs]e/i.test(path));
    return `# ${name} ${version}\n\n${file ? read(`${folder}/${file}`) : `${license}, by ${author?.name ?? author}\n`}`;
  });
  writeFileSync(join(root, 'dist/LICENSES.txt'), notices.join('\n'));
}

function buildDeclarations() {
  const all = 'dist/declarations';
  const args = ['node_modules/typescript/bin/tsc', '--emitDeclarationOnly', '--outDir', all];
  // Compiler output goes to standard error, because `npm pack --json` and `npm start` own standard output.
  const { status } = spawnSync(process.execPath, args, { cwd: root, stdio: [0, 2, 2] });
  if (status !== 0) {
    rmSync(join(root, 'dist'), { recursive: true });
    process.exit(status ?? 1);
  }
  // Under dist/cjs the same declarations name the SDK's CommonJS types, which are the ones that such a user has.
  for (const [name, text] of publicDeclarations(ENTRIES, (module) => read(`${all}/${module}.d.ts`))) {
    for (const folder of ['dist', 'dist/cjs']) {
      mkdirSync(join(root, folder, name, '..'), { recursive: true });
      writeFileSync(join(root, folder, `${name}.d.ts`), text);
    }
  }
  rmSync(join(root, all), { recursive: true });
}

/** The files of these entry points, and all of dist that they import in a way that `follows` accepts. */
function filesLoadedBy(entries, outputs, follows = () => true) {
  const found = new Set(entries.map((name) => `dist/${name}.js`));
  for (const file of found)
    for (const each of outputs[file]?.imports ?? []) if (!each.external && follows(each)) found.add(each.path);
  return [...found];
}
