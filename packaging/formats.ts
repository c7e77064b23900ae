/** Each format is made by its own tool, in an empty folder `work`, and gives its file's name. */
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from '../src/values/version.js';
import { ARCHITECTURES } from './runtime.js';
import { SYSTEM_LIBRARIES, type Staged } from './stage.js';
import { ROOT, run } from './tools.js';

// The units use ProtectProc.
const OLDEST_SYSTEMD = '247';
// A tilde sorts a pre-release before its release.
const SORTED_VERSION = VERSION.replace('-', '~');

function fill(template: string, to: string, values: Record<string, string>): void {
  const all: Record<string, string> = {
    VERSION: SORTED_VERSION,
    SYSTEMD: OLDEST_SYSTEMD,
    ...values,
  };
  const text = readFileSync(join(ROOT, 'packaging', template), 'utf8');
  writeFileSync(
    to,
    text.replace(/@([A-Z]+)@/g, (whole, name: string) => all[name] ?? whole),
  );
}

function deb({ tree, runtime, glibc, libraries }: Staged, work: string, out: string): string {
  const root = join(work, 'root');
  const architecture = ARCHITECTURES[runtime.architecture].deb;
  cpSync(join(ROOT, 'packaging/debian'), join(root, 'DEBIAN'), { recursive: true });
  run(['cp', '-a', tree, join(root, 'usr')]);
  // Where earlier versions had the units. In an upgrade, dpkg loses a file that moves into /usr.
  mkdirSync(join(root, 'lib'));
  renameSync(join(root, 'usr/lib/systemd'), join(root, 'lib/systemd'));
  fill('debian/control', join(root, 'DEBIAN/control'), {
    ARCHITECTURE: architecture,
    SIZE: String(parseInt(run(['du', '-sk', root]))),
    LIBRARIES: [`libc6 (>= ${glibc})`, ...libraries.map((n) => SYSTEM_LIBRARIES[n])].join(', '),
  });
  const sums = 'find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums';
  run(['sh', '-c', `${sums} && chmod -R go=rX DEBIAN`], { cwd: root });
  const name = `apilb_${SORTED_VERSION}_${architecture}.deb`;
  run(['dpkg-deb', '--root-owner-group', '-Zgzip', '-z6', '--build', root, join(out, name)]);
  return name;
}

function rpm({ tree, runtime, glibc, libraries }: Staged, work: string, out: string): string {
  const architecture = ARCHITECTURES[runtime.architecture].rpm;
  const name = `apilb-${SORTED_VERSION}-1.${architecture}.rpm`;
  const spec = join(work, 'apilb.spec');
  fill('rpm/apilb.spec', spec, {
    LIBRARIES: [`glibc >= ${glibc}`, ...libraries.map((n) => `${n}()(64bit)`)].join(', '),
  });
  const macros = { _topdir: work, _rpmdir: out, _rpmfilename: name, staged: tree };
  const defines = Object.entries(macros).map((macro) => `--define=${macro.join(' ')}`);
  run(['rpmbuild', '-bb', `--target=${architecture}-linux`, ...defines, spec]);
  return name;
}

/** For systems whose /usr is read-only, so its scripts and units name /opt/apilb instead. */
function tarball({ tree, runtime, glibc }: Staged, work: string, out: string): string {
  const root = join(work, 'apilb');
  run(['cp', '-a', tree, root]);
  const naming = [
    'bin/apilb',
    ...['after-install', 'check-config'].map((name) => `lib/apilb/${name}`),
    ...readdirSync(join(root, 'lib/systemd/system')).map((name) => `lib/systemd/system/${name}`),
  ];
  for (const path of naming.map((name) => join(root, name))) {
    const text = readFileSync(path, 'utf8');
    writeFileSync(
      path,
      text.replace(/\/usr(?=\/(bin|lib|share|share\/doc)\/apilb)/g, '/opt/apilb'),
    );
  }
  fill('tarball/install', join(root, 'install'), {
    ARCHITECTURE: runtime.architecture,
    GLIBC: glibc,
  });
  const name = `apilb-${VERSION}-linux-${runtime.architecture}.tar.gz`;
  run([
    'tar',
    '--sort=name',
    '--owner=0',
    '--group=0',
    '-czf',
    join(out, name),
    '-C',
    work,
    'apilb',
  ]);
  return name;
}

export const FORMATS = { deb, rpm, tarball };
