/** What Prometheus knows of one cluster's nodes. */
import { InputError, OperationError } from '../values/errors.js';
import { quote } from '../values/text.js';
import type { Purpose } from './backend-views.js';
import { nodeQueries, readNode, type NodeView, type UnscrapedNode } from './node-view.js';
import type { Prometheus, Sample } from './prometheus.js';
import { groupBy, possibleNodeOf, scrapeOf, sortByTarget } from './targets.js';

// Well over the usual --timeout, so that running a failed wait again does not pass it.
const LATELY = '1h';
// A Prometheus that has just started has only some of its targets. This is five scrapes at its
// default interval.
export const MIN_HISTORY = '5m';
// History counts only well inside `LATELY`, where the targets that it had are still known.
const HISTORY_WINDOW = '30m';

/** Which series are the fleet's. */
export interface Scope {
  readonly job: string;
  readonly clusterLabel: string;
  readonly cluster: string | undefined;
  /** Nodes to leave out, by their `instance` label. */
  readonly ignored: readonly string[];
}

export interface Snapshot {
  /** On Prometheus's clock, in seconds. */
  readonly time: number;
  /** Whether Prometheus has scrapes from before `MIN_HISTORY`. */
  readonly hasHistory: boolean;
  /** A node that is several targets has several views. */
  readonly nodes: readonly NodeView[];
  readonly unscraped: readonly UnscrapedNode[];
  /** These two give the name for each node's id: of the targets, and of those that lately were. */
  readonly targets: ReadonlyMap<string, string>;
  readonly lateTargets: ReadonlyMap<string, string>;
  /** The servers that were lately a member on some node. */
  readonly lateMembers: ReadonlySet<string>;
  /** Every server that a node lists or lately listed, with the names that it goes by. */
  readonly servers: ReadonlyMap<string, readonly string[]>;
}

export async function readSnapshot(
  prometheus: Pick<Prometheus, 'query'>,
  scope: Scope,
  purpose: Purpose = 'wait',
): Promise<Snapshot> {
  const { job, clusterLabel, cluster, ignored } = scope;
  const ofJob = `job=${JSON.stringify(job)}`;
  const where =
    cluster === undefined ? ofJob : `${ofJob},${clusterLabel}=${JSON.stringify(cluster)}`;
  const ofNodes = nodeQueries(where, purpose);
  const { time, samples } = await prometheus.query({
    up: `up{${where}}`,
    ...ofNodes,
    lateUp: `last_over_time(up{${where}}[${LATELY}]) unless up{${where}}`,
    ...(purpose === 'wait' && {
      history: `count(last_over_time(up{${where}}[${HISTORY_WINDOW}] offset ${MIN_HISTORY}))`,
      lateMember: `max by (backend, exported_backend) (max_over_time(apilb_backend_member{${where}}[${LATELY}]))`,
    }),
  });
  const parts = groupBy(samples, ({ part }) => part);
  const all = (part: string): Sample[] => parts.get(part) ?? [];
  checkScope([...all('up'), ...all('lateUp')], scope);

  const kept = (part: string): Sample[] =>
    all(part).filter(({ labels }) => !ignored.includes(labels.instance ?? ''));
  const namesOf = (ups: Sample[]): Map<string, string> =>
    new Map(ups.map(({ labels }) => [possibleNodeOf(labels), labels.instance ?? '']));
  const targets = sortByTarget(
    kept('up'),
    samples.filter(({ part }) => part in ofNodes),
  );
  const nodes: NodeView[] = [];
  const unscraped: UnscrapedNode[] = [];
  for (const replicas of groupBy(targets, ({ up }) => scrapeOf(up.labels)).values()) {
    const views = replicas.map((target) => readNode(target, time, purpose));
    // One half of an HA pair is enough, but each that has scraped has its say.
    const scraped = views.filter((view) => 'id' in view);
    if (scraped.length > 0) nodes.push(...scraped);
    else unscraped.push(...views.filter((view) => 'reason' in view).slice(0, 1));
  }

  const listed = all('lateMember').map(({ labels, value }) => ({
    address: labels.exported_backend ?? labels.backend ?? '',
    wasMember: value === 1,
  }));
  return {
    time,
    hasHistory: all('history').some(({ value }) => value > 0),
    nodes,
    unscraped,
    targets: namesOf(kept('up')),
    lateTargets: namesOf([...kept('lateUp'), ...kept('up')]),
    lateMembers: new Set(listed.filter(({ wasMember }) => wasMember).map(({ address }) => address)),
    servers: nameServers(listed, nodes),
  };
}

/** Prometheus may lose its storage during a wait, or its address may lead to another replica. */
export function withEarlier(snapshot: Snapshot, earlier: Snapshot): Snapshot {
  return {
    ...snapshot,
    lateTargets: new Map([...earlier.lateTargets, ...snapshot.lateTargets]),
    lateMembers: new Set([...earlier.lateMembers, ...snapshot.lateMembers]),
  };
}

export function goneNodes({ targets, lateTargets }: Snapshot): UnscrapedNode[] {
  return [...lateTargets]
    .filter(([id]) => !targets.has(id))
    .map(([, node]) => ({ node, reason: 'it was lately a target, and is none now' }));
}

/** The latest view of each node. */
export function distinctNodes({ nodes }: Snapshot): NodeView[] {
  const oldestFirst = nodes.toSorted((a, b) => a.scrapedAt - b.scrapedAt);
  return [...new Map(oldestFirst.map((node) => [node.id, node])).values()];
}

function nameServers(
  listed: readonly { address: string }[],
  nodes: readonly NodeView[],
): Map<string, string[]> {
  const servers = new Map<string, string[]>(listed.map(({ address }) => [address, []]));
  const add = (address: string, name: string | undefined): void => {
    const names = servers.get(address) ?? [];
    servers.set(address, name === undefined || names.includes(name) ? names : [...names, name]);
  };
  for (const { backends, formers, uncompared } of nodes) {
    for (const address of uncompared) add(address, undefined);
    for (const [address, { name }] of backends) add(address, name);
    for (const [address, name] of formers) add(address, name);
  }
  servers.delete('');
  return servers;
}

function checkScope(targets: readonly Sample[], { job, clusterLabel, cluster }: Scope): void {
  if (targets.length === 0) {
    const inCluster = cluster === undefined ? '' : ` with ${clusterLabel}=${quote(cluster)}`;
    throw new OperationError(
      `Prometheus has no target of the job ${quote(job)}${inCluster}; check --job and --cluster`,
    );
  }
  const clusters = [...new Set(targets.map(({ labels }) => labels[clusterLabel] ?? ''))].sort();
  if (clusters.length > 1) {
    const names = clusters.map(quote).join(', ');
    throw new InputError(`Prometheus has several clusters; give --cluster with one of ${names}`);
  }
}
