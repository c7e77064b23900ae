import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, it } from 'vitest';

const SRC = fileURLToPath(new URL('../src', import.meta.url));

function importsOf(file: string): string[] {
  const { importedFiles } = ts.preProcessFile(readFileSync(join(SRC, file), 'utf8'));
  return importedFiles
    .filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName }) => join(dirname(file), fileName.replace(/\.js$/, '.ts')));
}

it('no file in src/ imports itself by any way round, types included', () => {
  const files = readdirSync(SRC, { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith('.ts'),
  );
  const cleared = new Set<string>();
  const visit = (file: string, path: string[]) => {
    expect(path, `a circle through ${file}`).not.toContain(file);
    if (cleared.has(file)) return;
    for (const next of importsOf(file)) visit(next, [...path, file]);
    cleared.add(file);
  };
  for (const file of files) visit(file, []);
  expect(importsOf('pool/pool.ts')).toContain('pool/backend.ts');
});
