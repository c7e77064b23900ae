import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { planEdit } from '../../src/node/config-edit.js';
import { readWanted } from '../../src/node/wanted.js';
import { requestOf } from '../../src/cli/adopt-request.js';
import { COMMANDS } from '../../src/cli/commands.js';
import { parseArguments } from '../../src/config/flags.js';
import { scratchDirectory } from '../support/scratch.js';

async function edited(text: string, flags: string): Promise<string | undefined> {
  const path = join(scratchDirectory(), 'config.yaml');
  writeFileSync(path, text);
  const request = requestOf(parseArguments(flags.split(' '), COMMANDS.get('adopt')!.flags));
  return planEdit(path, await readWanted(path, request), {})?.after.toString();
}

test.each([
  [
    'keeps comments and the spelling of a key',
    '# Mine.\nDrain_Timeout: 5s # Why.\n\n# Servers.\nbackend: [a, b] # Ours.\n',
    '--drain-timeout=9s --backend=c,d',
    '# Mine.\nDrain_Timeout: 9s # Why.\n\n# Servers.\nbackend: [c, d] # Ours.\n',
  ],
  ['keeps CRLF', '\ufeffdns: a\r\n', '--balance=spread', 'dns: a\r\nbalance: spread\r\n'],
  ['keeps JSON', '{"dns": "a"}', '--backend=b,c', '{"dns": "a", "backend": ["b", "c"]}\n'],
  ['fills a key with no value', 'dns:\nbalance:\n', '--dns=a', 'dns: a\nbalance:\n'],
  ['replaces a bad value', 'balance: hom\n', '--balance=home', 'balance: home\n'],
  ['quotes IPv6', '', '--metrics=[::]:9446', 'metrics: "[::]:9446"\n'],
  ['writes a switch', '', '--request-probes=off', 'requestProbes: false\n'],
  ['writes off where no default says so', '', '--state-dir=off', 'stateDir: off\n'],
  ['leaves another spelling of a value', 'drain-timeout: 60s\n', '--drain-timeout=1m', undefined],
  ['leaves a key that is not there', 'dns: a\n', '--unset=balance', undefined],
  [
    'keeps the heading of a removed key',
    '# Mine.\ndns: a\nbackend: b\n',
    '--unset=dns',
    '# Mine.\nbackend: b\n',
  ],
])('an edit %s', async (_, text, flags, expected) => {
  expect(await edited(text, flags)).toBe(expected);
});

test.each([
  readFileSync(new URL('../../packaging/config.yaml', import.meta.url), 'utf8'),
  '# Above.\n---\n# Below.\n',
])('a file that has only comments keeps each of them', async (text) => {
  const lines = (await edited(text, '--dns=a'))!.split('\n');
  expect(lines).toEqual(expect.arrayContaining([...text.match(/^#.*/gm)!, 'dns: a']));
});

test('an edit that an alias would carry to another key is refused', async () => {
  const text = 'stallTimeout: &time 5s\nconnectTimeout: *time\n';
  await expect(edited(text, '--stall-timeout=3s')).rejects.toThrow('no anchor or alias');
});
