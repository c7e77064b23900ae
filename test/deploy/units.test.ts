import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { lacksPrograms } from '../support/programs.js';
import { scratchDirectory } from '../support/scratch.js';

const SYSTEMD = fileURLToPath(new URL('../../systemd', import.meta.url));
const UNITS = readdirSync(SYSTEMD).filter((name) => /\.(service|socket|path)$/.test(name));

function analyze(...args: string[]) {
  const { status, stdout, stderr } = spawnSync('systemd-analyze', args, { encoding: 'utf8' });
  return { status, output: stdout + stderr };
}

describe.skipIf(lacksPrograms('systemd-analyze'))('the systemd units', () => {
  it('pass systemd-analyze verify without a word', () => {
    const directory = scratchDirectory();
    // It wants each program to exist. The VM test verifies the units as installed.
    for (const unit of UNITS) {
      const text = readFileSync(join(SYSTEMD, unit), 'utf8');
      const runnable = text.replace(/(?<==-?)\/usr\/(bin\/apilb|lib\/apilb\/node)/g, '/bin/true');
      writeFileSync(join(directory, unit), runnable);
    }
    const paths = UNITS.map((unit) => join(directory, unit));
    expect(analyze('verify', ...paths)).toEqual({ status: 0, output: '' });
  });

  it.each(UNITS.filter((unit) => unit.endsWith('.service')))('expose 2.0 or less: %s', (unit) => {
    const { output } = analyze('security', '--offline=true', join(SYSTEMD, unit));
    expect(Number(/exposure level for \S+ ([\d.]+)/.exec(output)?.[1])).toBeLessThanOrEqual(2);
  });
});
