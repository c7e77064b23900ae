/** Builds the packages, and installs and runs each in a clean root. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ROOT } from '../../packaging/tools.js';
import { program, run } from '../lab/processes.js';
import { CleanRoot } from '../packaging/clean-root.js';
import { owned } from '../support/owned.js';
import { lacks, lacksPrograms } from '../support/programs.js';
import { scratchDirectory } from '../support/scratch.js';
import { TcpBackend } from '../support/tcp-backend.js';

const FIRST_RELEASE = 'd1db512';
const CONFIG = '/etc/apilb/config.yaml';
const NODE = process.env.PACKAGED_NODE ?? process.execPath;

const cannot =
  lacksPrograms('debootstrap', 'dpkg-deb', 'rpmbuild', 'readelf', 'cc') ||
  lacks('root', process.getuid?.() === 0);
const hasHistory = spawnSync('git', ['cat-file', '-e', FIRST_RELEASE], { cwd: ROOT }).status === 0;

let out: string;
let built: string[];
const file = (ending: string) => built.find((path) => path.endsWith(ending))!;

/** Fills rpm's database in for what Debian has put in the root. */
async function declareSystem(root: CleanRoot, systemd: number) {
  const work = scratchDirectory();
  const provides = `systemd = ${systemd}, glibc = 2.36, util-linux, coreutils, /bin/sh, libstdc++.so.6()(64bit), libgcc_s.so.1()(64bit)`;
  const head = `Name: system\nVersion: 1\nRelease: 1\nSummary: none\nLicense: none\nProvides: ${provides}`;
  writeFileSync(join(work, 'spec'), `${head}\n%description\n%files\n`);
  const defines = [`_topdir ${work}`, '_rpmfilename system.rpm'].map((d) => `--define=${d}`);
  await run(['rpmbuild', '-bb', ...defines, join(work, 'spec')]);
  await rpm(root, '--install', join(work, 'RPMS/system.rpm'));
}

function rpm(root: CleanRoot, ...args: string[]) {
  return run(root.beside(program('rpm'), `--root=${root.path}`, '--dbpath=/var/lib/rpm', ...args));
}

const FORMATS = {
  deb: {
    program: '/usr/bin/apilb',
    async setSystemd(root: CleanRoot, version: number) {
      const status = root.read('/var/lib/dpkg/status');
      const entry = /(^Package: systemd\n[^]*?^Version: ).*/m;
      root.write('/var/lib/dpkg/status', status.replace(entry, `$1${version}`));
    },
    install: (root: CleanRoot) => root.sh(`dpkg -i ${root.take(file('.deb'))}`),
    remove: (root: CleanRoot) => root.sh('dpkg --remove apilb'),
  },
  rpm: {
    program: '/usr/bin/apilb',
    setSystemd: declareSystem,
    install: (root: CleanRoot) => rpm(root, '--upgrade', '--replacepkgs', file('.rpm')),
    remove: (root: CleanRoot) => rpm(root, '--erase', 'apilb'),
  },
  tarball: {
    program: '/opt/apilb/bin/apilb',
    async setSystemd(root: CleanRoot, version: number) {
      const script = `[ "$1" = --version ] || exec /usr/bin/systemctl "$@"; echo systemd ${version}`;
      root.write('/usr/local/bin/systemctl', `#!/bin/sh\n${script}\n`);
    },
    install: (root: CleanRoot) =>
      root.sh(
        `mount --bind -o ro /usr /usr; cd /tmp; tar xf ${root.take(file('.tar.gz'))}; sh apilb/install`,
      ),
    remove: (root: CleanRoot) => root.sh('sh /opt/apilb/install --remove'),
  },
};

describe.skipIf(cannot)('the packages', () => {
  beforeAll(async () => {
    out = mkdtempSync(join(tmpdir(), 'apilb-'));
    // The release workflow also builds with the Node that it packs.
    const main = [NODE, '--import=tsx', join(ROOT, 'packaging/main.ts')];
    built = (await run([...main, '--node', NODE, '--out', out])).trim().split('\n');
  });
  afterAll(() => rmSync(out, { recursive: true, force: true }));

  test('have checksums, and a bill of what is in them', async () => {
    const checked = await run(['env', '-C', out, 'sha256sum', '--check', file('.sha256')]);
    expect(checked.match(/: OK$/gm)).toHaveLength(4);
    const { components } = JSON.parse(readFileSync(file('.cdx.json'), 'utf8'));
    const version = (await run([NODE, '-p', 'process.versions.node'])).trim();
    const purls = components.map(({ purl }) => purl).join('\n');
    expect(purls).toMatch(RegExp(`/node(js)?@${version}$`, 'm'));
    expect(purls).toContain('pkg:npm/%40grpc/grpc-js@');
    expect(purls).not.toContain('vitest');
  });

  test.each(Object.entries(FORMATS))('%s installs, serves, and goes', async (name, format) => {
    const root = await CleanRoot.create();
    const { address } = owned(await TcpBackend.start());
    await format.setSystemd(root, 247);
    expect(await format.install(root)).toContain('Name your API servers');
    expect(root.read(CONFIG)).toMatch(/^balance: home$/m);
    await root.sh('systemctl enable apilb');
    if (name !== 'rpm') {
      // The config names no server yet, so an upgrade must be refused.
      await root.sh(`echo '# old' >>${format.program}`);
      await expect(format.install(root)).rejects.toThrow('so the old one stays');
      expect(root.read(format.program)).toContain('# old');
    }
    await root.sh(`echo 'backend: ${address}' >>${CONFIG}`);
    expect(await root.sh('systemd-analyze verify apilb.service apilb-credentials.path 2>&1')).toBe(
      '',
    );
    for (const relay of ['net', 'native']) {
      await root.expectServes(address, `--config ${CONFIG} --relay ${relay}`);
    }
    if (name === 'deb') expect(await root.sh('apilb demo --once')).toContain('went as it should');
    await root.sh('/usr/lib/apilb/check-config || /opt/apilb/lib/apilb/check-config');

    const config = root.read(CONFIG);
    await format.install(root);
    expect(await root.sh('systemctl is-enabled apilb.socket')).toBe('enabled\n');
    await format.remove(root);
    expect(root.has(format.program)).toBe(false);
    expect(await root.sh('find /etc/systemd -name "apilb*"')).toBe('');
    expect(root.read(CONFIG)).toBe(config);
  });

  test.each(Object.entries(FORMATS))('%s refuses systemd 246', async (_, format) => {
    const root = await CleanRoot.create();
    await format.setSystemd(root, 246);
    await expect(format.install(root)).rejects.toThrow(/systemd \(?(>= )?247/);
    expect(root.has(format.program)).toBe(false);
  });

  test.runIf(hasHistory)('deb upgrades the first release, with its config and state', async () => {
    const old = scratchDirectory();
    const script = `git archive ${FIRST_RELEASE} | tar x -C "$0" && cd "$0" && npm ci --prefer-offline && sh packaging/build-deb.sh`;
    const oldDeb = (await run(['env', '-C', ROOT, 'sh', '-c', script, old]))
      .trim()
      .split('\n')
      .at(-1)!;
    const root = await CleanRoot.create();
    const { address } = owned(await TcpBackend.start());
    const config = 'backendsFile: /etc/apilb/servers\n';
    const flags = `--config ${CONFIG} --state-dir /var/lib/apilb`;
    await root.sh(`mkdir /etc/apilb /var/lib/apilb; echo ${address} >/etc/apilb/servers`);
    root.write(CONFIG, config);
    await root.sh(`dpkg -i ${root.take(oldDeb)}`);
    await root.expectServes(address, flags);

    expect(await root.sh(`dpkg -i ${root.take(file('.deb'))} 2>&1`)).not.toMatch(/warning/i);
    expect(await root.sh('dpkg --verify apilb; systemctl is-enabled apilb')).toBe('enabled\n');
    expect(root.read(CONFIG)).toBe(config);
    // Now only the state file knows the server.
    await root.sh('rm /etc/apilb/servers');
    await root.expectServes(address, flags);
  });
});
