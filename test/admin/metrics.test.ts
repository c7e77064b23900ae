import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { eventually } from '../support/eventually.js';
import { writeKubeconfig } from '../support/kubeconfig.js';
import { RELAYS } from '../support/relays.js';
import { addressesOf, CERTIFICATES, it, ManualSource } from '../support/rig.js';
import { echo } from '../support/tcp-backend.js';

const seriesIn = (page: string) => page.split('\n').filter((line) => /^[a-z]/.test(line));

describe('/metrics', () => {
  it('has at most 150 series with three backends, and a backend’s go with it', async ({ rig }) => {
    const servers = await rig.apiServers(3);
    const source = new ManualSource(servers);
    const lb = await rig.balancer({ sources: [source] });
    await lb.untilAll('ready');
    expect(seriesIn(await lb.get('/metrics')).length).toBeLessThanOrEqual(150);
    expect(await lb.metric('apilb_probe_duration_seconds_count')).toBeGreaterThanOrEqual(3);
    expect(await lb.metric(`apilb_backend_up{backend="${servers[0]!.address}"}`)).toBe(1);
    source.publish(servers.slice(1));
    expect(await lb.get('/metrics')).not.toContain(`"${servers[0]!.address}"`);
  });

  it('has exactly the metrics that the manual lists', async ({ rig }) => {
    const backend = addressesOf(await rig.backends(2));
    const policy = Object.assign(new ManualSource(undefined, 'policy'), {
      role: 'policy' as const,
    });
    const kubeconfig = join(rig.directory(), 'kubeconfig');
    const user = await CERTIFICATES.issueClient('system:node:a', 'system:nodes');
    writeKubeconfig(kubeconfig, { server: backend[0]!, ca: CERTIFICATES.ca, ...user });
    const lb = await rig.balancer({
      health: 'none',
      backend,
      kubeconfig,
      drainTimeout: '0',
      sources: [policy],
    });
    expect(await lb.metric('apilb_client_certificate_expiry_timestamp_seconds')).toBe(
      Date.parse(new X509Certificate(user.cert).validTo) / 1000,
    );
    // Some have no series until there is a policy, or a connection has been ended.
    policy.context!.publishPolicy({ drain: [await rig.dial(lb).greeting()], timings: {} });
    await eventually(() => lb.status().lastEnding !== null);
    const manual = readFileSync(new URL('../../docs/admin.md', import.meta.url), 'utf8');
    const names = (text: string, pattern: RegExp) => text.match(pattern)?.sort();
    expect(names(await lb.get('/metrics'), /(?<=^# TYPE )\w+/gm)).toEqual(
      names(manual, /(?<=^\| `)(apilb|process|nodejs)_\w+/gm),
    );
  });

  it('keeps an odd source name inside its label', async ({ rig }) => {
    const lb = await rig.balancer({ sources: [new ManualSource([], 'a"}\nb')] });
    expect(await lb.metric(String.raw`apilb_source_synced{source="a\"}\nb"}`)).toBe(1);
  });

  it.for(RELAYS)(
    'counts bytes while a connection is open, and once: %s',
    async (relay, { rig }) => {
      const { address } = await rig.backend(echo);
      const lb = await rig.balancer({ relay, health: 'none', backend: address });
      const counts = () =>
        Promise.all([
          lb.metric(`apilb_backend_bytes_total{backend="${address}",direction="sent"}`),
          lb.metric(`apilb_backend_bytes_total{backend="${address}",direction="received"}`),
          lb.metric(`apilb_backend_connections{backend="${address}"}`),
          lb.metric(`apilb_backend_connections_total{backend="${address}"}`),
        ]);
      const client = rig.dial(lb);
      await client.roundTrip('12345');
      await client.roundTrip('678');
      expect(await counts()).toEqual([8, 8, 1, 1]);
      client.close();
      await eventually(async () => expect(await counts()).toEqual([8, 8, 0, 1]));
    },
  );
});
