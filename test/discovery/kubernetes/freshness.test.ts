import { describe, expect, it } from 'vitest';
import { kubernetesSource } from '../../../src/discovery/kubernetes/index.js';
import { listAndWatch } from '../../../src/discovery/kubernetes/list-watch.js';
import { eventually } from '../../support/eventually.js';
import { runSource } from '../../support/source-run.js';
import { node, startStandInKubernetes } from './stand-in-kubernetes.js';

const addresses = (...numbers: number[]) => numbers.map((n) => `192.0.2.${n}:6443`);
const nodes = (...numbers: number[]) => numbers.map((n) => node(`n${n}`, `192.0.2.${n}`));
const endpoints = (resourceVersion: string, ...numbers: number[]) => ({
  metadata: { name: 'kubernetes', resourceVersion },
  subsets: [{ addresses: numbers.map((n) => ({ ip: `192.0.2.${n}` })) }],
});

async function start(kind, { saved = [] as string[], down = false, pollMs = 1 } = {}) {
  const api = await startStandInKubernetes();
  const source = kubernetesSource(kind, {
    ...{ apiserverPort: 6443, nodeSelector: '', nodeAddress: 'internal', family: 'any', pollMs },
    ...api.access,
  });
  const conditionOf = () => (down ? 'down' : undefined);
  const run = runSource(
    { name: kind, run: (context) => source.run({ ...context, conditionOf }) },
    { ready: true, saved: saved.map((address) => ({ address })) },
  );
  const expecting = (resourceVersion: string | undefined) => async () => {
    const request = await api.next();
    expect([request.query.resourceVersion, request.query.watch]).toEqual([
      resourceVersion,
      undefined,
    ]);
    return request;
  };
  const sizes = () => run.published.map((members) => members.length);
  return { api, run, sizes, cached: expecting('0'), uncached: expecting(undefined) };
}

describe('a poll', () => {
  it('does not shrink to one server when version 100 follows 900', async () => {
    const { api, sizes, cached, uncached } = await start('endpoints');
    (await cached()).answer(endpoints('900', 1, 2, 3));
    (await cached()).answer(endpoints('100', 1));
    (await uncached()).answer(endpoints('900', 1, 2, 3));
    await api.next();
    expect(sizes()).toEqual([3, 3]);
  });

  it('follows a restored etcd, and not a cache that is still ahead of it', async () => {
    const { api, run, sizes, cached, uncached } = await start('endpoints');
    (await cached()).answer(endpoints('900', 1, 2, 3));
    (await cached()).answer(endpoints('100', 4));
    (await uncached()).answer(endpoints('100', 4));
    (await cached()).answer(endpoints('900', 1, 2, 3));
    (await uncached()).answer(endpoints('100', 4));
    await api.next();
    expect([sizes(), run.addresses()]).toEqual([[3, 1, 1], addresses(4)]);
  });

  it('keeps a saved set, and shows as stale, while a change cannot be confirmed', async () => {
    const { run, cached, uncached } = await start('endpoints', { saved: addresses(1, 2) });
    (await cached()).answer(endpoints('100', 1));
    (await uncached()).answer({ message: 'etcd timed out' }, 500);
    await eventually(() => expect(run.errors[0]).toContain('etcd timed out'));
    expect(run.published).toEqual([]);
  });

  it('gets past a cache that has stopped, and asks etcd only now and then', async () => {
    const { api, run } = await start('endpoints');
    let polls = 0;
    for (let request = await api.next(); ; request = await api.next(), polls++) {
      const isCached = request.query.resourceVersion === '0';
      request.answer(isCached ? endpoints('100', 1) : endpoints('900', 2));
      if (!isCached) break;
    }
    await eventually(() => expect(run.addresses()).toEqual(addresses(2)));
    expect(polls).toBeGreaterThanOrEqual(15);
    expect(polls).toBeLessThanOrEqual(45);
  });

  it('asks etcd when what it lists is down', async () => {
    const options = { saved: addresses(1), down: true, pollMs: 2600 };
    const { cached, uncached } = await start('endpoints', options);
    (await cached()).answer(endpoints('100', 1));
    await uncached();
  });
});

describe('a watch', () => {
  it("starts from a cache's list that repeats the saved set", async () => {
    const { api, cached } = await start('nodes', { saved: addresses(2, 1) });
    (await cached()).list(nodes(1, 2), '100');
    expect((await api.next()).query).toMatchObject({ watch: 'true', resourceVersion: '100' });
  });

  it("does not let a cache's list change the saved set", async () => {
    const { api, sizes, cached, uncached } = await start('nodes', { saved: addresses(1, 2) });
    (await cached()).list(nodes(1), '100');
    (await uncached()).list(nodes(1, 2, 3), '900');
    expect((await api.next()).query.resourceVersion).toBe('900');
    expect(sizes()).toEqual([3]);
  });

  it('does not believe an event from before its version', async () => {
    const { api, sizes, cached, uncached } = await start('nodes');
    (await cached()).list(nodes(1, 2), '900');
    (await api.next()).send('DELETED', node('n1', '192.0.2.1', '100'));
    await uncached();
    expect(sizes()).toEqual([2]);
  });

  it('is replaced by a fresh list when what it lists is down', async () => {
    const { api, run, cached, uncached } = await start('nodes', { down: true });
    (await cached()).list(nodes(1), '900');
    (await api.next()).hold();
    (await uncached()).list(nodes(2), '100');
    await eventually(() => expect(run.addresses()).toEqual(addresses(2)));
    expect(run.errors).toEqual([]);
  });

  it.each([
    ['lists afresh after an outage', (watch) => watch.socket.destroy(), undefined],
    ['does not add lists to an overload', (watch) => watch.answer({}, 429), 'true'],
  ])('%s', async (_name, fail, watchesNext) => {
    const { api, cached } = await start('nodes');
    (await cached()).list(nodes(1), '900');
    for (let failures = 0; failures < 4; failures++) fail(await api.next());
    expect((await api.next()).query.watch).toBe(watchesNext);
  });

  it.each([
    ['only repeats its version', { silenceMs: 1500 }, 0],
    ['has gone unchecked for long', { auditMs: 1500 }, 1],
  ])('is replaced by a fresh list when it %s', async (_name, timings, step) => {
    const api = await startStandInKubernetes();
    const resource = { path: '/things', query: {}, description: 'things', manifest: '' };
    const watched = { resource, summarize: () => 0, report() {}, ...timings };
    runSource({ name: 'things', run: (context) => listAndWatch(api.access, watched, context) });
    (await api.next()).list([], '900');
    const watch = await api.next();
    let version = 900;
    await eventually(() => {
      watch.send('BOOKMARK', { metadata: { resourceVersion: `${(version += step)}` } });
      return api.waiting.length > 0;
    });
    expect((await api.next()).query).toEqual({ limit: '100' });
  });
});
