import { rmSync, writeFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import type { ApiAccess } from '../../../src/discovery/kubernetes/client.js';
import { kubernetesSource } from '../../../src/discovery/kubernetes/index.js';
import { createApiServerCertificates } from '../../../src/testing/index.js';
import { eventually } from '../../support/eventually.js';
import { freePort } from '../../support/ports.js';
import { runSource } from '../../support/source-run.js';
import {
  base64,
  certificates,
  kubeconfigText,
  startStandInKubernetes,
} from './stand-in-kubernetes.js';

const endpoints = (ip: string) => ({
  metadata: { name: 'kubernetes' },
  subsets: [{ addresses: [{ ip }], ports: [{ name: 'https', port: 8443 }] }],
});

function pollEndpoints(access: ApiAccess) {
  const options = { apiserverPort: 6443, nodeSelector: '', pollMs: 20, ...access };
  return runSource(
    kubernetesSource('endpoints', { ...options, nodeAddress: 'internal', family: 'any' }),
  );
}

describe('requests to the API server', () => {
  it('poll the Endpoints on one connection, past any HTTPS_PROXY', async () => {
    vi.stubEnv('HTTPS_PROXY', `http://127.0.0.1:${await freePort()}`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const api = await startStandInKubernetes();
    const run = pollEndpoints(api.access);
    const first = await api.next();
    expect(first.url.pathname).toBe('/api/v1/namespaces/default/endpoints/kubernetes');
    first.answer(endpoints('192.0.2.1'));
    const second = await api.next();
    second.answer(endpoints('192.0.2.2'));
    (await api.next()).answer(endpoints('192.0.2.2')); // a change is read again, uncached
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.2:8443']));
    expect(second.socket).toBe(first.socket);
  });

  it('begin when the kubeconfig appears, and follow its credentials', async () => {
    const api = await startStandInKubernetes();
    rmSync(api.path);
    const run = pollEndpoints(api.access);
    await eventually(() => expect(run.errors).toEqual([expect.stringMatching(/not exist yet/)]));
    writeFileSync(api.path, kubeconfigText({ token: 'bootstrap' }));
    const first = await api.next();
    expect(first.authorization).toBe('Bearer bootstrap');

    const { cert, key } = await certificates.issueClient('system:node:a');
    const user = { 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
    writeFileSync(api.path, kubeconfigText(user));
    first.answer({}, 401);
    const second = await api.next();
    expect(run.errors.at(-1)).toMatch(/credentials in .* are not accepted/);
    expect(second.authorization).toBeUndefined();
    expect(second.socket.getPeerCertificate().subject.CN).toBe('system:node:a');

    writeFileSync(api.path, 'half: "written');
    second.answer(endpoints('192.0.2.1'));
    expect((await api.next()).socket).toBe(second.socket);
  });

  it.each([
    ['another CA', () => createApiServerCertificates(), {}, /does not verify/],
    [
      'another name',
      () => certificates.issueServer(['127.0.0.1']),
      {},
      /lacks the name 192\.0\.2\.1/,
    ],
    [
      'no CA to check it by',
      () => certificates,
      { 'certificate-authority-data': undefined, 'insecure-skip-tls-verify': true },
      /no certificate-authority/,
    ],
  ])('never reach a server with %s', async (_name, issue, cluster, cause) => {
    const api = await startStandInKubernetes(await issue(), cluster);
    const run = pollEndpoints(api.access);
    await eventually(() => expect(run.errors[0]).toMatch(cause));
    expect(api.waiting).toEqual([]);
  });

  it.each(['api.test', '192.0.2.1'])('verify the tls-server-name %s', async (name) => {
    const pair = await certificates.issueServer([name]);
    const api = await startStandInKubernetes(pair, { 'tls-server-name': name });
    pollEndpoints(api.access);
    expect((await api.next()).authorization).toBe('Bearer first');
  });

  it('trust --apiserver-ca in place of the kubeconfig’s', async () => {
    const other = await createApiServerCertificates();
    const api = await startStandInKubernetes(other);
    pollEndpoints({ ...api.access, apiserverCa: () => other.ca });
    expect((await api.next()).authorization).toBe('Bearer first');
  });
});
