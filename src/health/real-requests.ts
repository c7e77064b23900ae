/** Request probes: the cheapest real request that the credentials allow, the same on every server. */
import { X509Certificate } from 'node:crypto';
import type { ProbeResult } from '../pool/types.js';
import { anonymous, canLogIn, isSameIdentity, type ApiCredentials } from '../values/credentials.js';
import { ProbeChannel } from './probe-channel.js';

// Long enough for one comparison and the next, which then need no handshake.
const IDLE_MS = 30_000;
// Rights may be granted later.
const RETRY_REFUSED_MS = 3_600_000;

/** It passes the server's queues, and does not reach etcd. */
export const VERSION_PATH = '/version';
// Each is read from etcd. The manifests in deploy/ allow the first two; kubeadm lets anyone read the last.
const ENDPOINTS = '/api/v1/namespaces/default/endpoints/kubernetes';
const SLICE = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes';
const CLUSTER_INFO = '/api/v1/namespaces/kube-public/configmaps/cluster-info';

interface Choice {
  readonly path: string;
  readonly identity: ApiCredentials;
}

export class RealRequests {
  private readonly channels = new Map<string, ProbeChannel>();
  /** The choices that have not been refused, best first. */
  private left: { credentials: ApiCredentials; since: number; choices: Choice[] } | undefined;

  /** A `ready` result has the path as its reason. `hidden` means that no request is allowed. */
  async ask(
    address: string,
    credentials: ApiCredentials,
    signal: AbortSignal,
  ): Promise<ProbeResult> {
    const choices = this.choicesFor(credentials);
    for (let [choice] = choices; choice; [choice] = choices) {
      const { status } = await this.channelTo(address, choice.identity).get(choice.path, signal);
      // A 404 comes from etcd too, as for a Lease that has yet to be made.
      if (status < 300 || status === 404) return { kind: 'ready', reason: choice.path };
      if (status >= 500 || status === 429) return { kind: 'failing', status, checks: [] };
      if (choices[0] === choice) choices.shift();
    }
    return { kind: 'hidden', status: 403 };
  }

  forget(address: string): void {
    this.channels.get(address)?.close();
    this.channels.delete(address);
  }

  private choicesFor(credentials: ApiCredentials): Choice[] {
    const { left } = this;
    const now = performance.now();
    if (
      left &&
      isSameIdentity(left.credentials, credentials) &&
      now - left.since < RETRY_REFUSED_MS
    ) {
      return left.choices;
    }
    this.left = { credentials, since: now, choices: allChoices(credentials) };
    return this.left.choices;
  }

  private channelTo(address: string, identity: ApiCredentials): ProbeChannel {
    const old = this.channels.get(address);
    if (old?.isUsable && isSameIdentity(old.identity, identity)) return old;
    old?.close();
    const channel = new ProbeChannel(address, identity, { idleMs: IDLE_MS });
    this.channels.set(address, channel);
    return channel;
  }
}

function allChoices(credentials: ApiCredentials): Choice[] {
  const own = (...paths: string[]): Choice[] =>
    canLogIn(credentials) ? paths.map((path) => ({ path, identity: credentials })) : [];
  const anyones = (path: string): Choice => ({ path, identity: anonymous(credentials) });
  return [
    ...own(...leaseOf(credentials), ENDPOINTS, SLICE),
    anyones(CLUSTER_INFO),
    ...own(VERSION_PATH),
    anyones(VERSION_PATH),
  ];
}

/** A kubelet's own Lease, which shares its heartbeat's priority level. */
function leaseOf({ cert }: ApiCredentials): string[] {
  const node = cert && /^CN=system:node:(.+)$/m.exec(new X509Certificate(cert).subject)?.[1];
  const leases = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
  return node ? [`${leases}/${encodeURIComponent(node)}`] : [];
}
