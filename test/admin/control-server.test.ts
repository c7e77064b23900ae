import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect } from 'vitest';
import { apilb } from '../support/apilb-process.js';
import { eventually } from '../support/eventually.js';
import { addressesOf, it, ManualSource } from '../support/rig.js';

async function send(path: string, line: string) {
  const socket = connect(path);
  socket.write(line);
  return JSON.parse(await text(socket));
}

describe.concurrent('the control socket', () => {
  it('is its owner’s alone, takes names, and survives bad requests', async ({ rig }) => {
    const controlSocket = join(rig.directory(), 'new', 'control.sock');
    const [a, b] = await rig.backends(2);
    const source = new ManualSource([{ address: a!.address, name: 'Node-A' }, b!]);
    const lb = await rig.balancer({ health: 'none', controlSocket, sources: [source] });
    const drain = (backend: string) =>
      send(controlSocket, `${JSON.stringify({ command: 'drain', backend })}\n`);
    expect(statSync(controlSocket).mode & 0o777).toBe(0o600);
    expect((await send(controlSocket, 'drain\n')).error).toContain('not a request');
    expect((await send(controlSocket, 'x'.repeat(5000))).error).toContain('over 4096 bytes');
    expect((await drain('node-c')).error).toContain(`the backends are: ${a!.address}`);
    expect((await drain('node-a')).backends).toMatchObject([{ membership: 'draining' }]);
    await lb.stop();
    expect(existsSync(controlSocket)).toBe(false);
  });

  it('takes the place of neither a file nor a running balancer’s socket', async ({ rig }) => {
    const directory = rig.directory();
    const [file, socket] = [join(directory, 'file'), join(directory, 'socket')];
    writeFileSync(file, 'precious');
    const { address: backend } = await rig.backend();
    await rig.balancer({ health: 'none', backend, controlSocket: socket });
    for (const controlSocket of [file, socket]) {
      const lb = await rig.balancer({ health: 'none', backend, controlSocket });
      expect(lb.logs.find(({ level }) => level === 'error')?.msg).toContain('--control-socket');
      await rig.dial(lb).roundTrip();
      await lb.stop();
    }
    expect([readFileSync(file, 'utf8'), existsSync(socket)]).toEqual(['precious', true]);
  });

  it('lets `drain --wait` return when the connections have gone', async ({ rig }) => {
    const controlSocket = join(rig.directory(), 'control.sock');
    const backend = addressesOf(await rig.backends(2));
    const lb = await rig.balancer({ health: 'none', backend, controlSocket, drainTimeout: '1h' });
    const client = rig.dial(lb);
    const address = await client.greeting();
    let returned = false;
    const drained = apilb(['drain', address, '--wait', '--control-socket', controlSocket]);
    void drained.then(() => (returned = true));
    await eventually(() => lb.backend({ address })?.membership === 'draining');
    for (let count = 0; count < 3; count++) expect(await rig.dial(lb).greeting()).not.toBe(address);
    await client.roundTrip();
    expect(returned).toBe(false);
    client.close();
    expect(await drained).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('has no conn'),
    });
  });

  it('lets `drain --wait` give up after --timeout, with the drain in force', async ({ rig }) => {
    const controlSocket = join(rig.directory(), 'control.sock');
    const backend = addressesOf(await rig.backends(2));
    const lb = await rig.balancer({ health: 'none', backend, controlSocket, drainTimeout: '1h' });
    const client = rig.dial(lb);
    const address = await client.greeting();
    const drain = (...flags: string[]) =>
      apilb(['drain', address, '--control-socket', controlSocket, ...flags]);
    const failure = (code: number, part: string) => ({
      code,
      stderr: expect.stringContaining(part),
    });
    expect(await drain('--timeout=1s')).toMatchObject(failure(2, '--timeout needs --wait'));
    expect(await drain('--wait', '--timeout=30')).toMatchObject(failure(2, 'add a unit'));
    expect(lb.backend({ address })?.membership).toBe('member');
    expect(await drain('--wait', '--timeout=300ms')).toMatchObject(failure(1, 'after 300ms: 1;'));
    expect(lb.backend({ address })?.membership).toBe('draining');
    await client.roundTrip();
  });

  it('fails `undrain` of a backend that goes on draining, and says why', async ({ rig }) => {
    const controlSocket = join(rig.directory(), 'control.sock');
    const [a, b] = await rig.backends(2);
    const source = new ManualSource([a!, b!]);
    const policy = Object.assign(new ManualSource(undefined, 'policy'), {
      role: 'policy' as const,
    });
    const settings = { health: 'none', controlSocket, drainTimeout: '1h' } as const;
    const lb = await rig.balancer({ ...settings, sources: [source, policy] });
    const undrain = (address: string) =>
      apilb(['undrain', address, '--control-socket', controlSocket]);
    const failure = (part: string) => ({ code: 1, stderr: expect.stringContaining(part) });
    policy.context!.publishPolicy({ drain: [a!.address], timings: {} });
    expect(await undrain(a!.address)).toMatchObject(failure('because the policy drains it'));
    expect(await rig.dial(lb).greeting()).toBe(b!.address);
    source.publish([a!, await rig.backend()]);
    expect(await undrain(b!.address)).toMatchObject(failure('because no source lists it'));
  });

  it('drains the last backend only by force, and until undrained, crash or not', async ({
    rig,
  }) => {
    const directory = rig.directory();
    const { address } = await rig.backend();
    const socket = ['--control-socket', join(directory, 'control.sock')];
    const args = ['--health', 'none', '--backend', address, '--state-dir', directory, ...socket];
    const first = await rig.program(args);
    const refused = await apilb(['drain', address, ...socket]);
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('--force') });
    expect((await apilb(['drain', address, '--force', ...socket])).code).toBe(0);
    const saved = () => JSON.parse(readFileSync(join(directory, 'state.json'), 'utf8'));
    await eventually(() => expect(saved().drained).toEqual([address]));
    await first.stop('SIGKILL');

    const second = await rig.program(args);
    expect((await second.status()).backends).toMatchObject([{ membership: 'draining' }]);
    expect((await apilb(['undrain', address, ...socket])).code).toBe(0);
    expect((await second.status()).backends).toMatchObject([{ membership: 'member' }]);
  });
});
