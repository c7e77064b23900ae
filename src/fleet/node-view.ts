/** What one scrape says of a node. */
import {
  backendQueries,
  oldestFirst,
  readBackends,
  timeOf,
  type BackendPart,
  type BackendViews,
  type Purpose,
} from './backend-views.js';
import { podQueries, readPods, type PodPart, type PodView } from './pod-view.js';
import type { Queries, Sample } from './prometheus.js';
import { groupBy, nodeOf, type Target } from './targets.js';

// Two scrapes at Prometheus's default interval.
const STALE_AFTER_SECONDS = 120;

/** What is asked of each target. */
export function nodeQueries(where: string, purpose: Purpose): Queries<Part> {
  return {
    ...backendQueries(where, purpose),
    ...podQueries(where),
    upAt: timeOf(`up{${where}}`),
    ready: `apilb_ready{${where}}`,
    source: `apilb_source_synced{${where}}`,
    policyAt: timeOf(`apilb_policy_info{${where}}`),
    unmatched: `apilb_policy_unmatched_drains{${where}} != 0`,
    bypass: `apilb_kubelet_bypass{${where}} == 1`,
  };
}

type Part =
  BackendPart | PodPart | 'upAt' | 'ready' | 'source' | 'policyAt' | 'unmatched' | 'bypass';

export interface NodeView extends Omit<BackendViews, 'oldestAt'> {
  /** Views with the same one are of the same node. */
  readonly id: string;
  readonly name: string;
  /** The time of its oldest value, on Prometheus's clock, in seconds. */
  readonly scrapedAt: number;
  /** Whether each source is synced. */
  readonly sources: ReadonlyMap<string, boolean>;
  /** Empty with no policy. */
  readonly policyRevision: string;
  readonly unmatchedDrains: number;
  /** Whether its kubelet goes to another machine directly, and so perhaps to any server. */
  readonly isBypassed: boolean;
  /** Undefined without `--pods`. */
  readonly pods?: PodView | undefined;
}

export interface UnscrapedNode {
  readonly node: string;
  readonly reason: string;
}

export function readNode(
  { up, samples }: Target,
  time: number,
  purpose: Purpose,
): NodeView | UnscrapedNode {
  const name = up.labels.instance ?? '';
  const unscraped = (reason: string): UnscrapedNode => ({ node: name, reason });
  const parts = groupBy(samples, ({ part }) => part);
  const all = (part: Part): Sample[] => parts.get(part) ?? [];
  const upAt = all('upAt')[0]?.value ?? -Infinity;
  if (up.value !== 1) return unscraped('its scrape fails');
  if (all('ready').length === 0) {
    return unscraped("what answers its scrape has none of apilb's metrics");
  }
  if (!(time - upAt <= STALE_AFTER_SECONDS)) {
    return unscraped(`it was not scraped in the last ${STALE_AFTER_SECONDS} s`);
  }

  const views = readBackends(all, purpose);
  if (!views) return unscraped('some of its apilb_backend_ series or their labels are missing');
  const { oldestAt, ...ofBackends } = views;
  // Remote write delivers the series of one scrape at different times.
  const scrapedAt = Math.min(upAt, oldestAt);
  return {
    id: nodeOf(up.labels),
    name,
    scrapedAt,
    pods: readPods(all, scrapedAt),
    ...ofBackends,
    sources: new Map(all('source').map(({ labels, value }) => [labels.source ?? '', value === 1])),
    policyRevision: oldestFirst(all('policyAt')).at(-1)?.labels.revision ?? '',
    unmatchedDrains: all('unmatched')[0]?.value ?? 0,
    isBypassed: all('bypass').length > 0,
  };
}
