/** The built program, following the embedded Curator. */
import { once } from 'node:events';
import { connect } from 'node:http2';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import {
  createApiServerCertificates,
  createClusterPki,
  EmbeddedCurator,
  StandInApiServer,
} from '../../../src/testing/index.js';
import { apilb, startApilb } from '../../support/apilb-process.js';
import { eventually } from '../../support/eventually.js';
import { freePort } from '../../support/ports.js';
import { scratchDirectory } from '../../support/scratch.js';

const pki = await createClusterPki();
const certificates = await createApiServerCertificates();
const NODES = [
  { id: 'worker', address: '127.0.0.1' },
  { id: 'controller', address: '127.0.0.1', controller: true },
];

async function startCurator(options = {}) {
  const port = await freePort();
  const curator = await EmbeddedCurator.start({ pki, nodes: NODES, port, ...options });
  onTestFinished(() => curator.close());
  return curator;
}

async function startCluster() {
  const server = await StandInApiServer.start(certificates);
  onTestFinished(() => server.close());
  const curator = await startCurator();
  const flags = await curator.clientFlags(scratchDirectory());
  return { server, curator, flags: [...flags, '--apiserver-port', String(server.port)] };
}

async function run(flags) {
  const running = await startApilb(flags);
  onTestFinished(() => running.stop());
  const source = async () => (await running.status()).sources[0];
  return {
    ...running,
    sourceIs: (state, error = state === 'synced' ? null : expect.any(String)) =>
      eventually(async () => expect(await source()).toMatchObject({ state, error })),
  };
}

/** One connection, which is never dialled again. Each call says which server answered. */
async function client({ address }) {
  const session = connect(`https://${address}`, { ca: certificates.ca, servername: 'kubernetes' });
  onTestFinished(() => session.destroy());
  await once(session, 'connect');
  session.on('error', () => {});
  return {
    session,
    ask: async () => JSON.parse(await text(session.request({ ':path': '/api' }))).server,
  };
}

test('no fault of the Curator cuts a connection, though removing the node does', async () => {
  const { server, curator, flags } = await startCluster();
  // With no drain time, a member that left for even a moment would lose its connections.
  const running = await run([...flags, '--drain-timeout', '0']);
  await running.sourceIs('synced');
  const { session, ask } = await client(running);
  expect(await ask()).toBe(server.address);

  curator.kill();
  await running.sourceIs('stale', expect.stringContaining('the connection was lost'));
  expect(await ask()).toBe(server.address);

  curator.endBacklogAfter(1);
  await curator.restart();
  await eventually(() => curator.watches >= 3);
  await running.sourceIs('stale');
  expect(await ask()).toBe(server.address);

  curator.endBacklogAfter(undefined);
  await running.sourceIs('synced');
  const next = await startCurator();
  curator.follow(next);
  await eventually(() => next.openWatches === 1);
  await running.sourceIs('synced');
  expect(await ask()).toBe(server.address);

  const outages = running.logs.filter(({ type, state }) => type === 'source' && state === 'stale');
  expect(outages).toHaveLength(2);

  next.removeNode('controller');
  await eventually(() => session.destroyed);
});

test('restarted with its curator down, it serves from saved state and finds a learned one', async () => {
  const { server, curator, flags } = await startCluster();
  const learned = await startCurator();
  learned.kill();
  curator.setNode({ id: learned.id, address: learned.host, curatorPort: learned.port });
  flags.push('--state-dir', scratchDirectory());
  const first = await run(flags);
  await first.sourceIs('synced');
  expect(await first.stop()).toBe(0);

  curator.kill();
  const second = await run(flags);
  await second.sourceIs('stale');
  expect(await (await client(second)).ask()).toBe(server.address);

  await learned.restart();
  await second.sourceIs('synced');
});

test.each([
  ['a foreign CA', async () => (await createClusterPki()).issueNode(), 'not signed by the cluster'],
  ["a user's certificate", () => pki.issueUser('owner'), 'lacks the serverAuth usage'],
  ['a wrong name', () => pki.issueNode({ commonName: 'other' }), 'does not match its key'],
])('status says why a curator with %s is refused', async (_what, issue, why) => {
  const curator = await startCurator({ identity: await issue() });
  const running = await run(await curator.clientFlags(scratchDirectory()));
  await running.sourceIs('stale');
  const { code, stdout } = await apilb(['status', '--admin', running.admin]);
  expect(stdout).toContain(why);
  expect([code, curator.watches, (await running.status()).backends]).toEqual([1, 0, []]);
});

test('it stops cleanly while a curator is frozen', async () => {
  const { curator, flags } = await startCluster();
  const running = await run(flags);
  await running.sourceIs('synced');
  curator.freeze();
  expect(await running.stop()).toBe(0);
});
