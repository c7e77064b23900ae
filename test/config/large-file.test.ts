import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
// The built module, since a thread cannot run TypeScript.
import { fileLayer, resolveSettings } from '../../dist/config/settings.js';
import { scratchDirectory } from '../support/scratch.js';

const COMMENTS = '# a comment of some length\n'.repeat(34_000);

function configFile(text: string): string {
  const path = join(scratchDirectory(), 'config.yaml');
  writeFileSync(path, text);
  return path;
}

test('a file of 0.9 MB is parsed while the event loop waits for other work', async () => {
  const path = configFile(`${COMMENTS}health: tcp\n`);
  const before = performance.eventLoopUtilization();
  const layer = await fileLayer(path);
  const { idle, active } = performance.eventLoopUtilization(before);
  expect(resolveSettings(layer).health).toBe('tcp');
  expect(idle).toBeGreaterThan(active);
});

test('a mistake in a large file is named as in a small one', async () => {
  await expect(fileLayer(configFile(`${COMMENTS}a: 1\na: 2\n`))).rejects.toMatchObject({
    name: 'InputError',
    message: expect.stringContaining('line 34002: a duplicate key'),
  });
});
