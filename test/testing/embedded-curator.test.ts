import { createSecureContext } from 'node:tls';
import { Client, credentials, status } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { PACKAGE, readWatchEvent, WATCH_REQUEST } from '../../src/discovery/curator/wire.js';
import { createClusterPki, EmbeddedCurator } from '../../src/testing/index.js';

const pki = await createClusterPki();
const node = await pki.issueNode();
const presenting = (identity) =>
  credentials.createFromSecureContext(createSecureContext({ ...identity, ca: [] }), {
    rejectUnauthorized: false,
  });

async function start(options = {}) {
  const curator = await EmbeddedCurator.start({ pki, ...options });
  onTestFinished(() => curator.close());
  return curator;
}

/** Resolves with the backlog's messages, or rejects with the call's error. */
function backlog(curator, channelCredentials, request = WATCH_REQUEST) {
  const client = new Client(curator.address, channelCredentials, {
    'grpc.enable_http_proxy': 0,
    'grpc.ssl_target_name_override': curator.id,
  });
  onTestFinished(() => client.close());
  const asIs = (bytes) => bytes;
  const call = client.makeServerStreamRequest(`/${PACKAGE}.Curator/Watch`, asIs, asIs, request);
  const messages = [];
  return new Promise((resolve, reject) => {
    call.on('error', reject).on('data', (message) => {
      messages.push(message);
      if (readWatchEvent(message, () => {}).endsBacklog) resolve(messages);
    });
  }).finally(() => call.cancel());
}

test('a node that presents one certificate is served', async () => {
  expect(await backlog(await start(), presenting(node))).toHaveLength(1);
});

test("an owner's certificate is served too", async () => {
  expect(await backlog(await start(), presenting(await pki.issueUser('owner')))).toHaveLength(1);
});

test("grpc-js's stock credentials are refused, because they send the CA too", async () => {
  const stock = credentials.createSsl(...[pki.ca, node.key, node.cert].map((s) => Buffer.from(s)));
  await expect(backlog(await start(), stock)).rejects.toMatchObject({
    code: status.UNAUTHENTICATED,
    details: 'send exactly one client certificate',
  });
});

test.each([
  ['no certificate', async () => ({})],
  ["another cluster's certificate", async () => (await createClusterPki()).issueNode()],
  [
    'a second, unrelated certificate',
    async () => ({ key: node.key, cert: node.cert + (await pki.issueNode()).cert }),
  ],
])('a client with %s is refused', async (_what, identity) => {
  await expect(backlog(await start(), presenting(await identity()))).rejects.toMatchObject({
    code: status.UNAUTHENTICATED,
  });
});

test('a follower does not implement the watch', async () => {
  const curator = await start();
  curator.follow();
  await expect(backlog(curator, presenting(node))).rejects.toMatchObject({
    code: status.UNIMPLEMENTED,
  });
});

test('a follower whose leader has no address answers UNAVAILABLE', async () => {
  const curator = await start({ pki: undefined });
  curator.follow();
  const client = new Client(curator.address, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
  });
  onTestFinished(() => client.close());
  const path = `/${PACKAGE}.CuratorLocal/GetCurrentLeader`;
  const call = client.makeServerStreamRequest(path, Buffer.from, Buffer.from, Buffer.alloc(0));
  await expect(call.toArray()).rejects.toMatchObject({
    code: status.UNAVAILABLE,
    details: 'the leader has no address yet',
  });
});

test('a watch that asks for nothing is an error', async () => {
  await expect(backlog(await start(), presenting(node), Buffer.alloc(0))).rejects.toMatchObject({
    code: status.INVALID_ARGUMENT,
  });
});

test('a long backlog comes in messages of just over 2 MiB', async () => {
  const nodes = Array.from({ length: 20_000 }, (_, n) => ({ id: String(n).padStart(240) }));
  const messages = await backlog(
    await start({ pki: undefined, nodes }),
    credentials.createInsecure(),
  );
  expect(messages.map(({ length }) => Math.floor(length / 1024))).toEqual([
    2048,
    2048,
    expect.any(Number),
  ]);
  let count = 0;
  for (const message of messages) readWatchEvent(message, () => count++);
  expect(count).toBe(nodes.length);
});
