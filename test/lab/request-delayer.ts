import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { LabApiServer } from './api-server.js';
import type { Lab } from './lab.js';

const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['ResponseStarted', 'ResponseComplete'],
  rules: [
    { level: 'None', nonResourceURLs: ['/readyz*', '/livez*', '/healthz*', '/metrics'] },
    { level: 'None', users: ['system:apiserver'] },
    { level: 'Metadata' },
  ],
};

/**
 * Makes real servers slow from the inside: it is an audit webhook that each request must wait for.
 * Health checks and pings stay quick. Needs a lab with namespaces.
 */
export class RequestDelayer {
  /** The servers must run with these. */
  readonly flags: string[];
  private readonly delaysMs = new Map<string | undefined, number>();

  private constructor(lab: Lab, url: string) {
    const kubeconfig = {
      'current-context': 'audit',
      contexts: [{ name: 'audit', context: { cluster: 'audit' } }],
      clusters: [{ name: 'audit', cluster: { server: url } }],
    };
    this.flags = [
      '--audit-webhook-mode=blocking',
      `--audit-webhook-config-file=${lab.writeFile('audit.json', JSON.stringify(kubeconfig))}`,
      `--audit-policy-file=${lab.writeFile('audit-policy.json', JSON.stringify(POLICY))}`,
    ];
  }

  static async start(lab: Lab): Promise<RequestDelayer> {
    const listener = await lab.listen(lab.clientHost);
    const { port } = listener.address() as AddressInfo;
    const delayer = new RequestDelayer(lab, `http://${lab.clientHost}:${port}`);
    const webhook = createServer((request, response) => {
      request.resume();
      setTimeout(() => response.end(), delayer.delaysMs.get(request.socket.remoteAddress) ?? 0);
    });
    listener.on('connection', (socket) => webhook.emit('connection', socket.setNoDelay(true)));
    return delayer;
  }

  /** Each request that the server gets from now on takes this much longer. */
  delay({ host }: LabApiServer, ms: number): void {
    this.delaysMs.set(host, ms);
  }
}
