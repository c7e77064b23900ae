import { spawnSync } from 'node:child_process';
import {
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { writePackaged } from '../../bench/packaged.js';
import { bundle } from '../../packaging/bundle.js';
import { scratchDirectory } from '../support/scratch.js';

test("the bundles can call an ES module's default export, as for a mistyped flag", async () => {
  const target = scratchDirectory();
  await bundle(target, process.arch);
  for (const name of ['main.js', 'run.js']) {
    const words = [join(target, 'dist/cli', name), 'run', '--helth=tcp'];
    expect(spawnSync(process.execPath, words, { encoding: 'utf8' })).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('did you mean --health?'),
    });
  }
});

describe('the packaged exec', () => {
  const NOBODY = 65534;
  let image: string;
  beforeAll(() => {
    image = mkdtempSync(join(tmpdir(), 'apilb-image-'));
    writePackaged(join(image, 'apilb'));
    return () => rmSync(image, { recursive: true });
  });

  function user() {
    const home = scratchDirectory();
    writeFileSync(join(home, 'config'), '{}');
    const directory = join(home, '.cache/apilb');
    mkdirSync(directory, { recursive: true });
    const exec = (more = {}, echo = 'echo ran') =>
      spawnSync(join(image, 'apilb'), ['exec', '--', 'sh', '-c', echo], {
        env: { PATH: process.env.PATH, HOME: home, KUBECONFIG: join(home, 'config'), ...more },
        encoding: 'utf8',
        timeout: 30_000,
      });
    const code = join(directory, 'exec.code');
    /** Whether a run wrote the file, which it does unless it could use it as it was. */
    const rewrites = (ageSeconds = 60) => {
      const then = Math.floor(Date.now() / 1000) - ageSeconds;
      utimesSync(code, then, then);
      expect(exec()).toMatchObject({ status: 0, stdout: 'ran\n' });
      return statSync(code).mtimeMs !== 1000 * then;
    };
    return { directory, code, exec, rewrites };
  }

  test('keeps its compiled code, and renews it after a day', () => {
    const { exec, rewrites } = user();
    exec();
    expect(rewrites()).toBe(false);
    expect(rewrites(25 * 3600)).toBe(true);
    expect(rewrites()).toBe(false);
  });

  test('replaces compiled code that is empty, cut short or damaged', () => {
    const { code, exec, rewrites } = user();
    exec();
    const whole = readFileSync(code);
    const damaged = Buffer.from(whole).fill(0xff, 100_000, 200_000);
    for (const content of ['', whole.subarray(0, 100_000), damaged]) {
      writeFileSync(code, content);
      expect([rewrites(), rewrites()]).toEqual([true, false]);
    }
  });

  test('runs no code that was compiled from another text of the same length', () => {
    const { exec } = user();
    expect(exec().stderr).toContain('without failover');
    const program = join(image, 'dist/cli/exec.js');
    const text = readFileSync(program, 'utf8');
    onTestFinished(() => writeFileSync(program, text));
    writeFileSync(program, text.replace('without failover', 'WITHOUT FAILOVER'));
    expect(exec().stderr).toContain('WITHOUT FAILOVER');
  });

  test("neither waits for a pipe in the file's place, nor writes through a link", () => {
    const { directory, code, exec } = user();
    const other = join(directory, 'other');
    writeFileSync(other, 'mine');
    for (const plant of [() => spawnSync('mkfifo', [code]), () => symlinkSync(other, code)]) {
      rmSync(code, { force: true });
      plant();
      expect(exec().stdout).toBe('ran\n');
      expect(lstatSync(code).isFile()).toBe(true);
    }
    expect(readFileSync(other, 'utf8')).toBe('mine');
  });

  test("passes the command no descriptor of the thread that reads the machine's roots", () => {
    const { exec } = user();
    const listed = (more: object) => exec(more, 'ls /proc/$$/fd; true').stdout;
    const usual = listed({});
    for (let run = 0; run < 5; run++) expect(listed({ NODE_USE_SYSTEM_CA: '1' })).toBe(usual);
  });

  test.skipIf(process.getuid?.() !== 0)('runs no code that another user has written', () => {
    const { code, exec, rewrites } = user();
    exec();
    chownSync(code, NOBODY, NOBODY);
    expect([rewrites(), rewrites()]).toEqual([true, false]);
  });

  test.skipIf(process.getuid?.() !== 0)("leaves another user's cache alone", () => {
    const { directory, code, exec } = user();
    chownSync(directory, NOBODY, NOBODY);
    expect(exec().stdout).toBe('ran\n');
    expect(existsSync(code)).toBe(false);
  });

  test('runs without a cache, and leaves the environment as it is', () => {
    const { exec } = user();
    expect(exec({ HOME: '/proc/none' }).stdout).toBe('ran\n');
    const echo = 'echo "[$NODE_COMPILE_CACHE$_APILB_ADDED$flags$bundle]"';
    const own = scratchDirectory();
    expect(exec({}, echo).stdout).toBe('[]\n');
    expect(exec({ NODE_COMPILE_CACHE: own }, echo).stdout).toBe(`[${own}]\n`);
    expect(exec({ flags: 'my ', bundle: 'own' }, echo).stdout).toBe('[my own]\n');
  });
});
