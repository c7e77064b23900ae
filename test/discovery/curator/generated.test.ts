import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../../support/scratch.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

const filesIn = (directory: string) =>
  Object.fromEntries(
    readdirSync(directory, { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('.ts'))
      .map((name) => [name, readFileSync(join(directory, name), 'utf8')]),
  );

test('the message types are those that npm run generate:proto writes', () => {
  const fresh = scratchDirectory();
  execFileSync('sh', [join(ROOT, 'proto/generate-types.sh'), fresh]);
  expect(filesIn(join(ROOT, 'src/discovery/curator/generated'))).toEqual(filesIn(fresh));
});
