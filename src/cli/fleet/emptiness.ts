/** Whether a server can be taken away. Whatever is not known to be safe stands in the way. */
import { formatAddress, parseAddress } from '../../values/address.js';
import { InputError } from '../../values/errors.js';
import { quote } from '../../values/text.js';
import type { NodeView, Snapshot } from './snapshot.js';

export interface Obstacle {
  readonly reason: string;
  readonly nodes: readonly string[];
}

export interface Demand {
  readonly addresses: readonly string[];
  /** An earlier scrape may show a drain that has since been undone. On Prometheus's clock. */
  readonly since: number;
  readonly minNodes: number;
}

/** The addresses that an address, a host or a name stands for. One that no node knows is refused. */
export function findServer(written: string, { servers }: Snapshot): string[] {
  const known = [...servers.keys()].sort();
  const isItsName = (name: string): boolean => name.toLowerCase() === written.toLowerCase();
  const named = known.filter((address) => servers.get(address)?.some(isItsName));
  if (named.length > 0) return named;
  const found = known.filter(
    (address) => formatAddress(parseAddress(written, parseAddress(address, 1).port)) === address,
  );
  if (found.length === 1) return found;
  throw new InputError(
    found.length > 1
      ? `${quote(written)} is several servers; give one of ${found.join(', ')}`
      : `no node lists ${quote(written)}; the servers are: ${known.join(', ') || 'none'}`,
  );
}

/** None means that it is safe. */
export function obstaclesTo(demand: Demand, { nodes, unscraped }: Snapshot): Obstacle[] {
  const byReason = new Map<string, string[]>();
  const add = (node: string, reason: string | undefined): void => {
    if (reason === undefined) return;
    const names = byReason.get(reason) ?? [];
    names.push(node);
    byReason.set(reason, names);
  };
  for (const { node, reason } of unscraped) add(node, reason);
  for (const node of nodes) add(node.name, objectionOf(node, demand));
  const obstacles = [...byReason].map(([reason, names]) => ({ reason, nodes: names.sort() }));
  const scraped = new Set(nodes.map(({ name }) => name)).size;
  if (scraped < demand.minNodes) {
    obstacles.push({
      reason: `${scraped} of at least ${demand.minNodes} nodes are scraped`,
      nodes: [],
    });
  }
  return obstacles.sort((a, b) => (a.reason < b.reason ? -1 : 1));
}

function objectionOf(node: NodeView, { addresses, since }: Demand): string | undefined {
  const views = addresses.flatMap((address) => node.backends.get(address) ?? []);
  if (views.some(({ member, draining }) => member !== 0 || draining === 0)) {
    return 'it has not drained the server';
  }
  if (views.some(({ connections }) => connections !== 0)) return 'it has connections to the server';
  // A drained or former server is still a node's last resort.
  const hasAnother = [...node.backends.values()].some(({ up, member }) => up === 1 && member === 1);
  if (!hasAnother) return 'it has no other ready member';
  const isBehind = [...node.sources].some(([name, isSynced]) => name !== 'policy' && !isSynced);
  if (views.length < addresses.length && isBehind) {
    return 'it has a source that is not synced, and may yet list the server';
  }
  return node.scrapedAt > since ? undefined : 'it has not been scraped since the wait began';
}
