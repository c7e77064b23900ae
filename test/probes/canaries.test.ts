/** Which request is the canary, and whose fault a refusal of it is. */
import { createSecureServer } from 'node:http2';
import { setTimeout as delay } from 'node:timers/promises';
import { afterEach, describe, expect, vi } from 'vitest';
import type { ApiCredentials } from '../../src/credentials/identity.js';
import type { StandInApiServer } from '../../src/testing/index.js';
import { CERTIFICATES, it, type Rig } from '../support/rig.js';
import { ask, KUBELET, listening, probing } from './probing.js';

const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/a.test';
const DRY_RUN = `${LEASE}?dryRun=All`;
const REVIEW = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const ENDPOINTS = '/api/v1/namespaces/default/endpoints/kubernetes';

afterEach(() => void vi.useRealTimers());

/** The paths of the real requests that it has had since the last call. */
const taken = ({ requests }: StandInApiServer) =>
  requests.splice(0).flatMap(({ path }) => (path.startsWith('/readyz') ? [] : path));

/** Three servers that have each been checked, as the pool would have. */
async function cluster(rig: Rig, login: Partial<ApiCredentials> = KUBELET) {
  vi.useFakeTimers({ toFake: ['performance'] });
  const servers = await rig.apiServers(3);
  const { prober, credentials, lost } = probing(rig, servers, login);
  await Promise.all(servers.map(({ address }) => ask(prober, address, 'readiness')));
  const write = ({ address }: { address: string }) => ask(prober, address, 'write');
  return { servers, prober, credentials, lost, write };
}

describe('the canary', () => {
  it.for([
    [/dryRun/, 200, ['write'], 1],
    [/dryRun/, 404, ['write'], 1],
    [/leases\/a\.test$/, 200, ['request'], 2],
    [/endpointslices/, 200, ['request'], 4],
    [/cluster-info/, 200, ['request'], 5],
    [/version/, 200, ['request', 'readiness'], 6],
    [/nothing/, 200, ['readiness'], 7],
  ] as const)(
    'steps down to %s, which answers %i, and remembers',
    async ([allowed, status, canaries, tries], { rig }) => {
      vi.useFakeTimers({ toFake: ['performance'] });
      let count = 0;
      const options = { ...CERTIFICATES, allowHTTP1: true };
      const server = createSecureServer(options, ({ url }, response) => {
        count++;
        response.writeHead(allowed.test(url) ? status : 403).end();
      });
      const { probe, prober } = probing(rig, { address: await listening(rig, server) }, KUBELET);
      const kind = canaries[0] === 'readiness' ? 'hidden' : 'ready';
      expect([(await probe('write')).kind, count]).toEqual([kind, tries]);
      expect([(await probe('write')).kind, count]).toEqual([
        kind,
        tries + Number(kind === 'ready'),
      ]);
      expect(prober.canaries).toEqual(canaries);
    },
  );

  it('changes nothing, and carries the renewTime of the Lease', async ({ rig }) => {
    const renewTime = '2026-01-02T03:04:05.000000Z';
    const asked: string[] = [];
    const server = createSecureServer(CERTIFICATES, async (request, response) => {
      const body = (await request.toArray()).join('');
      asked.push([request.method, request.url, request.headers['content-type'], body].join(' '));
      response.end(JSON.stringify({ spec: { renewTime, leaseDurationSeconds: 40 } }));
    });
    const { probe } = probing(rig, { address: await listening(rig, server) }, KUBELET);
    expect(await probe('write')).toEqual({ kind: 'ready', reason: DRY_RUN, renewTime });
    expect(await probe('request')).toEqual({ kind: 'ready', reason: LEASE, renewTime });
    expect(asked).toEqual([
      `PATCH ${DRY_RUN} application/merge-patch+json {"metadata":{"managedFields":[{}]}}`,
      `GET ${LEASE}  `,
    ]);
  });

  it.for([
    [429, { kind: 'overloaded', retryAfterMs: 30_000 }],
    [500, { kind: 'failing', status: 500, checks: [] }],
  ] as const)('that gets %i is all that is sent', async ([status, result], { rig }) => {
    const { servers, prober, write } = await cluster(rig);
    for (const server of servers) server.failRequests({ status, retryAfterSeconds: 30 });
    expect(await write(servers[0])).toEqual(result);
    expect([servers.map(taken), prober.canaries]).toEqual([[[DRY_RUN], [], []], ['write']]);
  });
});

describe('a token', () => {
  it('that is a kubelet’s gets the dry run, after one review for each token', async ({ rig }) => {
    const server = await rig.apiServer();
    const { probe, prober, credentials } = probing(rig, server, { token: 'first' });
    for (const token of ['first', 'second']) {
      server.requireAuth({ token, user: 'system:node:a.test' });
      credentials.token = token;
      await probe('write');
      await probe('write');
      expect([taken(server), prober.canaries]).toEqual([[REVIEW, DRY_RUN, DRY_RUN], ['write']]);
    }
  });

  it('of anyone else gets a read', async ({ rig }) => {
    const server = await rig.apiServer();
    server.requireAuth({ token: 't', user: 'system:serviceaccount:kube-system:apilb' });
    const { probe, prober } = probing(rig, server, { token: 't' });
    await probe('write');
    await probe('request');
    expect(taken(server)).toEqual([REVIEW, ENDPOINTS, ENDPOINTS]);
    expect([prober.canaries, prober.refusal]).toEqual([['request'], undefined]);
  });

  it('gets a read from servers that are too old for a review', async ({ rig }) => {
    const { servers, prober, write } = await cluster(rig, { token: 't' });
    for (const server of servers) server.failRequests({ status: 404, pathPrefix: REVIEW });
    expect(await write(servers[0])).toEqual({ kind: 'ready', reason: ENDPOINTS });
    expect(prober.refusal).toEqual({ kind: 'review', status: 404 });
  });

  it('keeps an odd name within the path of a Lease', async ({ rig }) => {
    const server = await rig.apiServer();
    server.requireAuth({ token: 't', user: 'system:node:../x?y' });
    await probing(rig, server, { token: 't' }).probe('write');
    expect(taken(server).at(-1)).toBe(DRY_RUN.replace('a.test', '..%2Fx%3Fy'));
  });
});

describe.each([401, 403, 400])('a refusal with %i', (status) => {
  const failing = { kind: 'failing', status, checks: [] };

  it('fails at the first try, if another server grants', async ({ rig }) => {
    const { servers, write, lost } = await cluster(rig);
    for (const server of servers.slice(0, 2)) server.failRequests({ status });
    expect([await write(servers[0]), await write(servers[1])]).toEqual([failing, failing]);
    expect(await write(servers[0])).toEqual(failing);
    expect([taken(servers[2]), lost.mock.calls]).toEqual([[DRY_RUN], []]);
  });

  it('fails on the server that was the last to grant', async ({ rig }) => {
    const { servers, write } = await cluster(rig);
    expect((await write(servers[0])).kind).toBe('ready');
    servers[0].failRequests({ status });
    expect(await write(servers[0])).toEqual(failing);
  });
});

it.for([403, 400])(
  'a dry run that every server refuses with %i fails none, until one recovers',
  async (status, { rig }) => {
    const { servers, write, prober } = await cluster(rig);
    await write(servers[0]);
    for (const server of servers) server.failRequests({ status, onlyWrites: true });
    for (const server of servers) expect((await write(server)).kind).toBe('ready');
    expect([prober.canaries, prober.refusal]).toEqual([['request'], { kind: 'dry-run', status }]);

    servers[2].failRequests();
    vi.advanceTimersByTime(10_000);
    expect((await write(servers[0])).kind).toBe('ready');
    while (prober.refusal) await delay(5);
    expect([await write(servers[0]), prober.canaries]).toEqual([
      { kind: 'failing', status, checks: [] },
      ['write'],
    ]);
  },
);

it.for([401, 403])(
  'a kubelet that every server locks out with %i fails on each',
  async (status, { rig }) => {
    const { servers, write } = await cluster(rig);
    await write(servers[0]);
    for (const server of servers) server.failRequests({ status });
    for (const server of servers)
      expect(await write(server)).toMatchObject({ kind: 'failing', status });
    servers[1].failRequests();
    expect([(await write(servers[0])).kind, (await write(servers[1])).kind]).toEqual([
      'failing',
      'ready',
    ]);
  },
);

it('a right that no server grants is tried less and less often, down to every 5 minutes', async ({
  rig,
}) => {
  const { servers, write } = await cluster(rig);
  for (const server of servers) server.failRequests({ status: 400, onlyWrites: true });
  const triedAt: number[] = [];
  for (let seconds = 0; seconds <= 910; seconds += 10, vi.advanceTimersByTime(10_000)) {
    expect(await write(servers[0])).toEqual({ kind: 'ready', reason: LEASE });
    if (taken(servers[0]).includes(DRY_RUN)) triedAt.push(seconds);
  }
  expect(triedAt).toEqual([0, 10, 30, 70, 150, 310, 610, 910]);
});

it('a login that every server rejects is tried once on each, not once for each choice', async ({
  rig,
}) => {
  const { servers, write } = await cluster(rig);
  for (const server of servers) server.failRequests({ status: 401, pathPrefix: '/apis/' });
  expect(await write(servers[0])).toMatchObject({
    reason: expect.stringContaining('cluster-info'),
  });
  expect(servers.map((server) => taken(server).length)).toEqual([2, 1, 1]);
});

it('a right that was never granted is given up without waiting for a slow server', async ({
  rig,
}) => {
  const { servers, write } = await cluster(rig, {});
  const [slow, ...others] = servers;
  slow.freeze();
  for (const server of others) server.failRequests({ status: 403, pathPrefix: '/api/' });
  // The wait for the others never ends.
  const timeout = vi.spyOn(AbortSignal, 'timeout').mockReturnValue(new AbortController().signal);
  rig.own({ close: () => timeout.mockRestore() });
  expect(await write(others[0])).toEqual({ kind: 'ready', reason: '/version' });
});

it('a server that failed its last check is not waited for, after a refusal', async ({ rig }) => {
  const { servers, prober, write } = await cluster(rig);
  servers[2].failChecks(['etcd']);
  await ask(prober, servers[2].address, 'readiness');
  for (const server of servers) server.failRequests({ status: 403, onlyWrites: true });
  expect(await write(servers[0])).toEqual({ kind: 'ready', reason: LEASE });
  expect(taken(servers[2])).toEqual([]);
});
