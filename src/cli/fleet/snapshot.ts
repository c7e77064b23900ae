/** What Prometheus knows of one cluster's nodes. */
import { InputError, OperationError } from '../../values/errors.js';
import { quote } from '../../values/text.js';
import type { Labels, Prometheus, Sample } from './prometheus.js';

// A Prometheus that has just started has only some of its targets, so a node that it had this
// recently still counts.
const REMEMBERED_FOR = '10m';
// Two scrapes at Prometheus's default interval.
const STALE_AFTER_SECONDS = 120;
const BACKEND_FACTS = ['up', 'member', 'draining', 'home', 'connections', 'clients'] as const;
const METRICS = [
  ...BACKEND_FACTS.map((fact) => `apilb_backend_${fact}`),
  ...[
    'up',
    'apilb_ready',
    'apilb_source_synced',
    'apilb_policy_info',
    'apilb_policy_unmatched_drains',
  ],
];
const METRIC_LABELS = new Set(['__name__', 'backend', 'source', 'revision']);

/** Which series are the fleet's. */
export interface Scope {
  readonly job: string;
  readonly clusterLabel: string;
  readonly cluster: string | undefined;
  /** Nodes to leave out, by their `instance` label. */
  readonly ignored: readonly string[];
}

/** The `apilb_backend_` gauges. Version 0.1.0 has no `draining`, `home` or `clients`. */
export type BackendView = Partial<Record<(typeof BACKEND_FACTS)[number], number>>;

export interface NodeView {
  readonly name: string;
  /** On Prometheus's clock, in seconds. */
  readonly scrapedAt: number;
  readonly backends: ReadonlyMap<string, BackendView>;
  /** Whether each source is synced. */
  readonly sources: ReadonlyMap<string, boolean>;
  /** Empty with no policy, and undefined where the node is too old to say. */
  readonly policyRevision: string | undefined;
  readonly unmatchedDrains: number;
}

export interface UnscrapedNode {
  readonly node: string;
  readonly reason: string;
}

export interface Snapshot {
  /** On Prometheus's clock, in seconds. */
  readonly time: number;
  readonly nodes: readonly NodeView[];
  readonly unscraped: readonly UnscrapedNode[];
  /** Every server that a node lists or lately listed, with the names that it goes by. */
  readonly servers: ReadonlyMap<string, readonly string[]>;
}

export async function readSnapshot(prometheus: Prometheus, scope: Scope): Promise<Snapshot> {
  const { job, clusterLabel, cluster, ignored } = scope;
  const ofJob = `job=${JSON.stringify(job)}`;
  const where =
    cluster === undefined ? ofJob : `${ofJob},${clusterLabel}=${JSON.stringify(cluster)}`;
  const lately = (metric: string): string =>
    `last_over_time(${metric}{${where}}[${REMEMBERED_FOR}])`;

  const [clock] = await prometheus.query('vector(time())');
  const time = clock?.value ?? NaN;
  const recent = await prometheus.query(lately('up'));
  checkScope(recent, scope);
  // The times come first, so that the values are at least as new as they say.
  const scrapes = await prometheus.query(`timestamp(up{${where}})`);
  // One query, so that all of a node's values are from one scrape.
  const samples = await prometheus.query(`{__name__=~"${METRICS.join('|')}",${where}}`);
  const servers = await prometheus.query(
    `count by (backend) (${lately('apilb_backend_member')}) or count by (backend, name) (apilb_backend_info{${where}})`,
  );

  const scrapedAt = new Map(scrapes.map(({ labels, value }) => [targetOf(labels), value]));
  const nodes: NodeView[] = [];
  const unscraped: UnscrapedNode[] = [];
  const absent = new Set(recent.map(({ labels }) => labels.instance ?? ''));
  for (const [target, own] of groupBy(samples, targetOf)) {
    const node = viewOf(own, scrapedAt.get(target) ?? -Infinity);
    absent.delete(node.name);
    const reason = whyUnscraped(own, time - node.scrapedAt);
    if (reason === undefined) nodes.push(node);
    else unscraped.push({ node: node.name, reason });
  }
  for (const node of absent) {
    unscraped.push({ node, reason: `it was a target within ${REMEMBERED_FOR}, and is none now` });
  }
  return {
    time,
    nodes: nodes.filter(({ name }) => !ignored.includes(name)),
    unscraped: unscraped.filter(({ node }) => !ignored.includes(node)),
    servers: new Map(
      [...groupBy(servers, ({ backend }) => backend ?? '')].map(([address, own]) => [
        address,
        own.flatMap(({ labels }) => labels.name ?? []),
      ]),
    ),
  };
}

function checkScope(targets: readonly Sample[], { job, clusterLabel, cluster }: Scope): void {
  if (targets.length === 0) {
    const inCluster = cluster === undefined ? '' : ` with ${clusterLabel}=${quote(cluster)}`;
    throw new OperationError(
      `Prometheus has no target of the job ${quote(job)}${inCluster}; check --job and --cluster`,
    );
  }
  const clusters = [...groupBy(targets, (labels) => labels[clusterLabel] ?? '').keys()].sort();
  if (clusters.length > 1) {
    const names = clusters.map(quote).join(', ');
    throw new InputError(`Prometheus has several clusters; give --cluster with one of ${names}`);
  }
}

/** Two nodes may share an `instance`, so all of a target's labels tell them apart. */
function targetOf(labels: Labels): string {
  return JSON.stringify(
    Object.entries(labels)
      .filter(([name]) => !METRIC_LABELS.has(name))
      .sort(),
  );
}

function groupBy(
  samples: readonly Sample[],
  keyOf: (labels: Labels) => string,
): Map<string, Sample[]> {
  const groups = new Map<string, Sample[]>();
  for (const sample of samples) {
    const key = keyOf(sample.labels);
    const group = groups.get(key) ?? [];
    group.push(sample);
    groups.set(key, group);
  }
  return groups;
}

function named(samples: readonly Sample[], metric: string): Sample[] {
  return samples.filter(({ labels }) => labels.__name__ === metric);
}

function whyUnscraped(own: readonly Sample[], ageSeconds: number): string | undefined {
  if (named(own, 'up')[0]?.value !== 1) return 'its scrape fails';
  if (named(own, 'apilb_ready').length === 0)
    return "what answers its scrape has none of apilb's metrics";
  return ageSeconds <= STALE_AFTER_SECONDS
    ? undefined
    : `it was not scraped in the last ${STALE_AFTER_SECONDS} s`;
}

function viewOf(own: readonly Sample[], scrapedAt: number): NodeView {
  const backends = new Map<string, BackendView>();
  for (const fact of BACKEND_FACTS) {
    for (const { labels, value } of named(own, `apilb_backend_${fact}`)) {
      const address = labels.backend ?? '';
      backends.set(address, { ...backends.get(address), [fact]: value });
    }
  }
  const sources = named(own, 'apilb_source_synced');
  const [unmatched] = named(own, 'apilb_policy_unmatched_drains');
  const revision = named(own, 'apilb_policy_info')[0]?.labels.revision;
  return {
    name: own[0]?.labels.instance ?? '',
    scrapedAt,
    backends,
    sources: new Map(sources.map(({ labels, value }) => [labels.source ?? '', value === 1])),
    policyRevision: revision ?? (unmatched ? '' : undefined),
    unmatchedDrains: unmatched?.value ?? 0,
  };
}
