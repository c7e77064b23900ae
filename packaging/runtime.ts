/** The Node to pack. It is only read, never run, since it may be for another architecture. */
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { InputError } from '../src/values/errors.js';
import type { Component } from './components.js';
import { readJson, run } from './tools.js';

/** By Node's name for each. */
export const ARCHITECTURES = {
  x64: { deb: 'amd64', rpm: 'x86_64', elf: 'X86-64' },
  arm64: { deb: 'arm64', rpm: 'aarch64', elf: 'AArch64' },
};
export type Architecture = keyof typeof ARCHITECTURES;

/** From Node's release schedule. */
const END_OF_LIFE: Readonly<Record<number, string>> = {
  20: '2026-04-30',
  21: '2024-06-01',
  22: '2027-04-30',
  23: '2025-06-01',
  24: '2028-04-30',
  25: '2026-06-01',
  26: '2029-04-30',
};

export interface Runtime {
  readonly version: string;
  readonly architecture: Architecture;
  /** The folder above `bin` and `include`. */
  readonly prefix: string;
  readonly program: string;
  /** The names of the shared libraries in `lib` that must go with it. */
  readonly libraries: readonly string[];
  readonly components: readonly Component[];
}

/** `path` is the program, or the folder that holds `bin/node`. */
export function readRuntime(path: string): Runtime {
  const program = [join(path, 'bin/node'), path]
    .filter((file) => existsSync(file) && statSync(file).isFile())
    .map((file) => realpathSync(file))[0];
  const prefix = dirname(dirname(program ?? path));
  const header = join(prefix, 'include/node/node_version.h');
  if (!program || !existsSync(header)) {
    throw new InputError(`${path} is not a Node with its headers; unpack one from nodejs.org`);
  }
  const text = readFileSync(header, 'utf8');
  const [major = 0, minor = 0, patch = 0] = ['MAJOR', 'MINOR', 'PATCH'].map((part) =>
    Number(RegExp(`define NODE_${part}_VERSION (\\d+)`).exec(text)?.[1]),
  );
  const version = `${major}.${minor}.${patch}`;
  if (major < 20 || (major === 20 && minor < 19)) {
    throw new InputError(`${program} is Node ${version}; apilb needs 20.19 or later`);
  }
  const libraries = ownLibraries(program, prefix);
  const components = existsSync(join(prefix, 'conda-meta'))
    ? condaComponents(prefix, ['node', ...libraries])
    : [nodeComponent(prefix, version)];
  return { version, architecture: architectureOf(program), prefix, program, libraries, components };
}

export function endOfLifeWarning(version: string, today: Date): string | undefined {
  const end = END_OF_LIFE[parseInt(version)];
  if (end === undefined) return `the end of life of Node ${version} is not known here; check it`;
  if (today <= new Date(end)) return undefined;
  return `Node ${version} reached its end of life on ${end}, and gets no security fixes; pack another with --node`;
}

function architectureOf(program: string): Architecture {
  const header = run(['readelf', '--file-header', program]);
  const found = Object.entries(ARCHITECTURES).find(([, { elf }]) => header.includes(elf));
  if (!found) throw new InputError(`${program} is for neither x86-64 nor arm64`);
  return found[0] as Architecture;
}

export function neededBy(file: string): string[] {
  const entries = run(['readelf', '--dynamic', file]).matchAll(/\(NEEDED\).*\[(.*)\]/g);
  return [...entries].map(([, name = '']) => name);
}

/** conda-forge's Node finds its libraries in ../lib. One from nodejs.org needs none. */
function ownLibraries(program: string, prefix: string): string[] {
  const isRelocatable = run(['readelf', '--dynamic', program]).includes('$ORIGIN/../lib');
  const names = new Set(neededBy(program));
  const isOwn = (name: string): boolean => isRelocatable && existsSync(join(prefix, 'lib', name));
  for (const name of names) {
    if (isOwn(name)) for (const next of neededBy(join(prefix, 'lib', name))) names.add(next);
  }
  return [...names].filter(isOwn);
}

function nodeComponent(prefix: string, version: string): Component {
  const file = ['LICENSE', 'share/doc/nodejs/copyright']
    .map((name) => join(prefix, name))
    .find((path) => existsSync(path));
  if (!file) throw new InputError(`Node's licence, which must ship with it, is not in ${prefix}`);
  const purl = `pkg:generic/node@${version}`;
  return { name: 'node', version, license: 'MIT', purl, licenseFiles: [file] };
}

interface CondaRecord extends Component {
  readonly files: readonly string[];
  readonly extracted_package_dir: string;
}

function condaComponents(prefix: string, packed: readonly string[]): Component[] {
  return readdirSync(join(prefix, 'conda-meta'))
    .filter((file) => file.endsWith('.json'))
    .map((file) => readJson<CondaRecord>(prefix, 'conda-meta', file))
    .filter(({ files }) => files.some((file) => packed.includes(basename(file))))
    .map(({ name, version, license, extracted_package_dir: unpacked }) => {
      const folder = join(unpacked, 'info/licenses');
      const licenseFiles = (existsSync(folder) ? readdirSync(folder, { recursive: true }) : [])
        .map((file) => join(folder, String(file)))
        .filter((path) => statSync(path).isFile());
      return { name, version, license, purl: `pkg:conda/${name}@${version}`, licenseFiles };
    });
}
