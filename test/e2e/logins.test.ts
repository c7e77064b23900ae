/** What each login lets apilb ask of real API servers, and what their refusals and 429s do. */
import { setMaxListeners } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { sleep } from '../../src/io/sleep.js';
import { Page } from '../guides/page.js';
import { lacksLab, LeaseClient, startLab, type Lab, type LabUser } from '../lab/index.js';
import { LeaseWebhook } from '../lab/lease-webhook.js';
import { APILB } from '../support/apilb-process.js';
import { eventually } from '../support/eventually.js';
import { run } from '../lab/processes.js';

const NODE = 'worker-1';
const LEASE = `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${NODE}`;
const TOKEN = { token: 'a-kubelet-token' };
const FLOW_CONTROL = 'flowcontrol.apiserver.k8s.io/v1';

describe.skipIf(lacksLab({ namespaces: true }))('on real API servers', () => {
  let lab: Lab;
  let webhook: LeaseWebhook;
  const apply = (object: object) =>
    lab.kubectl(lab.addresses[0], ['create', '-f', '-'], { input: JSON.stringify(object) });
  const flags = (user: LabUser) => [
    ...['--backend', lab.addresses.join()],
    ...['--kubeconfig', lab.writeKubeconfig(lab.addresses[0], user)],
  ];
  const check = (user: LabUser) =>
    run([...lab.prefix, process.execPath, APILB, 'check', ...flags(user)]);

  /** A balancer, and a client that renews the node's Lease through it. */
  async function startNode(user: LabUser) {
    const lb = await lab.startApilb([...flags(user), '--health-interval=1s']);
    const backends = async () => (await lb.status()).backends;
    await eventually(async () => (await backends()).every(({ health }) => health === 'ready'));
    const proxy = await lab.kubectlProxy(lb.address, user);
    const client = await LeaseClient.start(proxy, 200, { node: NODE });
    onTestFinished(async () => void (await Promise.all([client.stop(), proxy.stop(), lb.stop()])));
    const own = lab.server((await backends()).find(({ connections }) => connections > 0)!.address);
    const cuts = () => lb.logs.filter(({ msg }) => msg.startsWith('cut '));
    return { lb, backends, client, own, cuts };
  }

  beforeAll(async () => {
    lab = await startLab({ servers: 2, started: 0, namespaces: true });
    const users = `${lab.adminToken},admin,admin,system:masters\n${TOKEN.token},system:node:${NODE},1,system:nodes\n`;
    const tokens = `--token-auth-file=${lab.writeFile('tokens.csv', users)}`;
    const rule = new Page('credentials.md').onlyBlockUnder('Webhooks and the audit log');
    const policy = `apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n${rule}\n- level: Metadata\n  userGroups: ['system:nodes']\n`;
    const audit = [`--audit-policy-file=${lab.writeFile('audit.yaml', policy)}`];
    await Promise.all(
      lab.servers.map((server) =>
        server.start([tokens, ...audit, `--audit-log-path=${join(lab.directory, server.host)}`]),
      ),
    );
    const metadata = { name: NODE, namespace: 'kube-node-lease' };
    await eventually(() =>
      apply({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata }),
    );
    webhook = await LeaseWebhook.start(lab, NODE);
  });
  afterEach(() => void (webhook.judge = () => 'allow'));
  afterAll(() => lab?.stop());

  it("the documented audit rule leaves out the dry runs, and no other of apilb's requests", async () => {
    await check(TOKEN);
    const paths = readFileSync(join(lab.directory, lab.servers[0].host), 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .flatMap(({ userAgent, requestURI }) => (userAgent === 'apilb' ? requestURI : []));
    expect([...new Set(paths)].sort()).toEqual([
      '/api',
      '/apis/authentication.k8s.io/v1/selfsubjectreviews',
      '/readyz?exclude=etcd',
    ]);
  });

  it("a kubelet's token leaves a server that hangs only writes, as check says", async () => {
    expect(await check(TOKEN)).toMatch(
      /leases\/worker-1\?dryRun=All is allowed, .*a server that fails only writes/,
    );
    const { client, own, cuts } = await startNode(TOKEN);
    webhook.judge = ({ from }) => (from === own.host ? 'hang' : 'allow');
    await eventually(() => cuts().length > 0, 25_000);
    const cutAt = performance.now();
    await eventually(() => client.renewalsSince(cutAt) > 0);
  });

  it('a dry run reaches a webhook, and leaves the Lease and its managed fields as they were', async () => {
    const kubectl = (...args: string[]) => lab.kubectl(lab.addresses[0], args);
    // The Lease was made empty, so it has no managed fields until something is applied to it.
    const metadata = { name: NODE, namespace: 'kube-node-lease', labels: { owned: 'yes' } };
    const lease = JSON.stringify({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata });
    await kubectl('apply', '--server-side', '-f', lab.writeFile('lease.json', lease));
    const before = await kubectl('get', '--raw', LEASE);
    expect(before).toContain('"manager":"kubectl"');
    const calls = webhook.seen.length;
    expect(await check(TOKEN)).toContain('dryRun=All is allowed');
    expect(webhook.seen.slice(calls)).toContainEqual(expect.objectContaining({ dryRun: true }));
    expect(await kubectl('get', '--raw', LEASE)).toBe(before);
  });

  it('a Lease that does not exist is as good as one that does, and is not made', async () => {
    expect(await check(await lab.issueKubelet('new'))).toContain(
      'leases/new?dryRun=All is allowed',
    );
    const leases = await lab.kubectl(lab.addresses[0], ['get', 'leases', '-n', 'kube-node-lease']);
    expect(leases).not.toMatch(/^new /m);
  });

  it('a webhook that denies dry runs takes no server out, and check names it', async () => {
    const kubelet = await lab.issueKubelet(NODE);
    const { lb, backends, client, cuts } = await startNode(kubelet);
    let denials = 0;
    webhook.judge = ({ dryRun }) => (dryRun ? (denials++, 'deny') : 'allow');
    // Both servers are asked, and again 10 s later.
    await eventually(() => denials >= 4, 40_000);
    expect((await backends()).filter(({ convicted }) => convicted)).toEqual([]);
    expect([cuts(), client.failures], JSON.stringify(lb.logs)).toEqual([[], []]);
    const findings = await check(kubelet);
    expect(findings).toContain('leases/worker-1 is allowed');
    expect(findings).toMatch(/^warn .*refuse a dry run of the node's Lease \(400\)/m);
  });

  it('servers that answer /readyz with 429 are called overloaded, and not short of credentials', async () => {
    const user = await lab.issueKubelet(NODE);
    const metadata = { name: 'no-room' };
    const limited = {
      nominalConcurrencyShares: 0,
      borrowingLimitPercent: 0,
      limitResponse: { type: 'Reject' },
    };
    await apply({
      apiVersion: FLOW_CONTROL,
      kind: 'PriorityLevelConfiguration',
      metadata,
      spec: { type: 'Limited', limited },
    });
    const rule = {
      subjects: [{ kind: 'User', user: { name: `system:node:${NODE}` } }],
      nonResourceRules: [{ verbs: ['*'], nonResourceURLs: ['/readyz'] }],
      resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'] }],
    };
    // At the same precedence as the built-in "probes", which exempts /readyz, the first name wins.
    const spec = { priorityLevelConfiguration: metadata, matchingPrecedence: 2, rules: [rule] };
    await apply({ apiVersion: FLOW_CONTROL, kind: 'FlowSchema', metadata, spec });

    // A level with no share still serves one request at a time, so a hung write holds that seat.
    webhook.judge = ({ dryRun }) => (dryRun ? 'allow' : 'hang');
    const ending = new AbortController();
    setMaxListeners(0, ending.signal);
    onTestFinished(() => ending.abort());
    const holdSeat = async (address: string) => {
      const proxy = await lab.kubectlProxy(address, user);
      const { signal } = ending;
      // One that began before the schema took effect holds no seat, so more keep coming.
      while (!signal.aborted) {
        proxy.request(LEASE, { method: 'PATCH', body: {}, signal }).catch(() => undefined);
        await sleep(500, signal);
      }
    };
    for (const address of lab.addresses) void holdSeat(address);

    const findings = await eventually(async () => {
      const text = await check(user);
      expect(text.match(/readyz 429: it is overloaded/g), text).toHaveLength(2);
      return text;
    });
    expect(findings).toMatch(/protection: \S+ is overloaded \(429\)/);
    expect(findings).not.toMatch(/give .*credentials/);
    const lb = await lab.startApilb([...flags(user), '--health-interval=1s']);
    onTestFinished(async () => void (await lb.stop()));
    await eventually(async () => {
      const { backends } = await lb.status();
      expect(backends.map(({ reason }) => reason)).toEqual(
        Array(2).fill(expect.stringMatching(/429|overloaded/)),
      );
    });
    expect(JSON.stringify([lb.logs, (await lb.status()).limitations])).not.toContain(
      'give apilb credentials',
    );
  });
});
