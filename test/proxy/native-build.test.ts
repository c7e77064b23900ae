import { execFile } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { lacks, lacksPrograms } from '../support/programs.js';
import { scratchDirectory } from '../support/scratch.js';

const SCRIPT = fileURLToPath(new URL('../../native/build.sh', import.meta.url));
const HEADERS = join(process.execPath, '../../include/node');
const LIBUV = [HEADERS, join(HEADERS, '..')].find((one) => existsSync(join(one, 'uv.h')));

/** A copy of this Node's own headers, with none of libuv's. */
function nodeHeadersIn(directory: string): string {
  const include = join(directory, 'node');
  const filter = (path: string) => /^(node|js_native)/.test(basename(path));
  cpSync(HEADERS, include, { recursive: true, dereference: true, filter });
  return include;
}

function build(include: string, output: string, CFLAGS: string) {
  const env = { ...process.env, NODE_INCLUDE: include, CFLAGS };
  return promisify(execFile)('sh', [SCRIPT, output], { env });
}

const cannotBuild = lacksPrograms('cc') || lacks("Node's headers", LIBUV !== undefined);

it('has no C file that calls one above it in relay.h’s list', () => {
  const read = (name: string) => readFileSync(join(SCRIPT, '..', name), 'utf8');
  const layers = read('relay.h').match(/(?<=^ \* {3})\w+\.c/gm)!;
  const files = readdirSync(join(SCRIPT, '..')).filter((name) => name.endsWith('.c'));
  expect(layers.toSorted()).toEqual(files.toSorted());
  const offered = (name: string) => read(name).match(/(?<=^(?!static)\w+ \*?)\w+(?=\()/gm) ?? [];
  expect(offered('emit.c')).toEqual(['emit', 'emit_done']);
  for (const [index, name] of layers.entries()) {
    const used = new Set(
      read(name)
        .replace(/\/\*.*?\*\//gs, '')
        .match(/\w+/g),
    );
    const above = layers.slice(0, index).flatMap(offered);
    expect(
      above.filter((one) => used.has(one)),
      name,
    ).toEqual([]);
  }
});

describe.skipIf(cannotBuild)('building the native relay', () => {
  it('finds libuv’s headers above Node’s, where a shared libuv has them', async () => {
    const directory = scratchDirectory();
    for (const name of ['uv.h', 'uv']) {
      cpSync(join(LIBUV!, name), join(directory, name), { recursive: true, dereference: true });
    }
    const output = join(directory, 'relay.node');
    await build(nodeHeadersIn(directory), output, '-O0');
    expect(existsSync(output)).toBe(true);
  });

  it('names the package to install when they are nowhere', async () => {
    const directory = scratchDirectory();
    await expect(
      build(nodeHeadersIn(directory), join(directory, 'relay.node'), '-nostdinc'),
    ).rejects.toMatchObject({ code: 1, stderr: expect.stringContaining('libuv1-dev') });
  });
});
