import { sleep } from '../../src/values/sleep.js';
import { LeaseClient, type Lab } from '../../test/lab/index.js';
import {
  isApilb,
  PROBE_INTERVAL_MS,
  startBalancer,
  type BalancerName,
  type ProberName,
} from './balancers.js';
import type { ProbeCost } from './results.js';
import { readMetrics, sum } from './server-metrics.js';
import type { Site } from './site.js';

// One node's probes vanish in a server's idle noise, so each prober runs at a small fleet's rate.
const FLEET_INTERVAL_MS = 20;
const HOME_INTERVAL_MS = 100; // long beside a probe itself, so that the intervals set the counts
const WINDOW_MS = 10_000;
const WARM_UP_MS = 500;
const RENEWAL_INTERVAL_MS = 2000;
const PROBES = /^apiserver_request_total\{.*subresource="\/?(?:readyz|healthz|livez)"/;
/** What apilb times when it suspects a server, by its credentials. */
const TIMED_REQUESTS =
  /^apiserver_request_total\{.*resource="(?:leases|configmaps|\/version)".*verb="GET"/;
const ABORTED_HANDSHAKES = /^apiserver_tls_handshake_errors_total /;

interface Counts {
  at: number;
  /** For each server. */
  probes: number[];
  timedRequests: number;
  aborted: number;
}

/** The servers do the counting, so every prober is judged alike. */
async function count(lab: Lab): Promise<Counts> {
  const at = performance.now();
  const pages = await Promise.all(lab.servers.map(readMetrics));
  const each = (series: RegExp): number[] => pages.map((total) => total(series));
  return {
    at,
    probes: each(PROBES),
    timedRequests: sum(each(TIMED_REQUESTS)),
    aborted: sum(each(ABORTED_HANDSHAKES)),
  };
}

/** CPU milliseconds a millisecond, of all servers together. */
async function load(lab: Lab, windowMs: number): Promise<number> {
  const cpuMs = (): number => sum(lab.servers.map((server) => server.cpuMs()));
  await sleep(WARM_UP_MS);
  const [before, began] = [cpuMs(), performance.now()];
  await sleep(windowMs);
  return (cpuMs() - before) / (performance.now() - began);
}

/** Counts what an apilb with one client asks of each server under `--balance home`. */
async function countAtHome(site: Site, name: ProberName): Promise<Partial<ProbeCost>> {
  const { lab } = site;
  const tuning = { probeIntervalMs: HOME_INTERVAL_MS, flags: ['--balance=home'] };
  const balancer = await startBalancer(site, name, lab.addresses, tuning);
  const proxy = await lab.kubectlProxy(balancer.address);
  const client = await LeaseClient.start(proxy, RENEWAL_INTERVAL_MS);
  try {
    await sleep(WARM_UP_MS);
    const before = await count(lab);
    await sleep(WINDOW_MS / 2);
    const after = await count(lab);
    const probes = after.probes.map((total, index) => total - (before.probes[index] ?? 0));
    return {
      homeShare: sum(probes) / probes.length / Math.max(...probes),
      otherRequests: after.timedRequests - before.timedRequests,
    };
  } finally {
    await client.stop();
    await proxy.stop();
    await balancer.stop();
  }
}

export async function measureProbeCosts(
  site: Site,
  included: readonly BalancerName[],
): Promise<ProbeCost[]> {
  const { lab } = site;
  const names = (Object.keys(PROBE_INTERVAL_MS) as ProberName[]).filter((name) =>
    included.includes(name),
  );
  await count(lab);
  const idleBefore = await load(lab, WINDOW_MS / 2);
  const measured = [];
  for (const name of names) {
    const tuning = { probeIntervalMs: FLEET_INTERVAL_MS };
    const balancer = await startBalancer(site, name, lab.addresses, tuning);
    try {
      const before = await count(lab);
      const busy = await load(lab, WINDOW_MS);
      measured.push({ name, before, busy, after: await count(lab) });
    } finally {
      await balancer.stop();
    }
  }
  const idle = (idleBefore + (await load(lab, WINDOW_MS / 2))) / 2;
  const costs: ProbeCost[] = [];
  for (const { name, before, busy, after } of measured) {
    const probes = sum(after.probes) - sum(before.probes);
    if (probes === 0 || busy <= idle) throw new Error(`${name}'s probes were lost in the noise`);
    costs.push({
      balancer: name,
      probes,
      cpuMsPerProbe: ((busy - idle) * (after.at - before.at)) / probes,
      abortedHandshakes: after.aborted - before.aborted,
      ...(isApilb(name) ? await countAtHome(site, name) : {}),
    });
  }
  return costs;
}
