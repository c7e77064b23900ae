/**
 * Packs the compiled program into few files: one for each entry point, and one for each library,
 * which is read only when a setting needs it.
 */
import { appendFileSync, cpSync, readdirSync, readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, join, relative } from 'node:path';
import { build, type BuildOptions, type Plugin } from 'esbuild';
import { npmComponent, type Component } from './components.js';
import { copyKoffi } from './koffi.js';
import { ROOT } from './tools.js';

const PROGRAM = 'dist/cli/main.js';
/** A process keeps the text of its bundle, so those that stay have their own. */
const BUNDLED_ALONE = ['run', 'fence'];
/** Every `exec` loads these, so they go into its script, whose bytecode is kept. */
const LIBRARIES_OF_EXEC = /^(yaml|leven|@exodus\/bytes)\b/;
const OPTIONS = {
  absWorkingDir: ROOT,
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  // V8 keeps a script's text in memory. The licences ship in a file of their own.
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'none',
  // Node prints the whole line of a crash.
  lineLimit: 200,
} satisfies BuildOptions;
// esbuild copies a module's own properties and keeps its prototype, so the exports are put there.
const LOADERS = `
const requireAtRunTime = process.getBuiltinModule('module').createRequire(import.meta.url);
const exportsOnDemand = (name) => Object.create(new Proxy({}, {
  get: (read, key) => (read[key] ??= key === '__esModule' ? false : process.getBuiltinModule(name)[key]),
}));`;
// The default import of a required library is all of its exports, so an ES module's must be that.
const KEEP_DEFAULT = `
if (module.exports.default) module.exports = Object.assign(module.exports.default, module.exports);
`;

/**
 * Turns each import of a library into a `require` when its importer loads, and of a part of Node
 * into one when an export is first read. An `import` would load them all at the start, and read
 * every export: with `node:http`, that brings in all of Node's `fetch`.
 */
function requireOnDemand(libraries: Set<string>, except?: RegExp): Plugin {
  return {
    name: 'require-on-demand',
    setup(bundler) {
      bundler.onResolve({ filter: /^[^./]/ }, ({ path }) => {
        if (except?.test(path)) return undefined;
        if (!isBuiltin(path)) libraries.add(path);
        return { path, namespace: 'required' };
      });
      bundler.onLoad({ filter: /^/, namespace: 'required' }, ({ path }) => {
        const load = isBuiltin(path) ? 'exportsOnDemand' : 'requireAtRunTime';
        return { contents: `module.exports = ${load}(${JSON.stringify(path)});` };
      });
    },
  };
}

/** Each module finds files, such as curator.proto, from where it stood before bundling. */
function keepModuleUrls(entry: string): Plugin {
  return {
    name: 'keep-module-urls',
    setup(bundler) {
      bundler.onLoad({ filter: /^/, namespace: 'file' }, ({ path }) => {
        const own = JSON.stringify(relative(dirname(join(ROOT, entry)), path));
        // A bundle is for the packed Node, and its first line must name no other.
        const text = readFileSync(path, 'utf8').replace(/^#!.*/, '');
        return { contents: text.replaceAll('import.meta.url', `new URL(${own}, $&).href`) };
      });
    },
  };
}

function only(command: string): Plugin {
  return {
    name: 'only-one-command',
    setup(bundler) {
      bundler.onResolve({ filter: /^/ }, ({ importer, kind, path }) =>
        kind === 'dynamic-import' &&
        importer.endsWith('/cli/commands.js') &&
        path !== `./${command}.js`
          ? { external: true }
          : undefined,
      );
    },
  };
}

/** A library gets these others from their own files, however it names them, and holds no copy. */
function share(names: readonly string[]): Plugin {
  const { resolve } = createRequire(import.meta.url);
  const byPath = new Map(names.map((name) => [resolve(name), name]));
  return {
    name: 'share',
    setup(bundler) {
      bundler.onResolve({ filter: /^[^./]/ }, ({ path }) =>
        names.includes(path) ? { external: true } : undefined,
      );
      bundler.onLoad({ filter: /^/ }, ({ path }) => {
        const name = byPath.get(path);
        return name ? { contents: `module.exports = require("${name}");` } : undefined;
      });
    },
  };
}

/** `exec.js` is a script whose value is the program, as a function of its URL. `exec.cjs` calls that. */
async function bundleExec(target: string, libraries: Set<string>): Promise<void> {
  const define = { 'import.meta.url': 'ownUrl' };
  const loaders = LOADERS.replace('import.meta.url', 'ownUrl');
  await build({
    ...OPTIONS,
    entryPoints: [`./${PROGRAM}`],
    outfile: join(target, 'dist/cli/exec.js'),
    format: 'esm',
    define,
    banner: { js: `(async function (ownUrl) { 'use strict';${loaders}` },
    footer: { js: '})' },
    plugins: [only('exec'), requireOnDemand(libraries, LIBRARIES_OF_EXEC), keepModuleUrls(PROGRAM)],
  });
  await build({
    ...OPTIONS,
    entryPoints: ['./dist/cli/start-cached.js'],
    outfile: join(target, 'dist/cli/exec.cjs'),
    format: 'cjs',
    define,
    banner: { js: `const ownUrl = require('node:url').pathToFileURL(__filename);` },
  });
}

/** Writes all but Node. Returns the libraries that went in. */
export async function bundle(target: string, architecture: string): Promise<Component[]> {
  const workers = readdirSync(join(ROOT, 'dist'), { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('-worker.js'))
    .map((path) => `dist/${path}`);
  const libraries = new Set<string>();
  const pack = (entry: string, output = entry, ...plugins: Plugin[]): Promise<unknown> =>
    build({
      ...OPTIONS,
      entryPoints: [`./${entry}`],
      outfile: join(target, output),
      format: 'esm',
      banner: { js: LOADERS },
      plugins: [...plugins, requireOnDemand(libraries), keepModuleUrls(entry)],
    });
  const scripts = ['systemd/copy-credentials.mjs', 'dist/cli/leave-redirect.js'];
  for (const entry of [PROGRAM, ...scripts, ...workers]) await pack(entry);
  for (const name of BUNDLED_ALONE) await pack(PROGRAM, `dist/cli/${name}.js`, only(name));
  await bundleExec(target, libraries);

  const folders = new Set<string>();
  for (const name of libraries) {
    const outfile = join(target, 'node_modules', name.replace(/(\.js)?$/, '.js'));
    const { metafile } = await build({
      ...OPTIONS,
      entryPoints: [name],
      outfile,
      format: 'cjs',
      minifyIdentifiers: true,
      metafile: true,
      plugins: [share([...libraries].filter((other) => other !== name))],
    });
    const [{ entryPoint = '' } = {}] = Object.values(metafile.outputs);
    if (metafile.inputs[entryPoint]?.format === 'esm') appendFileSync(outfile, KEEP_DEFAULT);
    for (const input of Object.keys(metafile.inputs)) {
      const folder = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0];
      if (folder) folders.add(folder);
    }
  }
  for (const path of ['package.json', 'proto/curator.proto']) {
    cpSync(join(ROOT, path), join(target, path));
  }
  return [...[...folders].sort().map(npmComponent), ...copyKoffi(target, architecture)];
}
