/** Real kubectl and apilb are given the same generated set-ups. SETUPS and SETUP_SEED look harder. */
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createSecureContext, type TLSSocket } from 'node:tls';
import fc from 'fast-check';
import { describe, expect, vi } from 'vitest';
import { stringify } from 'yaml';
import { eventually } from '../support/eventually.js';
import { CA, KEYS, leaf, opensslIn, type Issued } from '../support/openssl.js';
import { lacksPrograms } from '../support/programs.js';
import { it, Rig } from '../support/rig.js';

const ENDPOINTS = '/api/v1/namespaces/default/endpoints/kubernetes';
const DAMAGED = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';

const CHOICES = {
  trust: [
    'root',
    'intermediate',
    'both',
    'leaf',
    'with a stranger',
    'with damage',
    'system',
    'stranger',
    'insecure',
  ],
  key: ['ec', 'ed25519', 'rsa-1024'],
  name: [
    'usual',
    'ip only',
    'host only',
    'by sni',
    'tls-server-name',
    'wildcard',
    'ip as name',
    'wrong',
  ],
  login: [
    'token',
    'token file',
    'lost token file',
    'certificate',
    'key alone',
    'as',
    'exec',
    'no such user',
  ],
  file: [
    'yaml',
    'json',
    'paths',
    'crlf and bom',
    'utf-16',
    'key twice',
    'anchors',
    'no scheme',
    'path',
    'extra keys',
  ],
} as const;
type SetUp = { [K in keyof typeof CHOICES]: (typeof CHOICES)[K][number] };

const PLAIN: SetUp = { trust: 'root', key: 'ec', name: 'usual', login: 'token', file: 'yaml' };
const entries = Object.entries(CHOICES);
/** Each choice alone, and then random mixtures. */
const SET_UPS = [
  ...entries.flatMap(([key, all]) => all.slice(1).map((choice) => ({ ...PLAIN, [key]: choice }))),
  ...fc.sample(
    fc.noBias(
      fc.record(Object.fromEntries(entries.map(([key, all]) => [key, fc.constantFrom(...all)]))),
    ),
    {
      seed: Number(process.env.SETUP_SEED ?? 1),
      numRuns: Number(process.env.SETUPS ?? 25),
    },
  ),
] as SetUp[];

/** Those that docs/credentials.md lists as having reduced protection. */
const isReduced = ({ trust, login, file }: SetUp) =>
  trust === 'insecure' || login === 'exec' || file === 'path';

async function startServer(
  rig: Rig,
  usual: Issued,
  byName: Issued | undefined,
  chain: string,
  clientCa: string,
) {
  const secrets: string[] = [];
  const optionsOf = ({ cert, key }: Issued) => ({
    cert: cert + chain,
    key,
    ca: clientCa,
    ciphers: 'DEFAULT:@SECLEVEL=1',
  });
  const server = createServer(
    {
      ...optionsOf(usual),
      requestCert: true,
      rejectUnauthorized: false,
      SNICallback: (name, done) =>
        done(null, createSecureContext(optionsOf(name === 'localhost' && byName ? byName : usual))),
    },
    ({ url, headers, socket }, response) => {
      const secret = (socket as TLSSocket).authorized ? 'certificate' : headers.authorization;
      if (secret && headers['user-agent'] === 'apilb') secrets.push(secret);
      const mayRead = secret === 'Bearer weak' ? headers['impersonate-user'] === 'reader' : true;
      if (!url?.includes(ENDPOINTS)) return void response.end('ok');
      response.statusCode = mayRead ? 200 : 403;
      const subsets = [{ addresses: [{ ip: '127.0.0.1' }], ports: [{ port }] }];
      response.end(JSON.stringify({ metadata: { name: 'kubernetes' }, subsets }));
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  rig.own({ close: () => server.close().closeAllConnections() });
  const { port } = server.address() as AddressInfo;
  return { port, secrets };
}

async function build(rig: Rig, setUp: SetUp) {
  const directory = rig.directory();
  const write = (name: string, content: string | Buffer) => (
    writeFileSync(join(directory, name), content),
    join(directory, name)
  );
  const issue = opensslIn(directory);
  const root = issue('/CN=root', CA);
  const intermediate = issue('/CN=intermediate', CA, root);
  const stranger = issue('/CN=stranger', CA);
  const serving = (names: string) =>
    issue('/CN=server', leaf(names), intermediate, KEYS[setUp.key]);
  const [host, names, tlsName] = {
    usual: ['127.0.0.1', 'IP:127.0.0.1,DNS:kubernetes.default.svc'],
    'ip only': ['127.0.0.1', 'IP:127.0.0.1'],
    'host only': ['LocalHost', 'DNS:localhost'],
    'by sni': ['localhost', 'DNS:other.test'],
    'tls-server-name': ['127.0.0.1', 'DNS:api.test', 'api.test'],
    wildcard: ['127.0.0.1', 'DNS:*.cluster.test', 'API.cluster.test'],
    'ip as name': ['localhost', 'IP:192.0.2.1', '192.0.2.1'],
    wrong: ['127.0.0.1', 'DNS:other.test'],
  }[setUp.name];
  const usual = serving(names);
  const byName = setUp.name === 'by sni' ? serving('DNS:localhost') : undefined;
  const chain = setUp.trust === 'both' ? '' : intermediate.cert;
  const server = await startServer(rig, usual, byName, chain, root.cert);

  const data = (key: string, pem: string) =>
    setUp.file === 'paths' ? { [key]: (write(key, pem), key) } : { [`${key}-data`]: btoa(pem) };
  const ca = {
    root: root.cert,
    intermediate: intermediate.cert,
    both: root.cert + intermediate.cert,
    leaf: (byName ?? usual).cert,
    'with a stranger': `# two\n${stranger.cert}\n${root.cert}`,
    'with damage': DAMAGED + root.cert,
    stranger: stranger.cert,
  }[setUp.trust];
  const client = issue('/CN=client', leaf(), root);
  const credential = {
    apiVersion: 'client.authentication.k8s.io/v1',
    kind: 'ExecCredential',
    status: { token: 't' },
  };
  const user = {
    token: { token: 't' },
    'token file': { tokenFile: write('token', 't\n') },
    'lost token file': { token: 't', tokenFile: join(directory, 'none') },
    certificate: { ...data('client-certificate', client.cert), ...data('client-key', client.key) },
    'key alone': { token: 't', ...data('client-key', client.key) },
    as: { token: 'weak', as: 'reader' },
    exec: {
      exec: {
        apiVersion: credential.apiVersion,
        interactiveMode: 'Never',
        command: 'echo',
        args: [JSON.stringify(credential)],
      },
    },
  }[setUp.login];
  const cluster = {
    server: `${setUp.file === 'no scheme' ? '' : 'https://'}${host}:${server.port}${setUp.file === 'path' ? '/k8s/one' : ''}`,
    'tls-server-name': tlsName,
    ...(ca && data('certificate-authority', ca)),
    ...(setUp.trust === 'insecure' && { 'insecure-skip-tls-verify': true }),
    ...(setUp.file === 'extra keys' && {
      'disable-compression': true,
      extensions: [{ name: 'x', extension: {} }],
      odd: 1,
    }),
  };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'here',
    contexts: [{ name: 'here', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster }],
    users: user ? [{ name: 'u', user }] : [],
  };
  const yaml = stringify(config, { lineWidth: 0 });
  const text = {
    json: JSON.stringify(config, null, '\t'),
    'crlf and bom': `\ufeff${yaml.replaceAll('\n', '\r\n')}`,
    'utf-16': Buffer.from(`\ufeff${yaml}`, 'utf16le'),
    'key twice': yaml.replace(/^( +)server:/m, '$1server: https://127.0.0.1:1\n$&'),
    anchors: `---\n${yaml.replace('context: here', 'context: &a here').replace('name: here', 'name: *a')}`,
  }[setUp.file as string];
  const roots = write('roots.pem', (setUp.trust === 'system' ? root : stranger).cert);
  return { server, roots, kubeconfig: write('kubeconfig', text ?? yaml) };
}

function kubectlAccepts(kubeconfig: string, roots: string): Promise<boolean> {
  const env = { PATH: process.env.PATH, SSL_CERT_FILE: roots };
  const args = ['--kubeconfig', kubeconfig, '--request-timeout=10s', 'get', '--raw', ENDPOINTS];
  return new Promise((resolve) =>
    execFile('kubectl', args, { env }, (error) => resolve(!error)).stdin?.end(),
  );
}

describe.skipIf(lacksPrograms('kubectl', 'openssl'))('beside kubectl', () => {
  const accepted: SetUp[] = [];

  it.for(SET_UPS)('%j', async (setUp, { rig }) => {
    const { server, roots, kubeconfig } = await build(rig, setUp);
    const isAccepted = await kubectlAccepts(kubeconfig, roots);
    if (isAccepted) accepted.push(setUp);
    vi.stubEnv('SSL_CERT_FILE', roots);
    rig.own({ close: () => vi.unstubAllEnvs() });
    const lb = await rig.balancer({
      kubeconfig,
      discover: 'endpoints',
      ipFamily: 'ipv4',
      healthInterval: '100ms',
    });
    await lb.untilAll('ready');

    const { limitations } = lb.status();
    const cannotVerify = ['stranger', 'insecure'].includes(setUp.trust) || setUp.name === 'wrong';
    if (cannotVerify) expect([server.secrets, limitations.length > 0]).toEqual([[], true]);
    else expect(limitations.length > 0).toBe(isReduced(setUp));
    if (!isAccepted || isReduced(setUp)) return;
    await eventually(() => expect(lb.status().backends).toMatchObject([{ membership: 'member' }]));
    expect(lb.status().sources).toMatchObject([{ state: 'synced' }, { state: 'synced' }]);
  });

  it('kubectl accepted the set-ups that matter, and refused those that it must', () => {
    expect(accepted.length).toBeGreaterThan(SET_UPS.length / 2);
    for (const odd of [
      { trust: 'intermediate' },
      { file: 'key twice' },
      { name: 'by sni' },
      { login: 'exec' },
    ]) {
      expect(accepted).toContainEqual({ ...PLAIN, ...odd });
    }
    expect(accepted.filter(({ trust }) => trust === 'stranger')).toEqual([]);
  });
});
