/** What a package holds of other people's work: its licences, and the bill of materials. */
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { readJson, ROOT } from './tools.js';

export interface Component {
  readonly name: string;
  readonly version: string;
  /** An SPDX expression. */
  readonly license: string;
  readonly purl: string;
  readonly licenseFiles: readonly string[];
}

export function npmComponent(folder: string): Component {
  const directory = resolve(ROOT, folder);
  const { name, version, license } = readJson<Component>(directory, 'package.json');
  const licenseFiles = readdirSync(directory)
    .filter((file) => /^(licen[cs]e|notice)/i.test(file))
    .map((file) => join(directory, file));
  const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
  return { name, version, license, purl, licenseFiles };
}

export function licenseText(components: readonly Component[]): string {
  return components
    .flatMap(({ name, version, license, licenseFiles }) => [
      `==== ${name} ${version}: ${license}\n`,
      ...licenseFiles.map((file) => readFileSync(file, 'utf8')),
    ])
    .join('\n');
}

/** In CycloneDX's JSON. */
export function billOfMaterials(components: readonly Component[]): string {
  const entry = ({ name, version, license, purl }: Component, type: string): object => ({
    type,
    name,
    version,
    purl,
    licenses: [{ expression: license }],
  });
  const bill = {
    bomFormat: 'CycloneDX',
    specVersion: '1.5',
    version: 1,
    metadata: { component: entry(npmComponent('.'), 'application') },
    components: components.map((component) => entry(component, 'library')),
  };
  return `${JSON.stringify(bill, null, 2)}\n`;
}
