import { describe, expect, it } from 'vitest';
import { kubernetesSource } from '../../../src/discovery/kubernetes/index.js';
import { listAndWatch } from '../../../src/discovery/kubernetes/list-watch.js';
import { eventually } from '../../support/eventually.js';
import { runSource } from '../../support/source-run.js';
import { node, startStandInKubernetes } from './stand-in-kubernetes.js';

const [A, B] = [node('a', '192.0.2.1'), node('b', '192.0.2.2')];

async function start() {
  const api = await startStandInKubernetes();
  const options = { apiserverPort: 6443, nodeSelector: 'role=cp', ...api.access };
  const source = kubernetesSource('nodes', { ...options, nodeAddress: 'internal', family: 'any' });
  return { api, run: runSource(source, { ready: true }) };
}

async function startWatching() {
  const { api, run } = await start();
  (await api.next()).list([A, B], '7');
  return { api, run, watch: await api.next() };
}

describe('list and watch', () => {
  it('shows a paged list only when it is whole, then follows changes from its version', async () => {
    const { api, run } = await start();
    const first = await api.next();
    expect(first.query).toMatchObject({ labelSelector: 'role=cp', limit: '100' });
    first.list([A], '7', 'more');
    const second = await api.next();
    expect(second.query).toEqual({ labelSelector: 'role=cp', limit: '100', continue: 'more' });
    expect(run.published).toEqual([]);
    second.list([B], '7');
    const watch = await api.next();
    expect(watch.query).toMatchObject({ watch: 'true', resourceVersion: '7' });
    watch.send('DELETED', node('a', '192.0.2.1', '8'));
    watch.send('MODIFIED', node('b', '192.0.2.3', '9'));
    watch.send('ADDED', node('c', '2001:db8::4', '10'));
    await eventually(() =>
      expect(run.addresses()).toEqual(['192.0.2.3:6443', '[2001:db8::4]:6443']),
    );
  });

  it('publishes a Node whose zone has changed', async () => {
    const { run, watch } = await startWatching();
    const { metadata, status } = node('a', '192.0.2.1', '8');
    const labels = { 'topology.kubernetes.io/zone': 'east' };
    watch.send('MODIFIED', { metadata: { ...metadata, labels }, status });
    await eventually(() => run.published.length === 2);
    expect(run.published[1]?.map(({ zone }) => zone)).toEqual(['east', undefined]);
  });

  it('says nothing of a thousand heartbeats or a bookmark, and resumes after them', async () => {
    const { api, run, watch } = await startWatching();
    for (let beat = 8; beat < 1008; beat++)
      watch.send('MODIFIED', node('a', '192.0.2.1', `${beat}`));
    watch.send('BOOKMARK', { metadata: { resourceVersion: '2000' } });
    watch.response.end('{"type":"DELETED","object":{"metad');
    expect((await api.next()).query).toMatchObject({ watch: 'true', resourceVersion: '2000' });
    expect(run.published).toHaveLength(1);
    expect(run.errors).toEqual([]);
  });

  it('resumes a connection that the pool cut, without showing as stale', async () => {
    const { api, run, watch } = await startWatching();
    watch.send('DELETED', node('a', '192.0.2.1', '9'));
    await eventually(() => run.published.length === 2);
    watch.socket.destroy();
    expect((await api.next()).query).toMatchObject({ watch: 'true', resourceVersion: '9' });
    expect(run.errors).toEqual([]);
  });

  it.each(['status', 'event', 'garbage'])('lists afresh after a 410 or worse: %s', async (form) => {
    const { api, run, watch } = await startWatching();
    if (form === 'status') watch.answer({ code: 410 }, 410);
    if (form === 'event') watch.send('ERROR', { code: 410 });
    if (form === 'garbage') watch.response.write('<html>\n');
    const list = await api.next();
    expect(list.query).toEqual({ labelSelector: 'role=cp', limit: '100' });
    list.list([B], '20');
    expect((await api.next()).query.resourceVersion).toBe('20');
    expect(run.addresses()).toEqual(['192.0.2.2:6443']);
    expect(run.errors).toEqual([]);
  });

  it('starts over when a page has expired, and keeps nothing of the first try', async () => {
    const { api, run } = await start();
    (await api.next()).list([A], '7', 'more');
    (await api.next()).answer({ code: 410 }, 410);
    (await api.next()).list([B], '9');
    await api.next();
    expect(run.published).toEqual([[{ address: '192.0.2.2:6443', name: 'b' }]]);
  });

  it('waits for as long as Retry-After asks', async () => {
    const { api, watch } = await startWatching();
    watch.answer({}, 429, { 'retry-after': '1' });
    expect((await api.next()).time - watch.time).toBeGreaterThanOrEqual(1000);
  });

  it('keeps the set on a 403, names the permission and manifest, and recovers', async () => {
    const { api, run, watch } = await startWatching();
    watch.answer({ code: 410 }, 410);
    (await api.next()).answer({ message: 'nodes is \u001b[31mforbidden' }, 403);
    const again = await api.next();
    expect(run.errors).toEqual([
      expect.stringMatching(/cannot list nodes.*deploy\/rbac-nodes\.yaml.*\\x1b\[31mforbidden/),
    ]);
    expect(run.published).toHaveLength(1);
    again.list([A]);
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.1:6443']));
  });

  it('turns stale when watches keep ending at once, and synced when one holds', async () => {
    const { api, run, watch } = await startWatching();
    watch.response.end();
    for (let tries = 0; tries < 2; tries++) (await api.next()).response.end();
    await eventually(() => expect(run.errors).toEqual([expect.stringMatching(/at once/)]));
    expect(run.published).toHaveLength(1);
    (await api.next()).hold();
    await eventually(() => run.published.length === 2);
  });

  it('lists afresh when a watch stays silent', async () => {
    const api = await startStandInKubernetes();
    const resource = { path: '/things', query: {}, description: 'things', manifest: '' };
    const watched = { resource, summarize: () => 0, report() {}, silenceMs: 300 };
    runSource({ name: 'things', run: (context) => listAndWatch(api.access, watched, context) });
    (await api.next()).list([A]);
    const watch = (await api.next()).hold();
    expect((await api.next()).query.watch).toBeUndefined();
    await eventually(() => watch.socket.destroyed);
  });

  it.each([
    ['no list', { kind: 'Status' }, /not a list/],
    [
      'too many objects',
      {
        metadata: { resourceVersion: '1' },
        items: Array.from({ length: 257 }, (_, i) => node(`n${i}`, '192.0.2.1')),
      },
      /over 256 nodes match/,
    ],
  ])('does not take an answer with %s for a set', async (_name, body, cause) => {
    const { api, run } = await start();
    (await api.next()).answer(body);
    await eventually(() => expect(run.errors[0]).toMatch(cause));
    expect(run.published).toEqual([]);
  });

  it('names the settings to check when no Node matches', async () => {
    const { api, run } = await start();
    (await api.next()).list([]);
    await eventually(() => expect(run.errors[0]).toMatch(/role=cp.*--node-selector/));
  });

  it('closes its connection when it is stopped', async () => {
    const { run, watch } = await startWatching();
    watch.hold();
    await run.stop();
    await eventually(() => watch.socket.destroyed);
    expect(run.errors).toEqual([]);
  });
});
