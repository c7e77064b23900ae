import { RequestDelayer, startLab, type Lab, type LabUser } from '../../test/lab/index.js';
import { all } from './together.js';

const NODE_NAME = 'worker';

/** A control plane, and what the faults need beside it. */
export interface Site {
  lab: Lab;
  etcdMembers: number;
  /** A kubelet's credentials. Its Lease exists. */
  node: LabUser;
  delayer: RequestDelayer;
}

export async function startSite(etcdMembers: number): Promise<Site> {
  const lab = await startLab({ namespaces: true, etcdMembers });
  try {
    const address = { type: 'InternalIP', address: lab.clientHost };
    const items = [
      {
        apiVersion: 'v1',
        kind: 'Node',
        metadata: { name: NODE_NAME },
        status: { addresses: [address] },
      },
      {
        apiVersion: 'coordination.k8s.io/v1',
        kind: 'Lease',
        metadata: { name: NODE_NAME, namespace: 'kube-node-lease' },
      },
    ];
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    await lab.kubectl(lab.addresses[0] ?? '', ['create', '--validate=false', '-f', '-'], { input });
    const node = await lab.issueKubelet(NODE_NAME);
    return { lab, etcdMembers, node, delayer: await RequestDelayer.start(lab) };
  } catch (error) {
    await lab.stop();
    throw error;
  }
}

/** The path by which a server relays requests to this port in the clients' namespace. */
export function nodeProxyPath(port: number): string {
  return `/api/v1/nodes/http:${NODE_NAME}:${port}/proxy/`;
}

/** Undoes every fault, and leaves all servers ready and running with these flags. */
export async function mend({ lab, delayer }: Site, flags: string[] = []): Promise<void> {
  await lab.passPackets();
  const mended = lab.servers.map(async (server) => {
    server.thaw();
    server.restoreEtcd();
    delayer.delay(server, 0);
    if (server.extraFlags.join() !== flags.join()) await server.kill();
    await (server.running ? server.ready() : server.start(flags));
  });
  await all(mended);
}
