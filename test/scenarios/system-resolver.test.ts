import { spawnSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startApilb } from '../support/apilb-process.js';
import { eventually } from '../support/eventually.js';
import { findProgram, lacks, lacksPrograms } from '../support/programs.js';
import { scratchDirectory } from '../support/scratch.js';

const UNSHARE = ['unshare', '--map-root-user', '--net', '--mount'];
const lacksMachine =
  lacksPrograms('dnsmasq', 'getent', 'ip', 'setpriv', 'unshare') ||
  lacks('user namespaces', spawnSync('unshare', [...UNSHARE.slice(1), 'true']).status === 0);

/** Runs apilb with no network but loopback, where dnsmasq is the machine's DNS server. */
async function runOnMachine(resolvConf: string, dnsmasqFlags: string[], args: string[]) {
  const directory = scratchDirectory();
  writeFileSync(join(directory, 'resolv.conf'), `nameserver 127.0.0.1\n${resolvConf}\n`);
  writeFileSync(join(directory, 'hosts'), '192.0.2.7 listed\n');
  const script = `set -e
    ${findProgram('ip')} link set lo up
    for file in resolv.conf hosts; do mount --bind "$0/$file" "/etc/$file"; done
    setpriv --pdeathsig KILL env -i ${findProgram('dnsmasq')} --no-daemon --conf-file=/dev/null \
      --no-resolv --no-hosts --local=/#/ ${dnsmasqFlags.join(' ')} >/dev/null 2>&1 &
    exec "$@"`;
  const prefix = [...UNSHARE, 'sh', '-c', script, directory];
  const lb = await startApilb(['--health', 'none', '--state-dir', directory, ...args], { prefix });
  onTestFinished(() => lb.stop('SIGKILL'));
  const joined = () => lb.logs.filter(({ type }) => type === 'join').map(({ address }) => address);
  return { lb, joined, directory };
}

describe.skipIf(lacksMachine)('names resolve as libc resolves them', () => {
  const both = ['--host-record=cp.a,192.0.2.1', '--host-record=cp.a.corp.test,192.0.2.2'];
  it.each([
    ['ndots:1', '192.0.2.1:6443'],
    ['ndots:5', '192.0.2.2:6443'],
  ])('with %s', async (option, address) => {
    const conf = `search corp.test\noptions ${option}`;
    const { joined } = await runOnMachine(conf, both, ['--dns', 'cp.a']);
    await eventually(() => expect(joined()).toEqual([address]));
  });

  it('and slow ones hold up no other name, no file and no exit', async () => {
    const slow = [1, 2, 3, 4, 5].map((n) => `cp${n}.slow.test`);
    // libc would wait for 150 s, which is longer than the test may take.
    const { lb, joined, directory } = await runOnMachine(
      'options timeout:30 attempts:5',
      ["'--server=/slow.test/127.0.0.1#9'"],
      ['--backend', [...slow, 'listed'].join(), '--curator', slow.join(), '--curator-insecure'],
    );
    await eventually(() => expect(joined()).toEqual(['192.0.2.7:6443']));
    await eventually(() => existsSync(join(directory, 'state.json')));
    await eventually(() => lb.logs.some(({ msg }) => msg.includes('no answer yet for cp')));
    expect(await lb.stop()).toBe(0);
  });
});
