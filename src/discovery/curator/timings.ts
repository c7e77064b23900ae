import type { Backoff } from '../../values/backoff.js';

export interface CuratorTimings {
  /** For a connection to be made, the leader to be named, or a keepalive to be answered. */
  readonly answerMs: number;
  readonly keepaliveMs: number;
  /** How long a silent curator has to itself before the next is asked too. */
  readonly rivalMs: number;
  /** The same for one that is connected, and so is taken to be making a backlog. */
  readonly connectedRivalMs: number;
  /** How long the reason for a failure stands before another takes its place. */
  readonly electionMs: number;
  readonly backoff: Backoff;
  readonly spreadPerNodeMs: number;
  readonly maxSpreadMs: number;
}

export const CURATOR_TIMINGS: CuratorTimings = {
  answerMs: 5000, // this, the keepalive and the longest backoff are those of Monogon's clients
  keepaliveMs: 10_000,
  rivalMs: 1000, // well inside the 5 s that a client waits for a first sync
  connectedRivalMs: 600_000, // the next may be the same leader, by another name
  electionMs: 30_000, // a lost leader's term runs out, and a retry may be 10 s behind
  backoff: { firstMs: 100, maxMs: 10_000 },
  spreadPerNodeMs: 10, // at least, however quick the last backlog was
  maxSpreadMs: 3_600_000, // changes of membership wait for this long at worst
};
