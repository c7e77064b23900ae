import { describe, expect, test } from 'vitest';
import type { BackendView } from '../../src/fleet/backend-views.js';
import { obstaclesTo } from '../../src/fleet/emptiness.js';
import { findServer } from '../../src/fleet/find-server.js';
import { formatFleet } from '../../src/cli/fleet/format.js';
import type { NodeView } from '../../src/fleet/node-view.js';
import type { Prometheus } from '../../src/fleet/prometheus.js';
import { readSnapshot, type Snapshot } from '../../src/fleet/snapshot.js';
import { summarize } from '../../src/fleet/summary.js';

const [A, B, C] = ['192.0.2.1:6443', '192.0.2.2:6443', '192.0.2.3:6443'];
const MEMBER: BackendView = {
  name: undefined,
  health: 'ready',
  membership: 'member',
  connections: 1,
  isIdle: false,
  clients: 1,
  isHome: false,
  showsReadiness: true,
};
const DRAINED = { ...MEMBER, membership: 'draining', connections: 0, isIdle: true, clients: 0 };

const node = (backends: Record<string, BackendView>, rest: Partial<NodeView> = {}): NodeView => ({
  id: rest.name ?? 'n',
  name: 'n',
  scrapedAt: 101,
  backends: new Map(Object.entries(backends)),
  formers: new Map(),
  forgotten: [],
  uncompared: [],
  drains: [],
  sources: new Map([['endpoints', true]]),
  policyRevision: '',
  unmatchedDrains: 0,
  isBypassed: false,
  ...rest,
});
const snapshotOf = (nodes: NodeView[], rest: Partial<Snapshot> = {}): Snapshot => ({
  time: 102,
  hasHistory: true,
  nodes,
  unscraped: [],
  targets: new Map(),
  lateTargets: new Map(),
  lateMembers: new Set(),
  servers: new Map(),
  ...rest,
});
describe('a server', () => {
  const demand = {
    addresses: [A],
    excused: [],
    since: 100,
    minNodes: 1,
    maxGoneNodes: 0,
    allowsHalf: true,
  };
  const stale = { sources: new Map([['endpoints', false]]) };
  const retired = { ...DRAINED, membership: 'fallback', health: 'down' };

  test.each([
    ['drained it', node({ [A]: DRAINED, [B]: MEMBER })],
    ['drained it, and has a stale source', node({ [A]: DRAINED, [B]: MEMBER }, stale)],
    [
      'drained it, and has a retired balancer as fallback',
      node({ [A]: DRAINED, [B]: MEMBER, [C]: retired }),
    ],
    ['no longer lists it', node({ [B]: MEMBER })],
  ])('is empty for a node that %s', (_, view) => {
    expect(obstaclesTo(demand, snapshotOf([view]))).toEqual([]);
  });

  test.each([
    [
      'is an idle member',
      'not drained',
      node({ [A]: { ...DRAINED, membership: 'member' }, [B]: MEMBER }),
    ],
    [
      'is a fallback',
      'not drained',
      node({ [A]: { ...DRAINED, membership: 'fallback' }, [B]: MEMBER }),
    ],
    [
      "has apilb's own watch",
      'has connections',
      node({ [A]: { ...DRAINED, connections: 1 }, [B]: MEMBER }),
    ],
    [
      'is the last one up',
      'no other ready',
      node({ [A]: DRAINED, [B]: { ...MEMBER, health: 'down' } }),
    ],
    ['is drained with all others', 'no other ready', node({ [A]: DRAINED, [B]: DRAINED })],
    ['is yet to be compared', 'may yet use it', node({ [B]: MEMBER }, { uncompared: [A] })],
    ['may be listed later', 'not synced', node({ [B]: MEMBER }, stale)],
    [
      'was empty before the wait',
      'since the wait',
      node({ [A]: DRAINED, [B]: MEMBER }, { scrapedAt: 99 }),
    ],
  ])('is not empty where it %s', (_, part, view) => {
    const good = node({ [A]: DRAINED, [B]: MEMBER }, { name: 'good' });
    expect(obstaclesTo(demand, snapshotOf([good, view]))).toContainEqual({
      reason: expect.stringContaining(part),
      nodes: ['n'],
    });
  });

  const two = { [A]: DRAINED, [B]: MEMBER };
  const formers = new Map([[C, undefined]]);
  test.each([
    ['is suspect', snapshotOf([node({ ...two, [C]: { ...MEMBER, health: 'suspect' } })])],
    ['is unready', snapshotOf([node({ ...two, [C]: { ...MEMBER, health: 'unready' } })])],
    ['is left out, as not compared', snapshotOf([node(two, { uncompared: [C] })])],
    ['is drained too', snapshotOf([node({ ...two, [C]: DRAINED })])],
    ['is no longer a member', snapshotOf([node({ ...two, [C]: retired }, { formers })])],
    ['was lately a member, and is gone', snapshotOf([node(two, { formers })])],
    ['was lately a member, and is gone', snapshotOf([node(two)], { lateMembers: new Set([C]) })],
  ])('stays while another %s, unless that one is named', (why, snapshot) => {
    expect(obstaclesTo(demand, snapshot).map(({ reason }) => reason)).toEqual([
      `another server, ${C}, ${why} (if that is intended, add --allow-down ${C}; if it has gone for good, add it to the policy's "gone")`,
    ]);
    expect(obstaclesTo({ ...demand, excused: [C] }, snapshot)).toEqual([]);
  });

  test('is empty for a node that cannot compare it, if the policy drains it', () => {
    const servers = new Map([[A, ['CP1']]]);
    const draining = (entry: string) =>
      obstaclesTo(
        demand,
        snapshotOf([node({ [B]: MEMBER }, { uncompared: [A], drains: [entry] })], { servers }),
      );
    expect([draining(A), draining('cp1')]).toEqual([[], []]);
    expect(draining(C)).toMatchObject([{ reason: expect.stringContaining('may yet use it') }]);
  });

  test('does not wait for one that has gone for good, unless some node still counts it', () => {
    const beside = (other: NodeView) =>
      obstaclesTo(
        demand,
        snapshotOf([node(two, { forgotten: [C] }), other], { lateMembers: new Set([C]) }),
      );
    expect(beside(node(two))).toEqual([]);
    expect(beside(node(two, { formers }))).toHaveLength(1);
    expect(beside(node({ ...two, [C]: { ...MEMBER, health: 'down' } }))).toHaveLength(1);
  });

  test.each([
    [
      'shows its /readyz to no node',
      demand,
      snapshotOf([node({ ...two, [B]: { ...MEMBER, showsReadiness: false } })]),
    ],
    ['under 5m of history', demand, snapshotOf([node(two)], { hasHistory: false })],
    [
      '1 of 2 servers, which may cost etcd its quorum',
      { ...demand, allowsHalf: false },
      snapshotOf([node(two)]),
    ],
    [
      '2 of 4 servers, which may cost etcd its quorum',
      { ...demand, addresses: [A, C], allowsHalf: false },
      snapshotOf([node({ ...two, [C]: DRAINED, '192.0.2.4:6443': MEMBER })]),
    ],
  ])('stays, with the reason: %s', (why, asked, snapshot) => {
    expect(obstaclesTo(asked, snapshot)).toEqual([
      { reason: expect.stringContaining(why), nodes: [] },
    ]);
  });

  test('may go if it is one of three, even while another is excused', () => {
    const ofThree = { ...demand, allowsHalf: false };
    expect(obstaclesTo(ofThree, snapshotOf([node({ ...two, [C]: MEMBER })]))).toEqual([]);
    const withDead = snapshotOf([node({ ...two, [C]: { ...MEMBER, health: 'down' } })]);
    expect(obstaclesTo({ ...ofThree, excused: [C] }, withDead)).toEqual([]);
  });

  test('stays while more nodes have stopped being targets than are allowed', () => {
    const snapshot = snapshotOf([node(two)], { lateTargets: new Map([['gone', 'gone']]) });
    expect(obstaclesTo(demand, snapshot)).toMatchObject([{ nodes: ['gone'] }]);
    expect(obstaclesTo({ ...demand, maxGoneNodes: 1 }, snapshot)).toEqual([]);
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
    const snapshot = new Map<string, string[]>([
      [A, ['cp1']],
      [v6, ['cp1']],
      [B, []],
      [other, []],
    ]);
    expect(findServer('192.0.2.1', snapshot)).toEqual([A, v6]);
    expect(findServer(`https://${B}`, snapshot)).toEqual([B]);
    expect(findServer('2001:DB8:0::1', snapshot)).toEqual([A, v6]);
    expect(findServer('CP1', snapshot)).toEqual([A, v6]);
    expect(() => findServer('192.0.2.2', snapshot)).toThrow('is several servers');
    for (const typo of ['192.0.2.11', '192.0.2.1:644', 'cp']) {
      expect(() => findServer(typo, snapshot)).toThrow('no node lists');
    }
  });
});

test('the summary counts nodes by server, and names those that need a look', () => {
  const policy = (policyRevision: string, isSynced = true) => ({
    policyRevision,
    sources: new Map([['policy', isSynced]]),
  });
  const backends = { [A]: DRAINED, [B]: { ...MEMBER, isHome: true } };
  const nodes = [
    node(backends, { name: 'behind', ...policy('6') }),
    node(backends, { name: 'a', ...policy('7'), unmatchedDrains: 1 }),
    node({ [B]: { ...MEMBER, clients: 0 } }, { name: 'idle\x1b', ...policy('7') }),
    node(backends, { name: 'refused', ...policy('6', false) }),
    node({ [A]: { ...DRAINED, health: 'down' }, [B]: { ...MEMBER, connections: 2 } }, policy('7')),
  ];
  expect(
    formatFleet(summarize(snapshotOf(nodes, { servers: new Map([[A, ['cp1']]]) }))).split('\n'),
  ).toEqual([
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

test('the summary counts a server as down for the nodes that could not compare it', () => {
  const { servers } = summarize(snapshotOf([node({}, { uncompared: [C] })]));
  expect(servers).toMatchObject([{ address: C, ready: 0, down: 1 }]);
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
  const nodes = revisions.map((name, index) =>
    node({}, { id: `${index}`, name, policyRevision: name, sources }),
  );
  expect(summarize(snapshotOf(nodes)).oldPolicy).toEqual(old);
});

test('a node is unscraped when its last scrape is old, or it has lately stopped being a target', async () => {
  const sample = (part: string, instance: string, value = 1) => ({
    part,
    labels: { instance },
    value,
  });
  const samples = [
    ...['new', 'old'].flatMap((name) => [sample('up', name), sample('ready', name)]),
    ...[sample('upAt', 'new', 881), sample('upAt', 'old', 879), sample('lateUp', 'gone')],
  ];
  const query = async () => ({ time: 1000, samples });
  const scope = { job: 'apilb', clusterLabel: 'cluster', cluster: undefined, ignored: [] };
  expect(summarize(await readSnapshot({ query } as unknown as Prometheus, scope))).toMatchObject({
    scraped: 1,
    unscraped: [
      { node: 'gone', reason: expect.stringContaining('is none now') },
      { node: 'old', reason: expect.stringContaining('last 120 s') },
    ],
  });
});

describe('in what a store answers', () => {
  /** A node that has drained A, and has B. */
  const scrape = (target: object, time: number, connections = 0) => {
    const sample = (part: string, value: number, own = {}) => ({
      part,
      labels: { instance: '192.0.2.100:9446', ...target, ...own } as Record<string, string>,
      value,
    });
    const backend = (backend: string, membership: string, open: number) => [
      sample('stateAt', time, { backend, health: 'ready', membership }),
      sample(open > 0 ? 'connections' : 'idle', open, { backend }),
      sample('connectionsAt', time, { backend }),
      sample('shown', 1, { backend }),
    ];
    return [
      ...[sample('up', 1), sample('lateUp', 1), sample('ready', 1), sample('upAt', time)],
      ...[sample('count', 2), sample('countAt', time), sample('source', 1, { source: 'dns' })],
      ...[...backend(A, 'draining', connections), ...backend(B, 'member', 1)],
    ];
  };
  type Samples = ReturnType<typeof scrape>;
  const reasons = async (...scrapes: Samples[]) => {
    const samples = [{ part: 'history', labels: {}, value: 1 }, ...scrapes.flat()];
    const prometheus = { query: async () => ({ time: 1000, samples }) } as unknown as Prometheus;
    const scope = { job: 'apilb', clusterLabel: 'cluster', cluster: undefined, ignored: [] };
    const demand = {
      addresses: [A],
      excused: [],
      since: 990,
      minNodes: 1,
      maxGoneNodes: 0,
      allowsHalf: true,
    };
    return obstaclesTo(demand, await readSnapshot(prometheus, scope)).map(({ reason }) => reason);
  };
  const ofA = (samples: Samples) => samples.filter(({ labels }) => labels.backend === A);
  const withoutA = (samples: Samples) => samples.filter(({ labels }) => labels.backend !== A);
  const counting = (count: number, samples: Samples) =>
    samples.map((one) => (one.part === 'count' ? { ...one, value: count } : one));

  test('each half of an HA pair has its say, but a dead one holds up no wait', async () => {
    const idle = scrape({ replica: '0' }, 999);
    expect(await reasons(idle, scrape({ replica: '1' }, 998, 1))).toEqual([
      'it has connections to the server',
    ]);
    expect(await reasons(idle, scrape({ replica: '1' }, 800, 1))).toEqual([]);
  });

  test('nodes whose own agents differ only in a replica label must all be heard', async () => {
    const agent = (prometheus_replica: string, time: number, connections = 0) =>
      scrape({ instance: '127.0.0.1:9445', prometheus_replica }, time, connections);
    const idle = agent('a', 999);
    expect(await reasons(idle, agent('b', 998))).toEqual([]);
    for (const [other, why] of [
      [agent('b', 998, 1), 'it has connections'],
      [agent('b', 800, 1), 'not scraped in the last'],
      [agent('b', 0).filter(({ part }) => part === 'lateUp'), 'lately a target'],
    ] as const) {
      expect(await reasons(idle, other)).toEqual([expect.stringContaining(why)]);
    }
  });

  test('a server whose series are lost is not taken for one that the node has dropped', async () => {
    const partial = withoutA(scrape({}, 999, 1));
    expect(await reasons(partial)).toContainEqual(expect.stringContaining('are missing'));
    const dropped = counting(1, partial);
    expect(await reasons(dropped)).toEqual([]);
    expect(await reasons(dropped.filter(({ part }) => part !== 'source'))).toEqual([
      expect.stringContaining('not synced'),
    ]);
  });

  test('a view needs no time for a count of connections, and takes no lost count for zero', async () => {
    const scope = { job: 'apilb', clusterLabel: 'cluster', cluster: undefined, ignored: [] };
    const view = async (samples: Samples) =>
      summarize(
        await readSnapshot({ query: async () => ({ time: 1000, samples }) }, scope, 'view'),
      );
    const whole = scrape({}, 999, 2).filter(({ part }) => part !== 'connectionsAt');
    expect(await view(whole)).toMatchObject({
      servers: [{ connections: 2 }, { connections: 1 }],
      unscraped: [],
    });
    const lost = whole.filter(({ part, labels }) => part !== 'connections' || labels.backend !== A);
    expect((await view(lost)).unscraped).toMatchObject([
      { reason: expect.stringContaining('are missing') },
    ]);
  });

  test('a count of connections that is lost is not taken for zero', async () => {
    const partial = scrape({}, 999, 1).filter(({ part }) => part !== 'connections');
    expect(await reasons(partial)).toEqual(['its count of connections is missing']);
  });

  test("a server that is left out holds a wait up, unless it is another cluster's or has since passed", async () => {
    const leftOut = (backend: string, cause: string, time: number) => {
      const labels = { instance: '192.0.2.100:9446', backend, cause };
      return reasons(scrape({}, 999), [{ part: 'leftOutAt', labels, value: time }]);
    };
    expect(await leftOut(C, 'not-compared', 999)).toEqual([
      expect.stringContaining(`${C}, is left out`),
    ]);
    expect(await leftOut(C, 'other-cluster', 999)).toEqual([]);
    expect(await leftOut(B, 'not-compared', 995)).toEqual([]);
  });

  test('pods hold a wait up, unless a fence that works has just counted none', async () => {
    const withPods = (...parts: [string, number][]) => {
      const labels = { instance: '192.0.2.100:9446' };
      const own = (part: string) => (part === 'fence' ? labels : { ...labels, backend: A });
      return reasons(
        scrape({}, 999),
        parts.map(([part, value]) => ({ part, labels: own(part), value })),
      );
    };
    const because = (part: string) => [expect.stringContaining(part)];
    expect(await withPods(['fence', 1], ['noPodsAt', 999])).toEqual([]);
    expect(await withPods(['fence', 1], ['pods', 2])).toEqual(because('its pods have'));
    expect(await withPods(['pods', 2])).toEqual(because('its pods have'));
    expect(await withPods(['fence', 1])).toEqual(because('yet to count'));
    expect(await withPods(['fence', 1], ['noPodsAt', 995])).toEqual(because('yet to count'));
    expect(await withPods(['fence', 0], ['noPodsAt', 999])).toEqual(because('does not work'));
  });

  test('a series from an earlier scrape counts if it is late, and not if it has ended', async () => {
    const [earlier, latest] = [ofA(scrape({}, 995, 1)), withoutA(scrape({}, 999))];
    expect(await reasons(latest, earlier)).toEqual(['it has connections to the server']);
    expect(await reasons(counting(1, latest), earlier)).toEqual([]);
  });
});
