import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  createApiServerCertificates,
  createClusterPki,
  EmbeddedCurator,
  StandInApiServer,
} from '../../src/testing/index.js';
import { apilb } from '../support/apilb-process.js';
import { owned } from '../support/owned.js';
import { freePort } from '../support/ports.js';
import { scratchDirectory } from '../support/scratch.js';
import { TcpBackend } from '../support/tcp-backend.js';

const certificates = await createApiServerCertificates();
const startServer = async (identity: { cert: string; key: string } = certificates) =>
  owned(await StandInApiServer.start(identity));

function check(...args: string[]) {
  const ca = join(scratchDirectory(), 'ca.pem');
  writeFileSync(ca, certificates.ca);
  return apilb(['check', '--apiserver-ca', ca, ...args]);
}

test('a sound setup passes with its ports taken, and nothing is written', async () => {
  const server = await startServer();
  const nodes = [{ id: 'a', address: '127.0.0.1', controller: true }];
  const curator = owned(await EmbeddedCurator.start({ pki: await createClusterPki(), nodes }));
  const taken = async () => owned(await TcpBackend.start()).address;
  const directory = scratchDirectory();
  const result = await check(
    ...(await curator.clientFlags(scratchDirectory())),
    ...['--apiserver-port', `${server.port}`, '--listen', await taken(), '--admin', await taken()],
    ...['--state-dir', directory, '--control-socket', join(directory, 'control.sock')],
  );
  expect(result).toEqual({
    code: 0,
    stderr: '',
    stdout: `ok    settings: valid
ok    source curator: lists ${server.address}
ok    backend ${server.address}: readyz 200
`,
  });
  expect(readdirSync(directory)).toEqual([]);
});

test('each bad backend and source gets its own finding', async () => {
  const [unready, hidden] = [await startServer(), await startServer()];
  unready.failChecks(['etcd']);
  hidden.requireAuth();
  const foreign = await startServer(await createApiServerCertificates());
  const unnamed = await startServer(await certificates.issueServer(['kubernetes.default.svc']));
  const [closed, own] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const addresses = [unready, hidden, foreign, unnamed].map(({ address }) => address);
  const { code, stdout, stderr } = await check(
    ...['--backend', [...addresses, closed, own].join(), '--listen', own],
    ...[
      '--backends-file',
      join(scratchDirectory(), 'none'),
      '--curator',
      closed,
      '--curator-insecure',
    ],
  );
  expect([code, stderr]).toEqual([1, '']);
  for (const finding of [
    `FAIL  backend ${unready.address}: readyz 500: etcd-readiness failed`,
    `warn  backend ${hidden.address}: readyz 401`,
    `FAIL  backend ${foreign.address}: its certificate does not verify`,
    `FAIL  backend ${unnamed.address}: its certificate does not name 127.0.0.1`,
    `FAIL  backend ${closed}: connection refused`,
    `FAIL  source backend: ${own} is apilb's own listener`,
    'FAIL  source backends-file: cannot read',
    'FAIL  source curator: ',
  ]) {
    expect(stdout).toContain(finding);
  }
});

test('--config-only dials nothing, and warns of what this machine cannot honour', async () => {
  const backend = owned(await TcpBackend.start());
  const { code, stdout } = await check(
    ...['--config-only', '--backend', backend.address, '--state-dir', '/dev/null/state'],
    ...['--on-change', 'echo hello', '--listen', ':9445', '--max-connections', '1000000'],
  );
  expect([code, backend.accepted]).toEqual([0, 0]);
  const warned = [...stdout.matchAll(/^warn {2}(\S+):/gm)].map(([, flag]) => flag);
  expect(warned).toEqual(['--state-dir', '--on-change', '--max-connections', '--admin']);
});
