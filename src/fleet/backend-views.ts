/** What one node's series say of its backends. */
import type { Queries, Sample } from './prometheus.js';

/** A `view` leaves out the dear series that only a `wait` needs, to prove a server empty. */
export type Purpose = 'view' | 'wait';

export interface BackendView {
  readonly name: string | undefined;
  /** These two are as in `apilb status`. */
  readonly health: string;
  readonly membership: string;
  readonly connections: number;
  /** The store gave its zero. A count that is absent reads as 0 too, but may have been lost. */
  readonly isIdle: boolean;
  readonly clients: number;
  readonly isHome: boolean;
  /** Without it, `ready` says only that the server is alive. */
  readonly showsReadiness: boolean;
}

export interface BackendViews {
  readonly backends: ReadonlyMap<string, BackendView>;
  /** The members that it has lost in the last week, with their names. */
  readonly formers: ReadonlyMap<string, string | undefined>;
  /** The servers that it has forgotten, since the policy says that they have gone for good. */
  readonly forgotten: readonly string[];
  /** Listed servers that it does not use, since it could not ask whether they are this cluster's. */
  readonly uncompared: readonly string[];
  /** The addresses and names that its policy drained at the last scrape. */
  readonly drains: readonly string[];
  /** The time of the oldest value in `backends`. */
  readonly oldestAt: number;
}

export type BackendPart =
  | 'count'
  | 'countAt'
  | 'stateAt'
  | 'connections'
  | 'connectionsAt'
  | 'idle'
  | 'clients'
  | 'home'
  | 'formerAt'
  | 'forgotten'
  | 'leftOutAt'
  | 'drainAt'
  | 'shown';
type Parts = (part: BackendPart) => readonly Sample[];

/** Each series costs time for every node, so zeros are left out where their absence says as much. */
export function backendQueries(where: string, purpose: Purpose): Queries<BackendPart> {
  const connections = `apilb_backend_connections{${where}}`;
  const proofs = {
    connections: `${connections} != 0`,
    connectionsAt: timeOf(connections),
    idle: `${connections} == 0`,
    shown: `apilb_backend_readiness_shown{${where}} == 1`,
  };
  return {
    count: `apilb_backends{${where}}`,
    countAt: timeOf(`apilb_backends{${where}}`),
    stateAt: timeOf(`apilb_backend_info{${where}}`),
    ...(purpose === 'wait' ? proofs : { connections }),
    clients: `apilb_backend_clients{${where}} != 0`,
    home: `apilb_backend_home{${where}} == 1`,
    formerAt: timeOf(`apilb_former_member_timestamp_seconds{${where}}`),
    forgotten: `apilb_policy_gone{${where}} == 1`,
    leftOutAt: timeOf(`apilb_server_left_out{${where}}`),
    drainAt: timeOf(`apilb_policy_drain{${where}}`),
  };
}

/** When each series was scraped. In VictoriaMetrics, `timestamp` alone also gives those that have ended. */
export function timeOf(selector: string): string {
  return `timestamp(${selector}) and ${selector}`;
}

/** Undefined if a series is missing. */
export function readBackends(all: Parts, purpose: Purpose): BackendViews | undefined {
  // A store without staleness markers keeps a backend's earlier states, so the latest comes last.
  const states = byBackend(oldestFirst(all('stateAt')));
  const connections = byBackend(all('connections'));
  // A view takes each count to be as old as its backend's state.
  const connectionsAt =
    purpose === 'wait'
      ? byBackend(all('connectionsAt'))
      : new Map([...connections.keys()].map((address) => [address, states.get(address)]));
  const [clients, homes] = [byBackend(all('clients')), byBackend(all('home'))];
  const [idle, shown] = [byBackend(all('idle')), byBackend(all('shown'))];
  const timesOf = (address: string): number[] =>
    [states, connectionsAt].map((times) => times.get(address)?.value ?? -Infinity);

  const seen = [...new Set([...states.keys(), ...connectionsAt.keys(), ...clients.keys()])];
  const [count, countAt] = [all('count')[0]?.value, all('countAt')[0]?.value];
  // Without staleness markers, a series stays for minutes after its backend has gone. But an old
  // series may also be one that remote write delivers late, so it is left out only once all that
  // the node counted in that scrape are here.
  const latest = seen.filter((address) => Math.max(...timesOf(address)) >= (countAt ?? -Infinity));
  const isWhole =
    latest.length === count && latest.flatMap(timesOf).every((time) => time === countAt);
  if (seen.length < (count ?? 0)) return undefined;

  const backends = new Map<string, BackendView>();
  for (const address of isWhole ? latest : seen) {
    const { name, health, membership } = states.get(address)?.labels ?? {};
    if (!address || !health || !membership || !connectionsAt.has(address)) return undefined;
    backends.set(address, {
      name,
      health,
      membership,
      connections: connections.get(address)?.value ?? 0,
      isIdle: idle.has(address),
      clients: clients.get(address)?.value ?? 0,
      isHome: homes.has(address),
      showsReadiness: shown.has(address),
    });
  }

  const membershipAfter = ({ labels, value: time }: Sample): string | undefined => {
    const state = states.get(labels.backend ?? '');
    return state && state.value > time ? state.labels.membership : undefined;
  };
  const formers = all('formerAt').filter((former) => membershipAfter(former) !== 'member');
  const uncompared = all('leftOutAt').filter(
    (one) => one.labels.cause === 'not-compared' && membershipAfter(one) === undefined,
  );
  return {
    backends,
    formers: new Map(formers.map(({ labels }) => [labels.backend ?? '', labels.name])),
    forgotten: all('forgotten').map(({ labels }) => labels.backend ?? ''),
    uncompared: uncompared.map(({ labels }) => labels.backend ?? ''),
    drains: all('drainAt')
      .filter(({ value: time }) => time >= (countAt ?? Infinity))
      .map(({ labels }) => labels.entry ?? ''),
    oldestAt: Math.min(...[...backends.keys()].flatMap(timesOf)),
  };
}

/** For samples whose values are times. */
export function oldestFirst(samples: readonly Sample[]): Sample[] {
  return samples.toSorted((a, b) => a.value - b.value);
}

function byBackend(samples: readonly Sample[]): Map<string, Sample> {
  return new Map(samples.map((sample) => [sample.labels.backend ?? '', sample]));
}
