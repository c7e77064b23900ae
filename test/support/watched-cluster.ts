/** The built program with a node's credentials, before three stand-in API servers. */
import { join } from 'node:path';
import { expect } from 'vitest';
import type { StandInApiServer } from '../../src/testing/index.js';
import { eventually } from './eventually.js';
import { writeKubeconfig } from './kubeconfig.js';
import { addressesOf, CERTIFICATES, type Rig } from './rig.js';
import type { KubeletHabits } from './stand-in-kubelet.js';

export const NODE_LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/worker';
const NODE = await CERTIFICATES.issueClient('system:node:worker', 'system:nodes');

export interface ClusterOptions {
  flags?: string[];
  /** Makes the servers, when it is this cluster's turn to start. */
  servers?: () => Promise<StandInApiServer[]>;
  /** Without credentials, apilb has no CA either. */
  anonymous?: boolean;
  ca?: string;
  habits?: KubeletHabits;
}

let queue: Promise<unknown> = Promise.resolve();
/** Clusters start one at a time. Together their first probes are slow, which stretches time-outs. */
export function inTurn<T>(start: () => Promise<T>): Promise<T> {
  const started = queue.then(start);
  queue = started.catch(() => undefined);
  return started;
}

export function watchedCluster(rig: Rig, relay: string, options: ClusterOptions = {}) {
  return inTurn(async () => {
    const { flags = [], anonymous = false, ca = CERTIFICATES.ca } = options;
    const servers = await (options.servers?.() ?? rig.apiServers(3));
    const kubeconfig = join(rig.directory(), 'kubelet.conf');
    writeKubeconfig(kubeconfig, { server: servers[0]!.address, ca, ...NODE });
    const lb = await rig.program([
      ...['--relay', relay, '--backend', addressesOf(servers).join()],
      ...(anonymous ? [] : ['--kubeconfig', kubeconfig]),
      ...flags,
    ]);
    const backends = async () => (await lb.status()).backends;
    await eventually(async () => (await backends()).every(({ health }) => health === 'ready'));
    const kubelet = await rig.kubelet(lb, options.habits);
    const own = servers.find(({ address }) => address === kubelet.server)!;
    const cuts = () => lb.logs.filter(({ type }) => type === 'cut');
    const log = () => lb.logs.map(({ time, msg }) => `${time} ${msg}`).join('\n');
    return {
      servers,
      lb,
      kubelet,
      own,
      others: servers.filter((server) => server !== own),
      cuts,
      log,
      backend: async ({ address }: { address: string }) =>
        (await backends()).find((backend) => backend.address === address)!,
      /** How many connections to the kubelet's first server apilb has ended for this reason. */
      async evictions(reason: string) {
        const series = `apilb_backend_evictions_total{backend="${own.address}",reason="${reason}"} `;
        const line = (await lb.get('/metrics')).split('\n').find((each) => each.startsWith(series));
        return Number(line?.slice(series.length) ?? 0);
      },
      moved: (limitMs: number) =>
        eventually(() => expect(kubelet.server, log()).not.toBe(own.address), limitMs),
      async stayed() {
        await kubelet.nextAnswer();
        expect([kubelet.connections, cuts()], log()).toEqual([1, []]);
      },
    };
  });
}
