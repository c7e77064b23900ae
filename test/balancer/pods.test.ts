/** What operators and the fence see of pods, with the fence's report written by the test. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { readFence } from '../../src/host/fence-file.js';
import type { BalancerOptions } from '../../src/index.js';
import type { FenceReport } from '../../src/values/fence-report.js';
import { apilb, spawnApilb } from '../support/apilb-process.js';
import { eventually } from '../support/eventually.js';
import { fenceReport, keepFenceReport } from '../support/fence-report.js';
import { addressesOf, it, ManualSource, type Rig } from '../support/rig.js';

/** Two servers, with three pods' connections to the first. */
async function start(rig: Rig, options: BalancerOptions = {}) {
  const directory = rig.directory();
  const [path, controlSocket] = ['report.json', 'control.sock'].map((name) =>
    join(directory, name),
  );
  const servers = await rig.backends(2);
  const [a, b] = addressesOf(servers);
  const fence = { counts: { [a]: 3, [b]: 0 }, rest: {} as Partial<FenceReport> };
  const writer = rig.own(keepFenceReport(path, () => fenceReport(fence.counts, fence.rest)));
  const source = new ManualSource(servers);
  const settings = { health: 'none', pods: true, fenceReport: path, controlSocket, ...options };
  const lb = await rig.balancer({ ...settings, sources: [source] });
  await eventually(() => lb.status().fence?.state === 'running');
  const flags = [
    `--admin=${lb.admin}`,
    `--backend=${a},${b}`,
    '--health=none',
    `--fence-report=${path}`,
  ];
  return {
    ...{ lb, a, b, fence, source },
    stopFence: () => (writer.close(), rmSync(path)),
    ask: async (command: string) => (await apilb([command, `--admin=${lb.admin}`])).stdout,
    withSettings: (...words: string[]) => apilb([...words, ...flags]),
    control: (...words: string[]) => apilb([...words, `--control-socket=${controlSocket}`]),
  };
}

describe('the fence', () => {
  it('is shown as running, and then as stopped, by every command', async ({ rig }) => {
    const { lb, a, stopFence, ask, withSettings } = await start(rig);
    expect(await ask('status')).toMatch(
      RegExp(`PODS.*\n(.*\n)?${a} .* 0 +0 +3 [^]*fence is running`),
    );
    expect(await withSettings('check', '--pods')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(`ok +pods: the fence is running.*\n.*3 to ${a}`),
    });
    expect((await withSettings('check')).stdout).toMatch(/warn +pods: the fence runs, but/);
    expect(await lb.metric('apilb_fence_up')).toBe(1);
    expect(await lb.metric(`apilb_pod_connections{backend="${a}"}`)).toBe(3);
    const watch = spawnApilb(['watch', `--admin=${lb.admin}`]);
    rig.own({ close: () => watch.kill() && once(watch, 'close') });
    let watched = '';
    watch.stdout.on('data', (chunk) => (watched += chunk));
    await eventually(() => watched.includes('the fence is running'));

    stopFence();
    const stopped =
      /the fence is stopped: .*pods are not protected; see systemctl status apilb-fence/;
    await eventually(() => stopped.test(watched));
    expect(await ask('status')).toMatch(stopped);
    expect(await ask('history')).toMatch(stopped);
    expect(await withSettings('check', '--pods')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(stopped),
    });
    expect((await withSettings('check', '--pods', '--would-start')).code).toBe(0);
    expect((await withSettings('report', '--pods', '--output=-')).stdout).toMatch(stopped);
    expect(lb.logs).toContainEqual({ level: 'warn', msg: expect.stringMatching(stopped) });
    expect(await lb.metric('apilb_fence_up')).toBe(0);
    expect(await lb.get('/metrics')).not.toMatch(/^apilb_pod_connections/m);
    expect(lb.status()).toMatchObject({ ready: true, backends: [{ pods: null }, { pods: null }] });

    await lb.change({ pods: false });
    expect(lb.status()).toMatchObject({
      fence: null,
      limitations: [],
      backends: [{ pods: 0 }, { pods: 0 }],
    });
    expect(await lb.get('/metrics')).not.toMatch(/^apilb_(fence|pod)_/m);
  });

  it('says whose connections it ended, which it could not, and where pods are unwatched', async ({
    rig,
  }) => {
    const { lb, a, fence, ask, withSettings } = await start(rig);
    const ending = { time: new Date().toISOString(), server: a, reason: 'convicted' } as const;
    fence.counts['192.0.2.9:6443'] = 4;
    fence.rest = {
      endings: [
        { ...ending, id: 1, outcome: 'ended', connections: 2, clients: ['10.244.0.7 (coredns)'] },
        { ...ending, id: 2, outcome: 'failed', connections: 1, clients: ['10.244.0.8 (\x1b[2J)'] },
      ],
    };
    await eventually(() => lb.status().fence!.lastEnding !== null);
    const failure = `could not end 1 connection of pods to ${a}, which was convicted: 10.244.0.8 (\\x1b[2J)`;
    const [history, status] = [await ask('history'), await ask('status')];
    expect(history).toContain(
      `ended 2 connections of pods to ${a}, which was convicted: 10.244.0.7 (coredns)`,
    );
    for (const text of [history, status, (await withSettings('check', '--pods')).stdout])
      expect(text).toContain(failure);
    expect(status).toContain('limitation: --health none convicts no server');
    expect(status).toContain('limitation: pods on 192.0.2.9:6443 are not protected');
    expect(await lb.metric(`apilb_pod_evictions_total{backend="${a}"}`)).toBe(2);
    expect(await lb.metric(`apilb_pod_eviction_failures_total{backend="${a}"}`)).toBe(1);
    expect(await lb.metric('apilb_pod_connections{backend="192.0.2.9:6443"}')).toBe(4);
  });

  it.for<[string, (path: string) => unknown]>([
    ['a pipe', (path) => execFileSync('mkfifo', [path])],
    ['a directory', (path) => mkdirSync(path)],
    ['endless', (path) => symlinkSync('/dev/zero', path)],
    ['cut short', (path) => writeFileSync(path, JSON.stringify(fenceReport()).slice(0, 90))],
    ['another file', (path) => writeFileSync(path, '{"token":"SECRET"}')],
  ])('has no report if that is %s', async ([, make], { rig }) => {
    const path = join(rig.directory(), 'report.json');
    make(path);
    const reading = await readFence(path);
    expect(reading).toEqual(expect.stringContaining(path));
    expect(reading).not.toContain('SECRET');
  });
});

it.for(['pods are on it', 'the fence does not report'])(
  'a frozen server with no client of apilb is convicted if %s',
  async (why, { rig }) => {
    const path = join(rig.directory(), 'report.json');
    const servers = await rig.apiServers(3);
    const [frozen] = servers;
    const count = why === 'pods are on it' ? 1 : null;
    if (count) rig.own(keepFenceReport(path, () => fenceReport({ [frozen.address]: count })));
    const backend = addressesOf(servers);
    const lb = await rig.balancer({
      backend,
      pods: true,
      fenceReport: path,
      healthInterval: '24h',
    });
    await lb.untilAll('ready');
    await eventually(() => lb.backend(frozen)!.pods === count);
    frozen.freeze();
    await eventually(() => lb.backend(frozen)!.convicted);
    expect(lb.events).toContainEqual(
      expect.objectContaining({ type: 'conviction', address: frozen.address }),
    );
  },
);

describe('a drain', () => {
  it('is shown to the fence while another member can take the pods', async ({ rig }) => {
    const { lb, a, b, source, control } = await start(rig, { drainTimeout: '1h' });
    const drainOf = (address: string) => lb.backend({ address })!.drain;
    await control('drain', a);
    const { startedAt, remainingMs } = drainOf(a)!;
    expect([remainingMs <= 3_600_000, remainingMs > 3_000_000, drainOf(b)]).toEqual([
      true,
      true,
      null,
    ]);
    await eventually(() => drainOf(a)!.remainingMs < remainingMs);
    await lb.change({ drainTimeout: 0 });
    source.publish([{ address: b }]);
    expect(drainOf(a)).toEqual({ startedAt, remainingMs: 0 });
    source.publish([{ address: a }, { address: b }]);
    await control('drain', b, '--force');
    expect([drainOf(a), drainOf(b)]).toEqual([null, null]);
    await control('undrain', a);
    expect([drainOf(a), drainOf(b)]).toEqual([null, expect.objectContaining({ remainingMs: 0 })]);
  });

  it('is not what a server gets by leaving the list, but can be ordered after that', async ({
    rig,
  }) => {
    const { lb, a, b, source, control } = await start(rig);
    source.publish([{ address: b }]);
    expect(lb.backend({ address: a })).toMatchObject({ pods: 3, drain: null });
    await control('drain', a);
    expect(lb.backend({ address: a })!.drain).not.toBeNull();
  });

  it('takes no zero for a server that the Service may know by another address', async ({ rig }) => {
    const { lb, a, b, fence } = await start(rig);
    const counts = () => [a, b].map((address) => lb.backend({ address })!.pods);
    fence.counts = { '192.0.2.9:6443': 3, [b]: 0 };
    await eventually(() => expect(counts()).toEqual([null, 0]));
    fence.counts['192.0.2.9:6443'] = 0;
    await eventually(() => expect(counts()).toEqual([0, 0]));
  });

  it('waits for pods, and takes no zero from before it began or from a fence that fails', async ({
    rig,
  }) => {
    const { lb, a, fence, control } = await start(rig);
    const refusal = (part: string) => ({ code: 1, stderr: expect.stringContaining(part) });
    const wait = () => control('drain', a, '--wait', '--timeout=1ms');
    const countedAt = new Date().toISOString();
    expect(await wait()).toMatchObject(refusal('0, and 3 of pods'));

    [fence.counts[a], fence.rest] = [0, { countedAt }];
    await eventually(
      () => lb.status().fence!.countedAt === countedAt && lb.backend({ address: a })!.pods !== 3,
    );
    expect(await wait()).toMatchObject(refusal('the fence has yet to count'));
    fence.rest = { problems: ['nft is missing'] };
    await eventually(() => lb.status().fence!.reason === 'nft is missing');
    expect(await wait()).toMatchObject(refusal('the fence has yet to count'));

    fence.rest = {};
    expect(await control('drain', a, '--wait')).toMatchObject({ code: 0 });
  });
});
