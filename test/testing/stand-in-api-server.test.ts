import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { Agent, get as httpsGet } from 'node:https';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { createApiServerCertificates, StandInApiServer } from '../../src/testing/index.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/ports.js';

const certificates = await createApiServerCertificates();
const { ca } = certificates;

async function start() {
  const server = await StandInApiServer.start({
    ...certificates,
    clientCa: ca,
    port: await freePort(),
  });
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => (agent.destroy(), server.close()));
  const get = (path, options = {}) =>
    new Promise((resolve, reject) => {
      httpsGet(`https://${server.address}${path}`, { ca, agent, ...options }, async (response) =>
        resolve({ status: response.statusCode, body: await text(response) }),
      ).on('error', reject);
    });
  return { server, get };
}

async function http2Session(server) {
  const session = connectHttp2(`https://${server.address}`, { ca });
  onTestFinished(() => session.destroy());
  const get = async () => JSON.parse(await text(session.request({ ':path': '/api' })));
  expect(await get()).toEqual({ server: server.address, path: '/api' });
  return { session, get };
}

const isPending = async (promise) => (await Promise.race([promise, delay(100, 'late')])) === 'late';

test('it is ready and alive, on one kept connection', async () => {
  const { server, get } = await start();
  for (const path of ['/readyz', '/livez', '/livez/ping']) {
    expect(await get(path)).toEqual({ status: 200, body: 'ok' });
  }
  expect(await get('/livez/nothing')).toMatchObject({ status: 404 });
  expect([server.handshakes, server.abortedHandshakes]).toEqual([1, 0]);
});

test('a connection that ends before its handshake counts as aborted', async () => {
  const { server } = await start();
  connect(server.port, '127.0.0.1').end().resume();
  await eventually(() => server.abortedHandshakes === 1);
  expect(server.handshakes).toBe(0);
});

test('a failing check is named, and can be excluded', async () => {
  const { server, get } = await start();
  server.failChecks(['kms-providers']);
  expect(await get('/readyz')).toEqual({
    status: 500,
    body: expect.stringMatching(/^\[\+]ping ok\n.*\[-]kms-providers failed: reason withheld\n/s),
  });
  expect(await get('/readyz?exclude=kms-providers')).toMatchObject({ status: 200 });
  expect(await get('/livez')).toMatchObject({ status: 200 });
});

test('frozen, it accepts and answers nothing; thawed, it catches up', async () => {
  const { server, get } = await start();
  const old = await http2Session(server);
  server.freeze();
  const answers = [old.get(), get('/readyz')];
  expect(await isPending(Promise.race(answers))).toBe(true);
  expect(server.requests).toHaveLength(1);
  server.thaw();
  expect(await Promise.all(answers)).toMatchObject([{ path: '/api' }, { status: 200 }]);
});

test('a crash resets connections and closes the port, until a restart', async () => {
  const { server, get } = await start();
  const socket = connect(server.port, '127.0.0.1').resume();
  await get('/readyz');
  server.crash();
  expect((await once(socket, 'error'))[0].code).toBe('ECONNRESET');
  await expect(get('/readyz', { agent: false })).rejects.toThrow('ECONNREFUSED');
  await server.restart();
  expect(await get('/readyz', { agent: false })).toMatchObject({ status: 200 });
});

test('without etcd it is alive and unready, and requests wait for etcd', async () => {
  const { server, get } = await start();
  server.loseEtcd({ hangMs: 20 });
  const hung = get('/api');
  expect((await get('/readyz')).body).toContain('[-]etcd failed');
  expect(await get('/livez?exclude=etcd')).toMatchObject({ status: 200 });
  expect(await isPending(hung)).toBe(true);
  server.regainEtcd();
  expect(await hung).toMatchObject({ status: 200 });
});

test('slow, it keeps API requests waiting and still answers checks and pings', async () => {
  const { server, get } = await start();
  const old = await http2Session(server);
  server.delayRequests(600_000, '/api');
  const slow = old.get();
  slow.catch(() => {});
  expect(await get('/readyz')).toMatchObject({ status: 200 });
  expect(await get('/other')).toMatchObject({ status: 200 });
  await new Promise((resolve) => old.session.ping(resolve));
  expect(await isPending(slow)).toBe(true);
  server.delayRequests(20);
  expect(await old.get()).toMatchObject({ path: '/api' });
});

test('a lost connection stays open and carries nothing, while others work', async () => {
  const { server, get } = await start();
  const old = await http2Session(server);
  await get('/readyz');
  expect(server.loseConnections('/api')).toBe(1);
  const lost = old.get();
  lost.catch(() => {});
  expect(await get('/readyz')).toMatchObject({ status: 200 });
  await http2Session(server);
  expect(await isPending(lost)).toBe(true);
  expect(server.handshakes).toBe(3);
});

test('while it shuts down it fails that check and still serves', async () => {
  const { server, get } = await start();
  void server.shutDown(600_000);
  expect((await get('/readyz')).body).toContain('[-]shutdown failed');
  expect(await get('/api')).toMatchObject({ status: 200 });
});

test('once it has shut down, it sends GOAWAY and refuses connections', async () => {
  const { server, get } = await start();
  const { session } = await http2Session(server);
  await Promise.all([once(session, 'goaway'), server.shutDown(0)]);
  await expect(get('/readyz')).rejects.toThrow('ECONNREFUSED');
});

test('it can require a token or a client certificate, and logs what it was shown', async () => {
  const { server, get } = await start();
  server.requireAuth({ token: 'good' });
  const client = await certificates.issueClient('system:node:a', 'system:nodes');
  const stranger = await (await createApiServerCertificates()).issueClient('stranger');
  const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });
  const statuses = [];
  for (const options of [{}, bearer('bad'), stranger, bearer('good'), client, client]) {
    statuses.push((await get('/readyz', options)).status);
  }
  expect(statuses).toEqual([401, 401, 401, 200, 200, 200]);
  expect(server.requests.slice(3)).toEqual([
    { path: '/readyz', authorization: 'Bearer good' },
    { path: '/readyz', commonName: 'system:node:a' },
    { path: '/readyz', commonName: 'system:node:a' },
  ]);
});
