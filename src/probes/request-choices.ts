/** The real requests that a login may try as its canary. */
import { anonymous, canLogIn, type ApiCredentials } from '../credentials/identity.js';
import type { ProbeRequest } from './exchange.js';

// The manifests in deploy/ allow the first two; kubeadm lets anyone read the last.
const ENDPOINTS = '/api/v1/namespaces/default/endpoints/kubernetes';
const SLICE = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes';
const CLUSTER_INFO = '/api/v1/namespaces/kube-public/configmaps/cluster-info';
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';

/** Every user may ask it, from Kubernetes 1.28 on. Nothing is stored. */
const WHO_AM_I: ProbeRequest = {
  method: 'POST',
  path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  body: {
    type: 'application/json',
    text: JSON.stringify({ apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' }),
  },
};

/** `[{}]` clears the managed fields, so the server does not work out who owns what: a fifth of its cost. */
const DRY_RUN_BODY: ProbeRequest['body'] = {
  type: 'application/merge-patch+json',
  text: JSON.stringify({ metadata: { managedFields: [{}] } }),
};

/**
 * A `dry-run` changes nothing, and passes the queue, webhooks and etcd that a heartbeat does. The
 * two kinds of read reach etcd. `version` passes only a queue. A `review` is no canary: it asks
 * whether a token is a kubelet's.
 */
export type ChoiceKind = 'review' | 'dry-run' | 'lease-read' | 'read' | 'version';

export interface Choice {
  readonly kind: ChoiceKind;
  readonly identity: ApiCredentials;
  readonly request: ProbeRequest;
}

export function reviewBy(identity: ApiCredentials): Choice {
  return { kind: 'review', identity, request: WHO_AM_I };
}

/** A kubelet's choices, best first. */
export function leaseChoices(identity: ApiCredentials, node: string): Choice[] {
  const path = `${LEASES}/${encodeURIComponent(node)}`;
  return [
    {
      kind: 'dry-run',
      identity,
      request: { method: 'PATCH', path: `${path}?dryRun=All`, body: DRY_RUN_BODY },
    },
    get('lease-read', identity, path),
  ];
}

/** The choices that need no node, best first. */
export function commonChoices(credentials: ApiCredentials): Choice[] {
  const nobody = anonymous(credentials);
  const own = (kind: ChoiceKind, path: string): Choice[] =>
    canLogIn(credentials) ? [get(kind, credentials, path)] : [];
  return [
    ...own('read', ENDPOINTS),
    ...own('read', SLICE),
    get('read', nobody, CLUSTER_INFO),
    ...own('version', '/version'),
    get('version', nobody, '/version'),
  ];
}

function get(kind: ChoiceKind, identity: ApiCredentials, path: string): Choice {
  return { kind, identity, request: { method: 'GET', path } };
}
