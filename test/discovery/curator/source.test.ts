import { appendFileSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { createServer } from 'node:net';
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { spreadMs, SteadyReason } from '../../../src/discovery/curator/pacing.js';
import { curatorSource } from '../../../src/discovery/curator/source.js';
import { CURATOR_TIMINGS } from '../../../src/discovery/curator/timings.js';
import { createClusterPki, EmbeddedCurator } from '../../../src/testing/index.js';
import { eventually } from '../../support/eventually.js';
import { freePort } from '../../support/ports.js';
import { scratchDirectory } from '../../support/scratch.js';
import { runSource } from '../../support/source-run.js';
import vectors from './vectors.json' with { type: 'json' };

const pki = await createClusterPki();
const foreignPki = await createClusterPki();
const controller = (n) => ({ id: `node-${n}`, address: `192.0.2.${n}`, controller: true });
const backends = (...numbers) => numbers.map((n) => `192.0.2.${n}:6443`);
const NEVER_MS = 3_600_000;

async function startCurator(numbers = [1], options = {}) {
  const nodes = numbers.map(controller);
  const curator = await EmbeddedCurator.start({ pki, nodes, port: await freePort(), ...options });
  onTestFinished(() => curator.close());
  return curator;
}

async function follow(curators, { timings = {}, context = {}, ...options } = {}) {
  const source = curatorSource(
    {
      curators: curators.map(({ host, port }) => ({ host, port })),
      apiserverPort: 6443,
      tls: await pki.writeNodeCredentials(scratchDirectory()),
      ...options,
    },
    { ...CURATOR_TIMINGS, backoff: { firstMs: 10, maxMs: 50 }, electionMs: 0, ...timings },
  );
  const run = runSource({ run: (given) => source.run({ ...given, ...context }) }, options);
  return Object.assign(run, {
    lists: (addresses) => eventually(() => expect(run.addresses()).toEqual(addresses)),
    fails: (pattern) => eventually(() => expect(run.errors.at(-1)).toMatch(pattern)),
  });
}

const deadAddress = async () => ({ host: '127.0.0.1', port: await freePort() });

describe('the watch', () => {
  test('controllers join, move and leave, and workers cause no publication', async () => {
    const curator = await startCurator([1]);
    const run = await follow([curator]);
    await run.lists(backends(1));
    curator.setNode({ id: 'worker', address: '192.0.2.99' });
    curator.setNode(controller(2));
    curator.setNode({ ...controller(2), address: '2001:DB8:0::2' });
    curator.removeNode('node-1');
    await run.lists(['[2001:db8::2]:6443']);
    expect(run.published).toHaveLength(4);
    expect(run.published[0]).toEqual([{ address: '192.0.2.1:6443', name: 'node-1' }]);
    expect(run.errors).toEqual([]);
  });

  test("events in Monogon's encoding give their members, with a warning for the bad node", async () => {
    const curator = await startCurator([]);
    const run = await follow([curator]);
    await run.lists([]);
    for (const { hex, members } of vectors.events) {
      curator.send(Buffer.from(hex, 'hex'));
      if (members) await run.lists(members);
    }
    expect([run.errors, run.warnings]).toEqual([[], [expect.stringContaining('not an IP')]]);
  });

  test('a backlog of several messages is published once', async () => {
    const workers = Array.from({ length: 20_000 }, (_, n) => ({ id: String(n).padStart(240) }));
    const nodes = [controller(1), ...workers, controller(2)];
    const run = await follow([await startCurator([], { nodes })]);
    await run.lists(backends(1, 2));
    expect(run.published).toHaveLength(1);
  });

  test('half a backlog is never published', async () => {
    const curator = await startCurator([1, 2]);
    curator.endBacklogAfter(1);
    const run = await follow([curator]);
    await eventually(() => run.errors.length >= 2);
    expect(run.published).toEqual([]);
    curator.endBacklogAfter(undefined);
    await run.lists(backends(1, 2));
  });

  test('the set outlasts a killed curator, and a node deleted meanwhile then leaves', async () => {
    const curator = await startCurator([1, 2]);
    const run = await follow([curator]);
    await run.lists(backends(1, 2));
    curator.kill();
    await run.fails(`curator ${curator.address}: connection refused`);
    curator.removeNode('node-1');
    await curator.restart();
    await run.lists(backends(2));
    expect(run.published).toHaveLength(2);
  });

  test('a damaged event starts a new watch', async () => {
    const curator = await startCurator([1]);
    const run = await follow([curator]);
    await run.lists(backends(1));
    curator.send(Buffer.from('0a7f00', 'hex'));
    await eventually(() => run.published.length === 2);
    expect(run.errors).toEqual([expect.stringContaining('cannot be read')]);
  });

  test('a silent stream is noticed by keepalive, and a quiet one is left alone', async () => {
    const curator = await startCurator([1]);
    const run = await follow([curator], { timings: { keepaliveMs: 50, answerMs: 2000 } });
    await run.lists(backends(1));
    await delay(300);
    expect(curator.watches).toBe(1);
    curator.freeze();
    await run.fails('keepalives went unanswered');
    curator.setNode(controller(2));
    curator.thaw();
    await run.lists(backends(1, 2));
  });

  test('a backlog is awaited, and asked for once, while keepalives are answered', async () => {
    const curator = await startCurator([1]);
    curator.holdBacklogs();
    const byName = { host: 'localhost', port: curator.port };
    // Time passes only when the test says so.
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const run = await follow([curator, byName], { timings: { keepaliveMs: NEVER_MS } });
    await eventually(() => curator.watches === 1);
    await vi.advanceTimersByTimeAsync(300_000);
    vi.useRealTimers();
    await delay(200);
    curator.releaseBacklogs();
    await run.lists(backends(1));
    expect([curator.watches, run.errors]).toEqual([1, []]);
  });

  test('a backlog is given up when keepalives go unanswered', async () => {
    const curator = await startCurator([1]);
    curator.holdBacklogs();
    const run = await follow([curator], { timings: { keepaliveMs: 50, answerMs: 2000 } });
    await eventually(() => curator.watches === 1);
    curator.freeze();
    await run.fails('keepalives went unanswered');
  });

  test('stopping closes the watch', async () => {
    const curator = await startCurator([1]);
    const run = await follow([curator]);
    await run.lists(backends(1));
    expect(curator.openWatches).toBe(1);
    await run.stop();
    await eventually(() => curator.openWatches === 0);
    expect(run.errors).toEqual([]);
  });

  test.each([
    ['TLS', {}],
    ['plain text', { tls: undefined }],
  ])('stopping closes a connection in %s that was never answered', async (_what, options) => {
    const server = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const accepted = once(server, 'connection');
    const run = await follow([{ host: '127.0.0.1', port: server.address().port }], options);
    const [socket] = await accepted;
    await once(socket, 'data');
    const closed = new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));
    await Promise.all([run.stop(), closed]);
    expect(run.errors).toEqual([]);
  });
});

describe('finding the leader', () => {
  test('a follower points to it, with no error and no wait', async () => {
    const [follower, leader] = [await startCurator([9]), await startCurator([1])];
    follower.follow(leader);
    const timings = { rivalMs: NEVER_MS, spreadPerNodeMs: NEVER_MS, maxSpreadMs: NEVER_MS };
    const run = await follow([follower], { ready: true, timings });
    await run.lists(backends(1));
    expect(run.errors).toEqual([]);
  });

  test('a change of leader is followed, through a time with none', async () => {
    const [first, second] = [await startCurator([1]), await startCurator([1, 2])];
    const run = await follow([first]);
    await run.lists(backends(1));
    first.follow();
    await run.fails('knows no address for it yet');
    first.follow(second);
    await run.lists(backends(1, 2));
    expect(run.published).toHaveLength(2);
  });

  test('an election is one error, however the tries fail', async () => {
    const curators = await Promise.all([1, 2, 3].map((n) => startCurator([n])));
    const [first, second, third] = curators;
    for (const follower of [second, third]) follower.follow(first);
    const run = await follow(curators, { timings: { electionMs: NEVER_MS } });
    const aFewTries = (enough = run.errors.length + 3) =>
      eventually(() => run.errors.length > enough);
    await run.lists(backends(1));
    first.kill();
    await aFewTries();
    for (const follower of [second, third]) follower.follow();
    await aFewTries();
    second.follow(third);
    third.lead();
    await run.lists(backends(3));
    expect([...new Set(run.errors)]).toEqual([expect.stringContaining('leadership changes')]);
  });

  test('a failure that outlasts an election is shown as it is, and a refusal at once', () => {
    const reason = new SteadyReason(30_000);
    const shown = [
      reason.after({ kind: 'failed', reason: 'lost' }, 0),
      reason.after({ kind: 'failed', reason: 'refused' }, 29_999),
      reason.after({ kind: 'failed', reason: 'refused' }, 30_000),
      reason.after({ kind: 'rejected', reason: 'wrong CA' }, 30_001),
      reason.after({ kind: 'failed', reason: 'refused' }, 30_002),
    ];
    expect(shown).toEqual(['lost', 'lost', 'refused', 'wrong CA', 'refused']);
  });

  test('followers that point at each other are an error, not a loop', async () => {
    const [first, second] = [await startCurator(), await startCurator()];
    first.follow(second);
    second.follow(first);
    await (await follow([first])).fails(`says that ${first.address} leads`);
  });

  test('a learned curator outlives the configured one, also after a restart', async () => {
    const [first, second] = [await startCurator([1]), await startCurator([2])];
    first.setNode({ id: second.id, address: second.host, curatorPort: second.port });
    const run = await follow([first]);
    await run.lists(backends(1));
    first.kill();
    await run.lists(backends(2));
    expect(run.remembered).toEqual([second.address]);
    const remembered = ['not an address', ...run.remembered];
    await (await follow([first], { remembered })).lists(backends(2));
  });

  test('at most 16 curators are remembered', async () => {
    const nodes = Array.from({ length: 30 }, (_, n) => ({
      id: `curator-${n}`,
      address: '127.0.0.1',
      curatorPort: 7000 + n,
    }));
    const run = await follow([await startCurator([], { nodes })]);
    await run.lists([]);
    await run.stop();
    expect(run.remembered).toHaveLength(16);
  });

  test('frozen curators do not hold up the search', async () => {
    const frozen = await Promise.all([1, 2, 3, 4, 5].map(() => startCurator([9])));
    for (const curator of frozen) curator.freeze();
    const timings = { answerMs: NEVER_MS, rivalMs: 20 };
    await (await follow([...frozen, await startCurator([1])], { timings })).lists(backends(1));
  });

  test('a frozen curator is given up', async () => {
    const curator = await startCurator();
    curator.freeze();
    await (await follow([curator], { timings: { answerMs: 50 } })).fails('gave no answer in 50ms');
  });

  test('a curator may be given by host name', async () => {
    const { port } = await startCurator([1]);
    await (await follow([{ host: 'localhost', port }])).lists(backends(1));
  });

  test('proxies in the environment are ignored', async () => {
    const proxy = `http://127.0.0.1:${await freePort()}`;
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const name of ['grpc_proxy', 'https_proxy', 'http_proxy', 'HTTPS_PROXY', 'HTTP_PROXY']) {
      vi.stubEnv(name, proxy);
    }
    for (const name of ['no_grpc_proxy', 'no_proxy', 'NO_PROXY']) vi.stubEnv(name, '');
    await (await follow([await startCurator([1])])).lists(backends(1));
  });
});

describe('coming back', () => {
  test.each([
    [3, 1, 30],
    [1000, 280, 280_000],
    [5000, 8000, 3_600_000],
    [0, 90_000, 90_000],
  ])('after a backlog of %i nodes that took %i ms is spread over %i ms', (nodes, ms, spread) => {
    expect(spreadMs({ nodes, ms })).toBe(spread);
  });

  test('is put off by what the last backlog took', async () => {
    const random = vi.spyOn(Math, 'random').mockReturnValue(0.99);
    onTestFinished(() => random.mockRestore());
    const nodes = [controller(1), ...Array.from({ length: 999 }, (_, n) => ({ id: `w${n}` }))];
    const curator = await startCurator([], { nodes });
    curator.holdBacklogs();
    const run = await follow([curator], { ready: true, timings: { spreadPerNodeMs: 0 } });
    await eventually(() => curator.watches === 1);
    await delay(100);
    curator.releaseBacklogs();
    await run.lists(backends(1));
    curator.lead();
    await run.fails('leadership changes');
    await delay(600);
    expect(curator.watches).toBe(1);
  });

  test('waits its turn only while a backend is ready', async () => {
    const curator = await startCurator([1]);
    let ready = true;
    const run = await follow([curator], {
      timings: { spreadPerNodeMs: 1e12, maxSpreadMs: 1e12 },
      context: { hasReadyBackend: () => ready },
    });
    await run.lists(backends(1));
    curator.lead();
    await run.fails('leadership changes');
    await delay(300);
    expect(curator.watches).toBe(1);
    ready = false;
    await eventually(() => run.published.length === 2);
  });
});

describe('TLS', () => {
  const past = { notBefore: new Date('2001-01-01'), notAfter: new Date('2002-01-01') };
  test.each([
    ['is from a foreign CA', () => foreignPki.issueNode(), 'is not signed by the cluster CA'],
    ["is a user's", () => pki.issueUser('owner'), 'lacks the serverAuth usage'],
    ['has no usages', () => pki.issueNode({ usages: [] }), 'lacks the serverAuth usage'],
    ["is a CA's", () => pki.issueNode({ isCa: true }), "is a CA's"],
    ['has the wrong name', () => pki.issueNode({ commonName: 'b' }), 'does not match its key'],
    ['has the wrong DNS name', () => pki.issueNode({ names: ['b'] }), 'lacks the DNS name'],
    ['has no DNS name', () => pki.issueNode({ names: [] }), 'lacks the DNS name'],
  ])('a curator whose certificate %s is refused', async (_what, issue, why) => {
    const curator = await startCurator([1], { identity: await issue() });
    const run = await follow([curator]);
    await run.fails(`curator ${curator.address}: refused, because its certificate`);
    expect(run.errors[0]).toContain(why);
    expect([curator.watches, run.published]).toEqual([0, []]);
  });

  test.each([
    ['has expired', past, 'expired on Jan  1 00:00:00 2002'],
    ['is an hour early', { notBefore: new Date(Date.now() + 3_600_000) }, 'is not valid until'],
  ])('a curator whose certificate %s is accepted, with one warning', async (_what, dates, why) => {
    const curator = await startCurator([1], { identity: await pki.issueNode(dates) });
    const run = await follow([curator]);
    await run.lists(backends(1));
    curator.lead();
    await eventually(() => run.published.length === 2);
    expect(run.warnings).toEqual([expect.stringMatching(`${why}.*check this machine's clock`)]);
  });

  test('a refused certificate is named first among dead curators, the same way each time', async () => {
    const dead = await Promise.all([1, 2, 3, 4].map(deadAddress));
    const run = await follow([...dead, await startCurator([1], { pki: foreignPki })]);
    await eventually(() => run.errors.length >= 4);
    expect([...new Set(run.errors)]).toEqual([
      expect.stringMatching(/^curator \S+ refused, because .*connection refused; and 2 more$/),
    ]);
  });

  test('a curator that does not accept this node says so', async () => {
    const curator = await startCurator([1], { pki: foreignPki, identity: await pki.issueNode() });
    await (await follow([curator])).fails(/does not accept this node .* check --curator-cert/);
  });

  test('only one certificate is sent, even from a file that holds the CA too', async () => {
    const tls = await pki.writeNodeCredentials(scratchDirectory());
    appendFileSync(tls.cert, pki.ca);
    await (await follow([await startCurator([1])], { tls })).lists(backends(1));
  });

  test('files that are missing at first, or replaced later, are picked up', async () => {
    const first = await startCurator([1]);
    const tls = await pki.writeNodeCredentials(scratchDirectory());
    rmSync(tls.key);
    const run = await follow([first], { tls });
    await run.fails(`--curator-key: cannot read ${tls.key}`);
    await pki.writeNodeCredentials(dirname(tls.key));
    await run.lists(backends(1));
    await first.close();
    await startCurator([2], { pki: foreignPki, port: first.port });
    await foreignPki.writeNodeCredentials(dirname(tls.key));
    await run.lists(backends(2));
  });

  test('plain text is used only when asked for', async () => {
    const curator = await startCurator([1], { pki: undefined });
    await (await follow([curator])).fails('does not speak TLS');
    expect(curator.watches).toBe(0);
    await (await follow([curator], { tls: undefined })).lists(backends(1));
  });

  test('plain text against a curator that needs TLS fails', async () => {
    const curator = await startCurator([1]);
    await (await follow([curator], { tls: undefined })).fails('--curator-insecure');
  });
});
