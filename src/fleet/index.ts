/** A whole fleet, as Prometheus sees it. Nothing here changes anything. */
import { sleep } from '../io/sleep.js';
import { OperationError } from '../values/errors.js';
import { obstaclesTo, type Demand, type Obstacle } from './emptiness.js';
import { findExcused, findServer } from './find-server.js';
import { Prometheus } from './prometheus.js';
import { readSnapshot, withEarlier, type Scope } from './snapshot.js';
import { summarize, type FleetSummary } from './summary.js';

const MIN_POLL_MS = 500;
// A large fleet is slow to read, and so is read less often: for a fifth of the time at most.
const REST_PER_READ = 4;

/** Where a fleet's series are. */
export interface FleetSource extends Scope {
  readonly url: URL;
  readonly headers: ReadonlyMap<string, string>;
}

export interface Wait extends Pick<Demand, 'minNodes' | 'maxGoneNodes' | 'allowsHalf'> {
  /** These two have addresses or names, as the operator wrote them. */
  readonly servers: readonly string[];
  readonly excused: readonly string[];
  readonly deadline: AbortSignal;
  /** Is called after each read that does not end the wait. */
  readonly onObstacles: (obstacles: readonly Obstacle[]) => void;
}

export interface WaitResult extends FleetSummary {
  readonly empty: boolean;
  readonly addresses: readonly string[];
  readonly obstacles: readonly Obstacle[];
}

export async function viewFleet(source: FleetSource): Promise<FleetSummary> {
  const prometheus = new Prometheus(source.url, source.headers);
  const query: Prometheus['query'] = (parts) => prometheus.queryApart(parts);
  return summarize(await readSnapshot({ query }, source, 'view'));
}

/** Reads the fleet until the servers are safe to take away, or the deadline has come. */
export async function waitUntilEmpty(source: FleetSource, wait: Wait): Promise<WaitResult> {
  const { deadline } = wait;
  const prometheus = new Prometheus(source.url, source.headers, deadline);
  let snapshot = await readSnapshot(prometheus, source);
  const { servers: known, time: since } = snapshot;
  const addresses = [...new Set(wait.servers.flatMap((server) => findServer(server, known)))];
  const excused = wait.excused.flatMap((server) => findExcused(server, known));
  const demand: Demand = { ...wait, addresses, excused, since };

  let obstacles = obstaclesTo(demand, snapshot);
  let restMs = MIN_POLL_MS;
  const isOver = (): boolean => obstacles.length === 0 || deadline.aborted;
  while (!isOver()) {
    wait.onObstacles(obstacles);
    await sleep(restMs, deadline);
    const began = performance.now();
    try {
      snapshot = withEarlier(await readSnapshot(prometheus, source), snapshot);
      obstacles = obstaclesTo(demand, snapshot);
    } catch (error) {
      // Prometheus may itself be moving, on a control plane that is being rolled.
      if (!(error instanceof OperationError)) throw error;
      if (!isOver()) obstacles = [{ reason: error.message, nodes: [] }];
    }
    restMs = Math.max(MIN_POLL_MS, REST_PER_READ * (performance.now() - began));
  }
  return { empty: obstacles.length === 0, addresses, obstacles, ...summarize(snapshot) };
}
