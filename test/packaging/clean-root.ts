import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect } from 'vitest';
import { launch, program, run } from '../lab/processes.js';
import { eventually } from '../support/eventually.js';
import { owned } from '../support/owned.js';
import { scratchDirectory } from '../support/scratch.js';
import { Peer } from '../support/tcp-backend.js';
import { debianRoot } from '../vm/debian-root.js';

const MOUNT = 'mount --bind /proc "$0/proc" && exec "$@"';

/** A minimal Debian with systemd and no Node, for one test. It is not booted. */
export class CleanRoot {
  readonly path = scratchDirectory();

  static async create() {
    const root = new CleanRoot();
    await run(['cp', '--archive', `${await debianRoot(['systemd'])}/.`, root.path]);
    return root;
  }

  /** A command of this machine's, with the root's /proc mounted. */
  beside(...command: string[]) {
    const env = ['env', '-i', 'PATH=/usr/local/bin:/usr/sbin:/usr/bin:/opt/bin'];
    return ['unshare', '--mount', 'sh', '-c', MOUNT, this.path, ...env, ...command];
  }

  inside(script: string) {
    return this.beside(program('chroot'), this.path, 'sh', '-ec', script);
  }

  sh(script: string) {
    return run(this.inside(script));
  }

  has(path: string) {
    return existsSync(join(this.path, path));
  }

  read(path: string) {
    return readFileSync(join(this.path, path), 'utf8');
  }

  write(path: string, text: string) {
    writeFileSync(join(this.path, path), text, { mode: 0o755 });
  }

  /** Copies a file in, and gives its path there. */
  take(file: string) {
    copyFileSync(file, join(this.path, basename(file)));
    return `/${basename(file)}`;
  }

  /** Runs the installed apilb until a client has had the greeting of this backend. */
  async expectServes(backend: string, flags: string) {
    const command = `exec apilb run --listen 127.0.0.1:0 --admin off --health none ${flags}`;
    const apilb = owned(launch(this.inside(command)));
    await eventually(() => apilb.stdout.includes('"listening"') || !apilb.running);
    expect(apilb.stderr).toBe('');
    const client = Peer.dial(/"listeners":\["([^"]+)/.exec(apilb.stdout)![1]!);
    await eventually(() => expect(client.received).toBe(`${backend}\n`));
    client.socket.destroy();
    expect(await apilb.stop('SIGTERM')).toBe(0);
  }
}
