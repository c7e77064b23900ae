import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findServer, obstaclesTo } from '../../src/cli/fleet/emptiness.js';
import { formatFleet } from '../../src/cli/fleet/format.js';
import type { Prometheus } from '../../src/cli/fleet/prometheus.js';
import { readSnapshot, type BackendView, type NodeView } from '../../src/cli/fleet/snapshot.js';
import { summarize } from '../../src/cli/fleet/summary.js';
import { apilb, spawnApilb } from '../support/apilb-process.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/ports.js';
import { lacksPrograms } from '../support/programs.js';
import { scrapeTargets } from '../support/prometheus.js';
import { addressesOf, it, Rig } from '../support/rig.js';

const [A, B] = ['192.0.2.1:6443', '192.0.2.2:6443'];
const MEMBER = { up: 1, member: 1, draining: 0, connections: 1, clients: 1 };
const DRAINED = { up: 1, member: 0, draining: 1, connections: 0, clients: 0 };
const OLD_DRAINED = { up: 1, member: 0, connections: 0 };

const node = (backends: Record<string, BackendView>, rest: Partial<NodeView> = {}): NodeView => ({
  name: 'n',
  scrapedAt: 101,
  backends: new Map(Object.entries(backends)),
  sources: new Map([['endpoints', true]]),
  policyRevision: '',
  unmatchedDrains: 0,
  ...rest,
});
const snapshotOf = (nodes: NodeView[], servers: Record<string, string[]> = {}) => ({
  time: 102,
  nodes,
  unscraped: [],
  servers: new Map(Object.entries(servers)),
});
const failure = (code: number, part: string) => ({ code, stderr: expect.stringContaining(part) });

async function serve(rig: Rig, listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  rig.own({ close: () => server.close().closeAllConnections() });
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describe('a server', () => {
  const demand = { addresses: [A], since: 100, minNodes: 1 };
  const stale = { sources: new Map([['endpoints', false]]) };

  test.each([
    ['drained it', node({ [A]: DRAINED, [B]: MEMBER })],
    ['drained it, and has a stale source', node({ [A]: DRAINED, [B]: MEMBER }, stale)],
    ['drained it, on version 0.1.0', node({ [A]: OLD_DRAINED, [B]: { up: 1, member: 1 } })],
    ['no longer lists it', node({ [B]: MEMBER })],
  ])('is empty for a node that %s', (_, view) => {
    expect(obstaclesTo(demand, snapshotOf([view]))).toEqual([]);
  });

  test.each([
    ['is an idle member', 'not drained', node({ [A]: { ...OLD_DRAINED, member: 1 }, [B]: MEMBER })],
    ['is a fallback', 'not drained', node({ [A]: { ...DRAINED, draining: 0 }, [B]: MEMBER })],
    [
      "has apilb's own watch",
      'has connections',
      node({ [A]: { ...DRAINED, connections: 1 }, [B]: MEMBER }),
    ],
    ['has no count of connections', 'has connections', node({ [A]: { member: 0 }, [B]: MEMBER })],
    ['is the last one up', 'no other ready', node({ [A]: DRAINED, [B]: { ...MEMBER, up: 0 } })],
    ['is drained with all others', 'no other ready', node({ [A]: DRAINED, [B]: DRAINED })],
    ['may be listed later', 'not synced', node({ [B]: MEMBER }, stale)],
    [
      'was empty before the wait',
      'since the wait',
      node({ [A]: DRAINED, [B]: MEMBER }, { scrapedAt: 99 }),
    ],
  ])('is not empty where it %s', (_, part, view) => {
    const good = node({ [A]: DRAINED, [B]: MEMBER }, { name: 'good' });
    expect(obstaclesTo(demand, snapshotOf([good, view]))).toEqual([
      { reason: expect.stringContaining(part), nodes: ['n'] },
    ]);
  });

  test('is not empty with too few nodes, or with one node scraped twice', () => {
    const view = node({ [B]: MEMBER });
    expect(obstaclesTo(demand, snapshotOf([]))).toHaveLength(1);
    expect(obstaclesTo({ ...demand, minNodes: 2 }, snapshotOf([view, view]))).toEqual([
      { reason: '1 of at least 2 nodes are scraped', nodes: [] },
    ]);
  });

  test('is found by address, host or name, and never by a guess', () => {
    const [v6, other] = ['[2001:db8::1]:6443', '192.0.2.2:7443'];
    const snapshot = snapshotOf([], { [A]: ['cp1'], [v6]: ['cp1'], [B]: [], [other]: [] });
    expect(findServer('192.0.2.1', snapshot)).toEqual([A]);
    expect(findServer(`https://${B}`, snapshot)).toEqual([B]);
    expect(findServer('2001:DB8:0::1', snapshot)).toEqual([v6]);
    expect(findServer('CP1', snapshot)).toEqual([A, v6]);
    expect(() => findServer('192.0.2.2', snapshot)).toThrow('is several servers');
    for (const typo of ['192.0.2.11', '192.0.2.1:644', 'cp']) {
      expect(() => findServer(typo, snapshot)).toThrow('no node lists');
    }
  });
});

test('the summary counts nodes by server, and names those that need a look', () => {
  const policy = (policyRevision: string | undefined, isSynced = true) => ({
    policyRevision,
    sources: new Map([['policy', isSynced]]),
  });
  const backends = { [A]: DRAINED, [B]: { ...MEMBER, home: 1 } };
  const nodes = [
    node(backends, { name: 'behind', ...policy('6') }),
    node(backends, { name: 'a', ...policy('7'), unmatchedDrains: 1 }),
    node({ [B]: { ...MEMBER, clients: 0 } }, { name: 'idle\x1b', ...policy('7') }),
    node(backends, { name: 'refused', ...policy('6', false) }),
    node(
      { [A]: { ...OLD_DRAINED, up: 0 }, [B]: { up: 1, member: 1, connections: 2 } },
      policy(undefined),
    ),
  ];
  expect(formatFleet(summarize(snapshotOf(nodes, { [A]: ['cp1'] }))).split('\n')).toEqual([
    '5 of 5 nodes scraped, policy revision 7',
    '',
    'SERVER          NAME  NODES  HOME  CONNECTIONS  READY  DOWN  DRAINING',
    '192.0.2.1:6443  cp1   0      0     0            3      1     4',
    '192.0.2.2:6443  -     4      3     6            5      0     0',
    '',
    'behind, refused: on an old policy',
    'a: the policy drains what is no backend',
    'idle\\x1b: no client',
  ]);
});

test.each([
  [
    ['9', '9', '10'],
    ['9', '9'],
  ],
  [['', '10'], ['']],
  [['', '', '10'], ['10']],
])('of nodes with the revisions %j, those with %j are on an old policy', (revisions, old) => {
  const sources = new Map([['policy', true]]);
  const nodes = revisions.map((name) => node({}, { name, policyRevision: name, sources }));
  expect(summarize(snapshotOf(nodes)).oldPolicy).toEqual(old);
});

test('a node is unscraped when its last scrape is old, or it has lately stopped being a target', async () => {
  const sample = (instance: string, value: number, __name__?: string) => ({
    labels: { instance, __name__ },
    value,
  });
  const query = async (expression: string) => {
    if (expression === 'vector(time())') return [sample('', 1000)];
    if (expression.startsWith('last_over_time'))
      return ['new', 'old', 'gone'].map((n) => sample(n, 1));
    if (expression.startsWith('timestamp')) return [sample('new', 881), sample('old', 879)];
    if (expression.startsWith('count')) return [];
    return ['new', 'old'].flatMap((name) => [
      sample(name, 1, 'up'),
      sample(name, 1, 'apilb_ready'),
    ]);
  };
  const scope = { job: 'apilb', clusterLabel: 'cluster', cluster: undefined, ignored: [] };
  expect(await readSnapshot({ query } as unknown as Prometheus, scope)).toMatchObject({
    nodes: [{ name: 'new' }],
    unscraped: [
      { node: 'old', reason: expect.stringContaining('last 120 s') },
      { node: 'gone', reason: expect.stringContaining('is none now') },
    ],
  });
});

describe('what is not a good Prometheus', () => {
  it.for([
    [200, '<html>', 'no query result'],
    [200, '{"data":{"result":[]},"warnings":["a store is away"]}', 'a store is away'],
    [422, '{"status":"error","error":"too many samples"}', 'too many samples'],
    [401, '', '--token-file'],
  ] as const)('fails a wait: %s %s', async ([status, body, part], { rig }) => {
    let authorization;
    const address = await serve(rig, (request, response) => {
      authorization = request.headers.authorization;
      response.writeHead(status).end(body);
    });
    const result = await apilb([
      'fleet',
      `--prometheus=http://me:secret@${address}`,
      '--wait-empty',
      A,
    ]);
    expect(result).toMatchObject(failure(1, part));
    expect(result.stderr).not.toContain('secret');
    expect(authorization).toBe(`Basic ${btoa('me:secret')}`);
  });

  it('cannot hold a wait past its time-out', async ({ rig }) => {
    const flags = [
      '--prometheus',
      await serve(rig, () => {}),
      '--wait-empty',
      A,
      '--timeout=200ms',
    ];
    expect(await apilb(['fleet', ...flags])).toMatchObject(
      failure(1, 'no answer within --timeout'),
    );
  });
});

describe.skipIf(lacksPrograms('prometheus', 'setpriv'))('with a real Prometheus', () => {
  const rig = new Rig();
  afterAll(() => rig.close());

  async function startClusters() {
    const backend = addressesOf(await rig.backends(2));
    const start = async () => {
      const controlSocket = join(rig.directory(), 'control.sock');
      const lb = await rig.balancer({ health: 'none', backend, controlSocket, drainTimeout: '1h' });
      const drain = (address: string) =>
        apilb(['drain', address, '--control-socket', controlSocket]);
      return Object.assign(lb, { drain });
    };
    const [busy, idle, lone] = [await start(), await start(), await start()];
    const client = rig.dial(busy);
    const inUse = await client.greeting();
    const dead = `127.0.0.1:${await freePort()}`;
    const stranger = await serve(rig, (_, response) => response.end('other_metric 1\n'));
    const prometheus = rig.own(
      await scrapeTargets(rig.directory(), [
        { targets: [busy.admin!, idle.admin!], labels: { cluster: 'east' } },
        { targets: [lone.admin!, dead, stranger], labels: { cluster: 'west' } },
      ]),
    );
    await eventually(async () => (await prometheus.query('up == 1')).length === 4);
    const fleet = (...flags: string[]) =>
      apilb(['fleet', '--prometheus', prometheus.url, ...flags]);
    return { busy, idle, lone, client, inUse, dead, stranger, prometheus, fleet };
  }
  let site: Awaited<ReturnType<typeof startClusters>>;
  beforeAll(async () => void (site = await startClusters()));

  test('it shows one cluster, and will not mix two', async () => {
    const { fleet, inUse, idle } = site;
    expect(await fleet()).toMatchObject(failure(2, 'one of "east", "west"'));
    expect(await fleet('--cluster=e"ast')).toMatchObject(failure(1, 'has no target'));
    const shown = JSON.parse((await fleet('--cluster=east', '--json')).stdout);
    expect(shown).toMatchObject({
      scraped: 2,
      unscraped: [],
      oldPolicy: [],
      noClient: [idle.admin],
    });
    expect(shown.servers).toContainEqual(
      expect.objectContaining({
        address: inUse,
        nodes: 1,
        connections: 1,
        ready: 2,
        down: 0,
        draining: 0,
      }),
    );
  });

  test('a mistyped address or an unscraped node never reads as empty', async () => {
    const { fleet, inUse, lone, dead, stranger } = site;
    const wait = (...flags: string[]) => fleet('--cluster=west', '--wait-empty', ...flags);
    expect(await wait('127.0.0.1:1')).toMatchObject(failure(2, 'no node lists "127.0.0.1:1"'));
    await lone.drain(inUse);
    expect((await wait(inUse, `--ignore=${dead},${stranger}`)).code).toBe(0);
    const { code, stdout } = await wait(inUse, '--timeout=2s', '--json');
    expect([code, JSON.parse(stdout).empty]).toEqual([1, false]);
    expect(JSON.parse(stdout).obstacles).toEqual(
      expect.arrayContaining([
        { reason: 'its scrape fails', nodes: [dead] },
        { reason: expect.stringContaining("none of apilb's metrics"), nodes: [stranger] },
      ]),
    );
  });

  test('a wait lasts until every node has drained and left, through a proxy that fails', async () => {
    const { busy, idle, client, inUse, prometheus } = site;
    let isBroken = false;
    const proxy = await serve(rig, async ({ url = '', headers }, response) => {
      if (isBroken || headers.authorization !== 'Bearer abc')
        return void response.writeHead(502).end();
      response.end(await (await fetch(prometheus.url + url.replace('/prefix/', '/'))).text());
    });
    const token = join(rig.directory(), 'token');
    writeFileSync(token, '\ufeffabc\r\n');
    const flags = [`--prometheus=${proxy}/prefix/`, `--token-file=${token}`, '--cluster=east'];
    const waiting = spawnApilb(['fleet', ...flags, '--wait-empty', inUse]);
    rig.own({ close: () => waiting.kill() });
    const exited = once(waiting, 'exit');
    let said = '';
    waiting.stderr.on('data', (chunk) => (said += chunk));
    const says = (part: string) => eventually(() => expect(said).toContain(part));

    await says('it has not drained');
    await Promise.all([busy.drain(inUse), idle.drain(inUse)]);
    await says(`${busy.admin}: it has connections`);
    isBroken = true;
    client.close();
    await says('HTTP 502');
    expect(waiting.exitCode).toBe(null);
    isBroken = false;
    expect(await exited).toEqual([0, null]);
  });
});
